"""`tidegate explain`: alerts in, explanations out, at least once. It shares nothing with a worker but Kafka."""

import asyncio
import logging
import signal
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from hashlib import blake2b

import orjson
import uvloop
from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from tidegate import emit, metrics
from tidegate.errors import BrokerError, TidegateError
from tidegate.events import SCHEMA_VERSION, AlertEvent
from tidegate.explain.chat import Chat, ChatError
from tidegate.explain.explainer import Explainer, Explanation
from tidegate.settings import Settings
from tidegate.stream import health, topics
from tidegate.stream.cluster import Cluster, connect
from tidegate.stream.outbox import Outbox
from tidegate.stream.records import Record, parsed, received_s, source_of

log = logging.getLogger(__name__)

_AHEAD_PER_REQUEST = 4
_LEAVE_S = 5


def run(settings: Settings) -> None:
    """Returns after SIGTERM or SIGINT. Leaves tasks behind, so the process must then exit."""
    chat = Chat(settings)
    if _group(settings) == settings.group:
        raise TidegateError("--explain-group must not be the workers' group, or it would hold up their labels.")
    cluster = connect(settings, [settings.alerts_topic])
    topics.ensure(settings, [settings.explanations_topic], cluster.partitions.get(settings.alerts_topic, 1), None)
    try:
        uvloop.new_event_loop().run_until_complete(_serve(settings, cluster, chat))
    except errors.KafkaError as error:
        raise BrokerError(
            f"Kafka refused the explainer ({type(error).__name__}). Check this user's rights to "
            f"{settings.alerts_topic} and to the group {_group(settings)}."
        ) from None


def _group(settings: Settings) -> str:
    return settings.explain_group or f"{settings.topic}.explain"


async def _serve(settings: Settings, cluster: Cluster, chat: Chat) -> None:
    async with chat:
        service, stop = _Service(settings, cluster, chat), asyncio.Event()
        await service.start()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        tasks = [asyncio.create_task(work) for work in (service.take(), service.deliver(), service.outbox.run())]
        done, _ = await asyncio.wait([*tasks, asyncio.create_task(stop.wait())], return_when=asyncio.FIRST_COMPLETED)
        for task in (*tasks, *service.asking):
            task.cancel()
        await asyncio.wait([asyncio.create_task(service.consumer.stop())], timeout=_LEAVE_S)
        done.pop().result()


class _Service:
    """Alerts are asked about side by side, but written and committed in the order that they came in."""

    def __init__(self, settings: Settings, cluster: Cluster, chat: Chat) -> None:
        self._settings = settings
        self._chat = chat
        self._explainer = Explainer(chat, settings.explain_concurrency)
        self._in_order: asyncio.Queue[tuple[Record, asyncio.Task[emit.Event | None]]] = asyncio.Queue(
            _AHEAD_PER_REQUEST * settings.explain_concurrency
        )
        self._oldest_s: float | None = None
        self.asking: set[asyncio.Task[emit.Event | None]] = set()
        self.outbox = Outbox(cluster.options)
        self.consumer = AIOKafkaConsumer(
            settings.alerts_topic,
            **cluster.options,
            group_id=_group(settings),
            enable_auto_commit=False,
            # Any other choice would hide what retention has removed.
            auto_offset_reset="none",
            # Waiting for the endpoint is no reason to leave the group.
            max_poll_interval_ms=2**31 - 1,
            metadata_max_age_ms=10_000,
        )

    async def start(self) -> None:
        settings = self._settings
        try:
            await self._explainer.check()
        except ChatError as error:
            if error.kind == "refused":
                raise
            log.warning("%s Alerts will wait for it.", error)
        await self.outbox.start([settings.explanations_topic])
        await self.consumer.start()
        metrics.EXPLAIN_WAIT.set_function(lambda: time.time() - since if (since := self._oldest_s) else 0)
        if settings.metrics_port:
            health.serve(settings.host, settings.metrics_port, self._unhealthy, lambda: None)
        log.info("Sending the text of %s to %s at %s", settings.alerts_topic, self._chat.model, self._chat.origin)

    async def take(self) -> None:
        async for record in self._records():
            self.asking.add(task := asyncio.create_task(self._explain(record)))
            await self._in_order.put((record, task))

    async def deliver(self) -> None:
        while True:
            record, task = await self._in_order.get()
            self._oldest_s = received_s(record)
            if event := await task:
                message = (self._settings.explanations_topic, event["post_id"].encode(), orjson.dumps(event))
                await self.outbox.put([message])
            metrics.EXPLANATIONS.labels(event["status"] if event else "not_an_alert").inc()
            # After a rebalance, the partition's next owner repeats it.
            with suppress(errors.CommitFailedError, errors.IllegalStateError):
                await self.consumer.commit({TopicPartition(record.topic, record.partition): record.offset + 1})
            self._oldest_s = None
            self.asking.remove(task)

    async def _explain(self, record: Record) -> emit.Event | None:
        for _, alert in parsed(AlertEvent, [record]):
            return _event(alert, await self._explainer.explain(alert.text), self._chat.model, source_of(record))
        log.warning("%s[%d] holds no alert at %d", record.topic, record.partition, record.offset)
        return None

    async def _records(self) -> AsyncIterator[Record]:
        while True:
            try:
                yield await self.consumer.getone()
            except errors.NoOffsetForPartitionError as error:
                await self._rewind(error.args[0], None)
            except errors.OffsetOutOfRangeError as error:
                await self._rewind(*next(iter(error.args[0].items())))

    async def _rewind(self, place: TopicPartition, wanted: int | None) -> None:
        with suppress(errors.IllegalStateError):
            await self.consumer.seek_to_beginning(place)
            if wanted is not None and (lost := await self.consumer.position(place) - wanted) > 0:
                metrics.EXPLANATIONS.labels("expired").inc(lost)
                log.error("Retention removed %d unexplained records of %s[%d]", lost, *place)

    def _unhealthy(self) -> str | None:
        """A restart cannot mend the endpoint, so only Kafka counts."""
        busy_s = self.outbox.busy_s()
        return f"a delivery has taken {busy_s:.0f} s" if busy_s > self._settings.stall_timeout_s else None


def _event(alert: AlertEvent, explanation: Explanation, model: str, source: emit.Event) -> emit.Event:
    return {
        "schema_version": SCHEMA_VERSION,
        "event_id": blake2b(orjson.dumps((alert.event_id, model)), digest_size=16).hexdigest(),
        "alert_id": alert.event_id,
        "post_id": alert.post_id,
        "revision": alert.revision,
        "status": explanation.status,
        "text_spans": explanation.spans,
        "model": model,
        "source": source,
        "explained_at": emit.now(),
    }
