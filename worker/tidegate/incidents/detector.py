"""Opens an incident when a key's alerts rise, and closes it after a calm.

An alert belongs to one raid at most. So a raid on a group that is also in one thread is one incident, and
a raid is no part of the baseline that the next is measured against.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from tidegate.emit import Event
from tidegate.events import IncidentEvent
from tidegate.incidents.history import MAX_ALERTS, History
from tidegate.incidents.raid import Alert, Key, Raid
from tidegate.settings import RaidSettings

MAX_CLOSED = 1_000
_WINDOW_TICKS = 60
_SPANS = (1, 4, 15, _WINDOW_TICKS)
_BASELINE_TICKS = 12 * _WINDOW_TICKS
# A rise that lasts longer than this starts to become the baseline.
_RAID_TICKS = 6 * _WINDOW_TICKS
# With no history, each group is taken to draw this share of posts, with the weight of this many posts.
_PRIOR_SHARE, _PRIOR_POSTS = 0.005, 2_000
# The model names the wrong group for some of a raid's posts.
_SPILL = 0.25


class Detector:
    def __init__(
        self,
        settings: RaidSettings,
        published: Iterable[IncidentEvent] = (),
        capacity: int = MAX_ALERTS,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`published` are earlier events, each incident's in order."""
        self._settings = settings
        self._window_s = settings.raid_window_s
        self._history = History(self._window_s / _WINDOW_TICKS, capacity)
        self._tick = self._history.tick
        self._clock = clock
        self._newest_s, self._newest_at = 0.0, clock()
        self._raids: dict[Key, list[Raid]] = {}
        self._closed: deque[Raid] = deque()
        self.open: list[Raid] = []
        latest = {event.incident_id: event for event in published}
        for raid in sorted(map(Raid.restored, latest.values()), key=lambda raid: raid.hot_s):
            raid.heard_at = clock()
            self._newest_s = raid.hot_s
            self._raids.setdefault(raid.key, []).append(raid)
            (self.open.append if raid.is_open else self._shelve)(raid)

    def forgot_before(self, time_s: float) -> None:
        """With the alerts before then gone, the raids that are open are taken to have lasted until then."""
        for raid in self.open:
            raid.hot_s = max(raid.hot_s, time_s)

    def see(self, alerts: Sequence[Alert], *, may_open: bool = True) -> list[Event]:
        """The incidents that these open. Alerts that another worker has dealt with may open none."""
        events = []
        ordered = sorted(alerts, key=lambda alert: (alert.time_s, alert.offset))
        for tick, together in groupby(filter(self._history.remember, ordered), lambda alert: self._tick(alert.time_s)):
            latest: dict[Key, float] = {}
            for alert in together:
                latest |= dict.fromkeys(self._place(alert, tick), alert.time_s)
                if alert.time_s > self._newest_s:
                    self._newest_s, self._newest_at = alert.time_s, self._clock()
            # The largest first, and of equals the widest, since it takes the alerts that they share.
            for key in sorted(
                latest, key=lambda key: (key[0] != "target", -len(self._history.series(key).get(tick, ())))
            ):
                if raid := self._judge(key, latest[key], may_open):
                    events.append(raid.event())
        return events

    def close_calm(self) -> list[Event]:
        """While no alert comes, event time is taken to pass as the clock does."""
        now = self._clock()
        time_s = self._newest_s + now - self._newest_at
        # In a backlog, one partition can be far ahead of the others.
        calm = [raid for raid in self.open if time_s - raid.hot_s > self._window_s < 10 * (now - raid.heard_at)]
        for raid in calm:
            raid.is_open = False
            self.open.remove(raid)
            self._shelve(raid)
        return [raid.event() for raid in calm]

    def _shelve(self, raid: Raid) -> None:
        self._closed.append(raid)
        if len(self._closed) > MAX_CLOSED:
            oldest = self._closed.popleft()
            self._raids[oldest.key].remove(oldest)
            if not self._raids[oldest.key]:
                del self._raids[oldest.key]

    def _place(self, alert: Alert, tick: int) -> Sequence[Key]:
        """Gives it to a raid that is under way at its time, or else to the baseline. Returns the keys to judge."""
        for key in alert.keys:
            for raid in self._raids.get(key, ()):
                end_s = raid.hot_s + self._window_s if raid.is_open else raid.last_s
                if self._tick(raid.started_s) <= tick <= self._tick(end_s):
                    raid.take(alert, tick)
                    if tick - self._tick(raid.started_s) > _RAID_TICKS:
                        del raid.by_tick[tick]
                        self._history.file(alert, (key,))
                    else:
                        self._history.take(alert)
                    return [key]
        self._history.file(alert, alert.keys)
        return alert.keys

    def _judge(self, key: Key, time_s: float, may_open: bool) -> Raid | None:
        """The raid, if this opens it."""
        near = (
            raid
            for raid in self._raids.get(key, ())
            if raid.started_s - self._window_s <= time_s <= raid.hot_s + self._window_s
        )
        raid, tick = next(near, None), self._tick(time_s)
        under_way = bool(raid and raid.is_open)
        if not (under_way or may_open) or not (span := self._risen(key, tick, raid if under_way else None)):
            return None
        series = self._history.series(key)
        ticks = range(tick - span + 1, tick + 1)
        last_claimed = self._tick(raid.started_s) + _RAID_TICKS if raid else tick
        loose = [alert for at in ticks if at <= last_claimed for alert in series.get(at, ())]
        if not raid:
            raid = Raid.starting(key, min(alert.time_s for alert in loose))
            self._raids.setdefault(key, []).append(raid)
        elif not under_way:
            self._closed.remove(raid)
        # The latest are the likeliest to be of the raid, so they are its samples.
        for alert in reversed(loose):
            self._history.take(alert)
            raid.take(alert, self._tick(alert.time_s))
        raid.is_open, raid.hot_s, raid.heard_at = True, max(raid.hot_s, time_s), self._clock()
        if under_way:
            return None
        self.open.append(raid)
        return raid

    def _risen(self, key: Key, tick: int, raid: Raid | None) -> int | None:
        """The shortest span of ticks, up to this one, that is well above what is expected of it."""
        series, own = self._history.series(key), raid.by_tick if raid else {}
        least = self._settings.raid_min_alerts / (1 if key[0] == "target" else 2)
        if not raid and len(series) < _WINDOW_TICKS and sum(map(len, series.values())) < least:
            return None
        for span in _SPANS:
            ticks = range(tick - span + 1, tick + 1)
            excess = sum(len(series.get(at, ())) + own.get(at, 0) for at in ticks) - least
            if excess >= 0 and not raid:
                excess -= self._spill(key, ticks)
            if excess >= 0 and excess >= self._settings.raid_factor * self._expected(key, ticks):
                return span
        return None

    def _spill(self, key: Key, ticks: range) -> float:
        """How many of the key's alerts may be strays from another raid."""
        if key[0] == "target":
            return _SPILL * max((sum(other.by_tick.get(at, 0) for at in ticks) for other in self.open), default=0)
        return sum(self._history.taken.get((key, at), 0) for at in ticks)

    def _expected(self, key: Key, ticks: range) -> float:
        """By the key's usual rate in time, or by its usual share of posts, whichever is more. The second is
        what makes a burst of ordinary traffic no raid."""
        history, series = self._history, self._history.series(key)
        earlier = range(ticks.start - _BASELINE_TICKS, ticks.start)
        first = next((at for at in earlier if at in history.traffic), ticks.start)
        usual = set(range(first, ticks.start))
        for raid in self._raids.get(key, ()):
            start = self._tick(raid.started_s)
            end = ticks.start if raid.is_open else self._tick(raid.last_s)
            usual.difference_update(range(max(start, first), min(end, start + _RAID_TICKS, ticks.start) + 1))
        alerts = sum(len(series.get(at, ())) for at in usual)
        posts = sum(history.traffic.get(at, 0) for at in usual)
        share = (alerts + (key[0] == "target") * _PRIOR_SHARE * _PRIOR_POSTS) / (posts + _PRIOR_POSTS)
        return max(
            alerts / max(len(usual), _WINDOW_TICKS / 4) * len(ticks),
            share * sum(history.recent.get(at, 0) for at in ticks),
        )
