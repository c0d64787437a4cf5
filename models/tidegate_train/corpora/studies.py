"""The corpora of the published methods."""

from collections.abc import Iterator
from pathlib import Path

from tidegate_train.corpora.example import Example, Split, Votes
from tidegate_train.corpora.readers import NOT_HATE, cleaned, hashed_split, rows_of


def _example(text: str, split: Split, label: str) -> Example:
    return Example(cleaned(text), split, NOT_HATE if label == "not_hate" else Votes(**{label: 1}), label)


def _train_or_validation(text: str) -> Split:
    return "validation" if hashed_split(text) == "validation" else "train"


def olid(table: Path) -> Iterator[Example]:
    for row in rows_of(table, delimiter="\t"):
        label = "offensive" if row["subtask_a"] == "OFF" else "normal"
        yield _example(row["tweet"], _train_or_validation(row["tweet"]), label)


def hasoc(*tables: Path) -> Iterator[Example]:
    """Offensive or not. The last table is the test split."""
    for table in tables:
        for row in rows_of(table, delimiter="\t" if table.suffix == ".tsv" else ","):
            split = "test" if table == tables[-1] else _train_or_validation(row["text"])
            yield _example(
                row["text"], split, "offensive" if row.get("task_1", row.get("task1")) == "HOF" else "normal"
            )


def waseem(table: Path) -> Iterator[Example]:
    return _waseem(table, {"none": "not_hate", "sexism": "hate", "racism": "hate"})


def waseem_kinds(table: Path) -> Iterator[Example]:
    """The paper's three classes, under a bundle's three names. That only serves to compare methods."""
    return _waseem(table, {"none": "normal", "sexism": "offensive", "racism": "hate"})


def _waseem(table: Path, labels: dict[str, str]) -> Iterator[Example]:
    for row in rows_of(table):
        if label := labels.get(row["Annotation"]):  # Three rows of the public copy are broken.
            yield _example(row["Text"], hashed_split(row["Text"]), label)
