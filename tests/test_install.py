"""The package as users get it: installed outside the checkout, with no extra."""

import re
import subprocess
import sys

import pytest

from tests.helpers import ROOT

UV = [sys.executable, "-m", "uv", "--quiet"]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_a_base_install(tmp_path, origin):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)

    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(*UV, "build", "--out-dir", tmp_path, ROOT).check_returncode()
        (package,) = tmp_path.glob("*.whl")
        assert package.stat().st_size < 30_000_000
    run(*UV, "venv", "--python", sys.executable, "env").check_returncode()
    run(*UV, "pip", "install", "--compile-bytecode", "--python", "env", package).check_returncode()

    demo = run("env/bin/tidegate", "demo", "--seconds", "3")
    assert demo.returncode == 0, demo.stderr
    sent, labelled = re.search(r"(\d+) sent, (\d+) labelled", demo.stdout).groups()
    assert "The console is at http://127.0.0.1:" in demo.stdout
    assert int(sent) == int(labelled) > 1
    assert "pip install 'tidegate[train]'" in run("env/bin/tidegate", "train", "default").stderr
    codecs = "import {}.codec as c; assert c.has_gzip() and c.has_snappy() and c.has_lz4() and c.has_zstd()"
    for library in ("aiokafka", "kafka"):
        assert run("env/bin/python", "-c", codecs.format(library)).returncode == 0
