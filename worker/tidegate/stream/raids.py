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
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from tidegate import metrics
from tidegate.emit import Event
from tidegate.events import AlertEvent, IncidentEvent, RaidKind
from tidegate.incidents.detector import MAX_CLOSED, Detector
from tidegate.incidents.history import MAX_ALERTS
from tidegate.incidents.raid import Alert
from tidegate.settings import Settings
from tidegate.stream.cluster import Cluster
from tidegate.stream.records import Record, parsed
from tidegate.stream.tail import WAIT_S, Tail
from tidegate.stream.transport import Epoch

log = logging.getLogger(__name__)

_RETRY_S = 10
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
                except Exception as error:
                    if not isinstance(error, KafkaError) and type(error).__name__ != self._trouble:
                        log.exception("The watch for raids met an error that it does not expect")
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
        settings, cluster = self._settings, self._cluster
        async with Tail(cluster, settings.incidents_topic) as published:
            await published.start_at_last(4 * MAX_CLOSED)
            incidents = [
                event async for records in published.to_the_end() for _, event in parsed(IncidentEvent, records)
            ]
        detector, producer = Detector(settings, incidents), AIOKafkaProducer(**cluster.options, enable_idempotence=True)
        async with producer, Tail(cluster, settings.alerts_topic) as tail:
            alerts = await _recall(tail, detector)
            while not (epoch.over or tail.has_grown):
                opened = await asyncio.to_thread(detector.see, alerts) if alerts else []
                await self._publish(producer, opened + detector.close_calm(), epoch)
                asked_at = time.monotonic()
                alerts = [alert for _, alert in _stamped(await tail.poll())]
                self._trouble = ""
                _export(detector)
                # A worker that was frozen may have lost its partitions, and not know it yet.
                if time.monotonic() - asked_at > settings.session_timeout_s / 2:
                    await _pause(epoch, settings.session_timeout_s / 2)
                    return

    async def _publish(self, producer: AIOKafkaProducer, events: Sequence[Event], epoch: Epoch) -> None:
        async with self._writing:
            for event in events:
                if epoch.over:
                    return
                key = event["incident_id"].encode()
                await producer.send_and_wait(self._settings.incidents_topic, orjson.dumps(event), key)
                metrics.INCIDENTS.labels(event["kind"], event["state"]).inc()
                log.info("Incident %s is %s, with %d alerts", event["incident_id"], event["state"], event["alerts"])


async def _recall(tail: Tail, detector: Detector) -> list[Alert]:
    """Shows the detector the alerts that an earlier watcher has surely seen, and returns the rest."""
    cut = await tail.start_at_last(MAX_ALERTS)
    recent = [each async for records in tail.to_the_end() for each in await asyncio.to_thread(_stamped, records)]
    if cut and recent:
        detector.forgot_before(min(recent, key=lambda pair: pair[0])[1].time_s)
    handover = max((stamp for stamp, _ in recent), default=0) - _HANDOVER_MS
    await asyncio.to_thread(detector.see, [alert for stamp, alert in recent if stamp < handover], may_open=False)
    return [alert for stamp, alert in recent if stamp >= handover]


async def _pause(epoch: Epoch, seconds: float = _RETRY_S) -> None:
    deadline = time.monotonic() + seconds
    while not epoch.over and time.monotonic() < deadline:  # noqa: ASYNC110  (another thread ends an epoch)
        await asyncio.sleep(WAIT_S)


def _stamped(records: Iterable[Record]) -> list[tuple[int, Alert]]:
    return [(record.timestamp, Alert.of(event)) for record, event in parsed(AlertEvent, records)]


def _export(detector: Detector | None) -> None:
    metrics.RAID_WATCH.set(detector is not None)
    counts = Counter(raid.key[0] for raid in (detector.open if detector else ()))
    for kind in get_args(RaidKind):
        metrics.OPEN_INCIDENTS.labels(kind).set(counts[kind])
