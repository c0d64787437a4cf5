"""The private hooks of Faust and aiokafka that the worker runs on. Each says why it is needed.

Faust is given one event per fetch, not per record, and never commits: the ledger decides that.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import faust
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from faust.app.base import BootStrategy
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage
from mode.utils.queues import FlowControlEvent, ThrowableQueue

from tidegate import metrics
from tidegate.errors import BrokerError
from tidegate.stream.ledger import Ledger
from tidegate.stream.records import Record

log = logging.getLogger(__name__)

# A service would otherwise log its every step under this module's name.
_FAUST_LOG = logging.getLogger("faust")

Result = TypeVar("Result")

# Faust drops a message whose offset is below the last that it saw, so all of ours have the same.
_OFFSET = 0
_UNASSIGNED_S = 0.05
# A fetch and its write cost as much as ten posts. Unpaced, a few hundred posts a second would fill a core.
_FETCH_EVERY_S, _FEW_RECORDS = 0.008, 32


@dataclass(eq=False)
class Epoch:
    """One assignment of partitions. Nothing fetched in it is started or committed once it is over."""

    ledger: Ledger = field(default_factory=Ledger)
    over: bool = False
    fetches: int = 0
    accepted: int = 0
    first: dict[int, int] = field(default_factory=dict)
    """By partition, the first offset that was fetched."""
    fetched: dict[int, int] = field(default_factory=dict)
    """By partition, the offset after the last."""
    committed: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class Fetch:
    epoch: Epoch
    number: int
    records: list[Record]


class _Thread(driver.AIOKafkaConsumerThread):
    """The consumer's own thread and event loop, which keep it in the group while the worker is busy."""

    logger = _FAUST_LOG
    app: "App"

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        """Faust's own reads aborted transactions, and cannot be given these options."""
        return AIOKafkaConsumer(
            **self.app.consumer_options,
            group_id=self.app.conf.id,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            enable_auto_commit=False,
            isolation_level="read_committed",
            # Resets are made in `_fetch_records`, where what they skip can be counted.
            auto_offset_reset="none",
        )

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        """The epoch must turn on this thread, or a fetch could be stamped with the wrong one."""
        self.app.epoch.over = True
        self.app.ending, self.app.epoch = self.app.epoch, Epoch()
        await super().on_partitions_revoked(revoked)
        self.app.ending = None

    async def _fetch_records(self, consumer: AIOKafkaConsumer, *args: Any, **options: Any) -> Any:
        """Stamps and numbers each fetch. Faust would restart a fetcher that raises, and lose its place."""
        try:
            by_partition = await super()._fetch_records(consumer, *args, **options)
        except errors.NoOffsetForPartitionError as error:
            return await self._rewind(consumer, error.args[0], None)
        except errors.OffsetOutOfRangeError as error:
            return await self._rewind(consumer, *next(iter(error.args[0].items())))
        except errors.ConsumerStoppedError:
            raise
        except Exception as error:
            return await self._give_up(error)
        if not by_partition:
            return None
        epoch = self.app.epoch
        epoch.fetches += 1
        for place, records in by_partition.items():
            epoch.first.setdefault(place.partition, records[0].offset)
            epoch.fetched[place.partition] = records[-1].offset + 1
        return Fetch(epoch, epoch.fetches, [record for records in by_partition.values() for record in records])

    async def _rewind(self, consumer: AIOKafkaConsumer, place: TopicPartition, wanted: int | None) -> None:
        await consumer.seek_to_beginning(place)
        if wanted is None or (start := _position(consumer, place)) is None:
            return
        metrics.EXPIRED.inc(max(0, start - wanted))
        if start > wanted:
            log.error("Retention removed %d unread records of %s[%d]", start - wanted, *place)
        else:
            log.warning("%s[%d] is shorter than the group's offset, so it is read from its start", *place)

    async def _give_up(self, error: Exception) -> None:
        if isinstance(error, errors.KafkaError):
            error = refusal("a read", error)
        self.app.loop.call_soon_threadsafe(self.app.fail, error)
        await asyncio.Future()

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would take its own lack of commits for a livelock."""


def _position(consumer: AIOKafkaConsumer, place: TopicPartition) -> int | None:
    """Unlike the public method, this never waits for an assignment or a reset."""
    if not consumer._subscription.is_assigned(place):
        return None
    state = consumer._subscription.subscription.assignment.state_value(place)
    return state.position if state.has_valid_position else None


def retry_for_ever(producer: AIOKafkaProducer) -> None:
    """It would give up on a partition that has no leader for a while, as when its broker restarts."""
    producer._message_accumulator._batch_ttl = math.inf


def refusal(what: str, error: errors.KafkaError) -> BrokerError:
    return BrokerError(f"Kafka refused {what} ({type(error).__name__}). Check this user's rights, and --group.")


class _Consumer(driver.Consumer):
    logger = _FAUST_LOG
    _next_at = 0.0

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, ConsumerMessage]]:  # noqa: ASYNC109
        """Faust's own drops what it fetched when a rebalance has not quite ended. This waits instead."""
        # With no partitions, as at every start, Faust would sleep for a second.
        if self.flow_active and not self._get_active_partitions():
            await asyncio.sleep(_UNASSIGNED_S)
            return
        if (early_s := self._next_at - time.monotonic()) > 0:
            await asyncio.sleep(early_s)
        fetch: Any = (await self._wait_next_records(timeout))[0]
        if fetch and 1 < len(fetch.records) < _FEW_RECORDS:
            self._next_at = time.monotonic() + _FETCH_EVERY_S
        while fetch and not self.flow_active:
            await self.can_resume_flow.wait()
        if fetch and not fetch.epoch.over:
            tp = TP(fetch.records[0].topic, fetch.records[0].partition)
            generation = self.app.consumer_generation_id
            yield (
                tp,
                ConsumerMessage(*tp, _OFFSET, 0, 0, None, None, fetch, None, 0, 0, tp, generation_id=generation),
            )

    async def perform_seek(self) -> None:
        """Each assignment starts at the committed offsets already. A seek would repeat its first fetch."""

    def on_buffer_full(self, tp: TP) -> None:
        """Faust would pause the partition and sleep for a second, with the model idle."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class _Untouched(faust.Schema[Any, Any]):
    def loads_key(self, app: Any, message: Any, **_: Any) -> Any:
        return None

    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class _Terms(faust.Channel[Any]):
    """The epochs in which this worker watches for raids. Faust's own queue is emptied as a rebalance ends."""

    def __init__(self, app: Any, **options: Any) -> None:
        root = options.get("root")
        flow = FlowControlEvent(initially_suspended=False)
        options["queue"] = root.queue if root else ThrowableQueue(flow_control=flow)
        super().__init__(app, **options)


