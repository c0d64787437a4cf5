"""Costs with no broker: each step before the model, hostile text, and `tidegate score` on files."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import TextIO

import psutil

from tidegate.events import MAX_POST_CHARS
from tidegate.scoring.bundle import Bundle
from tidegate.scoring.reader import Reader
from tidegate.settings import SourceSettings
from tidegate.sources import decode_record, texts_of

_HOSTILE = {
    "one word": "ab",
    "one letter": "a",
    "spaced letters": "a b ",
    "digits and symbols": "a1$e3!",
    "distinct disguised words": "h{}a$e ",
    "asterisks": "s**t a*",
    "one hashtag": "#" + "thequickbrownfox" * MAX_POST_CHARS,
    "hashtags": "#goodday{}",
    "handles": "@a.b-",
    "stacked marks": "\u0301\u0308a\u0300",
    "joined emoji": "👩\u200d",
    "flags": "🇫",
    "mixed scripts": "aаbб",
    "mixed languages": "the old house que está muy lejos ",
    "entities": "&#1&a",
}
_HTML = {"open tags": "<a ", "line breaks": "<br>"}


def _seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def steps(texts: Sequence[str]) -> str:
    """One pass, so that no cache has seen the posts."""
    reader, settings = Reader(Bundle.open()), SourceSettings()
    reader.read(["Load the tables: #warmingup 😀 hоuse h**se"])
    records = [json.dumps({"id": number, "text": text}).encode() for number, text in enumerate(texts)]
    plain: list[str] = []
    costs = {
        "decode": _seconds(lambda: [decode_record(None, record, settings) for record in records]),
        "normalise": _seconds(lambda: plain.extend(map(reader.normaliser, texts))),
        "language": _seconds(lambda: [reader.language_check(text) for text in plain]),
    }
    rows = (
        f"| {step} | {1e6 * cost / len(texts):.1f} |" for step, cost in (costs | {"all": sum(costs.values())}).items()
    )
    return "\n".join(["| step | µs a post |", "|---|--:|", *rows])


def hostile() -> str:
    def cost(unit: str, chars: int, source: SourceSettings) -> float:
        text = "".join(unit.format(number) for number in range(chars // len(unit) + 1))[:chars]
        status = {"id": 1, "visibility": "public", "content": text}
        record = json.dumps({"id": 1, "text": text, "event": "update", "object": status}).encode()
        return _seconds(lambda: reader.read(texts_of([decode_record(None, record, source)])))

    reader = Reader(Bundle.open())
    lines = [f"| text | ms at {MAX_POST_CHARS:,} characters | × a tenth of that |", "|---|--:|--:|"]
    for name, unit in (_HOSTILE | _HTML).items():
        source = SourceSettings(source="mastodon" if name in _HTML else "plain")
        _, small, large = (cost(unit, chars, source) for chars in (100, MAX_POST_CHARS // 10, MAX_POST_CHARS))
        lines.append(f"| {name} | {1000 * large:.0f} | {large / small:.1f} |")
    return "\n".join(lines)


def _write(file: TextIO, kind: str, posts: Iterable[tuple[int, str]]) -> None:
    objects = (json.dumps({"id": number, "text": text}) for number, text in posts)
    if kind == "csv":
        csv.writer(file).writerows([("id", "text"), *posts])
    elif kind == "txt":
        file.writelines(" ".join(text.split()) + "\n" for _, text in posts)
    else:
        file.write("\n".join(objects) if kind == "jsonl" else f"[{','.join(objects)}]")


def files(texts: Sequence[str], sizes: Sequence[int]) -> str:
    lines = ["| format | posts | seconds, with start-up | peak MB |", "|---|--:|--:|--:|"]
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("jsonl", "json", "csv", "txt"):
            for size in sizes:
                path = Path(folder, f"posts.{kind}")
                with path.open("w", encoding="utf-8", newline="") as file:
                    _write(file, kind, enumerate(islice(cycle(texts), size)))
                started, peak = time.monotonic(), 0
                command = [sys.executable, "-m", "tidegate", "score", os.fspath(path), "--log-level", "error"]
                score = psutil.Popen(command, stdout=subprocess.DEVNULL)
                while score.poll() is None:
                    peak = max(peak, score.memory_info().rss)
                    time.sleep(0.02)
                if score.returncode:
                    raise SystemExit(f"`tidegate score` failed on {kind}.")
                lines.append(f"| {kind} | {size:,} | {time.monotonic() - started:.1f} | {peak / 1e6:.0f} |")
    return "\n".join(lines)
