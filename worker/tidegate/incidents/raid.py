"""An alert as the detector remembers it, and one raid's tally."""

from collections import Counter
from dataclasses import dataclass, field
from hashlib import blake2b

from tidegate import times
from tidegate.emit import Event, now
from tidegate.events import MAX_SAMPLES, SCHEMA_VERSION, AlertEvent, IncidentEvent, RaidKind, Target

Key = tuple[RaidKind, str]


@dataclass(slots=True, eq=False)
class Alert:
    post_id: str
    time_s: float
    keys: tuple[Key, ...]
    """What it could be part of a raid on, widest first."""
    partition: int
    offset: int
    taken: bool = False

    @classmethod
    def of(cls, event: AlertEvent) -> "Alert":
        keys: list[Key] = [("target", target) for target in event.targets]
        keys += [("thread", event.thread_id)] if event.thread_id else []
        keys += [("author", event.author_id)] if event.author_id else []
        place = (event.source.partition, event.source.offset) if event.source else (0, 0)
        return cls(
            event.post_id,
            min((event.posted_at or event.scored_at).timestamp(), event.scored_at.timestamp()),
            (*keys,),
            *place,
        )


@dataclass(eq=False)
class Raid:
    id: str
    key: Key
    started_s: float
    hot_s: float
    """The last time at which its alerts were above the baseline."""
    is_open: bool = True
    heard_at: float = 0
    """By the monotonic clock, when that was learnt."""
    last_s: float = 0
    by_tick: Counter[int] = field(default_factory=Counter)
    alerts: int = 0
    targets: Counter[Target] = field(default_factory=Counter)
    samples: list[str] = field(default_factory=list)
    published: IncidentEvent | None = None
    """What another worker last said of it. Its alerts are counted again, as far back as they are remembered."""

    @classmethod
    def starting(cls, key: Key, started_s: float) -> "Raid":
        return cls(_digest(f"{key} {started_s}"), key, started_s, started_s)

    @classmethod
    def restored(cls, event: IncidentEvent) -> "Raid":
        started_s, last_s = event.started_at.timestamp(), event.last_alert_at.timestamp()
        raid = cls(event.incident_id, (event.kind, event.key), started_s, last_s, event.state == "open")
        raid.last_s, raid.samples, raid.published = last_s, list(event.sample_post_ids), event
        return raid

    def take(self, alert: Alert, tick: int) -> None:
        self.alerts += 1
        self.by_tick[tick] += 1
        self.started_s, self.last_s = min(self.started_s, alert.time_s), max(self.last_s, alert.time_s)
        self.targets.update(name for kind, name in alert.keys if kind == "target")  # type: ignore[misc]
        if len(self.samples) < MAX_SAMPLES and alert.post_id not in self.samples:
            self.samples.append(alert.post_id)

    def event(self) -> Event:
        state = "open" if self.is_open else "closed"
        alerts = max(self.alerts, self.published.alerts if self.published else 0)
        targets = self.targets | Counter(self.published.targets if self.published else {})
        return {
            "schema_version": SCHEMA_VERSION,
            "event_id": _digest(f"{self.id} {state} {alerts}"),
            "incident_id": self.id,
            "state": state,
            "kind": self.key[0],
            "key": self.key[1],
            "started_at": times.stamp(self.started_s),
            "last_alert_at": times.stamp(self.last_s),
            "alerts": alerts,
            "targets": dict(targets.most_common()),
            "sample_post_ids": list(self.samples),
            "emitted_at": now(),
        }


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=16).hexdigest()
