"""One suite for both brokers."""

import json
from base64 import b64decode
from collections import Counter
from itertools import islice

import psutil

from tests.helpers import FEED, HATE, KIND, ROOT, json_lines, until
from tests.stream.checker import Sent
from tests.stream.harness import faulty
from tests.stream.traffic import mixed, post


def test_every_record_ends_as_a_label_a_counted_skip_or_a_dead_letter(stream, chance):
    stream.send(islice(mixed(chance), 3000))
    worker = stream.start()
    assert stream.verify() == 0

    endings = Counter(record.ending for record in stream.sent.values())
    assert worker.metric("posts_total") == endings["label"]
    assert worker.metric("skipped_total", reason="tombstone") == endings["skip"]
    assert worker.metric("dead_letters_total") == endings["dead"]
    assert worker.metric("alerts_total") == len(stream.events(".alerts")) > 0
    assert worker.metric("latency_seconds_count") == len(stream.sent)
    assert worker.metric("model_info", device="cpu", requested_device="auto") == 1
    assert worker.metric("batch_tokens_total", kind="text") > worker.metric("batch_size_count") > 0
    until(lambda: worker.get("/metrics")[1].count("tidegate_consumer_lag{") == 4, "lag is exported")
    until(lambda: worker.metric("consumer_lag") == worker.metric("queue_depth") == 0, "nothing waits")

    exposed = worker.get("/metrics")[1]
    assert all(line.startswith(("tidegate_", "#")) for line in exposed.splitlines())
    assert not [text for text in FEED if len(text) > 20 and text[:20] in exposed + worker.log()]
    assert all({"time", "level", "message"} <= line.keys() for line in json_lines(worker.log()))


def test_commands_carry_a_file_to_labels_that_match_the_python_interface(stream, tmp_path, moderator):
    file = tmp_path / "posts.csv"
    file.write_text(f'ID;Text\n1;{KIND}\n2;{HATE}\n;no id\n3;"café, 😀"\n', "utf-8-sig")
    assert stream.command("topics").stdout.count("partitions: 4") == 6
    fed = stream.command("feed", file)
    assert (fed.returncode, "line 4: id is missing" in fed.stderr) == (1, True)
    stream.start()
    until(lambda: len(stream.events(".labels")) == 3 and stream.events(".alerts"), "all are labelled")

    labels = {message.key().decode(): json.loads(message.value()) for message in stream.messages(".labels")}
    verdicts = moderator.moderate([KIND, HATE, "café, 😀"])
    assert [labels[key]["scores"] for key in "123"] == [verdict.scores for verdict in verdicts]
    (alert,) = stream.events(".alerts")
    assert alert.items() >= (labels["2"] | {"text": HATE, "text_start": 0, "truncated": False}).items()
    assert alert["text_spans"] == [[span["start"], span["end"]] for span in alert["spans"]]
    placed = [{message.key(): message.partition() for message in stream.messages(end)} for end in ("", ".labels")]
    assert placed[0] == placed[1]


def test_kill_9_mid_stream_loses_nothing_and_repeats_keep_their_event_id(stream, chance):
    first = stream.start(command=faulty("commits_late"))
    with stream.flowing(mixed(chance)):
        first.busy().kill()
    stream.start()
    assert stream.verify() > 0


def test_the_last_event_of_a_post_is_its_present_state(stream):
    long = f"{KIND} " * 1500 + HATE
    stream.send([post("a", KIND), post("a", long, revision=2), post("a", KIND, revision=3), Sent(b"a", None, "label")])
    stream.start()
    stream.verify()
    states = [(event["revision"], event["label"] or event["status"]) for event in stream.events(".labels")]
    assert states == [(None, "normal"), ("2", "hate"), ("3", "normal"), (None, "deleted")]
    (alert,) = stream.events(".alerts")
    assert alert["truncated"] and alert["text"] == long[alert["text_start"] :] and HATE in alert["text"]


def test_a_wrong_source_is_named_and_its_dead_letters_are_redriven(stream):
    case = json_lines((ROOT / "tests" / "cases" / "reddit.jsonl").read_text())[0]["value"]
    values = [json.dumps(case | {"data": case["data"] | {"name": f"t1_{n}", "body": HATE}}).encode() for n in range(30)]
    stream.send([Sent(b"t1_%d" % n, value, "dead") for n, value in enumerate(values)])
    wrong = stream.start()
    stream.verify()
    assert wrong.log().count("They fit --source reddit") == 1
    wrong.terminate()
    assert {b64decode(letter["value_base64"]) for letter in json_lines(stream.command("dead", "--json").stdout)} == set(
        values
    )
    assert stream.command("dead").stdout.startswith("invalid_post: 30\n       30  id is missing")
    assert stream.command("dead", "--reason", "too_large").stdout == "No dead letters.\n"

    unmended = stream.command("dead", "--redrive")
    assert (unmended.returncode, "still dead: 30" in unmended.stdout, len(stream.events(".dead"))) == (
        1,
        True,
        30,
    )

    stream.send([Sent(b"t1_7", None, "label")])
    stream.start("--source", "reddit")
    stream.settle()
    mended = stream.command("dead", "--redrive", "--source", "reddit")
    assert (
        mended.returncode,
        "already labelled: 1\n" in mended.stdout,
        "\nlabelled: 29" in mended.stdout,
    ) == (0, True, True)
    assert "already labelled: 30" in stream.command("dead", "--redrive", "--source", "reddit").stdout
    labels = stream.events(".labels")
    assert Counter(event["label"] or event["status"] for event in labels) == {"hate": 29, "deleted": 1}
    assert len(stream.events(".alerts")) == 29


def test_several_processes_share_the_partitions_and_end_together(apache, chance):
    apache.send(islice(mixed(chance), 500))
    worker = apache.start("--processes", 2)
    children = until(lambda: len(found := psutil.Process(worker.process.pid).children()) == 2 and found, "both start")
    try:
        until(lambda: worker.get("/metrics")[1].count("consumer_lag{") == 2, "each has two partitions")
        apache.verify()
        children[1].kill()
        assert "all are ending" in worker.last_error() and not children[0].is_running()
    finally:
        for child in children:
            if child.is_running():
                child.kill()
