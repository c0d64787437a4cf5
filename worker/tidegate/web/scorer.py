"""Scores requests off the event loop. Small ones that wait together are prepared together."""

import asyncio
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from tidegate.errors import RecordError
from tidegate.post import Verdict
from tidegate.scoring.moderator import Moderator, Outcome, groups_of
from tidegate.web.replies import Refusal

# A larger request is cut into groups of this size, so that small ones get their turns between them.
_GROUP_POSTS, _GROUP_CHARS = 128, 8_000
_GROUPS_AHEAD = 2


class Scorer:
    def __init__(self, moderator: Moderator) -> None:
        self.moderator = moderator
        self._quick, self._slow = ThreadPoolExecutor(1, "prepare"), ThreadPoolExecutor(1, "prepare")
        self._lock = threading.Lock()
        self._waiting: list[str] = []
        self._prepared: Future[Future[list[Outcome]]] | None = None

    async def __call__(self, texts: Sequence[str]) -> list[Verdict]:
        small = len(texts) <= _GROUP_POSTS // 8 and sum(map(len, texts)) <= _GROUP_CHARS // 2
        outcomes = await (self._with_others(texts) if small else self._in_groups(texts))
        for at, outcome in enumerate(outcomes):
            if isinstance(outcome, RecordError):
                raise Refusal(500, f"Text {at}: {outcome}.")
        return outcomes  # type: ignore[return-value]

    async def _with_others(self, texts: Sequence[str]) -> list[Outcome]:
        with self._lock:
            start = len(self._waiting)
            self._waiting += texts
            prepared = self._prepared = self._prepared or self._quick.submit(self._prepare)
        scoring = await asyncio.shield(asyncio.wrap_future(prepared))
        return (scoring.result() if scoring.done() else await asyncio.wrap_future(scoring))[start : start + len(texts)]

    def _prepare(self) -> Future[list[Outcome]]:
        with self._lock:
            texts, self._waiting, self._prepared = self._waiting, [], None
        return self.moderator.submit(texts)

    async def _in_groups(self, texts: Sequence[str]) -> list[Outcome]:
        pending: deque[Future[list[Outcome]]] = deque()
        outcomes: list[Outcome] = []
        for group in groups_of(texts, _GROUP_POSTS, _GROUP_CHARS):
            pending.append(await asyncio.wrap_future(self._slow.submit(self.moderator.submit, group)))
            if len(pending) == _GROUPS_AHEAD:
                outcomes += await asyncio.wrap_future(pending.popleft())
        return outcomes + [outcome for future in pending for outcome in await asyncio.wrap_future(future)]


class Scorers(list[Scorer]):
    """The first answers unless another is named."""

    def named(self, name: object) -> Scorer:
        """By its id, or by the name that its id starts with."""
        matches = [each for each in self if name in (None, each.moderator.model, each.moderator.bundle.manifest.name)]
        if not matches or (name is not None and len(matches) > 1):
            raise Refusal(404, f"Name one of these models: {', '.join(each.moderator.model for each in self)}.")
        return matches[0]
