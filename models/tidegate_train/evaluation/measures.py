"""A report is a list of measures, each with its 95% interval."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.stats import binomtest

Array = NDArray[Any]

_RESAMPLES = 500


class Measure(BaseModel, frozen=True):
    value: float
    low: float
    high: float
    posts: int


Measures = dict[str, Measure | None]
"""By name. None where the posts cannot give it."""


class Curve(BaseModel, frozen=True):
    x: list[float]
    y: list[float]


class Report(BaseModel):
    model: str
    policy: str
    alert_threshold: float
    posts: str
    """Which posts were scored."""
    sections: dict[str, Measures] = {}
    curves: dict[str, dict[str, Curve]] = {}
    skipped: dict[str, str] = {}
    """Sections that could not run, and why."""


def bootstrap(statistic: Callable[..., float], *columns: Array) -> Measure | None:
    """Posts are resampled, with a fixed seed."""
    size = len(columns[0])
    if not size or not np.isfinite(value := statistic(*columns)):
        return None
    chance = np.random.default_rng(0)
    draws = (chance.integers(size, size=size) for _ in range(_RESAMPLES))
    values = np.array([statistic(*(column[rows] for column in columns)) for rows in draws])
    low, high = np.quantile(values[np.isfinite(values)], [0.025, 0.975])
    return _measure(value, low, high, size)


def share(hits: Array) -> Measure | None:
    """With Wilson's interval, which stays honest for rare events where the bootstrap's does not."""
    if not len(hits):
        return None
    interval = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return _measure(hits.mean(), interval.low, interval.high, len(hits))


def mean(values: Array) -> Measure | None:
    return bootstrap(np.mean, values)


def _measure(value: float, low: float, high: float, posts: int) -> Measure:
    return Measure(value=round(value, 5), low=round(low, 5), high=round(high, 5), posts=posts)


def ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else np.nan


def auroc(truth: Array, scores: Array) -> float:
    """Not a number unless both classes are there. scikit-learn's is too slow to bootstrap."""
    negatives, positives = np.sort(scores[~truth]), scores[truth]
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return ratio(below.sum() / 2, len(negatives) * len(positives))


def macro_f1(gold: Array, said: Array) -> float:
    hits = [
        2 * np.sum((gold == label) & (said == label)) / (np.sum(gold == label) + np.sum(said == label))
        for label in np.unique(gold)
    ]
    return float(np.mean(hits))
