"""A bundle's thresholds, chosen on validation posts."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve

from tidegate.events import LABELS, TARGETS
from tidegate.scoring.batcher import Logits, Window
from tidegate.scoring.bundle import Thresholds
from tidegate.scoring.gate import Gate, Probabilities, risk, softmax
from tidegate.scoring.judge import FIRST_TOKEN
from tidegate_train.corpora import ORDINARY, OWN
from tidegate_train.dataset import Row
from tidegate_train.recipe import Recipe

log = logging.getLogger(__name__)

# Of the posts that the transformer gives each label, the share that the gate may clear in any one corpus.
_GATE_MISSES = {"hate": 0.007, "offensive": 0.035}
_ENOUGH_POSTS = 200
_ENOUGH_ALARMS = 3


def choose(recipe: Recipe, rows: Sequence[Row], logits: Sequence[Logits]) -> Thresholds:
    _warn_of_what_is_not_learnt(recipe, rows, scores := _probabilities(logits))
    tails = [np.quantile(scores[group, -1], 1 - recipe.false_alarm_rate) for group in _ordinary(rows)]
    # Above a half, so that an alert is always also a hate label, and above the tail, where many posts may tie.
    bars = [min(math.floor(max([0.5, *tails]) * 1000 + 1.1) / 1000, 1)]
    # The top of a small sample says little about the tail, so it cannot lower an adapted bundle's threshold.
    if (base := recipe.base()) and np.sum(_ordinary(rows)) * recipe.false_alarm_rate < _ENOUGH_ALARMS:
        bars.append(base.manifest.thresholds.alert)
    targets = [
        (target in row.example.targets, logit)
        for row, result in zip(rows, logits, strict=True)
        if row.example.targets is not None
        for target, logit in zip(TARGETS, result[len(LABELS) :].tolist(), strict=False)
    ]
    tokens = [
        (bool(mark), logit)
        for row, result in zip(rows, logits, strict=True)
        for mark, logit in zip(row.rationale or (), result[FIRST_TOKEN:-1].tolist(), strict=False)
    ]
    return Thresholds(
        alert=max(bars),
        target=_best_f1(targets),
        rationale=_best_f1(tokens),
        length_discount=recipe.length_discount,
    )


def _warn_of_what_is_not_learnt(recipe: Recipe, rows: Sequence[Row], scores: Probabilities) -> None:
    if len(set(scores.argmax(-1))) == 1:
        log.warning("%s gives every validation post one label. It needs more posts, or another recipe.", recipe.name)
    if not (recipe.base() or any(row.example.gold == "hate" for row in rows)):
        log.warning("No post is labelled hate, so the bundle will alert only with --offensive-threshold.")


def choose_gate(
    pass_rate: float, file: Path, rows: Sequence[Row], windows: Sequence[Window], logits: Sequence[Logits]
) -> float:
    """Passes `pass_rate` of ordinary posts, or more where that would lose what the transformer flags."""
    risks, labels = risk(Gate(file)(windows)), _probabilities(logits).argmax(-1)
    corpus = np.array([row.corpus for row in rows])
    ordinary = risks[np.any(_ordinary(rows), 0)] if _ordinary(rows) else risks
    bars = {"the pass rate": float(np.quantile(ordinary, 1 - pass_rate))}
    for label, misses in _GATE_MISSES.items():
        flagged = labels == LABELS.index(label)
        groups = {name: flagged & (corpus == name) for name in np.unique(corpus)}
        groups = {name: group for name, group in groups.items() if group.sum() >= _ENOUGH_POSTS}
        for name, group in (groups | {"all corpora": flagged}).items():
            if group.any():
                bars[f"{label} in {name}"] = float(np.quantile(risks[group], misses, method="nearest"))
    reason = min(bars, key=bars.__getitem__)
    passed = 100 * np.mean(ordinary >= bars[reason])
    log.info("The gate's threshold is set by %s, and passes %.1f%% of ordinary posts", reason, passed)
    return math.floor(bars[reason] * 1e5) / 1e5


def _ordinary(rows: Sequence[Row]) -> list[NDArray[np.bool_]]:
    """Each corpus's posts that should raise no alert. With no everyday posts, all that are not hate."""
    harmless = np.array([row.example.gold not in ("hate", None) for row in rows], bool)
    groups = (harmless & np.array([row.corpus == name for row in rows], bool) for name in (*ORDINARY, OWN))
    return [group for group in groups if group.any()] or [harmless] * bool(harmless.any())


def _probabilities(logits: Sequence[Logits]) -> Probabilities:
    return softmax(np.array([row[: len(LABELS)] for row in logits]).reshape(-1, len(LABELS)))


def _best_f1(marked_logits: Sequence[tuple[bool, float]]) -> float:
    if not any(mark for mark, _ in marked_logits):
        return 0.5
    precision, recall, bars = precision_recall_curve(*zip(*marked_logits, strict=True))
    best = bars[np.argmax((precision * recall / (precision + recall + 1e-9))[:-1])]
    return round(float(1 / (1 + np.exp(-best))), 3)
