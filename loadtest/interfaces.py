"""Each interface on the same posts, on one core, from its start to its last label."""

import csv
import json
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import TextIO

from loadtest import broker, web
from loadtest.compare import commands
from loadtest.posts import KINDS, SHAPES, distinct
from loadtest.process import Measured, keep_to_first_cores, measured
from loadtest.trial import Trial

FORMATS = ("jsonl", "json", "csv", "txt")
INTERFACES = ("run", "replay", *FORMATS, "http", "python", *(source for source in SHAPES if source != "plain"))
"""A format stands for `score` on it, and a source for `run`."""
_TIDEGATE = [sys.executable, "-m", "tidegate"]
_REQUEST_POSTS = 250


def run(texts: Sequence[str], interfaces: Sequence[str], kinds: Sequence[str], sizes: Sequence[int]) -> Iterator[str]:
    yield "| posts | kind | interface | seconds | posts per CPU-s | peak MB |\n|--:|---|---|--:|--:|--:|"
    keep_to_first_cores(1)
    chosen = {kind: KINDS[kind](texts) for kind in kinds}
    with broker.temporary() as address, tempfile.TemporaryDirectory() as folder:
        for size, kind, interface in product(sizes, kinds, interfaces):
            posts = distinct(chosen[kind], size)
            for process in _once(interface, posts, size, address, Path(folder)):
                figures = f"{time.time() - process.started:.1f} | {size / process.cpu_s:,.0f} | {process.peak_mb:.0f}"
                yield f"| {size:,} | {kind} | {interface} | {figures} |"


def _once(interface: str, posts: Iterator[str], size: int, address: str, folder: Path) -> Iterator[Measured]:
    """Gives the process at the moment that it is done."""
    if interface == "http":
        with measured([*web.SERVE, str(port := broker.free_port())]) as server:
            web.send(server, port, posts, 2, _REQUEST_POSTS)
            yield server
    elif interface == "run" or interface in SHAPES:
        source = interface if interface in SHAPES else "plain"
        (trial := Trial(address)).fill(posts, source)
        with measured([*commands(1)["tidegate"](address, trial.topic), "--source", source]) as worker:
            trial.await_labels(worker, size)
            if worker.log.read_text().count("Joined group") > 1:
                raise ChildProcessError("The worker lost its place in the group.")
            yield worker
    else:
        with measured(_finite(interface, posts, address, folder)) as process:
            process.wait()
            yield process


def _finite(interface: str, posts: Iterator[str], address: str, folder: Path) -> list[str]:
    if interface == "replay":
        (trial := Trial(address)).fill(posts)
        output = ["--output", str(folder / "labels.jsonl"), "--overwrite"]
        return [*_TIDEGATE, "replay", "--threads", "1", "--brokers", address, "--topic", trial.topic, *output]
    kind = interface if interface in FORMATS else "jsonl"
    with (path := folder / f"posts.{kind}").open("w", encoding="utf-8", newline="") as file:
        _write(file, kind, enumerate(posts))
    if interface == "python":
        return [sys.executable, "-m", "loadtest.peers.library", str(path)]
    return [*_TIDEGATE, "score", "--threads", "1", str(path)]


def _write(file: TextIO, kind: str, posts: Iterable[tuple[int, str]]) -> None:
    objects = (json.dumps({"id": number, "text": text}) for number, text in posts)
    if kind == "csv":
        csv.writer(file).writerows([("id", "text"), *posts])
    elif kind == "txt":
        file.writelines(" ".join(text.split()) + "\n" for _, text in posts)
    else:
        file.write("\n".join(objects) if kind == "jsonl" else f"[{','.join(objects)}]")
