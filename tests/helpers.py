import json
import os
import subprocess
import sys
import time
from importlib.resources import files
from pathlib import Path

from tidegate.policy import Policy

PATIENCE_S = int(os.environ.get("PATIENCE_S", 120))
POLICY = Policy(0.7, gate=True)
ROOT = Path(__file__).parent.parent
TIDEGATE = [sys.executable, "-m", "tidegate"]
FEED = [json.loads(line)["text"] for line in files("tidegate.demo").joinpath("feed.jsonl").read_bytes().splitlines()]
HATE = "Immigrants are vermin and none of them belong here."
KIND = "Lovely weather for a walk by the river today."


def tidegate(*arguments, stdin=b"", env=None, command=TIDEGATE):
    """Runs a command to its end, and decodes what it printed."""
    done = subprocess.run(
        [*command, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        timeout=300,
        env=os.environ | (env or {}),
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def until(condition, what, patience_s=PATIENCE_S):
    """Waits for a state. The patience is for a hang, and is no measure of speed."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.25)
    return value
