"""An epoch's batches: sampled, augmented and bucketed by length, all from the seed."""

import heapq
import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tidegate.events import LABELS, TARGETS
from tidegate_train.alter import misspell, reverse, swap_group
from tidegate_train.corpora import ORDINARY
from tidegate_train.corpora.example import Example, Votes
from tidegate_train.dataset import Dataset, Row
from tidegate_train.recipe import Transformer

UNKNOWN = -1
_PADDED_SHARE = 0.15
_RESTYLED_SHARE = 0.3
_BUCKET_BATCHES = 60
_SAMPLE_ROWS = 1_500
_REVERSED = Votes(normal=0.5, not_hate=0.5)
_UNTAUGHT = (math.nan,) * (len(LABELS) + len(TARGETS))


class Batch(NamedTuple):
    ids: Tensor
    mask: Tensor
    votes: Tensor
    targets: Tensor
    rationale: Tensor
    taught: Tensor
    """Not a number where the teacher has no say."""


def plan_epoch(dataset: Dataset, recipe: Transformer, epoch: int) -> list[list[Row]]:
    chance = random.Random(f"{recipe.seed} {epoch}")
    rows: list[Row] = []
    for name, corpus in dataset.train.items():
        passes, rest = divmod(recipe.corpora[name].rows or len(corpus), len(corpus))
        rows += corpus * passes + chance.sample(corpus, rest) + _hardest(corpus, recipe.corpora[name].hardest)
        marked = [row for row in corpus if recipe.corpora[name].excerpts and any(row.rationale or ())]
        rows += [
            _excerpt(row, chance) for row in chance.choices(marked, k=recipe.corpora[name].excerpts * bool(marked))
        ]
    rows += _reversals(dataset, recipe.reversed_rows, chance)
    chance.shuffle(rows)
    rows = augment(rows, dataset, recipe, chance)
    if dataset.variants:
        rows += dataset.variants[epoch :: recipe.epochs]
        chance.shuffle(rows)
    return bucket(rows, recipe.batch_size, chance)


def _hardest(corpus: Sequence[Row], count: int) -> list[Row]:
    """Many of these are rude, so the teacher is left to say whether they are normal or offensive."""
    taught = [(row.taught[0] - max(row.taught[1 : len(LABELS)]), row) for row in corpus if row.taught]
    worst = heapq.nsmallest(count, taught, key=lambda pair: pair[0])
    return [replace(row, example=replace(row.example, votes=Votes(not_hate=1))) for _, row in worst]


def _excerpt(row: Row, chance: random.Random) -> Row:
    """What made a long post rude makes a short one so."""
    marks = row.rationale or []
    first, last = marks.index(1), len(marks) - marks[::-1].index(1)
    kept = slice(max(0, first - chance.randint(2, 8)), last + chance.randint(1, 8))
    return replace(row, ids=row.ids[kept], rationale=marks[kept], taught=None)


def _reversals(dataset: Dataset, count: int, chance: random.Random) -> list[Row]:
    """Each pair speaks of a group drawn afresh, and differs only in what it claims."""
    hateful = [row for corpus in dataset.train.values() for row in corpus if count and row.example.votes.hate == 1]
    claims = [(row, text) for row in hateful if reverse(text := dataset.normaliser(row.example.text), chance)]
    pairs = []
    for row, claim in chance.choices(claims, k=count) if claims else ():
        claim = swap_group(claim, chance) or claim
        for said, votes in ((claim, row.example.votes), (reverse(claim, chance), _REVERSED)):
            if said:
                ids = dataset.tokenizer.encode(said, add_special_tokens=False).ids
                pairs.append(Row(row.corpus, Example(said, "train", votes), ids, None))
    return pairs


def augment(rows: Sequence[Row], dataset: Dataset, recipe: Transformer, chance: random.Random) -> list[Row]:
    harmless = [row for name in ORDINARY for row in dataset.train.get(name, [])]
    stop, *marks = dataset.marks
    room = recipe.window_tokens - 2
    augmented = []
    for row in rows:
        if chance.random() < recipe.altered_share:
            row = _alter(row, dataset, chance)
        if chance.random() < _RESTYLED_SHARE:
            row = _restyle(row, stop, {stop, *marks})
        if harmless and len(row.ids) < room - 8 and chance.random() < _PADDED_SHARE:
            row = _surround(row, harmless, stop, room, chance)
        augmented.append(row)
    return augmented


