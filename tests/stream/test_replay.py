import re
import subprocess
import time
from itertools import islice

import pytest
from confluent_kafka import TopicPartition
from pyarrow import parquet

from tests.helpers import FEED, HATE, KIND, json_lines, until
from tests.stream.harness import done, faulty
from tests.stream.traffic import mixed, post
from tidegate.errors import TidegateError
from tidegate.replay.span import Span
from tidegate.settings import KafkaSettings
from tidegate.stream.cluster import connect
from tidegate.stream.ranges import TopicReader


def _by_place(events):
    found = {(e["source"]["partition"], e["source"]["offset"]): e | {"scored_at": None} for e in events}
    assert len(found) == len(events), "a record is repeated"
    return found


def _reader(stream):
    settings = KafkaSettings(brokers=stream.flags[1], topic=stream.topic)
    return TopicReader(connect(settings, [stream.topic]), stream.topic)


def test_a_replay_gives_the_workers_labels_and_touches_nothing_live(stream, chance, tmp_path):
    stream.send(islice(mixed(chance), 1500))
    worker = stream.start()
    stream.verify()
    worker.terminate()
    live, alerts, committed = stream.events(".labels"), stream.events(".alerts"), stream.committed()

    assert _by_place(json_lines(stream.command("replay").stdout)) == _by_place(live)
    for shard in range(2):
        stream.command("replay", "--shard", f"{shard}/2", "--from", 100, "--output-topic", f"{stream.topic}.again")
    assert _by_place(stream.events(".again")) == {at: event for at, event in _by_place(live).items() if at[1] >= 100}
    stream.command("replay", "--output", tmp_path / "labels.parquet")
    assert _by_place(parquet.read_table(tmp_path / "labels.parquet").to_pylist()) == _by_place(live)

    assert [file.name for file in tmp_path.glob("labels*")] == ["labels.parquet"]
    assert [len(stream.events(end)) for end in (".labels", ".alerts")] == [len(live), len(alerts)]
    assert stream.committed() == committed


def test_a_killed_replay_resumes_with_no_gap_and_no_repeat_and_keeps_its_end(apache, chance, tmp_path):
    apache.send(post(number, f"{chance.choice(FEED)} {number}") for number in range(4000))
    wanted, output = set(apache.sent), tmp_path / "labels.jsonl"
    flags = ["--output", output, "--no-gate", "--threads", "1"]
    with subprocess.Popen([*faulty("slow"), "replay", *apache.flags, *flags]) as first:
        state = tmp_path / "labels.jsonl.resume"
        until(lambda: state.exists() and re.search(r'"output_bytes":[1-9]', state.read_text()), "some is saved")
        assert "Another replay is using" in apache.command("replay", *flags).stderr
        first.kill()
    with output.open("ab") as file:
        file.write(b'{"half a li')
    apache.send([post("later", KIND)])

    assert "unfinished replay with another policy" in apache.command("replay", "--output", output).stderr
    resumed = apache.command("replay", *flags)
    assert (resumed.returncode, "Resuming" in resumed.stderr, "Posts: 4000." in resumed.stderr) == (0, True, True)
    assert _by_place(json_lines(output.read_text())).keys() == wanted
    assert "exists. Choose another --output" in apache.command("replay", *flags).stderr


def test_ranges_by_age_date_and_offset_and_what_retention_has_cut(kafka, streams, caplog):
    stream, now = streams(kafka.address, partitions=1), time.time()
    stream.send([post(hour, KIND) for hour in range(48)], time_of=lambda record: now - 3600 * (47.5 - int(record.key)))
    in_paris = time.strftime("%Y-%m-%dT%H:%M:%S+01:00", time.gmtime(now - 3600))
    with _reader(stream) as reader:
        assert Span("1d", "120m").resolve(reader) == {0: range(24, 46)}
        assert Span(in_paris, None).resolve(reader) == {0: range(46, 48)}
        assert Span("0=5", "9").resolve(reader) == {0: range(5, 9)}
        assert Span("1w", None).resolve(reader) == {0: range(48)} and not caplog.text

        done(stream.admin.delete_records([TopicPartition(stream.topic, 0, 10)]))
        assert Span("1d", None).resolve(reader) == {0: range(24, 48)} and not caplog.text
        assert Span("1w", None).resolve(reader) == {0: range(10, 48)} and "Retention has cut" in caplog.text
        assert ([record.offset for record in reader.read({0: range(4, 12)})], reader.expired) == ([10, 11], 6)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (("01/02/2027", None), "--from takes"),
        ((None, "-5"), "--to takes"),
        (("1d", "2d"), "must come before"),
        ((None, None, "2/2"), "counts from 0"),
    ],
)
def test_a_bad_range_is_refused(given, message):
    with pytest.raises(TidegateError, match=message):
        Span(*given)


def test_live_topics_are_refused_as_outputs(apache):
    for ending, message in {"": "not for labels", ".alerts": "not for labels", ".labels": "--allow-live"}.items():
        assert message in apache.command("replay", "--output-topic", apache.topic + ending).stderr


def test_the_report_counts_changes_marks_words_and_keeps_text_as_text(apache, tmp_path):
    markup = f"</div><script>alert(1)</script> {HATE} {HATE}"
    apache.send([post("<b>", markup), post("gone", f"Erased. {HATE}"), post("gone", deleted=True), post(3, KIND)])
    flags = ["--against", "default", "--against-threshold", 1, "--report", report := tmp_path / "report.html"]
    ran = apache.command("replay", *flags)
    assert (ran.returncode, ran.stdout, "Alerts: 0 before, 2 after" in ran.stderr) == (0, "", True)
    page = report.read_text()
    assert "holds the text of posts" in page and "Erased" not in page
    assert re.search(r"<mark>[^<]*vermin", page) and "script&gt;" in page
    assert not re.search(r"<script|<b><|src=|href=|url\(", page)
    assert "<td>origin</td><td>0</td><td>2</td><td>2</td><td>0</td>" in page
