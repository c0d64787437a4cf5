"""The latest alerts, by tick of event time. Order of arrival hardly matters, so a backlog reads as it happened."""

from collections import Counter, OrderedDict
from collections.abc import Iterable
from typing import Any

from tidegate.incidents.raid import Alert, Key

MAX_ALERTS = 50_000
# What came before a partition's first alert is not known, so it is taken to be usual.
_FIRST_GAP = 200


class History:
    def __init__(self, tick_s: float, capacity: int = MAX_ALERTS) -> None:
        self._tick_s = tick_s
        self._capacity = capacity
        self._alerts: OrderedDict[str, Alert] = OrderedDict()
        self._series: dict[Key, dict[int, dict[Alert, None]]] = {}
        self._latest: dict[int, Alert] = {}
        self._alerts_by_tick: Counter[int] = Counter()
        self.taken: Counter[tuple[Key, int]] = Counter()
        """Alerts that a raid has, by each of their keys and by tick."""
        self.traffic: dict[int, float] = {}
        """Records of the posts topic by tick, as the gaps between alerts' offsets show."""
        self.recent: dict[int, float] = {}
        """The same, with each gap spread over its time and only the tick's own share kept."""

    def tick(self, time_s: float) -> int:
        return int(time_s // self._tick_s)

    def remember(self, alert: Alert) -> bool:
        """False for a post that is known already, whether by a repeat or by an edit."""
        if alert.post_id in self._alerts:
            return False
        if len(self._alerts) == self._capacity:
            self._forget(self._alerts.popitem(last=False)[1])
        self._alerts[alert.post_id] = alert
        before = self._latest.setdefault(alert.partition, alert)
        if posts := _FIRST_GAP if before is alert else max(0, alert.offset - before.offset):
            self._latest[alert.partition] = alert
        tick = self.tick(alert.time_s)
        self._alerts_by_tick[tick] += 1
        self.traffic[tick] = self.traffic.get(tick, 0) + posts
        # After a lull, only some of those records came in this tick.
        lull_s = max(alert.time_s - before.time_s, self._tick_s)
        self.recent[tick] = self.recent.get(tick, 0) + posts * self._tick_s / lull_s
        return True

    def take(self, alert: Alert) -> None:
        """A raid has it."""
        self._unfile(alert)
        alert.taken = True
        self.taken.update((key, self.tick(alert.time_s)) for key in alert.keys)

    def file(self, alert: Alert, keys: Iterable[Key]) -> None:
        """Counts it toward the baseline of these keys, and toward a new raid on them."""
        for key in keys:
            self._series.setdefault(key, {}).setdefault(self.tick(alert.time_s), {})[alert] = None

    def _unfile(self, alert: Alert) -> None:
        tick = self.tick(alert.time_s)
        for key in alert.keys:
            series = self.series(key)
            if alert in series.get(tick, ()):
                del series[tick][alert]
                if not series[tick]:
                    del series[tick]
                if not series:
                    del self._series[key]

    def series(self, key: Key) -> dict[int, dict[Alert, None]]:
        """By tick, its alerts in order."""
        return self._series.get(key, {})

    def _forget(self, alert: Alert) -> None:
        self._unfile(alert)
        tick = self.tick(alert.time_s)
        for key in alert.keys if alert.taken else ():
            _decrement(self.taken, (key, tick))
        if not _decrement(self._alerts_by_tick, tick):
            del self.traffic[tick], self.recent[tick]


def _decrement(counts: Counter[Any], key: object) -> int:
    if left := counts.pop(key) - 1:
        counts[key] = left
    return left
