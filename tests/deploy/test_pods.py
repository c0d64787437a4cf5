"""Real processes, with the commands, variables and files that the chart renders. This stands in for the kubelet."""

import math
import os
import re
import shlex
import shutil

import pytest

from tests.deploy.tools import one, rendered, run, stages
from tests.helpers import HATE, TIDEGATE, json_lines
from tests.stream.harness import Worker
from tests.stream.secured import PASSWORD, USER
from tests.stream.traffic import post
from tidegate.scoring.bundle import DEFAULT

_INJECTED = {
    "TIDEGATE_PORT": "tcp://10.0.0.7:9100",
    "TIDEGATE_PORT_9100_TCP": "tcp://10.0.0.7:9100",
    "TIDEGATE_PORT_9100_TCP_PORT": "9100",
    "TIDEGATE_SERVICE_HOST": "10.0.0.7",
    "TIDEGATE_SERVICE_PORT_METRICS": "9100",
}


def _prepare(objects, owner, secrets, root, index=0):
    """The command and its variables, with each volume at its own path under `root`."""
    pod = owner["spec"]["template"]["spec"]
    (container,), volumes = pod["containers"], {volume["name"]: volume for volume in pod["volumes"]}
    paths = "|".join(mount["mountPath"] for mount in container["volumeMounts"])

    def rooted(text):
        return re.sub(rf'(^|")({paths})\b', rf"\1{root}\2", text).replace("0.0.0.0", "127.0.0.1")

    for mount in container["volumeMounts"]:
        volume, folder = volumes[mount["name"]], root / mount["mountPath"][1:]
        folder.mkdir(parents=True, exist_ok=True)
        files = secrets[volume["secret"]["secretName"]] if "secret" in volume else {}
        if "configMap" in volume:
            files = one(objects, "ConfigMap", f"^{volume['configMap']['name']}$")["data"]
        for name, text in files.items():
            (folder / name).write_text(rooted(text))

    def value(source):
        if key := source.get("secretKeyRef"):
            return secrets[key["name"]][key["key"]]
        if field := source.get("resourceFieldRef"):
            kind, name = field["resource"].split(".")
            amount = str(container["resources"][kind][name])
            return str(math.ceil(int(amount[:-1]) / 1000 if amount.endswith("m") else float(amount)))
        assert "job-completion-index" in source["fieldRef"]["fieldPath"]
        return str(index)

    image = [pair for word, rest in stages()["cpu"] if word == "ENV" for pair in shlex.split(rest)]
    variables = dict(pair.split("=", 1) for pair in image if not pair.startswith("PATH=")) | _INJECTED
    variables |= {each["name"]: each.get("value") or value(each["valueFrom"]) for each in container["env"]}
    arguments = [re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], each) for each in container["args"]]
    return [*TIDEGATE, *map(rooted, arguments)], {name: rooted(text) for name, text in variables.items()}


@pytest.mark.parametrize(("resources", "threads"), [({"limits": {"cpu": "2500m"}}, 3), ({"limits": {"cpu": None}}, 1)])
def test_the_topics_job_the_worker_and_the_replay_job_run(kafka, streams, tmp_path, resources, threads):
    stream = streams(kafka.address, create=False)
    secrets = {
        "ca": {"ca.crt": (kafka.files / "ca.pem").read_text()},
        "login": {"username": USER, "password": PASSWORD},
    }
    shutil.copytree(DEFAULT, tmp_path / "models" / "own")
    objects = rendered(
        {
            "kafka": {
                "brokers": kafka.addresses["LOGIN"],
                "topic": stream.topic,
                "group": stream.topic,
                "tls": {"caSecret": "ca"},
                "sasl": {"mechanism": "SCRAM-SHA-256", "secret": "login"},
            },
            "settings": {"raid_min_alerts": 30, "trusted_authors": ["7"], "target_thresholds": {"race": 0.5}},
            "model": {"volume": {"persistentVolumeClaim": {"claimName": "models"}}, "path": "own"},
            "resources": resources,
            "replay": {"enabled": True, "shards": 2, "from": "1h", "claim": "out"},
        }
    )

    def complete(job, index=0):
        command, variables = _prepare(objects, one(objects, "Job", job), secrets, tmp_path, index)
        return run(*command, env=os.environ | variables).stdout

    assert complete("topics").count("created, partitions: 6") == 4
    stream.send([post(number, HATE, author_id=number) for number in range(20)])

    deployment = one(objects, "Deployment")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    command, variables = _prepare(objects, deployment, secrets, tmp_path)
    assert command[-2:] == ["--metrics-port", str(container["ports"][0]["containerPort"])]
    stream.workers.append(worker := Worker(command, tmp_path / "worker.log", variables))
    stream.verify()
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert worker.get(container[probe]["httpGet"]["path"])[0] == 200
    assert f"threads: {threads})" in worker.log() and len(stream.events(".alerts")) == 19
    worker.terminate()

    for index in range(2):
        complete("replay", index)
    replayed = [event for file in (tmp_path / "output").iterdir() for event in json_lines(file.read_text())]
    assert sorted(e["event_id"] for e in replayed) == sorted(e["event_id"] for e in stream.events(".labels"))