class _NoTables(TableManager):
    logger = _FAUST_LOG

    async def on_start(self) -> None:
        """Faust's own first sleeps for a second, in case a table is still to be declared."""
        await self._update_channels()
        await self.recovery.start()


class _NoProducer(BootStrategy):
    """Faust's producer ignores failed deliveries when it flushes, so the outbox has its own."""

    enable_kafka_producer = False


class App(faust.App):
    """Must be made on the event loop that it runs on."""

    logger = _FAUST_LOG
    BootStrategy = _NoProducer

    def __init__(
        self, group: str, topic: str, consumer_options: Mapping[str, Any], fail: Callable[[Exception], None]
    ) -> None:
        super().__init__(
            group,
            loop=asyncio.get_running_loop(),
            # Faust would otherwise obey common variables such as APP_VERSION and BROKER_URL.
            env_prefix="TIDEGATE_UNUSED_",
            TableManager=_NoTables,
            web_enabled=False,
            topic_disable_leader=True,
            topic_allow_declare=False,
            stream_buffer_maxsize=1,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            broker_session_timeout=consumer_options["session_timeout_ms"] / 1000,
        )
        self.consumer_options = consumer_options
        self.fail = fail
        self.posts = self.topic(topic, schema=_Untouched(), acks=False)
        self.terms = _Terms(self)
        self.epoch = Epoch()
        self.ending: Epoch | None = None
        """While partitions are being revoked, the epoch that had them."""
        self._topic = topic

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """There are no tables to store, and the file system may be read-only."""

    async def begin_term(self) -> None:
        await self.terms.queue.put(self.epoch)

    async def commit_epoch(self, epoch: Epoch) -> None:
        """A commit that a rebalance refuses costs repeats, not posts."""
        offsets = dict(epoch.ledger.delivered.items() - epoch.committed.items())
        if not offsets:
            return
        if await self._on_thread(self._commit(epoch, offsets)):
            epoch.committed |= offsets

    async def _commit(self, epoch: Epoch, offsets: Mapping[int, int]) -> bool:
        if epoch is not self.epoch and epoch is not self.ending:
            return False
        try:
            await self._kafka.commit({TopicPartition(self._topic, at): offset for at, offset in offsets.items()})
        except (errors.CommitFailedError, errors.IllegalStateError):
            return False
        except errors.KafkaError as error:
            raise refusal("a commit", error) from None
        return True

    async def lag(self) -> dict[int, int]:
        """Records not yet delivered, by assigned partition. Asks the broker, so it holds when nothing is fetched."""
        return await self._on_thread(self._lag())

    async def _lag(self) -> dict[int, int]:
        places = self._kafka.assignment()
        ends = await self._kafka.end_offsets(places) if places else {}
        epoch, lags = self.epoch, {}
        for place, end in ends.items():
            done = epoch.ledger.delivered.get(place.partition, epoch.first.get(place.partition))
            if done == epoch.fetched.get(place.partition):
                # The position is also past transaction markers and aborted records.
                done = _position(self._kafka, place)
            if done is not None:
                lags[place.partition] = max(0, end - done)
        return lags

    def fault(self) -> BaseException | None:
        """Faust only logs a crash. And aiokafka keeps a failure to join until it is asked to fetch, which
        Faust does only once it has joined."""
        coordinator = self._thread._consumer and self._thread._consumer._coordinator
        if error := getattr(coordinator, "_pending_exception", None):
            return refusal("to let this worker into its group", error)
        return self.crash_reason

    async def leave(self) -> None:
        """Frees the partitions at once."""
        self.consumer.stop_flow()
        if self._thread._consumer and self._kafka._coordinator:
            await self._on_thread(self._kafka._coordinator.close())

    @property
    def _thread(self) -> _Thread:
        return self.consumer._thread  # type: ignore[attr-defined, no-any-return]

    @property
    def _kafka(self) -> AIOKafkaConsumer:
        return self._thread._ensure_consumer()

    async def _on_thread(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Faust's own way in is a queue, where a commit would wait behind a fetch."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._thread.thread_loop))
