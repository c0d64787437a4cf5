"""The detector, on simulated days of traffic."""

import tracemalloc
from itertools import count

import pytest

from tidegate.events import IncidentEvent
from tidegate.incidents.detector import Detector
from tidegate.incidents.raid import Alert
from tidegate.settings import RaidSettings

START_S = 1_800_000_000
SHARES = {"race": 0.004, "religion": 0.002, "gender": 0.002, "origin": 0.001}


class World:
    """Four partitions of posts, of which only the alerts are made."""

    def __init__(self, chance, posts_per_s=20):
        self.chance, self.posts_per_s, self.time_s = chance, posts_per_s, START_S
        self._offsets, self._ids = [0.0] * 4, count()
        self.detector = self.restart([])

    def restart(self, events, **options):
        self.detector = Detector(RaidSettings(), map(IncidentEvent.model_validate, events), clock=self.now, **options)
        return self.detector

    def now(self):
        return self.time_s

    def alerts(self, seconds, raid_per_s=0, keys=None, hateful=1):
        made = []
        for _ in range(seconds):
            self.time_s += 1
            self._offsets = [offset + self.posts_per_s / 4 for offset in self._offsets]
            for target, share in SHARES.items():
                made += [self._alert([("target", target)]) for _ in self._draw(self.posts_per_s * share * hateful)]
            made += [self._alert(keys()) for _ in self._draw(raid_per_s)]
        return made

    def live(self, seconds, *raid, **options):
        events = []
        for _ in range(seconds):
            events += self.detector.see(self.alerts(1, *raid, **options)) + self.detector.close_calm()
        return events

    def _draw(self, mean):
        total = 0
        while (total := total + self.chance.expovariate(1)) < mean:
            yield

    def _alert(self, keys):
        partition, number = self.chance.randrange(4), next(self._ids)
        self._offsets[partition] += 1
        if not any(kind == "author" for kind, _ in keys):
            keys = [*keys, ("author", f"a{number}")]
        part = self.chance.random()
        offset = int(self._offsets[partition] + part * self.posts_per_s / 4)
        return Alert(f"p{number}", self.time_s + part, (*keys,), partition, offset)


def _story(events):
    assert len({event["incident_id"] for event in events}) <= sum(event["state"] == "open" for event in events)
    return [
        (event["state"], event["kind"], event["key"]) for event in map(dict, map(IncidentEvent.model_validate, events))
    ]


def origin():
    return [("target", "origin")]


ONE_RAID = [("open", "target", "origin"), ("closed", "target", "origin")]


@pytest.mark.parametrize(("posts_per_s", "seconds"), [(1, 40_000), (100, 8_000), (10_000, 300)])
def test_everyday_traffic_opens_none(chance, posts_per_s, seconds):
    assert World(chance, posts_per_s).live(seconds) == []


def test_a_burst_of_ordinary_posts_is_no_raid(chance):
    world = World(chance, 5)
    world.live(4_000)
    world.posts_per_s = 5_000
    assert world.live(30) == []


@pytest.mark.parametrize("history_s", [0, 4_000])
def test_one_raid_is_one_incident_though_its_targets_are_blurred_and_its_posts_repeat(chance, history_s):
    def blurred():
        names = chance.choices([["origin"], ["race", "origin"], ["race"], ["religion"]], [70, 15, 10, 5])[0]
        return [("target", name) for name in names] + [("thread", f"t{chance.randrange(30)}")]

    world = World(chance)
    world.live(history_s)
    events = world.live(3, 30, blurred)
    assert _story(events) == ONE_RAID[:1]
    rest = world.alerts(60, 30, blurred)
    events += world.detector.see(rest) + world.detector.see(rest) + world.live(1_000)
    assert _story(events) == ONE_RAID
    assert 1_500 < events[1]["targets"]["origin"] <= events[1]["alerts"] < 2_100
    assert len(set(events[1]["sample_post_ids"])) == 10


@pytest.mark.parametrize("key", [("thread", "t1"), ("author", "a")])
def test_a_slow_raid_in_one_thread_or_by_one_author(chance, key):
    world = World(chance, 200)
    world.live(1_000)
    events = world.live(600, 0.1, lambda: [("target", "race"), key]) + world.live(1_000)
    assert _story(events) == [("open", *key), ("closed", *key)]


def test_two_raids_an_hour_apart_are_two_incidents(chance):
    world = World(chance)
    events = [event for _ in range(2) for event in world.live(60, 5, origin) + world.live(3_600)]
    assert _story(events) == ONE_RAID * 2 and len({event["incident_id"] for event in events}) == 2


@pytest.mark.parametrize(("raid_per_s", "story"), [(0, []), (20, ONE_RAID)])
def test_a_backlog_read_one_partition_after_another_holds_only_the_raids_that_it_had(chance, raid_per_s, story):
    world = World(chance, 100)
    alerts = world.alerts(4_000) + world.alerts(60, raid_per_s, origin) + world.alerts(4_000)
    alerts.sort(key=lambda alert: alert.partition)
    events = []
    for start in range(0, len(alerts), 200):
        events += world.detector.see(alerts[start : start + 200]) + world.detector.close_calm()
    assert _story(events + world.live(60)) == story


def test_a_new_watcher_carries_on_the_same_incident(chance):
    world = World(chance)
    past = world.alerts(2_000) + world.alerts(30, 30, origin)
    events = world.detector.see(past)
    assert world.restart(events).see(past) == []
    events += world.live(30, 30, origin) + world.live(1_000)
    assert _story(events) == ONE_RAID and 1_650 < events[1]["alerts"] < 1_950
    assert world.restart(events).see(past) + world.live(600) == []


def test_a_new_watcher_that_remembers_only_the_end_of_a_long_raid_carries_it_on(chance):
    world = World(chance)
    past = world.alerts(1_200, 5, origin)
    events = world.detector.see(past)
    world.restart(events).forgot_before(past[-2_000].time_s)
    events += world.detector.see(past[-2_000:]) + world.live(30, 5, origin) + world.live(1_000)
    assert _story(events) == ONE_RAID and events[1]["alerts"] > 2_000


def test_a_raid_that_an_outage_cuts_in_two_keeps_its_id(chance):
    world = World(chance)
    events = world.live(30, 30, origin)
    held_up = world.alerts(30, 30, origin)
    world.time_s += 3_600
    events += world.detector.close_calm() + world.detector.see(held_up) + world.live(100)
    assert _story(events) == ONE_RAID * 2 and len({event["incident_id"] for event in events}) == 1


def test_a_rise_that_lasts_becomes_the_baseline(chance):
    world = World(chance)
    world.live(4_000)
    assert _story(world.live(12_000, 0.5, origin)) == ONE_RAID


def test_state_is_bounded(chance):
    world, threads = World(chance, 200), count()
    world.restart([], capacity=300)
    tracemalloc.start()
    held = []
    for _ in range(5):
        world.live(150, 3, lambda: [("thread", str(next(threads)))])
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < 1.3 * held[1]
