"""The way of a fetch: decode, score, produce, await delivery, advance offsets."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from functools import partial
from typing import Any

from tidegate import metrics
from tidegate.events import MAX_POST_CHARS
from tidegate.post import Post
from tidegate.scoring.moderator import GROUP_POSTS, Moderator
from tidegate.settings import Settings
from tidegate.sources import decode_record, texts_of
from tidegate.sources.mismatch import Watch
from tidegate.stream import outputs
from tidegate.stream.lanes import LONG_CHARS, Lanes, Parcel
from tidegate.stream.ledger import Ledger, Ticket
from tidegate.stream.outbox import Outbox
from tidegate.stream.records import Item, Record
from tidegate.stream.shadow import Shadow

MAX_RECORDS_IN_FLIGHT = 4 * GROUP_POSTS
MAX_BYTES_IN_FLIGHT = 400_000
_CHUNK_BYTES = MAX_BYTES_IN_FLIGHT // 4
_SLIGHT_RECORDS, _SLIGHT_BYTES = 32, LONG_CHARS
_DECODE_TIME = metrics.STEP.labels("decode")
_DEPTH = metrics.QUEUE_DEPTH.labels("delivery")

Spawn = Callable[[Coroutine[Any, Any, None]], object]


class Pipeline:
    def __init__(self, moderator: Moderator, outbox: Outbox, settings: Settings, spawn: Spawn) -> None:
        """`spawn` runs a coroutine in the background, and must end the worker if it raises."""
        self._moderator = moderator
        self._outbox = outbox
        self._settings = settings
        self._spawn = spawn
        self._shadow = Shadow(settings, settings.shadow_model) if settings.shadow_model else None
        self._lanes = Lanes()
        self._watch = Watch(settings)
        self._records = self._bytes = 0
        self._changed = asyncio.Event()

    async def accept(self, records: Sequence[Record], ledger: Ledger) -> None:
        """Waits for room, and returns once the records are on their way. A closed ledger takes none."""
        for chunk in _chunks(records):
            await self._until(lambda: self._records < MAX_RECORDS_IN_FLIGHT and self._bytes < MAX_BYTES_IN_FLIGHT)
            if ledger.closed:
                return
            self._weigh(chunk, +1)
            ticket = ledger.open({record.partition: record.offset + 1 for record in chunk})
            items = self._decode(chunk) if _is_slight(chunk) else await asyncio.to_thread(self._decode, chunk)
            self._spawn(self._finish(self._lanes.split(items), ledger, ticket))

    async def drain(self, ledger: Ledger) -> None:
        """Closes the ledger, and returns when it has all that was written, so a commit leaves no repeat."""
        ledger.close()
        await self._until(lambda: ledger.idle)

    def _decode(self, records: Sequence[Record]) -> list[Item]:
        with _DECODE_TIME.time():
            items = [Item(record, decode_record(record.key, record.value, self._settings)) for record in records]
            for record, decoded in items:
                self._watch.see(record.value, decoded)
        return items

    async def _finish(self, parcels: list[Parcel], ledger: Ledger, ticket: Ticket) -> None:
        await asyncio.gather(*(self._deliver(parcel, ledger, ticket) for parcel in parcels))
        ledger.settle(ticket)
        self._changed.set()

    async def _deliver(self, parcel: Parcel, ledger: Ledger, ticket: Ticket) -> None:
        records, texts = [item.record for item in parcel.items], texts_of(item.decoded for item in parcel.items)
        if slight := _is_slight(records):
            scoring = self._moderator.submit(texts)
        else:
            scoring = await asyncio.wrap_future(parcel.thread.submit(self._moderator.submit, texts))
        outcomes = scoring.result() if scoring.done() else await asyncio.wrap_future(scoring)
        build = partial(outputs.build, parcel.items, outcomes, self._moderator, self._settings)
        built = build() if slight else await asyncio.to_thread(build)
        for earlier in parcel.after:
            await earlier
        acknowledged = self._outbox.put(built.messages) if ledger.begin(ticket) else None
        parcel.queued.set_result(None)
        if acknowledged:
            await acknowledged
            built.count()
            _observe_latency(records)
            if self._shadow:
                posts = (item.decoded for item in parcel.items if isinstance(item.decoded, Post))
                behind = self._records >= GROUP_POSTS // 2 or self._bytes >= _CHUNK_BYTES
                self._shadow.offer(posts, outcomes, behind)
        self._weigh(records, -1)

    def _weigh(self, records: Sequence[Record], sign: int) -> None:
        self._records += sign * len(records)
        self._bytes += sign * sum(map(_size, records))
        _DEPTH.set(self._records)
        self._changed.set()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()


def _is_slight(records: Sequence[Record]) -> bool:
    """Work that costs less than handing it to a thread would. Too little is in flight to fill the model's queue."""
    return len(records) <= _SLIGHT_RECORDS and sum(map(_size, records)) <= _SLIGHT_BYTES


def _size(record: Record) -> int:
    """No record costs more work than the longest post, so one alone never uses up the room."""
    return min(len(record.value or b""), MAX_POST_CHARS)


def _chunks(records: Sequence[Record]) -> Iterator[Sequence[Record]]:
    start = size = 0
    for end, record in enumerate(records, 1):
        size += _size(record)
        if size >= _CHUNK_BYTES or end - start == GROUP_POSTS or end == len(records):
            yield records[start:end]
            start, size = end, 0


def _observe_latency(records: Sequence[Record]) -> None:
    now_ms = time.time() * 1000
    for record in records:
        metrics.LATENCY.observe(max(0, now_ms - record.timestamp) / 1000)
