"""The demo's live view: rate, latency, labels and the latest alerts."""

import time
from collections import Counter, deque

import numpy as np
from rich.console import Group
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from tidegate.emit import Event

_WINDOW_S = 5
_ALERTS_SHOWN = 6
_COLOURS = {"normal": "green", "offensive": "yellow", "hate": "red"}


class View:
    def __init__(self) -> None:
        self.sent = 0
        self.waiting: dict[str, float] = {}
        """When each post that has no label yet was sent."""
        self._started = time.monotonic()
        self._recent: deque[tuple[float, float]] = deque()
        self._labels: Counter[str] = Counter()
        self._alerts: deque[Event] = deque(maxlen=_ALERTS_SHOWN)
        self._alerted = self._cleared = 0
        self._model = ""

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    def start(self) -> None:
        """The worker's start is no post's latency."""
        self._started = time.monotonic()
        self._recent.clear()

    def on_sent(self, post_id: str) -> None:
        self.sent += 1
        self.waiting[post_id] = time.monotonic()

    def on_event(self, event: Event) -> None:
        now = time.monotonic()
        if "text" in event:
            self._alerted += 1
            self._alerts.append(event)
        elif sent_at := self.waiting.pop(event["post_id"], None):
            self._labels[event["label"] or event["status"]] += 1
            self._cleared += event["stage"] == "gate"
            self._model = event["model"]
            self._recent.append((now, now - sent_at))
            while self._recent[0][0] < now - _WINDOW_S:
                self._recent.popleft()

    def __rich__(self) -> Panel:
        p50, p99 = 1000 * np.quantile([latency for _, latency in self._recent] or [0], [0.5, 0.99])
        rate = len(self._recent) / min(_WINDOW_S, max(self.elapsed_s, 1))
        figures = Table.grid(padding=(0, 2))
        figures.add_row(
            "Posts", f"{self.sent:,} sent, {self._labels.total():,} labelled, {self._cleared:,} by the gate"
        )
        figures.add_row("Rate", f"{rate:,.0f} posts/s")
        figures.add_row("Latency", f"p50 {p50:.0f} ms, p99 {p99:.0f} ms")
        mix = (Text(f"{name} {count:,}", _COLOURS.get(name, "dim")) for name, count in self._labels.most_common())
        figures.add_row("Labels", Text(", ").join(mix))
        figures.add_row("Alerts", f"{self._alerted:,}")
        alerts = Table("hate", "targets", "latest alerts, with their rationale", box=None, pad_edge=False)
        for alert in self._alerts:
            text = Text(alert["text"])
            for span in alert["spans"]:
                text.stylize("bold red", span["start"], span["end"])
            alerts.add_row(f"{alert['scores']['hate']:.2f}", ", ".join(alert["targets"]), text)
        return Panel(Group(figures, "", alerts), title=Text(f"Tidegate {self._model}"), subtitle="Ctrl-C ends the demo")
