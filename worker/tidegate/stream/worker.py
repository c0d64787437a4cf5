"""The worker: a Faust agent around the pipeline, from start to SIGTERM.

Any unexpected error ends the process. An agent that was restarted in place would skip what it held.
"""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import AsyncIterable, Callable, Coroutine
from contextlib import suppress
from typing import Any

import uvloop
from aiokafka.errors import KafkaError

from tidegate import metrics
from tidegate.errors import BrokerError
from tidegate.scoring.moderator import GROUP_POSTS, Moderator
from tidegate.settings import Settings
from tidegate.stream import health
from tidegate.stream.cluster import Cluster, connect
from tidegate.stream.outbox import Outbox
from tidegate.stream.pipeline import Pipeline
from tidegate.stream.raids import RaidWatch
from tidegate.stream.transport import App, Epoch, Fetch

log = logging.getLogger(__name__)

Agent = Callable[[AsyncIterable[Any]], Coroutine[Any, Any, None]]

_COMMIT_EVERY_S = 1
_LAG_EVERY_S = 2
_DRAIN_S, _LAST_COMMIT_S, _LEAVE_S = 7, 1.5, 0.7


def run(settings: Settings) -> None:
    """Returns after SIGTERM or SIGINT. Leaves threads behind, so the process must then exit."""
    cluster = connect(settings, settings.topics)
    loop = uvloop.new_event_loop()
    loop.run_until_complete(_serve(settings, cluster, Moderator.from_settings(settings)))


async def _serve(settings: Settings, cluster: Cluster, moderator: Moderator) -> None:
    worker = Worker(settings, cluster, moderator)
    if settings.metrics_port:
        health.serve(settings.host, settings.metrics_port, worker.unhealthy, worker.unready)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, worker.stop)
    # What is loaded by now lasts as long as the process, so the collector need not look at it again.
    gc.freeze()
    await worker.run()


