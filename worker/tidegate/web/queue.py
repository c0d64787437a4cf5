"""The console's queue: the latest alerts, with what has since happened to their posts. It knows no Kafka."""

import heapq
from collections import Counter, OrderedDict
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Literal

import orjson
from pydantic import BaseModel

from tidegate.events import SCHEMA_VERSION, AlertEvent, IncidentEvent, Label, LabelEvent, ReviewEvent, Target

MAX_ALERTS = 10_000
MAX_INCIDENTS = 200
SHOWN = 100


class Case(BaseModel, use_attribute_docstrings=True):
    review_id: str
    state: Literal["alerted", "edited", "deleted"]
    """Once `edited`, the post no longer alerts, and `alert` has its earlier text. Once `deleted`, it has none."""
    alert: AlertEvent
    latest: LabelEvent

    def reviewed(self, label: Label | None) -> ReviewEvent:
        return ReviewEvent(
            **self.alert.model_dump(include={"post_id", "text", "alerted_for", "scores", "model", "policy"}),
            schema_version=SCHEMA_VERSION,
            review_id=self.review_id,
            label=label,
            reviewed_at=datetime.now(UTC),
        )


class QueueView(BaseModel, use_attribute_docstrings=True):
    cases: list[Case]
    """The worst of those with no review."""
    waiting: int
    incidents: list[IncidentEvent]
    judged: int
    """Alerts that a moderator gave a label."""
    precision: float | None
    """The share of those that were what they alerted for, or worse."""
    trouble: str | None
    """Why this may be out of date."""


class Queue:
    def __init__(self) -> None:
        self.cases: OrderedDict[bytes, Case] = OrderedDict()
        """By post id, as labels are keyed."""
        self._incidents: OrderedDict[str, IncidentEvent] = OrderedDict()
        self._reviews: dict[str, bool | None] = {}

    def on_alert(self, alert: AlertEvent) -> None:
        key = alert.post_id.encode()
        if key in self.cases and not _follows(alert, self.cases[key].latest):
            return
        review_id = blake2b(orjson.dumps((alert.post_id, alert.text)), digest_size=16).hexdigest()
        self.cases.pop(key, None)
        latest = LabelEvent.model_validate(alert.model_dump())
        self.cases[key] = Case(review_id=review_id, state="alerted", alert=alert, latest=latest)
        if len(self.cases) > MAX_ALERTS:
            self.cases.popitem(last=False)

    def on_label(self, label: LabelEvent) -> None:
        """An edit that alerts comes as an alert, with its text."""
        case = self.cases.get(label.post_id.encode())
        if case and not label.alert and _follows(label, case.latest):
            case.latest, case.state = label, "deleted" if label.status == "deleted" else "edited"
            if case.state == "deleted":
                case.alert = case.alert.model_copy(update={"text": "", "text_spans": []})

    def on_incident(self, incident: IncidentEvent) -> None:
        self._incidents.pop(incident.incident_id, None)
        self._incidents[incident.incident_id] = incident
        if len(self._incidents) > MAX_INCIDENTS:
            self._incidents.popitem(last=False)

    def on_review(self, review_id: str, review: ReviewEvent | None) -> None:
        if review:
            self._reviews[review_id] = review.label and review.label in ("hate", review.alerted_for)
        else:
            self._reviews.pop(review_id, None)

    def view(self, target: Target | None, trouble: str | None) -> QueueView:
        waiting = [
            case
            for case in reversed(self.cases.values())
            if case.review_id not in self._reviews and (not target or target in case.alert.targets)
        ]
        incidents = [each for each in self._incidents.values() if not target or target in each.targets]
        incidents.sort(
            key=lambda each: (each.state == "open", each.state == "open" and each.alerts, each.last_alert_at)
        )
        verdicts = Counter(self._reviews.values())
        judged = verdicts[True] + verdicts[False]
        return QueueView(
            cases=heapq.nlargest(SHOWN, waiting, key=lambda case: case.alert.scores.hate if case.alert.scores else 0),
            waiting=len(waiting),
            incidents=incidents[::-1],
            judged=judged,
            precision=verdicts[True] / judged if judged else None,
            trouble=trouble,
        )


def _follows(event: LabelEvent, known: LabelEvent) -> bool:
    """Offsets give the order within a partition. Across them there is only the clock."""
    if event.source and known.source and event.source.partition == known.source.partition:
        return event.source.offset > known.source.offset
    return event.scored_at > known.scored_at
