"""Corpora as token rows, read exactly as the worker will read posts, with held-out texts removed."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tokenizers import Tokenizer

from tidegate.errors import TidegateError
from tidegate.scoring.bundle import LEXICON, TOKENIZER, Bundle
from tidegate.scoring.text.lexicon import Lexicon
from tidegate.scoring.text.normalise import Normaliser
from tidegate_train import corpora
from tidegate_train.corpora.example import Example
from tidegate_train.own import OWN
from tidegate_train.recipe import Recipe
from tidegate_train.vocabulary import build_lexicon, build_tokenizer

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Row:
    corpus: str
    example: Example
    ids: list[int]
    rationale: list[int] | None
    taught: tuple[float, ...] | None = None
    """The teacher's logits for the classes, then the targets."""


@dataclass(frozen=True)
class Dataset:
    tokenizer: Tokenizer
    normaliser: Normaliser
    train: dict[str, list[Row]]
    validation: dict[str, list[Row]]
    variants: Sequence[Row] = ()
    """For all epochs together."""


def prepare(recipe: Recipe, data: Path, own: Sequence[Example] = ()) -> Dataset:
    examples = {name: list(own) if name == OWN else corpora.load(name, data) for name in recipe.corpora}
    for name in recipe.corpora.keys() - {OWN}:
        for path in corpora.altered_files(name, data):
            log.warning("%s differs from the file the shipped model had (%s)", path, corpora.ORIGINS[name].address)
    # A user's posts are too few to show which words there are.
    base = (recipe.base() or Bundle.open()).folder if own else None
    tokenizer = (
        Tokenizer.from_file(str(base / TOKENIZER)) if base and recipe.adapts else build_tokenizer(recipe.encoder)
    )
    texts = (example.text for corpus in examples.values() for example in corpus if example.split == "train")
    lexicon = Lexicon.loads((base / LEXICON).read_text("utf-8")) if base else build_lexicon(texts, tokenizer)
    normaliser = Normaliser(lexicon)

    def rows(name: str, train: bool) -> list[Row]:
        chosen = [example for example in examples[name] if (example.split == "train") == train]
        return _encode(name, chosen, normaliser, tokenizer)

    # Corpora overlap, so every other corpus in the folder guards its held-out texts too.
    for name in () if own else corpora.READERS:
        if name not in examples and not corpora.ORIGINS[name].shipped and corpora.is_present(name, data):
            examples[name] = corpora.load(name, data)
    held_out = {name: rows(name, train=False) for name in examples}
    punctuation = set(tokenizer.encode('. ? "').ids)
    seen = {_words(row, punctuation) for corpus in held_out.values() for row in corpus}
    train = {
        name: [row for row in rows(name, train=True) if _words(row, punctuation) not in seen] for name in recipe.corpora
    }
    if empty := [name for name, corpus in train.items() if not corpus]:
        raise TidegateError(f"No training rows are left in {', '.join(empty)}.")
    validation = {name: [row for row in held_out[name] if row.example.split == "validation"] for name in train}
    return Dataset(tokenizer, normaliser, train, validation)


def _words(row: Row, punctuation: set[int]) -> tuple[int, ...]:
    return tuple(token for token in row.ids if token not in punctuation)


def _encode(corpus: str, examples: Sequence[Example], normaliser: Normaliser, tokenizer: Tokenizer) -> list[Row]:
    encodings = tokenizer.encode_batch([normaliser(example.text) for example in examples], add_special_tokens=False)
    rows = []
    for example, encoding in zip(examples, encodings, strict=True):
        marks = None
        if example.rationale:
            draft = normaliser.trace(example.text)
            ranges = (draft.original_range(start, end) for start, end in encoding.offsets)
            marks = [int(any(start < b and a < end for a, b in example.rationale)) for start, end in ranges]
        if encoding.ids:
            rows.append(Row(corpus, example, encoding.ids, marks))
    return rows