def bucket(rows: Sequence[Row], size: int, chance: random.Random) -> list[list[Row]]:
    batches = []
    for start in range(0, len(rows), size * _BUCKET_BATCHES):
        alike = sorted(rows[start : start + size * _BUCKET_BATCHES], key=lambda row: len(row.ids))
        batches += [alike[at : at + size] for at in range(0, len(alike), size)]
    chance.shuffle(batches)
    return batches


def _alter(row: Row, dataset: Dataset, chance: random.Random) -> Row:
    text = dataset.normaliser(row.example.text)
    swapped = swap_group(text, chance)
    altered = dataset.normaliser(swapped or misspell(text, chance))
    if swapped:
        taught = row.taught and row.taught[: len(LABELS)] + _UNTAUGHT[len(LABELS) :]
        row = replace(row, example=replace(row.example, targets=None), taught=taught)
    ids = dataset.tokenizer.encode(altered, add_special_tokens=False).ids
    return replace(row, ids=ids, rationale=None) if ids else row


def _restyle(row: Row, stop: int, punctuation: set[int]) -> Row:
    """Takes a row's punctuation away, or gives it some, so that punctuation does not name the corpus."""
    kept = [at for at, token in enumerate(row.ids) if token not in punctuation]
    if len(kept) == len(row.ids):
        return replace(row, ids=[*row.ids, stop], rationale=row.rationale and [*row.rationale, 0])
    marks = row.rationale and [row.rationale[at] for at in kept]
    return replace(row, ids=[row.ids[at] for at in kept], rationale=marks) if kept else row


def _surround(row: Row, harmless: Sequence[Row], stop: int, room: int, chance: random.Random) -> Row:
    """Puts a row among everyday sentences, as a window of a long post would find it. Its label holds."""

    def filler(length: int) -> list[int]:
        ids: list[int] = []
        while len(ids) < length:
            ids += chance.choice(harmless).ids
            ids += [stop] * (ids[-1] != stop)
        return ids

    spare = room - len(row.ids) - 1
    total = chance.choice([spare, chance.randint(4, spare)])
    lead = chance.choice([0, total, chance.randint(0, total), chance.randint(0, total)])
    before = filler(lead)[-lead:]
    after = [stop] * (row.ids[-1] != stop) + filler(total - lead)[: total - lead]
    marks = row.rationale and [0] * len(before) + row.rationale + [0] * len(after)
    return replace(row, ids=before + row.ids + after, rationale=marks)


def collate(rows: Sequence[Row], dataset: Dataset, window_tokens: int) -> Batch:
    windows, room = dataset.windows(rows, window_tokens), window_tokens - 2
    lengths = torch.tensor([len(window) for window in windows])
    mask = torch.arange(int(lengths.max())) < lengths[:, None]
    marks = ([UNKNOWN, *(row.rationale or [UNKNOWN] * len(row.ids))[:room], UNKNOWN] for row in rows)
    targets = [
        [UNKNOWN if row.example.targets is None else target in row.example.targets for target in TARGETS]
        for row in rows
    ]
    return Batch(
        _padded(windows, mask, 0),
        mask,
        torch.tensor([row.example.votes for row in rows], dtype=torch.float32),
        torch.tensor(targets, dtype=torch.float32),
        _padded(marks, mask, UNKNOWN).float(),
        torch.tensor([row.taught or _UNTAUGHT for row in rows]),
    )


def _padded(rows: Iterable[list[int]], mask: Tensor, filler: int) -> Tensor:
    values = torch.from_numpy(np.fromiter(chain.from_iterable(rows), np.int64))
    return torch.full(mask.shape, filler).masked_scatter(mask, values)


def sample_batches(dataset: Dataset, recipe: Transformer) -> list[tuple[Tensor, Tensor]]:
    """Ids and masks of a few training batches, to measure activations on."""
    plan = plan_epoch(dataset, recipe, 0)[: _SAMPLE_ROWS // recipe.batch_size + 1]
    return [collate(rows, dataset, recipe.window_tokens)[:2] for rows in plan]
