"""A user's own labelled posts, in any file that `score` reads."""

import re
from collections.abc import Iterator
from pathlib import Path

from tidegate.errors import RecordError, TidegateError
from tidegate.files import read_entries
from tidegate.files.writers import printable
from tidegate.post import Post
from tidegate.settings import Settings
from tidegate.sources.record import at

# Numbers, yes and no are left out: corpora disagree on what they mean.
_SPELLINGS = {
    "normal": "normal neither neutral",
    "offensive": "offensive offensivelanguage",
    "hate": "hate hateful hatespeech",
    "not_hate": "nothate nonhate nohate nothateful nonhateful",
}
_KNOWN = {name: meaning for meaning, names in _SPELLINGS.items() for name in names.split()}
_FAULTS_SHOWN = 5
_MOST_NAMES, _LONGEST_NAME = 12, 30


def read(file: Path, settings: Settings, column: str, mapping: str) -> Iterator[tuple[Post, str]]:
    """Each post with a label or `not_hate`. A score from part of a file would mislead, so a bad row is an error."""
    meanings, posts, faults = _KNOWN | parse(mapping), 0, []
    unknown: dict[str, int] = {}
    with file.open("rb") as stream:
        for line, record, decoded in read_entries(stream, str(file), settings, column):
            if isinstance(decoded, RecordError):
                faults.append(f"line {line}: {decoded}")
            elif isinstance(decoded, Post) and not decoded.deleted:
                label = record.get(column, at(record, column))
                if label in (None, ""):
                    faults.append(f"line {line}: {column} is missing; see --label-column")
                elif meaning := meanings.get(name_key(label)):
                    posts += 1
                    yield decoded, meaning
                else:
                    unknown.setdefault(str(label), line)
    if faults:
        raise TidegateError(f"{file} has bad rows ({len(faults)}). " + ". ".join(faults[:_FAULTS_SHOWN]) + ".")
    if unknown:
        raise TidegateError(_ask_about(unknown, file, column))
    if not posts:
        raise TidegateError(f"{file} holds no posts.")


def _ask_about(unknown: dict[str, int], file: Path, column: str) -> str:
    """Values that are many or long may be posts, which no message quotes."""
    if len(unknown) > _MOST_NAMES or max(map(len, unknown)) > _LONGEST_NAME:
        return (
            f"{file} has {len(unknown):,} unknown labels in {column}, from line {min(unknown.values())}. "
            "Check --label-column, or say with --labels what each means."
        )
    names = ", ".join(f"{printable(name, _LONGEST_NAME)} (line {line})" for name, line in unknown.items())
    return f"Say with --labels what these labels of {file} mean: {names}. The meanings are {', '.join(_SPELLINGS)}."


def name_key(label: object) -> str:
    """The same for a name in any letter case or spacing, and for 1 and 1.0."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)|(?<=\d)[.,]0+$", "", str(label).strip()).casefold()


def parse(mapping: str) -> dict[str, str]:
    """The meanings that `--labels` gives, by `name_key`."""
    meanings: dict[str, str] = {}
    for pair in filter(str.strip, mapping.split(",")):
        name, _, given = pair.partition("=")
        if not (meaning := _KNOWN.get(name_key(given))):
            raise TidegateError(
                f"--labels takes pairs like 1=hate, not {pair.strip()}. The meanings are {', '.join(_SPELLINGS)}."
            )
        if meanings.setdefault(name_key(name), meaning) != meaning:
            raise TidegateError(f"--labels gives {name.strip()} two meanings.")
    return meanings
