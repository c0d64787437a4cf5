"""From the model's logits for a post's windows to one verdict on the post."""

import math
from collections.abc import Sequence

import numpy as np

from tidegate.events import LABELS, MAX_SPANS, TARGETS, Label, Target
from tidegate.policy import Policy
from tidegate.post import Verdict
from tidegate.scoring.batcher import Logits
from tidegate.scoring.bundle import Manifest
from tidegate.scoring.reader import Reader, Reading

FIRST_TOKEN = len(LABELS) + len(TARGETS) + 1
DIGITS = 4
_LONG_WINDOWS, _DOUBTFUL = 3, 0.4
UNSUPPORTED = Verdict("unsupported_language")


def _logit(probability: float) -> float:
    return math.log(max(probability, 1e-9) / max(1 - probability, 1e-9))


class Judge:
    def __init__(self, reader: Reader, manifest: Manifest, policy: Policy) -> None:
        self._reader = reader
        self._thresholds = manifest.thresholds
        self._explains = manifest.explains
        self._policy = policy

    def __call__(self, reading: Reading, windows: Sequence[int], rows: Sequence[Logits]) -> Verdict:
        """`rows` are the logits of those `windows` of the post that the gate did not clear."""
        discount = self._thresholds.length_discount * math.log(len(reading.windows))
        by_window = [self._scores(row, discount) for row in rows]
        if len(rows) == 1 and self._is_calm(by_window[0]) and not reading.foreign:
            return Verdict("scored", "normal", by_window[0], False, (), (), "model")
        # The worst window speaks for the post: the most hateful where any is flagged for hate, else the rudest.
        hateful = [self._is_hateful(row, scores) for row, scores in zip(rows, by_window, strict=True)]
        hate_alerts = [flag and self._alerts(rows[at], by_window[at]) for at, flag in enumerate(hateful)]
        worst = max(range(len(rows)), key=lambda at: (hate_alerts[at], by_window[at]["hate"]))
        if not hateful[worst]:
            worst = max(range(len(rows)), key=lambda at: (_label(by_window[at]) != "normal", -by_window[at]["normal"]))
        scores = by_window[worst]
        label, alert = _label(scores), hate_alerts[worst] or any(map(self._policy.alerts_for_offence, by_window))
        if reading.foreign and not hateful[worst]:
            return UNSUPPORTED
        if label == "normal" and not alert:
            return Verdict("scored", label, scores, stage="model")
        targets = self._targets(rows[worst], hateful[worst])
        if not self._explains:
            return Verdict("scored", label, scores, alert, targets, (), "model")
        flagged = [at for at, other in enumerate(by_window) if at == worst or _label(other) == label != "normal"]
        tokens = [token for at in flagged[:MAX_SPANS] for token in self._marked(reading, windows[at], rows[at])]
        spans = tuple(self._reader.locate(reading, tokens)[:MAX_SPANS])
        return Verdict("scored", label, scores, alert, targets, spans, "model")

    def second_look(self, reading: Reading, windows: Sequence[int], rows: Sequence[Logits]) -> Reading | None:
        """Harmless neighbours thin out a hateful sentence, and the discount for length can then bury it. So the
        likeliest sentence of a long post's doubtful window becomes one more window, by itself."""
        if len(reading.windows) < _LONG_WINDOWS or not self._explains:
            return None
        hate, at = max((self._scores(row, 0)["hate"], at) for at, row in enumerate(rows))
        if hate < _DOUBTFUL:
            return None
        marks = 1 / (1 + np.exp(-rows[at][FIRST_TOKEN:].clip(-30, 30)))
        sentences = self._reader.sentences(reading, windows[at])
        best = max(sentences, key=lambda tokens: marks[tokens.start : tokens.stop].sum(), default=None)
        return self._reader.with_part(reading, windows[at], best) if best else None

    @staticmethod
    def _scores(row: Logits, discount: float) -> dict[Label, float]:
        normal, offensive, hate = row[: len(LABELS)].tolist()
        top = max(normal + discount, offensive, hate)
        normal, offensive, hate = math.exp(normal + discount - top), math.exp(offensive - top), math.exp(hate - top)
        total = normal + offensive + hate
        return {
            "normal": round(normal / total, DIGITS),
            "offensive": round(offensive / total, DIGITS),
            "hate": round(hate / total, DIGITS),
        }

    def _is_calm(self, scores: dict[Label, float]) -> bool:
        """Most posts are, and need nothing more."""
        policy = self._policy
        below = scores["hate"] < policy.lowest_threshold and not policy.alerts_for_offence(scores)
        return below and scores["normal"] > 0.5

    def _is_hateful(self, row: Logits, scores: dict[Label, float]) -> bool:
        return _label(scores) == "hate" or self._alerts(row, scores)

    def _alerts(self, row: Logits, scores: dict[Label, float]) -> bool:
        policy = self._policy
        return scores["hate"] >= policy.lowest_threshold and policy.alerts_for_hate(scores, self._targets(row, True))

    def _targets(self, row: Logits, hateful: bool) -> tuple[Target, ...]:
        """Hate always has a target, so it gets the likeliest even when none is likely."""
        if not self._explains:
            return ("other",) if hateful else ()
        logits = row[len(LABELS) : FIRST_TOKEN - 1].tolist()
        bar = _logit(self._thresholds.target)
        if hateful:
            bar = min(bar, max(logits))
        return tuple(target for target, logit in zip(TARGETS, logits, strict=True) if logit >= bar)

    def _marked(self, reading: Reading, window: int, row: Logits) -> list[int]:
        """A flagged window always shows at least its likeliest token."""
        logits = row[FIRST_TOKEN : FIRST_TOKEN + len(reading.windows[window]) - 2]
        bar = min(_logit(self._thresholds.rationale), logits.max())
        return [reading.starts[window] + token for token in np.flatnonzero(logits >= bar).tolist()]


def _label(scores: dict[Label, float]) -> Label:
    return max(scores, key=scores.__getitem__)
