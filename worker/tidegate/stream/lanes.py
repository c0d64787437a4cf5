"""Lets short posts pass long ones, while the events of any one post keep their order."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tidegate.post import Post
from tidegate.stream.records import Item

LONG_CHARS = 4_000


@dataclass(eq=False)
class Parcel:
    items: list[Item]
    thread: ThreadPoolExecutor
    """Where its text is prepared."""
    after: list[asyncio.Future[None]]
    """Its messages may be queued once these are done."""
    queued: asyncio.Future[None] = field(default_factory=asyncio.Future)


class Lanes:
    """Each lane is first in, first out. A post with an event in the slow lane sends its later ones there."""

    def __init__(self) -> None:
        self._threads = {slow: ThreadPoolExecutor(1, "prepare") for slow in (False, True)}
        self._last: dict[bool, asyncio.Future[None]] = {}
        self._slow_posts: Counter[str] = Counter()

    def split(self, items: Sequence[Item]) -> list[Parcel]:
        """Must be called in fetch order."""
        quick: list[Item] = []
        slow: list[Item] = []
        for item in items:
            post = item.decoded
            if isinstance(post, Post) and (post.id in self._slow_posts or _is_long(item, post)):
                self._slow_posts[post.id] += 1
                slow.append(item)
            else:
                quick.append(item)
        return [self._parcel(part, part is slow) for part in (quick, slow) if part]

    def _parcel(self, items: list[Item], slow: bool) -> Parcel:
        # The quick lane may hold a slow post's earlier events, so the slow lane waits for both.
        parcel = Parcel(items, self._threads[slow], [last for lane, last in self._last.items() if slow or not lane])
        self._last[slow] = parcel.queued
        if slow:
            ids = Counter(item.decoded.id for item in items if isinstance(item.decoded, Post))
            parcel.queued.add_done_callback(lambda _: self._release(ids))
        return parcel

    def _release(self, ids: Counter[str]) -> None:
        self._slow_posts -= ids


def _is_long(item: Item, post: Post) -> bool:
    return len(item.record.value or b"") > LONG_CHARS and sum(map(len, post.fields.values())) > LONG_CHARS
