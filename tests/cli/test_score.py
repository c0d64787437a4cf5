import csv
import io
import json
import os
import pty
import subprocess

from tests.helpers import FEED, HATE, KIND, TIDEGATE, json_lines, tidegate
from tidegate.events import LabelEvent


def _lines(*posts):
    return "".join(json.dumps({"id": post_id, "text": text}) + "\n" for post_id, text in posts).encode()


def test_stdin_gives_one_event_a_post_in_order_and_bad_rows_fail_the_exit(moderator):
    texts = [*FEED * 10, f"{HATE} \ud83d"]
    done = tidegate("score", stdin=b"{\n" + _lines(*enumerate(texts)))
    events = [LabelEvent.model_validate(event, extra="forbid") for event in json_lines(done.stdout)]
    assert [event.post_id for event in events] == list(map(str, range(len(texts))))
    assert [event.label for event in events] == [verdict.label for verdict in moderator.moderate(texts)]
    assert done.returncode == 1 and "stdin line 1: not JSON" in done.stderr


def test_a_post_is_answered_while_stdin_stays_open():
    with subprocess.Popen([*TIDEGATE, "score"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as score:
        for text, label in ((HATE, "hate"), (KIND, "normal")):
            score.stdin.write(_lines((1, text)))
            assert json.loads(score.stdout.readline())["label"] == label
    assert score.returncode == 0


def test_csv_output_holds_no_formula():
    ids = ["=1+1", "+1", "@SUM(A1)", "-2", "\t=1", "a;=1"]
    done = tidegate("score", "--output-format", "csv", stdin=_lines(*((post_id, HATE) for post_id in ids)))
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert [row["post_id"].replace("'", "") for row in rows] == ids
    assert all(row["post_id"].startswith(("'", "a;'")) and row["label"] == "hate" for row in rows)


def test_a_terminal_gets_a_table_with_no_escape_of_the_posts(tmp_path):
    (file := tmp_path / "posts.jsonl").write_bytes(_lines(("\x1b[2J", f"\x1b\x07{HATE}")))
    reading, terminal = pty.openpty()
    subprocess.run([*TIDEGATE, "score", file], stdout=terminal, check=True)
    shown = os.read(reading, 4096).decode()
    assert "ALERT" in shown and "vermin" in shown and "\x1b" not in shown


def test_a_wrong_source_and_a_missing_file_are_explained(tmp_path):
    assert "They fit --source plain" in tidegate("score", "--source", "x", stdin=_lines((1, KIND))).stderr
    done = tidegate("score", tmp_path / "absent.csv")
    assert (done.returncode, done.stderr) == (
        1,
        f"error: {tmp_path / 'absent.csv'}: No such file or directory.\n",
    )
