import json
import re
import subprocess
import urllib.parse
import urllib.request

import pytest
import yaml

from loadtest.broker import free_port
from tests.deploy.tools import CHART, run
from tests.helpers import ROOT, until
from tests.stream.traffic import mixed

RULES = CHART / "files" / "rules.yaml"
ALERTS = [rule for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"] if "alert" in rule]
_RECORDS = "tidegate_latency_seconds_count"


def _counter(*stretches):
    """From minutes, each with what is added in one of them."""
    total = 0
    return " ".join(str(total := total + step) for minutes, step in stretches for _ in range(minutes))


def _trouble(usual, then, minutes=60):
    return _counter((120, usual), (minutes, then), (600, usual))


_POSTS = {"tidegate_posts_total{}": _trouble(6000, 6000)}
# Each is well for two hours, in trouble for the third, and then well again.
STORIES = [
    ("TidegateDown", {"up{}": "1x119 0x59 1x600"}),
    ("TidegateDown", {"up{}": "1x119 stale _x59 1x600"}),
    (
        "TidegateStalled",
        {f"{_RECORDS}{{}}": _counter((60, 0), (60, 9), (60, 0), (600, 9)), "tidegate_consumer_lag{}": "0x59 5x720"},
    ),
    ("TidegatePostsExpired", {"tidegate_expired_records_total{}": _trouble(0, 5)}),
    ("TidegatePostsExpired", {"tidegate_expired_records_total{}": "_x160 900x600"}),
    ("TidegateLagGrowing", {"tidegate_consumer_lag{}": "50x119 50+1000x59 60000-90x600"}),
    (
        "TidegateLatencyHigh",
        {
            'tidegate_latency_seconds_bucket{le="1",}': _trouble(100, 90),
            'tidegate_latency_seconds_bucket{le="60",}': _trouble(100, 100),
            'tidegate_latency_seconds_bucket{le="+Inf",}': _trouble(100, 100),
        },
    ),
    (
        "TidegateDeadLetters",
        {f"{_RECORDS}{{}}": _trouble(6000, 6000), "tidegate_dead_letters_total{}": _trouble(1, 60)},
    ),
    ("TidegateAlertRateOff", _POSTS | {"tidegate_alerts_total{}": _trouble(20, 200)}),
    ("TidegateAlertRateOff", _POSTS | {"tidegate_alerts_total{}": _trouble(20, 0)}),
    (
        "TidegateGateMisses",
        {
            'tidegate_posts_total{label="hate",}': _trouble(60, 60),
            'tidegate_gate_audits_total{label="hate",}': _trouble(0.02, 1),
        },
    ),
    ("TidegateOnCpu", {'tidegate_model_info{device="cpu",}': "1x800", "tidegate_gpu_wanted{}": "0x119 1x59 0x600"}),
]


@pytest.mark.parametrize(("alert", "series"), STORIES, ids=[story[0] for story in STORIES])
def test_each_alert_fires_and_clears(alert, series, tmp_path):
    inputs = [
        {"series": name.replace("}", 'job="tidegate", instance="a"}'), "values": values}
        for name, values in ({"up{}": "1x800"} | series).items()
    ]
    checks = [
        {
            "expr": f'count(ALERTS{{alertstate="firing"{only}}}) or vector(0)',
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": "{}", "value": int(bool(only))}],
        }
        for minute, only in {50: "", 115: "", 175: f', alertname="{alert}"', 600: ""}.items()
    ]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [test]}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "test.yaml").stdout


def test_each_alert_has_a_story_and_a_runbook_entry():
    names = {rule["alert"] for rule in ALERTS}
    assert names == {name for name, _ in STORIES}
    assert names == set(re.findall(r"^## (\w+)", (ROOT / "docs" / "runbook.md").read_text(), re.MULTILINE))
    assert all(rule["annotations"]["runbook"].endswith(f"#{rule['alert'].lower()}") for rule in ALERTS)


def test_every_query_of_the_dashboard_has_data_from_a_loaded_worker(apache, chance, tmp_path):
    worker, address = apache.start("--shadow-model", "default", "--shadow-share", 1).ready(), f"127.0.0.1:{free_port()}"
    job = {
        "job_name": "tidegate",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{worker.port}"]}],
    }
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    panels = json.loads((CHART / "files" / "dashboard.json").read_text())["panels"]
    empty = {target["expr"] for panel in panels for target in panel.get("targets", ())}
    assert len(empty) > 20
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(query):
        for name, value in {"$namespace": ".*", "$job": ".*tidegate.*", "$__rate_interval": "1m"}.items():
            query = query.replace(name, value)
        with opener.open(f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}") as reply:
            return [each for each in json.load(reply)["data"]["result"] if each["value"][1] != "NaN"]

    def answered():
        empty.difference_update([query for query in empty if ask(query)])
        return not empty

    # One cleared post in a hundred is audited, by its text, so the texts must differ.
    records = (
        each._replace(value=each.value and each.value.replace(b'."', b' %d."' % at))
        for at, each in enumerate(mixed(chance))
    )
    flags = [f"--web.listen-address={address}", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with (
        (tmp_path / "log").open("wb") as log,
        subprocess.Popen(["prometheus", *flags], cwd=tmp_path, stderr=log) as server,
    ):
        try:
            with apache.flowing(records, per_tick=30):
                until(lambda: "Server is ready" in (tmp_path / "log").read_text(), "Prometheus is up")
                until(answered, "every query has data")
            named = set(re.findall(r"(?<!:)\btidegate_\w+", RULES.read_text()))
            assert [name for name in named if not ask(name)] == []
        finally:
            server.kill()
            print(empty)
