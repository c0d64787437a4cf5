"""What changes between two sets of labels for the same posts. Its size does not follow the number of posts."""

from collections import Counter
from itertools import accumulate
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from tidegate import emit, reports, times
from tidegate.emit import Event
from tidegate.events import LABELS, TARGETS
from tidegate.post import Post
from tidegate.reports.plots import Axis, lines

POSTS_SHOWN = 50
_BINS = 20
_HOUR_S = 3_600
_MAX_HOURS = 24 * 366


class Side(BaseModel):
    names: Counter[str] = Field(default_factory=Counter)
    """Posts by model and policy."""
    alerts_by_hour: Counter[int] = Field(default_factory=Counter)
    by_score: Counter[int] = Field(default_factory=Counter)

    def add(self, event: Event, hour: int) -> None:
        self.names[f"{event['model']}, policy {event['policy']}"] += 1
        self.alerts_by_hour[hour] += event["alert"]
        if event["scores"]:
            self.by_score[min(int(event["scores"]["hate"] * _BINS), _BINS - 1)] += 1


class Change(BaseModel):
    post_id: str
    size: float
    before: str
    after: str
    targets: list[str]
    pieces: list[tuple[str, bool]]
    """The text, and whether each piece is marked."""

    @classmethod
    def of(cls, post: Post, before: Event, after: Event, size: float) -> Self:
        flagged = max(before, after, key=lambda event: (bool(event["spans"]), _hate(event)))
        shown = emit.excerpt(post.text, sorted(emit.spans_in_text(post, flagged["spans"])))
        edges = [0, *(edge for span in shown["text_spans"] for edge in span), len(shown["text"])]
        edges = list(accumulate(edges, max))
        pieces = [(shown["text"][edges[at] : edges[at + 1]], at % 2 == 1) for at in range(len(edges) - 1)]
        verdicts = {"before": _in_words(before), "after": _in_words(after)}
        return cls(post_id=post.id, size=size, targets=list(flagged["targets"]), pieces=pieces, **verdicts)


class Comparison(BaseModel):
    before: Side = Field(default_factory=Side)
    after: Side = Field(default_factory=Side)
    transitions: Counter[str] = Field(default_factory=Counter)
    alerts: Counter[str] = Field(default_factory=Counter)
    """By group, or `all`, and by whether they were `kept`, `gained` or `lost`."""
    unmatched: int = 0
    changes: dict[str, Change] = {}
    least_change: float = 0

    def add(self, post: Post, time_s: float, before: Event | None, after: Event) -> None:
        if post.deleted:
            self.changes.pop(post.id, None)
            return
        if not before:
            self.unmatched += 1
            return
        self.transitions[f"{_label(before)} {_label(after)}"] += 1
        self.before.add(before, int(time_s // _HOUR_S))
        self.after.add(after, int(time_s // _HOUR_S))
        if before["alert"] or after["alert"]:
            had, has = ({"all", *event["targets"]} if event["alert"] else set() for event in (before, after))
            for fate, groups in {"kept": had & has, "gained": has - had, "lost": had - has}.items():
                self.alerts.update(f"{group} {fate}" for group in groups)
        # An alert that comes or goes matters most, then a label that changes.
        size = abs(_hate(after) - _hate(before)) + 2 * (before["alert"] != after["alert"])
        size += before["label"] != after["label"]
        if size > self.least_change:
            self.changes[post.id] = Change.of(post, before, after, size)
            if len(self.changes) > POSTS_SHOWN:
                self.least_change = self.changes.pop(min(self.changes, key=lambda key: self.changes[key].size)).size

    def render(self, topic: str) -> str:
        sides = {"before": self.before, "after": self.after}
        hours = self._hours()
        first = hours[0] if hours else 0
        by_hour = {name: [(at - first, side.alerts_by_hour[at]) for at in hours] for name, side in sides.items()}
        by_score = {
            name: [((at + 0.5) / _BINS, side.by_score[at]) for at in range(_BINS) if side.by_score[at]]
            for name, side in sides.items()
        }
        since = times.stamp(first * _HOUR_S)[:16].replace("T", " ")
        return reports.render(
            Path(__file__).with_suffix(".html"),
            it=self,
            topic=topic,
            labels=[*LABELS, "unjudged"],
            groups=["all", *TARGETS],
            same=sum(self.transitions[f"{label} {label}"] for label in (*LABELS, "unjudged")),
            changes=sorted(self.changes.values(), key=lambda change: -change.size),
            by_hour=lines(by_hour, Axis(f"hours from {since} UTC"), Axis("alerts an hour")),
            by_score=lines(by_score, Axis("hate score"), Axis("posts", log=True)),
        )

    def _hours(self) -> range:
        last = max(self.after.alerts_by_hour, default=0)
        return range(min((at for at in self.after.alerts_by_hour if at > last - _MAX_HOURS), default=1), last + 1)


def _label(event: Event) -> str:
    return str(event["label"] or "unjudged")


def _hate(event: Event) -> float:
    return event["scores"]["hate"] if event["scores"] else 0


def _in_words(event: Event) -> str:
    return f"{_label(event)} {_hate(event):.2f}{', alert' * event['alert']}"