class Worker:
    def __init__(self, settings: Settings, cluster: Cluster, moderator: Moderator) -> None:
        self._settings = settings
        self._moderator = moderator
        self._outbox = Outbox(cluster.options)
        self._pipeline = Pipeline(moderator, self._outbox, settings, self._spawn)
        self._app = App(settings.group, settings.topic, cluster.options | _tuning(settings, cluster), self._fail)
        self._app.agent(self._app.posts, name="moderate")(self._guarded(self._moderate))
        self._raids = RaidWatch(settings, cluster)
        self._app.agent(self._app.terms, name="raids")(self._guarded(self._raids.agent))
        self._app.on_partitions_revoked.connect(self._on_revoked)
        self._app.on_partitions_assigned.connect(self._on_assigned)  # type: ignore[arg-type]
        self._ended: asyncio.Future[None] = asyncio.Future()
        self._tasks: set[asyncio.Task[None]] = set()
        self._committing = asyncio.Lock()
        self._joined = self._stopping = False
        self._ticked_at = time.monotonic()

    async def run(self) -> None:
        self._spawn(self._start())
        await self._ended

    def stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            self._spawn(self._stop())

    def unready(self) -> str | None:
        return "stopping" if self._stopping else None if self._joined else "not in the group"

    def unhealthy(self) -> str | None:
        waits = {
            "a batch of the model": self._moderator.busy_s(),
            "a delivery": self._outbox.busy_s(),
            "the event loop": time.monotonic() - self._ticked_at - _COMMIT_EVERY_S,
        }
        stalls = (f"{what} has taken {s:.0f} s" for what, s in waits.items() if s > self._settings.stall_timeout_s)
        return next(stalls, None)

    def _guarded(self, work: Agent) -> Agent:
        async def agent(stream: AsyncIterable[Any]) -> None:
            try:
                await work(stream)
            except Exception as error:
                self._fail(error)
                await asyncio.Future()

        return agent

    async def _moderate(self, fetches: AsyncIterable[Fetch]) -> None:
        async for fetch in fetches:
            await self._accept(fetch)

    async def _accept(self, fetch: Fetch) -> None:
        epoch = fetch.epoch
        epoch.accepted += 1
        if fetch.number != epoch.accepted and not epoch.over:
            raise BrokerError("Faust dropped a fetch. Its posts are uncommitted, so a restart reads them again.")
        if not (epoch.over or self._stopping):
            await self._pipeline.accept(fetch.records, epoch.ledger)

    async def _start(self) -> None:
        self._spawn(self._tick())
        try:
            await self._outbox.start(self._settings.topics[1:])
        except KafkaError as error:
            raise BrokerError(f"Kafka refused a producer ({type(error).__name__}). Check this user's rights.") from None
        for forever in (self._outbox.run(), self._commit_often(), self._export_lag()):
            self._spawn(forever)
        await self._app.start()

    async def _tick(self) -> None:
        while not self._stopping:
            await asyncio.sleep(_COMMIT_EVERY_S / 2)
            self._ticked_at = time.monotonic()
            if error := self._app.fault():
                raise error

    async def _commit_often(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_EVERY_S)
            await self._commit(self._app.epoch)

    async def _commit(self, epoch: Epoch) -> None:
        # In turn, so that an older commit never lands after a newer one.
        async with self._committing:
            await self._app.commit_epoch(epoch)

    async def _export_lag(self) -> None:
        while not await asyncio.sleep(_LAG_EVERY_S, self._stopping):
            with suppress(KafkaError, TimeoutError):
                for partition, lag in (await self._app.lag() if self._joined else {}).items():
                    if self._joined:
                        metrics.LAG.labels(self._settings.topic, partition).set(lag)

    async def _on_revoked(self, *_: Any, **__: Any) -> None:
        self._joined = False
        metrics.LAG.clear()
        if epoch := self._app.ending:
            await self._pipeline.drain(epoch.ledger)
            await self._commit(epoch)
        await self._raids.settle()

    async def _on_assigned(self, _: App, assigned: set[Any], **__: Any) -> None:
        self._joined = True
        metrics.REBALANCES.inc()
        if self._settings.raids and any(place.partition == 0 for place in assigned):
            await self._app.begin_term()
        numbers = ", ".join(map(str, sorted(place.partition for place in assigned))) or "none"
        log.info("Joined group %s with partitions of %s: %s", self._settings.group, self._settings.topic, numbers)

    async def _stop(self) -> None:
        log.info("Stopping")
        epoch = self._app.ending or self._app.epoch
        finished = await _within(_DRAIN_S, self._pipeline.drain(epoch.ledger))
        finished &= await _within(_LAST_COMMIT_S, self._commit(epoch))
        if not finished:
            log.warning("Some posts were not delivered and committed in time. The group will score them again.")
        epoch.over = True
        await _within(_LEAVE_S, self._leave())
        if not self._ended.done():
            self._ended.set_result(None)

    async def _leave(self) -> None:
        await self._raids.settle()
        await self._app.leave()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._reap)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if error := RuntimeError("a task was cancelled") if task.cancelled() else task.exception():
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if not self._ended.done():
            self._ended.set_exception(error)


async def _within(seconds: float, work: Coroutine[Any, Any, None]) -> bool:
    """Unlike `wait_for`, this does not wait for the work to be cancelled."""
    done, _ = await asyncio.wait([asyncio.create_task(work)], timeout=seconds)
    return any(task.result() is None for task in done)


def _tuning(settings: Settings, cluster: Cluster) -> dict[str, int]:
    session_ms = int(settings.session_timeout_s * 1000)
    return {
        "session_timeout_ms": session_ms,
        "heartbeat_interval_ms": 1_000,
        # The group waits this long for work in flight, and a request to join must outlast the wait.
        "rebalance_timeout_ms": 30_000,
        "request_timeout_ms": max(40_000, session_ms),
        # Past this the consumer would wait for a fetch before it rejoins, and Faust for it to rejoin before a fetch.
        "max_poll_interval_ms": 2**31 - 1,
        # How soon added partitions are noticed.
        "metadata_max_age_ms": 10_000,
        # Kafka answers as soon as there is a record, but the embedded broker always waits this out.
        "fetch_max_wait_ms": 10 if cluster.embedded else 250,
        "max_partition_fetch_bytes": 256 * 1024,
        "max_poll_records": GROUP_POSTS,
    }
