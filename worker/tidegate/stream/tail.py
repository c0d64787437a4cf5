"""Follows whole topics, outside any group."""

from collections.abc import AsyncIterator, Sequence
from typing import Self

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import UnknownTopicOrPartitionError

from tidegate.stream.cluster import Cluster
from tidegate.stream.records import Record

WAIT_S = 0.4
_BATCH = 1_000


class Tail:
    """Raises aiokafka's errors."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster = cluster
        self._topic = topic
        self._places: list[TopicPartition] = []
        # Records are gathered for a moment, since a fetch for each would cost more than scoring its post did.
        self._consumer = AIOKafkaConsumer(
            **cluster.options,
            auto_offset_reset="earliest",
            fetch_min_bytes=65_536,
            fetch_max_wait_ms=int(1000 * WAIT_S),
            max_partition_fetch_bytes=262_144,
            metadata_max_age_ms=10_000,
        )

    async def __aenter__(self) -> Self:
        try:
            await self._consumer.start()
            if not self._cluster.embedded and self._topic not in await self._consumer.topics():
                raise UnknownTopicOrPartitionError
            # A consumer has no public way to wait for a topic that it has not subscribed to.
            partitions = await self._consumer._client._wait_on_metadata(self._topic)
            self._places = [TopicPartition(self._topic, at) for at in partitions]
            self._consumer.assign(self._places)
        except BaseException:
            await self._consumer.stop()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._consumer.stop()

    @property
    def has_grown(self) -> bool:
        """The topic has partitions that this does not read."""
        return len(self._consumer.partitions_for_topic(self._topic) or ()) > len(self._places)

    async def start_at_last(self, count: int) -> bool:
        """About that many records before the end, in place of the oldest. Returns whether that leaves any out."""
        starts, ends = (
            await self._consumer.beginning_offsets(self._places),
            await self._consumer.end_offsets(self._places),
        )
        for place in self._places:
            self._consumer.seek(place, max(starts[place], ends[place] - count // len(self._places)))
        return any(ends[place] - starts[place] > count // len(self._places) for place in self._places)

    async def behind(self) -> int:
        """Records, as of the last fetch."""
        return sum([(self._consumer.highwater(at) or 0) - await self._consumer.position(at) for at in self._places])

    async def start_at_time(self, time_ms: int) -> None:
        if not self._cluster.embedded:
            ends = await self._consumer.end_offsets(self._places)
            for place, hit in (await self._consumer.offsets_for_times(dict.fromkeys(self._places, time_ms))).items():
                self._consumer.seek(place, hit.offset if hit else ends[place])

    async def to_the_end(self) -> AsyncIterator[Sequence[Record]]:
        """As it is now."""
        ends = await self._consumer.end_offsets(self._places)
        while [place for place in self._places if await self._consumer.position(place) < ends[place]]:
            yield await self.poll()

    async def poll(self, most: int = _BATCH) -> list[Record]:
        fetched = await self._consumer.getmany(timeout_ms=int(1000 * WAIT_S), max_records=most)
        return [record for records in fetched.values() for record in records]
