import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.deploy.tools import DEPLOY, run, stages
from tests.helpers import HATE, ROOT


def _build(stage, folder):
    """Copies and runs what the Dockerfile does, from what .dockerignore lets through."""
    allowed = [line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")]
    source, installed = folder / "source", folder / "installed"
    source.mkdir()
    path = f"{Path(sys.base_prefix, 'bin')}{os.pathsep}{os.environ['PATH']}"
    for word, rest in stages()[stage]:
        if word == "COPY":
            *names, target = rest.split()
            for name in names:
                parts = [Path(part) for part in allowed if Path(part).is_relative_to(name)]
                assert parts, f".dockerignore leaves out {name}"
                for part in parts:
                    to = source / (part.name if target == "./" else Path(target) / part.relative_to(name))
                    to.parent.mkdir(parents=True, exist_ok=True)
                    (shutil.copytree if (ROOT / part).is_dir() else shutil.copy)(ROOT / part, to)
        elif word == "RUN":
            run("sh", "-c", rest, cwd=source, env=os.environ | {"VIRTUAL_ENV": str(installed), "PATH": path})
    shutil.rmtree(source)
    return installed


def _packages(installed):
    return {path.name.partition("-")[0] for path in installed.glob("lib/*/site-packages/*.dist-info")}


def test_hadolint_finds_nothing():
    assert run("hadolint", DEPLOY / "Dockerfile").stdout == ""


def test_the_cpu_steps_install_a_worker_with_its_model_and_no_torch(tmp_path):
    installed = _build("cpu-packages", tmp_path)
    assert _packages(installed) & {"onnxruntime", "torch", "transformers", "uv"} == {"onnxruntime"}
    # The image has no compiler.
    wheels = [path.read_text() for path in installed.glob("lib/*/site-packages/*.dist-info/WHEEL")]
    assert wheels and not [wheel for wheel in wheels if re.search(r"Tag: .*-linux_", wheel)]
    done = run(installed / "bin/tidegate", "score", stdin=json.dumps({"id": 1, "text": HATE}), cwd=tmp_path)
    assert json.loads(done.stdout)["label"] == "hate"


@pytest.mark.skipif(not os.environ.get("GPU_IMAGE"), reason="it downloads 2 GB; set GPU_IMAGE=1")
def test_the_gpu_steps_swap_the_runtime_and_it_never_falls_back_in_silence(tmp_path):
    installed = _build("gpu-packages", tmp_path)
    assert _packages(installed) & {"onnxruntime", "onnxruntime_gpu", "torch"} == {"onnxruntime_gpu"}
    options = {"stdin": json.dumps({"id": 1, "text": HATE}), "env": os.environ | {"CUDA_VISIBLE_DEVICES": ""}}
    assert "chose the CPU" in run(installed / "bin/tidegate", "score", **options).stderr
    assert (
        "cannot be met" in run(installed / "bin/tidegate", "score", "--device", "cuda", check=False, **options).stderr
    )


def test_both_images_pin_one_version_of_the_runtime():
    pins = (ROOT / "requirements.txt").read_text() + (DEPLOY / "requirements-gpu.txt").read_text()
    cpu, gpu = re.findall(r"^onnxruntime(?:-gpu)?==(\S+)", pins, re.MULTILINE)
    assert cpu == gpu


def test_compose_reads_the_file_and_all_that_it_mounts_is_there():
    config = run("docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json").stdout
    services = json.loads(config)["services"].values()
    mounts = [Path(volume["source"]) for service in services for volume in service.get("volumes", ())]
    assert mounts and all(path.is_file() for path in mounts)
    assert {port["host_ip"] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}
    run("promtool", "check", "config", "--syntax-only", DEPLOY / "compose/prometheus.yaml")
