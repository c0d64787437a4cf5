"""A candidate model beside the live one. It gives metrics and nothing else, and gives way to live work."""

import logging
import queue
import threading
import zlib
from collections.abc import Iterable, Sequence

from tidegate import metrics
from tidegate.post import Post, Verdict
from tidegate.scoring.moderator import Moderator, Outcome
from tidegate.settings import Settings

log = logging.getLogger(__name__)

_WAITING_GROUPS = 16


class Shadow:
    def __init__(self, settings: Settings, model: str) -> None:
        chosen = settings.with_model(model, settings.shadow_threshold).model_copy(update={"threads": 1})
        self._moderator = Moderator.from_settings(chosen, metrics.UNSEEN)
        self._share = settings.shadow_share
        self._waiting: queue.Queue[list[tuple[Post, Verdict]]] = queue.Queue(_WAITING_GROUPS)
        self._shed = {reason: metrics.SHADOW_SHED.labels(reason) for reason in ("load", "error")}
        self._behind = False
        metrics.SHADOW_MODEL.labels(self._moderator.model, self._moderator.policy.id).set(1)
        threading.Thread(target=self._serve, name="shadow", daemon=True).start()

    def offer(self, posts: Iterable[Post], outcomes: Sequence[Outcome], behind: bool) -> None:
        """Never blocks. While the worker is `behind`, the candidate gets nothing, and drops what it has."""
        chosen = [
            (post, outcome)
            for post, outcome in zip(posts, outcomes, strict=True)
            if zlib.crc32(post.id.encode()) < self._share * 2**32 and isinstance(outcome, Verdict) and outcome.label
        ]
        self._behind = behind
        if behind or self._waiting.full():
            self._shed["load"].inc(len(chosen))
        elif chosen:
            self._waiting.put_nowait(chosen)

    def _serve(self) -> None:
        while group := self._waiting.get():
            try:
                if self._behind:
                    self._shed["load"].inc(len(group))
                else:
                    self._compare(group)
            except Exception as error:
                log.debug("The shadow model failed (%s)", type(error).__name__)
                self._shed["error"].inc(len(group))

    def _compare(self, group: list[tuple[Post, Verdict]]) -> None:
        verdicts = self._moderator.moderate(post.text for post, _ in group)
        for (post, live), shadow in zip(group, verdicts, strict=True):
            metrics.SHADOW_LABELS.labels(live.label, shadow.label or "none").inc()
            trusted = post.author_id in self._moderator.policy.trusted_authors
            metrics.SHADOW_ALERTS.labels(*(str(each.alert and not trusted).lower() for each in (live, shadow))).inc()
