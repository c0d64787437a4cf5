"""Corpora as token rows, read exactly as the worker will read posts, with held-out texts removed."""

import logging
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tokenizers import Tokenizer

from tidegate.errors import TidegateError
from tidegate.scoring.bundle import LEXICON, TOKENIZER, Bundle
from tidegate.scoring.text.cleaning import Cleaner
from tidegate.scoring.text.lexicon import Lexicon
from tidegate.scoring.text.normalise import Normaliser
from tidegate_train import corpora
from tidegate_train.corpora import ORDINARY, ORIGINS, OWN
from tidegate_train.corpora.example import Example
from tidegate_train.recipe import Recipe, Sentence, Transformer
from tidegate_train.rewrites import build_rewrites
from tidegate_train.vocabulary import build_lexicon, build_tokenizer, word_tokenizer

log = logging.getLogger(__name__)

_WORD = re.compile(r"[^\W_]+")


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
    normaliser: Cleaner
    train: dict[str, list[Row]]
    validation: dict[str, list[Row]]
    variants: Sequence[Row] = ()
    """For all epochs together."""

    def windows(self, rows: Sequence[Row], window_tokens: int) -> list[list[int]]:
        """Each row's first window."""
        first, last = self.tokenizer.encode("").ids
        return [[first, *row.ids[: window_tokens - 2], last] for row in rows]

    @property
    def marks(self) -> list[int]:
        """The tokens of a full stop, a question mark and a quote."""
        return [self.tokenizer.encode(f"a{mark}", add_special_tokens=False).ids[-1] for mark in '.?"']


def pooled(by_corpus: dict[str, list[Row]]) -> list[Row]:
    return [row for rows in by_corpus.values() for row in rows]


def prepare(recipe: Recipe, data: Path, own: Sequence[Example] = ()) -> Dataset:
    examples = {name: list(own) if name == OWN else corpora.load(name, data) for name in recipe.corpora}
    for name in recipe.corpora.keys() - {OWN}:
        for path in corpora.altered_files(name, data):
            log.warning("%s differs from the file the shipped model had (%s)", path, ORIGINS[name].address)
    texts = [example.text for corpus in examples.values() for example in corpus if example.split == "train"]
    tokenizer, normaliser = _reading(recipe, texts)

    read = cache(normaliser)

    def words(example: Example) -> str:
        return " ".join(_WORD.findall(read(example.text).lower()))

    def rows(name: str, chosen: list[Example]) -> list[Row]:
        return _encode(name, chosen, [read(example.text) for example in chosen], normaliser, tokenizer)

    # Corpora overlap, so every other corpus in the folder guards its held-out texts too.
    for name in () if own else corpora.READERS.keys() - examples.keys():
        if not (ORIGINS[name].shipped or ORIGINS[name].study_only) and corpora.is_present(name, data):
            examples[name] = corpora.load(name, data)
    seen = {words(example) for corpus in examples.values() for example in corpus if example.split != "train"}
    train, validation = {}, {}
    for name in recipe.corpora:
        unseen = [example for example in examples[name] if example.split == "train" and words(example) not in seen]
        train[name] = rows(name, _undersampled(unseen, recipe.seed) if recipe.undersample else unseen)
        validation[name] = rows(name, [example for example in examples[name] if example.split == "validation"])
    if empty := [name for name, corpus in train.items() if not corpus]:
        raise TidegateError(f"No training rows are left in {', '.join(empty)}.")
    return Dataset(tokenizer, normaliser, train, validation)


def _reading(recipe: Recipe, texts: list[str]) -> tuple[Tokenizer, Cleaner]:
    base, tokenizer = recipe.base(), None
    if base:
        tokenizer = Tokenizer.from_file(str(base.folder / TOKENIZER))
    elif isinstance(recipe, Transformer | Sentence):
        tokenizer = build_tokenizer(recipe.encoder, "case" in recipe.cleaning)
    # Only everyday posts show which words there are.
    if tokenizer and not base and recipe.corpora.keys() & ORDINARY:
        lexicon = build_lexicon(texts, tokenizer)
    else:
        lexicon = Lexicon.loads(((base or Bundle.open()).folder / LEXICON).read_text("utf-8"))
    normaliser = Cleaner(lexicon, recipe.cleaning, build_rewrites(lexicon, recipe.cleaning))
    return tokenizer or word_tokenizer(map(normaliser, texts), lexicon), normaliser


def _undersampled(examples: list[Example], seed: int) -> list[Example]:
    by_class, chance = defaultdict(list), random.Random(seed)
    for example in dict.fromkeys(examples):
        by_class[example.gold].append(example)
    size = min(map(len, by_class.values()), default=0)
    return [example for posts in by_class.values() for example in chance.sample(posts, size)]


def _encode(
    corpus: str, examples: Sequence[Example], texts: list[str], normaliser: Normaliser, tokenizer: Tokenizer
) -> list[Row]:
    encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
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
