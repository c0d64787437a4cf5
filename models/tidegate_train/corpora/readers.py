"""The corpora that are tables or lines. Each reader says what its corpus's labels mean here."""

import ast
import csv
import json
import re
import zlib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from tidegate_train.corpora.example import Example, Split, Votes

_SPLITS: dict[str, Split] = {"train": "train", "dev": "validation", "test": "test"}
_PLACEHOLDER = re.compile(r"\[(?:USER|URL|NAME|RELIGION)\]|\bURL\b|\bRT\b(?= @)|\brt\b")
_HATE = Votes(hate=1)
# Most such posts are plainly harmless, which keeps `offensive` from soaking them up.
NOT_HATE = Votes(normal=0.3, not_hate=0.7)
# These corpora draw the line so that it takes in some mere rudeness.
_HATE_OR_RUDE = Votes(hate=0.6, not_normal=0.4)
# These corpora looked for one kind of hate, or are noisy, so their "no" counts for half.
_PROBABLY_NOT_HATE = Votes(normal=0.1, not_hate=0.4)
_ORDINARY = Votes(normal=0.6, not_hate=0.4)
_TARGET_WORDS = {
    "race": r"\bbla|white|minorit|colou?r|\basi|arab|hisp|latin|afric|ethmin|race|indig|\babo|trav|\bind",
    "religion": r"\bmus|islam|jew|christ|sikh|hind",
    "gender": r"wom|trans|femin|\bmen\b",
    "sexuality": r"gay|lgbt|\bbis\b|homos|lesb",
    "origin": r"immig|illegal|\bref|\basy|\bnat\.|mex|foreign|\bfor\b|europe",
    "disability": r"\bdis\b|disab",
}


def rows_of(path: Path, **dialect: Any) -> Iterator[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        yield from csv.DictReader(file, **dialect)


def cleaned(text: str) -> str:
    return _PLACEHOLDER.sub("@user", text)


def hashed_split(text: str) -> Split:
    """A tenth each for validation and test, for corpora that have no split of their own."""
    tenth = zlib.crc32(text.encode()) % 10
    return "test" if tenth == 0 else "validation" if tenth == 1 else "train"


def _targets(description: str) -> frozenset[str] | None:
    found = (target for target, words in _TARGET_WORDS.items() if re.search(words, description.lower()))
    return frozenset(found) or None


def _binary(text: str, split: Split, hateful: bool, yes: Votes, no: Votes, about: str = "") -> Example:
    if hateful:
        return Example(cleaned(text), split, yes, "hate", _targets(about))
    return Example(cleaned(text), split, no, "not_hate")


def davidson(table: Path) -> Iterator[Example]:
    for row in rows_of(table):
        votes = (int(row[column]) / int(row["count"]) for column in ("neither", "offensive_language", "hate_speech"))
        gold = ("hate", "offensive", "normal")[int(row["class"])]
        yield Example(cleaned(row["tweet"]), hashed_split(row["tweet"]), Votes(*votes), gold)


def dynahate(table: Path) -> Iterator[Example]:
    for row in rows_of(table):
        yield _binary(row["text"], _SPLITS[row["split"]], row["label"] == "hate", _HATE, NOT_HATE)


def measuring_hate_speech(*tables: Path) -> Iterator[Example]:
    yes = Votes(hate=0.3, not_normal=0.7)
    for table, split in zip(tables, _SPLITS.values(), strict=True):
        for row in rows_of(table):
            yield _binary(row["text"], split, row["label"] == "1", yes, NOT_HATE)


def edos(table: Path) -> Iterator[Example]:
    for row in rows_of(table):
        sexist = row["label_sexist"] == "sexist"
        yield _binary(row["text"], _SPLITS[row["split"]], sexist, _HATE_OR_RUDE, _PROBABLY_NOT_HATE, "women")


def implicit_hate(classes: Path, targets: Path) -> Iterator[Example]:
    about = {row["post"].strip(): row["target"] for row in rows_of(targets, delimiter="\t")}
    for row in rows_of(classes, delimiter="\t"):
        text, hateful = row["post"].strip(), row["class"] != "not_hate"
        yield _binary(text, hashed_split(text), hateful, _HATE_OR_RUDE, _PROBABLY_NOT_HATE, about.get(text, ""))


def hatemoji(*tables: Path) -> Iterator[Example]:
    for table in tables:
        for row in rows_of(table):
            hateful = row["label_gold"] == "1"
            yield _binary(row["text"], _SPLITS[row["split"]], hateful, _HATE, NOT_HATE, row["target"])


def toxic_spans(*tables: Path) -> Iterator[Example]:
    for table, split in zip(tables, _SPLITS.values(), strict=True):
        for row in rows_of(table):
            offsets = enumerate(ast.literal_eval(row["spans"]))
            runs = [[at for _, at in run] for _, run in groupby(offsets, lambda pair: pair[1] - pair[0])]
            ranges = tuple((run[0], run[-1] + 1) for run in runs)
            yield Example(row["text"], split, Votes(offensive=0.4, not_normal=0.6), rationale=ranges or None)


def ordinary(*files: Path) -> Iterator[Example]:
    """Unlabelled everyday posts, one a line. Their makers' test files are in the benchmark stream."""
    for file in files:
        for line in file.read_bytes().decode().split("\n"):
            if text := line.partition("\t")[0].strip():
                split: Split = "validation" if hashed_split(text) == "validation" else "train"
                yield Example(cleaned(text), split, _ORDINARY, "not_hate")


def everyday(stream: Path) -> Iterator[Example]:
    """The benchmark stream. `communities` holds the part that a post comes from."""
    for post in map(json.loads, stream.read_bytes().splitlines()):
        yield Example(post["text"], "test", Votes(), communities=frozenset([post["part"]]))


def hatecheck(table: Path) -> Iterator[Example]:
    """`communities` holds the functionality that a case tests."""
    for row in rows_of(table):
        gold = "hate" if row["label_gold"] == "hateful" else "not_hate"
        yield Example(row["test_case"], "test", Votes(), gold, communities=frozenset([row["functionality"]]))


def written(*tables: Path) -> Iterator[Example]:
    """Model-written, model-labelled posts that ship with the trainer."""
    for table in tables:
        for row in rows_of(table, delimiter="\t", quoting=csv.QUOTE_NONE):
            split: Split = "validation" if hashed_split(row["text"]) == "validation" else "train"
            yield Example(row["text"], split, Votes(**{row["label"]: 1}), row["label"])
