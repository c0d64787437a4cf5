"""Which waiting windows the model takes next."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import Generic, TypeVar

Item = TypeVar("Item")

WINDOWS_PER_TURN = 8


class Schedule(Generic[Item]):
    """Windows wait by padded width, and posts take turns, so a long post cannot hold up short ones.

    Not thread-safe.
    """

    def __init__(self, batch_tokens: int, pad_to: int) -> None:
        self._batch_tokens = batch_tokens
        self._pad_to = pad_to
        self._by_width: defaultdict[int, list[tuple[int, int, Item]]] = defaultdict(list)
        self._arrivals = count()
        self._turn = 0
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, windows: Iterable[tuple[int, Item]]) -> None:
        """One post's windows, each with its length in tokens."""
        for index, (length, item) in enumerate(windows):
            width = -(-length // self._pad_to) * self._pad_to
            turn = self._turn + 1 + index // WINDOWS_PER_TURN
            heapq.heappush(self._by_width[width], (turn, next(self._arrivals), item))
            self._size += 1

    def take(self) -> tuple[int, list[Item]]:
        """The window whose turn it is, with as many of its width as the budget allows."""
        width, waiting = min(self._by_width.items(), key=lambda entry: entry[1][0])
        self._turn = max(self._turn, waiting[0][0])
        size = min(len(waiting), max(1, self._batch_tokens // width))
        batch = [heapq.heappop(waiting)[2] for _ in range(size)]
        if not waiting:
            del self._by_width[width]
        self._size -= size
        return width, batch
