import re
import subprocess

import yaml

from tests.helpers import ROOT

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "chart"


def run(*command, stdin=None, check=True, **options):
    done = subprocess.run([*map(str, command)], input=stdin, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0 or not check, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def rendered(values):
    text = run("helm", "template", "tidegate", CHART, "--values", "-", stdin=yaml.safe_dump(values)).stdout
    return list(filter(None, yaml.safe_load_all(text)))


def one(objects, kind, name=""):
    (found,) = (each for each in objects if each["kind"] == kind and re.search(name, each["metadata"]["name"]))
    return found


def stages():
    """The Dockerfile's instructions, by stage, each with those of the stage that it starts from."""
    found = {}
    for line in (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ").splitlines():
        word, _, rest = line.partition(" ")
        if word == "FROM":
            base, _, name = rest.split()
            steps = found[name] = list(found.get(base, []))
        elif word.isupper():
            steps.append((word, rest))
    return found
