"""The second agent: alerts in, incidents out.

One worker watches at a time: the one that has partition 0 of the posts. It reads every partition of the
alerts, outside the group, and stores nothing. Whoever takes over reads the latest alerts and incidents again.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterable, Iterable, Sequence
from typing import get_args

import orjson
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError, UnknownTopicOrPartitionError

from tidegate import metrics
from tidegate.emit import Event
from tidegate.events import AlertEvent, IncidentEvent, RaidKind
from tidegate.incidents.detector import MAX_CLOSED, Detector
from tidegate.incidents.history import MAX_ALERTS
from tidegate.incidents.raid import Alert
from tidegate.settings import Settings
from tidegate.stream.cluster import Cluster
from tidegate.stream.records import Record, parsed
from tidegate.stream.transport import Epoch

log = logging.getLogger(__name__)

_WAIT_MS = 400
_RETRY_S = 10
_BATCH = 1_000
# Alerts that were written this long before the newest have been seen by an earlier watcher.
_HANDOVER_MS = 300_000


class RaidWatch:
    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        self._settings = settings
        self._cluster = cluster
        self._trouble = ""
        self._writing = asyncio.Lock()
        for kind in get_args(RaidKind):
            metrics.INCIDENTS.labels(kind, "open")
        _export(None)

    async def agent(self, terms: AsyncIterable[Epoch]) -> None:
        """A fault here never stops moderation. The watch is taken up again from what Kafka holds."""
        async for epoch in terms:
            while not epoch.over:
                try:
                    await self._watch(epoch)
                except KafkaError as error:
                    self._report(type(error).__name__)
                    await _pause(epoch)
                finally:
                    _export(None)

    async def settle(self) -> None:
        """Waits for a write in flight, so that the next watcher finds it."""
        async with self._writing:
            return

    def _report(self, trouble: str) -> None:
        if trouble != self._trouble:
            topics = self._settings.alerts_topic, self._settings.incidents_topic
            advice = "Run `tidegate topics`, and let this user read %s, and read and write %s; or set --no-raids."
            log.warning(f"Raids are not being watched (%s). {advice}", trouble, *topics)
        self._trouble = trouble

    async def _watch(self, epoch: Epoch) -> None:
        settings, options = self._settings, self._cluster.options
        # Alerts are gathered for a moment, since a fetch for each would cost more than scoring its post did.
        consumer = AIOKafkaConsumer(
            **options,
            auto_offset_reset="earliest",
            fetch_min_bytes=65_536,
            fetch_max_wait_ms=_WAIT_MS,
            max_partition_fetch_bytes=262_144,
            metadata_max_age_ms=10_000,
        )
        async with consumer, AIOKafkaProducer(**options, enable_idempotence=True) as producer:
            if (
                not self._cluster.embedded
                and {settings.incidents_topic, settings.alerts_topic} - await consumer.topics()
            ):
                raise UnknownTopicOrPartitionError
            published = self._latest(consumer, producer, settings.incidents_topic, 4 * MAX_CLOSED)
            incidents = [event async for records in published for _, event in parsed(IncidentEvent, records)]
            detector, recent = Detector(settings, incidents), []
            async for records in self._latest(consumer, producer, settings.alerts_topic, MAX_ALERTS):
                recent += await asyncio.to_thread(_stamped, records)
                if epoch.over:
                    return
            handover = max((stamp for stamp, _ in recent), default=0) - _HANDOVER_MS
            seen = [alert for stamp, alert in recent if stamp < handover]
            await asyncio.to_thread(detector.see, seen, may_open=False)
            alerts = [alert for stamp, alert in recent if stamp >= handover]
            del recent, seen
            self._trouble, partitions = "", len(consumer.assignment())
            while not epoch.over and len(await producer.partitions_for(settings.alerts_topic)) == partitions:
                opened = await asyncio.to_thread(detector.see, alerts) if alerts else []
                await self._publish(producer, opened + detector.close_calm(), epoch)
                _export(detector)
                asked_at = time.monotonic()
                fetched = await consumer.getmany(timeout_ms=_WAIT_MS, max_records=_BATCH)
                # A worker that was frozen may have lost its partitions, and not know it yet.
                if time.monotonic() - asked_at > settings.session_timeout_s / 2:
                    await _pause(epoch, settings.session_timeout_s / 2)
                    return
                alerts = [alert for records in fetched.values() for _, alert in _stamped(records)]

    async def _latest(
        self, consumer: AIOKafkaConsumer, producer: AIOKafkaProducer, topic: str, count: int
    ) -> AsyncIterable[Sequence[Record]]:
        """About `count` of the topic's latest records. The consumer is left at its end."""
        places = [TopicPartition(topic, partition) for partition in await producer.partitions_for(topic)]
        consumer.assign(places)
        starts, ends = await consumer.beginning_offsets(places), await consumer.end_offsets(places)
        for place in places:
            consumer.seek(place, max(starts[place], ends[place] - count // len(places)))
        while behind := [place for place in places if await consumer.position(place) < ends[place]]:
            for records in (await consumer.getmany(*behind, timeout_ms=_WAIT_MS, max_records=_BATCH)).values():
                yield records

    async def _publish(self, producer: AIOKafkaProducer, events: Sequence[Event], epoch: Epoch) -> None:
        async with self._writing:
            for event in events:
                if epoch.over:
                    return
                key = event["incident_id"].encode()
                await producer.send_and_wait(self._settings.incidents_topic, orjson.dumps(event), key)
                metrics.INCIDENTS.labels(event["kind"], event["state"]).inc()
                log.info("Incident %s is %s, with %d alerts", event["incident_id"], event["state"], event["alerts"])


async def _pause(epoch: Epoch, seconds: float = _RETRY_S) -> None:
    deadline = time.monotonic() + seconds
    while not epoch.over and time.monotonic() < deadline:  # noqa: ASYNC110  (another thread ends an epoch)
        await asyncio.sleep(_WAIT_MS / 1000)


def _stamped(records: Iterable[Record]) -> list[tuple[int, Alert]]:
    return [(record.timestamp, Alert.of(event)) for record, event in parsed(AlertEvent, records)]


def _export(detector: Detector | None) -> None:
    metrics.RAID_WATCH.set(detector is not None)
    counts = Counter(raid.key[0] for raid in (detector.open if detector else ()))
    for kind in get_args(RaidKind):
        metrics.OPEN_INCIDENTS.labels(kind).set(counts[kind])
