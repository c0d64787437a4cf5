"""Chooses the alert threshold for a budget or for a precision, with the rest of the policy as it is."""

import logging
import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tidegate.errors import TidegateError
from tidegate.policy import Policy
from tidegate.post import Post, Verdict

log = logging.getLogger(__name__)

FLOOR = 0.05
"""The lowest threshold that is ever chosen. Posts are scored at it, so each that could alert has its targets."""
ENOUGH_ALERTS = 20
_STEPS = 10_000
_ALWAYS = _STEPS + 1
_MOSTLY_ALERTS = 0.6
_Z = 1.96


@dataclass(frozen=True)
class Point:
    threshold: float
    alerts: int
    hateful: int

    @property
    def precision(self) -> float:
        return self.hateful / max(self.alerts, 1)

    @property
    def least_precision(self) -> float:
        """The low end of Wilson's 95% interval."""
        n, spread = max(self.alerts, 1), _Z**2
        margin = _Z * math.sqrt(n * self.precision * (1 - self.precision) + spread / 4)
        return (self.hateful + spread / 2 - margin) / (n + spread)

    @property
    def error(self) -> float:
        """How far, as a share and at 95%, another sample's alerts may be from these."""
        return _Z / math.sqrt(max(self.alerts, 1))


class Sample:
    """Posts by the highest threshold at which each alerts. Its size does not follow their number."""

    def __init__(self, policy: Policy) -> None:
        self._none, self._all = replace(policy, alert_threshold=math.inf), replace(policy, alert_threshold=0)
        self._counts = np.zeros((2, _ALWAYS + 1), np.int64)
        self.posts = self.hateful = 0

    def add(self, post: Post, verdict: Verdict, hateful: bool = False) -> None:
        self.posts += 1
        self.hateful += hateful
        scores = verdict.scores
        if post.deleted or not scores or not verdict.alert or post.author_id in self._all.trusted_authors:
            return
        if self._none.alerts_for_hate(scores, verdict.targets) or self._none.alerts_for_offence(scores):
            self._counts[: 1 + hateful, _ALWAYS] += 1
        elif self._all.alerts_for_hate(scores, verdict.targets):
            self._counts[: 1 + hateful, round(scores["hate"] * _STEPS)] += 1

    def points(self) -> list[Point]:
        """By rising threshold: each score that a post has, and 1."""
        totals: NDArray[np.int64] = self._counts[:, ::-1].cumsum(1)[:, ::-1]
        steps = {*np.flatnonzero(self._counts[0, :_STEPS]).tolist(), _STEPS}
        return [Point(step / _STEPS, *totals[:, step].tolist()) for step in sorted(steps) if step >= FLOOR * _STEPS]

    def for_budget(self, alerts_per_day: float, posts_per_day: float) -> Point:
        allowed = alerts_per_day * self.posts / posts_per_day
        if allowed < ENOUGH_ALERTS:
            needed = math.ceil(ENOUGH_ALERTS * posts_per_day / alerts_per_day)
            raise TidegateError(
                f"The sample is too small. At {posts_per_day:,.0f} posts a day, the budget allows {allowed:.1f} alerts "
                f"in these {self.posts:,} posts. Give at least {needed:,} posts, and better five times that."
            )
        if within := [point for point in self.points() if point.alerts <= allowed]:
            return within[0]
        raise TidegateError("The policy's other thresholds alone pass the budget. Raise those.")

    def for_precision(self, precision: float, in_use: float) -> Point:
        """The lowest threshold whose precision is surely enough.

        Reviews hold only posts that alerted, and say nothing of those below the threshold that is `in_use`.
        """
        points = self.points()
        if next(point for point in points if point.threshold >= in_use).alerts > _MOSTLY_ALERTS * self.posts:
            log.warning("Most of these posts alert already, so they cannot show that a lower threshold is safe.")
            points = [point for point in points if point.threshold >= in_use]
        points = [point for point in points if point.alerts >= ENOUGH_ALERTS]
        if not points:
            raise TidegateError(f"The sample is too small: under {ENOUGH_ALERTS} of its posts could alert.")
        if sure := [point for point in points if point.least_precision >= precision]:
            return sure[0]
        best = max(points, key=lambda point: point.least_precision)
        likely = any(point.precision >= precision for point in points)
        problem = "The sample is too small to show" if likely else "No threshold reaches"
        raise TidegateError(
            f"{problem} a precision of {precision:g}. The best is {best.precision:.3f}, and surely "
            f"{best.least_precision:.3f}, on {best.alerts:,} alerts at a threshold of {best.threshold:g}."
        )


class Pace:
    """Posts a day, from their times. The first and last hundredth are left out, since a few times are wrong."""

    def __init__(self) -> None:
        self._by_minute: Counter[int] = Counter()

    def add(self, time_s: float | None) -> None:
        if time_s:
            self._by_minute[int(time_s // 60)] += 1

    def days(self, posts: int) -> float:
        """0 unless nearly all of the posts had a time."""
        if not self._by_minute or self._by_minute.total() < 0.99 * posts:
            return 0
        minutes, counts = np.array(sorted(self._by_minute.items())).T
        first, last = np.quantile(minutes, [0.01, 0.99], weights=counts, method="inverted_cdf")
        return float(last - first) / 0.98 / 1_440
