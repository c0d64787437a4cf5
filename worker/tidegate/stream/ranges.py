"""Reads stretches of a topic, outside any group, and ends by itself."""

import time
from collections.abc import Iterator, Mapping
from typing import Self

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from tidegate.errors import BrokerError
from tidegate.stream.cluster import Cluster
from tidegate.stream.records import Record

Ranges = Mapping[int, range]
"""Offsets, by partition."""

_PATIENCE_S = 60


class TopicReader:
    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._topic = topic
        self._embedded = cluster.embedded
        self.expired = 0
        """Offsets that retention removed before `read` came to them."""
        self._consumer = KafkaConsumer(
            **cluster.kafka_python,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            allow_auto_create_topics=cluster.embedded,
            max_partition_fetch_bytes=256 * 1024,
            fetch_max_wait_ms=100,
        )

    def whole(self) -> dict[int, range]:
        """What the topic holds now."""
        places = [self._place(partition) for partition in sorted(self._consumer.partitions_for_topic(self._topic))]
        starts, ends = self._consumer.beginning_offsets(places), self._consumer.end_offsets(places)
        return {place.partition: range(starts[place], ends[place]) for place in places}

    def offsets_at(self, time_s: float) -> dict[int, int]:
        """By partition, the first offset whose timestamp is this or later, or else its end."""
        if self._embedded:
            raise BrokerError("The embedded broker cannot look up a time. Give offsets.")
        held = self.whole()
        found = self._consumer.offsets_for_times({self._place(at): max(0, int(time_s * 1000)) for at in held})
        return {at: hit.offset if (hit := found[self._place(at)]) else held[at].stop for at in held}

    def read(self, ranges: Ranges) -> Iterator[Record]:
        """In order within each partition. Offsets that compaction or retention has removed are passed over."""
        ends = {self._place(partition): offsets.stop for partition, offsets in ranges.items() if offsets}
        if not ends:
            return
        self._consumer.assign(list(ends))
        self._consumer.resume(*ends)
        for place in ends:
            self._consumer.seek(place, ranges[place.partition].start)
        heard_at = time.monotonic()
        while ends:
            for place, records in self._poll(ends).items():
                yield from (record for record in records if record.offset < ends.get(place, 0))
                heard_at = time.monotonic()
            for place in [place for place, end in ends.items() if (self._consumer.position(place, 200) or 0) >= end]:
                self._consumer.pause(place)
                del ends[place]
            if time.monotonic() - heard_at > _PATIENCE_S:
                raise BrokerError(f"Kafka has sent nothing of {self._topic} for {_PATIENCE_S} s. Check that it is up.")

    def _poll(self, ends: Mapping[TopicPartition, int]) -> Mapping[TopicPartition, list[Record]]:
        try:
            return self._consumer.poll(timeout_ms=200)  # type: ignore[no-any-return]
        except OffsetOutOfRangeError as error:
            ((place, wanted),) = error.args[0].items()
        start = self._consumer.beginning_offsets([place])[place]
        if start <= wanted:
            raise BrokerError(f"{self._topic} is shorter than it was. Has it been made anew?")
        self.expired += max(0, min(start, ends.get(place, 0)) - wanted)
        self._consumer.seek(place, start)
        return {}

    def _place(self, partition: int) -> TopicPartition:
        return TopicPartition(self._topic, partition)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # After an error, another thread may still be reading.
        if isinstance(error, KafkaError):
            name = type(error).__name__
            raise BrokerError(f"Kafka refused a read of {self._topic} ({name}). Check this user's rights.") from None
        if not error:
            self._consumer.close()
