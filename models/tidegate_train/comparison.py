"""`tidegate compare`: recipes over the same repeated splits, each held against the first."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from rich.table import Table
from rich.text import Text
from scipy import stats

from tidegate import reports
from tidegate.reports.plots import Axis, ranges
from tidegate_train import trials
from tidegate_train.evaluation.measures import Array, Measure
from tidegate_train.pipeline import Pipeline
from tidegate_train.trials import Trial

log = logging.getLogger(__name__)

_NORMAL_ABOVE = 0.05
_LEAST_FOR_A_TEST = 3


class PairedTest(BaseModel, frozen=True):
    """Of whether macro-F1 is above the first recipe's."""

    name: str
    shapiro_p: float | None
    p: float


class Entry(BaseModel):
    recipe: str
    macro_f1: Measure
    accuracy: Measure
    posts_per_cpu_s: float
    trials: list[Trial]
    gain: Measure | None = None
    test: PairedTest | None = None
    holm_p: float | None = None
    """The test's p, allowing for the number of recipes that were tested."""


class Comparison(BaseModel):
    posts: str
    entries: list[Entry]


def run(recipes: Sequence[str], pipeline_for: Callable[[int], Pipeline], splits: int, posts: str) -> Comparison:
    """Each split adds its number to every recipe's seed."""
    results: list[list[Trial]] = [[] for _ in recipes]
    for split in range(splits):
        pipeline = pipeline_for(split)
        for given, recipe, done in zip(recipes, list(map(pipeline.load, recipes)), results, strict=True):
            done.append(trials.run(pipeline, recipe.changed({"seed": recipe.seed + split}), "test"))
            log.info("Split %d of %d: %s has macro-F1 %.4f", split + 1, splits, given, done[-1].macro_f1.value)
    entries = [
        Entry(
            recipe=given,
            macro_f1=_across([trial.macro_f1 for trial in done]),
            accuracy=_across([trial.accuracy for trial in done]),
            posts_per_cpu_s=float(np.median([trial.posts_per_cpu_s for trial in done])),
            trials=done,
        )
        for given, done in zip(recipes, results, strict=True)
    ]
    scores = np.array([[trial.macro_f1.value for trial in done] for done in results])
    if splits >= _LEAST_FOR_A_TEST:
        tests = [paired_test(gains) for gains in scores[1:] - scores[0]]
        allowed = holm(np.array([test.p for test in tests]))
        for entry, gains, test, p in zip(entries[1:], scores[1:] - scores[0], tests, allowed, strict=True):
            entry.gain, entry.test, entry.holm_p = _mean(gains, entry.macro_f1.posts), test, float(p)
    return Comparison(posts=posts, entries=entries)


def paired_test(gains: Array) -> PairedTest:
    """One-sided: Student's where Shapiro and Wilk find the differences normal, and otherwise Wilcoxon's."""
    if np.ptp(gains) > 1e-9 and (normal := stats.shapiro(gains).pvalue) > _NORMAL_ABOVE:
        return PairedTest(name="t", shapiro_p=normal, p=stats.ttest_1samp(gains, 0, alternative="greater").pvalue)
    p = stats.wilcoxon(gains, alternative="greater").pvalue if gains.any() else 1
    return PairedTest(name="Wilcoxon", shapiro_p=normal if np.ptp(gains) > 1e-9 else None, p=p)


def holm(ps: Array) -> Array:
    order = np.argsort(ps)
    allowed: Array = np.maximum.accumulate(ps[order] * np.arange(len(ps), 0, -1)).clip(max=1)[np.argsort(order)]
    return allowed


def _across(measures: list[Measure]) -> Measure:
    """One split keeps its own interval, which is over its posts."""
    if len(measures) == 1:
        return measures[0]
    mean = _mean(np.array([each.value for each in measures]), measures[0].posts)
    return mean.model_copy(update={"low": max(mean.low, 0), "high": min(mean.high, 1)})


def _mean(values: Array, posts: int) -> Measure:
    mean, reach = values.mean(), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return Measure(value=round(mean, 5), low=round(mean - reach, 5), high=round(mean + reach, 5), posts=posts)


def table(comparison: Comparison) -> Table:
    shown = Table("recipe", "macro-F1", "95% interval", "accuracy", "p", "posts per CPU-s", box=None)
    shown.columns[0].overflow = "fold"
    for each in comparison.entries:
        f1, p = each.macro_f1, "" if each.holm_p is None else f"{each.holm_p:.3f}"
        cells = f"{f1.value:.3f}", f"{f1.low:.3f} to {f1.high:.3f}", f"{each.accuracy.value:.3f}", p
        shown.add_row(Text(each.recipe), *cells, f"{each.posts_per_cpu_s:,.0f}")
    return shown


def save(comparison: Comparison, folder: Path) -> Path:
    points = [
        (each.posts_per_cpu_s, *each.macro_f1.model_dump(exclude={"posts"}).values()) for each in comparison.entries
    ]
    plot = ranges(
        points,
        Axis("posts per CPU-second, on a log scale", log=True),
        Axis("macro-F1", "{:.3g}".format, from_zero=False),
    )
    (folder / "comparison.json").write_text(comparison.model_dump_json(indent=1) + "\n", "utf-8")
    page = reports.render(Path(__file__).with_suffix(".html"), comparison=comparison, plot=plot)
    (folder / "comparison.html").write_text(page, "utf-8")
    return folder / "comparison.html"
