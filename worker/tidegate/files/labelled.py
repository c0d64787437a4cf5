"""A user's own labelled posts, in any file that `score` reads."""

import re
from collections.abc import Iterator
from pathlib import Path

from tidegate.errors import RecordError, TidegateError
from tidegate.events import LABELS
from tidegate.files import read_entries
from tidegate.files.writers import printable
from tidegate.post import Post
from tidegate.settings import Settings
from tidegate.sources.record import at

_MEANINGS = (*LABELS, "not_hate")
# Numbers, yes and no are left out: corpora disagree on what they mean.
_NAMES = {
    "normal": "normal neither neutral",
    "offensive": "offensive offensivelanguage",
    "hate": "hate hateful hatespeech",
    "not_hate": "nothate nonhate nohate nothateful nonhateful",
}
_FAULTS_SHOWN = 5


def read(file: Path, settings: Settings, column: str, mapping: str) -> Iterator[tuple[Post, str]]:
    """Each post with a label or `not_hate`. A score from part of a file would mislead, so a bad row is an error."""
    meanings = {name: meaning for meaning, names in _NAMES.items() for name in names.split()} | _parse(mapping)
    posts, faults = 0, []
    with file.open("rb") as stream:
        for line, record, decoded in read_entries(stream, str(file), settings, column):
            if isinstance(decoded, RecordError):
                faults.append(f"line {line}: {decoded}")
            elif isinstance(decoded, Post) and not decoded.deleted:
                label = record.get(column, at(record, column))
                if label in (None, ""):
                    faults.append(f"line {line}: {column} is missing; see --label-column")
                elif meaning := meanings.get(_key(label)):
                    posts += 1
                    yield decoded, meaning
                else:
                    faults.append(f"line {line}: say with --labels what {printable(str(label), 30)} means")
    if faults:
        raise TidegateError(f"{file} has bad rows ({len(faults)}). " + ". ".join(faults[:_FAULTS_SHOWN]) + ".")
    if not posts:
        raise TidegateError(f"{file} holds no posts.")


def _key(label: object) -> str:
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)|(?<=\d)[.,]0+$", "", str(label).strip()).casefold()


def _parse(mapping: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in mapping.split(",") if pair.strip()]
    meanings = {_key(name): meaning.strip().lower() for name, _, meaning in pairs}
    if not set(meanings.values()) <= set(_MEANINGS):
        raise TidegateError(f"--labels takes pairs like 1=hate, where each name means one of: {', '.join(_MEANINGS)}.")
    return meanings
