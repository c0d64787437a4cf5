import time
from datetime import UTC, datetime
from itertools import count, islice

from tests.helpers import HATE, KIND, until
from tests.stream.harness import done
from tests.stream.traffic import post
from tidegate.events import IncidentEvent


def _everyday(numbers):
    """One post in 250 is hate."""
    return (post(f"p{number}", KIND if number % 250 else HATE) for number in numbers)


def _raid(numbers):
    return (post(f"r{number}", HATE, author_id=number) for number in numbers)


def _incidents(stream):
    return [IncidentEvent.model_validate(event) for event in stream.events(".incidents")]


def test_a_raid_is_one_incident_though_the_watching_worker_is_killed_in_the_middle(apache):
    workers = [apache.start("--raid-window-s", 15) for _ in range(2)]
    everyday, raid = _everyday(count()), _raid(range(2_000))
    apache.send(islice(everyday, 5_000))
    apache.settle()
    until(lambda: all(worker.get("/metrics")[1].count("consumer_lag{") == 2 for worker in workers), "both have joined")
    (watcher,) = (worker for worker in workers if 'partition="0"' in worker.get("/metrics")[1])
    until(lambda: [worker for worker in workers if worker.metric("raid_watch")] == [watcher], "that one watches")
    assert _incidents(apache) == []

    with apache.flowing(everyday):
        apache.send(islice(raid, 1_000))
        until(lambda: watcher.metric("open_incidents", kind="target"), "the incident opens")
        watcher.kill()
        apache.send(raid)
        until(lambda: len(_incidents(apache)) > 1, "it closes")
    opened, closed = _incidents(apache)
    assert (opened.state, closed.state, opened.incident_id) == ("open", "closed", closed.incident_id)
    assert (closed.kind, closed.key) == ("target", "origin")
    assert 2_000 <= closed.alerts < 2_060 and len(closed.sample_post_ids) == 10
    apache.verify()


def test_a_backlog_is_judged_by_when_its_posts_were_written(stream):
    day_ago = time.time() - 86_400

    def written(name, seconds_apart, **fields):
        times = (datetime.fromtimestamp(day_ago + number * seconds_apart, UTC).isoformat() for number in range(100))
        return [post(f"{name}{at}", HATE, created_at=at, **fields) for at in times]

    stream.send(written("slow", 800))
    worker = stream.start()
    stream.settle()
    day_ago += 40_000
    stream.send(written("fast", 10, reply_to="thread-1"))
    until(lambda: worker.metric("incidents_total", state="open"), "the raid is found")
    assert {(event.kind, event.key) for event in _incidents(stream)} == {("thread", "thread-1")}


def test_a_worker_with_no_topic_for_incidents_moderates_and_watches_once_there_is_one(apache):
    done(apache.admin.delete_topics([f"{apache.topic}.incidents"]))
    apache.send(_raid(range(50)))
    worker = apache.start()
    apache.verify()
    until(lambda: "Raids are not being watched" in worker.log(), "it warns")
    assert ".incidents: created" in apache.command("topics").stdout
    until(lambda: worker.metric("incidents_total", state="open") == 1, "the raid is found")


def test_a_worker_with_no_right_to_read_alerts_still_moderates(kafka, apache):
    kafka.deny("TOPIC", f"{apache.topic}.alerts", "READ")
    apache.send(_raid(range(50)))
    worker = apache.start(*kafka.login())
    until(lambda: "Raids are not being watched (TopicAuthorizationFailedError)" in worker.log(), "it warns")
    apache.verify()
    assert worker.metric("raid_watch") == 0
