"""What each threshold would give, for a terminal and as a page."""

from dataclasses import dataclass
from pathlib import Path

from rich.bar import Bar
from rich.table import Table

from tidegate import reports
from tidegate.replay.calibration import Point, Sample
from tidegate.reports.plots import Axis, Points, lines

_SHOWN = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_PLOTTED = 400


@dataclass(frozen=True)
class TradeOff:
    sample: Sample
    chosen: Point
    model: str
    posts_per_day: float | None
    """None where the posts are labelled."""

    @property
    def summary(self) -> str:
        point, posts = self.chosen, self.sample.posts
        if self.posts_per_day:
            return (
                f"{point.alerts:,} of {posts:,} posts alert. At {self.posts_per_day:,.0f} posts a day, that is "
                f"{self._measures(point)['alerts a day']:,.0f} alerts a day, give or take {point.error:.0%}."
            )
        return (
            f"{point.alerts:,} of {posts:,} posts alert, with a precision of {point.precision:.3f} (at least "
            f"{point.least_precision:.3f}) and a recall of {self._measures(point)['recall']:.3f}. Precision holds only "
            "where hate is as common as in these posts."
        )

    def __rich__(self) -> Table:
        names = list(self._measures(self.chosen))
        table, rows = Table("threshold", *names, "", box=None), self._rows()
        longest = max(measures[names[0]] for _, measures in rows) or 1
        for threshold, measures in rows:
            figures = (f"{value:,.{0 if self.posts_per_day else 3}f}" for value in measures.values())
            chosen = threshold == self.chosen.threshold
            bar = Bar(longest, 0, measures[names[0]], width=40)
            table.add_row(f"{threshold:g}" + " <" * chosen, *figures, bar, style="bold" * chosen)
        return table

    def render(self) -> str:
        points, chosen = self.sample.points(), self._measures(self.chosen)
        points = [point for point in points[:: len(points) // _PLOTTED + 1] if point.alerts]
        series: dict[str, Points] = {
            name: [(at.threshold, self._measures(at)[name]) for at in points] for name in chosen
        }
        series["chosen"] = [(self.chosen.threshold, next(iter(chosen.values())))]
        plot = lines(series, Axis("alert threshold"), Axis(" and ".join(chosen), log=bool(self.posts_per_day)))
        return reports.render(Path(__file__).with_suffix(".html"), it=self, plot=plot, rows=self._rows())

    def _rows(self) -> list[tuple[float, dict[str, float]]]:
        points = self.sample.points()
        return [
            (threshold, self._measures(next(point for point in points if point.threshold >= threshold)))
            for threshold in sorted({*_SHOWN, self.chosen.threshold})
        ]

    def _measures(self, point: Point) -> dict[str, float]:
        if self.posts_per_day:
            return {"alerts a day": point.alerts * self.posts_per_day / self.sample.posts}
        return {"precision": point.precision, "recall": point.hateful / max(self.sample.hateful, 1)}
