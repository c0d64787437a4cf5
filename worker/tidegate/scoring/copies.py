"""The transformer's latest verdicts, for the copies that raids and reposts bring."""

import threading
from collections import OrderedDict

from tidegate.post import Verdict

_MAX_POSTS = 2_048
_MAX_CHARS = 2_000


class Copies:
    def __init__(self) -> None:
        self._verdicts: OrderedDict[str, Verdict] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, text: str) -> Verdict | None:
        verdict = self._verdicts.get(text)
        return verdict and _copy(verdict)

    def keep(self, text: str, verdict: Verdict) -> None:
        if len(text) <= _MAX_CHARS:
            with self._lock:
                self._verdicts[text] = _copy(verdict)
                if len(self._verdicts) > _MAX_POSTS:
                    self._verdicts.popitem(last=False)


def _copy(verdict: Verdict) -> Verdict:
    """A caller may change the scores that it is given."""
    return verdict._replace(scores=verdict.scores and dict(verdict.scores))
