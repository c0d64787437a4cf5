"""Runs the commands of docs/rollout.md as they are written."""

import os
import re
import shutil
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path

from tests.helpers import FEED, ROOT, until
from tests.stream.traffic import post
from tidegate.scoring.bundle import DEFAULT, Bundle


def _steps():
    walk = (ROOT / "docs" / "rollout.md").read_text().partition("## The walk")[2].partition("\n## ")[0]
    return re.findall(r"```sh\n(.*?)\n *```", walk, re.DOTALL)


def _candidate(folder):
    shutil.copytree(DEFAULT, folder)
    return Bundle.write(folder, Bundle.open().manifest.model_copy(update={"name": "candidate"})).id


def test_the_walk(apache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    candidate, now = _candidate(tmp_path / "candidate"), time.time()
    week = [post(number, text) for number, text in enumerate(islice(cycle(FEED), 2000))]
    apache.send(week, time_of=lambda record: now - 10 * (2000 - int(record.key)))
    live = apache.start()
    apache.settle()
    live.terminate()

    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "TIDEGATE_BROKERS": apache.flags[1], "TIDEGATE_TOPIC": apache.topic}
    calibrate, compare, shadow, roll_out = _steps()
    threshold = float(
        subprocess.check_output(["sh", "-ec", f"{calibrate}\n{compare}\necho $threshold"], env=environment)
    )
    page = (tmp_path / "week.html").read_text()
    alerts = int(re.search(r"<td>After</td><td>candidate@.*?</td><td>(\d+)", page)[1])
    assert "2,000 posts were compared" in page and 0.8 * 500 < alerts / (2000 * 10 / 86_400) <= 510

    def start(step):
        assert step.strip().startswith("tidegate run ")
        return apache.start(*step.replace('"$threshold"', str(threshold)).split()[2:]).ready()

    shadowed, fresh = start(shadow), (post(f"n{number}", text) for number, text in enumerate(cycle(FEED)))
    with apache.flowing(fresh):
        until(lambda: shadowed.metric("shadow_labels_total", live="hate", shadow="hate"), "they agree on some hate")
    apache.verify()
    assert shadowed.metric("shadow_info", model=candidate) == 1 == shadowed.metric("model_info")
    assert shadowed.metric("shadow_labels_total", live="hate", shadow="normal") == 0
    before = shadowed.metric("shadow_shed_total", reason="load")
    apache.send(islice(fresh, 4000))
    apache.verify()
    assert shadowed.metric("shadow_shed_total", reason="load") > before + 200
    assert candidate not in {event["model"] for event in apache.events(".labels")}
    shadowed.terminate()

    start(roll_out)
    apache.send(islice(fresh, 200))
    apache.verify()
    latest = [event for event in apache.events(".labels") if event["model"] == candidate and event["scores"]]
    assert latest and all(event["alert"] == (event["scores"]["hate"] >= threshold) for event in latest)
