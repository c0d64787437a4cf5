"""Posts that no one has labelled: training posts, cut up and reworded, for a model to label.

A teacher gives its own training posts the labels that it was taught. Only near misses show where it draws the line.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tidegate.scoring.bundle import GATE, Bundle
from tidegate.scoring.gate import Gate, risk
from tidegate_train.corpora.example import Example, Votes
from tidegate_train.dataset import Dataset, Row

_NEIGHBOURS = 8
_REWORDED, _DROPPED = 0.15, 0.04
_CUT, _SPLICED = 0.3, 0.3
_SHARPNESS = 1.5
_RISKY = 0.15
_UNLABELLED = Example("", "train", Votes())


@torch.no_grad()
def neighbours_of(words: Tensor) -> list[list[int]]:
    """Each word piece's nearest, which are its opposites as often as its synonyms."""
    units = functional.normalize(words - words.mean(0), dim=-1)
    return torch.cat([(part @ units.T).topk(_NEIGHBOURS + 1).indices[:, 1:] for part in units.split(1024)]).tolist()


def vary(rows: Sequence[Row], count: int, neighbours: list[list[int]], chance: random.Random) -> list[Row]:
    variants = []
    for row in chance.choices(rows, k=count):
        ids, roll = row.ids, chance.random()
        if roll < _CUT and len(ids) > 8:
            length = chance.randint(5, min(len(ids) - 2, 24))
            ids = ids[(start := chance.choice([0, chance.randint(0, len(ids) - length)])) : start + length]
        elif roll > 1 - _SPLICED:
            other = chance.choice(rows).ids
            ids = ids[: chance.randint(1, min(len(ids), 20))] + other[-chance.randint(1, min(len(other), 20)) :]
        reworded = [
            chance.choice(neighbours[token]) if chance.random() < _REWORDED else token
            for token in ids
            if chance.random() > _DROPPED
        ]
        variants.append(Row(row.corpus, _UNLABELLED, reworded or ids, None))
    return variants


def with_rudeness(row: Row, above: float) -> Row:
    """Moves the teacher's line between normal and offensive, and keeps its chance of hate."""
    votes = row.example.votes
    if not row.taught or (any(votes) and not votes.not_hate):
        return row
    normal, offensive, *rest = row.taught
    gap = _SHARPNESS * (offensive - normal - math.log(above / (1 - above)))
    normal = float(np.logaddexp(normal, offensive) - np.logaddexp(0, gap))
    if gap > -1:
        votes = Votes(not_hate=votes.normal + votes.not_hate)
    return replace(row, example=replace(row.example, votes=votes), taught=(normal, normal + gap, *rest))


def undenied(rows: Sequence[Row], dataset: Dataset) -> list[Row]:
    """The shipped posts hold no hate. With `not` taken out, the denials among them say what they denied."""
    denials = set(dataset.tokenizer.encode("not never", add_special_tokens=False).ids)
    kept = ([token for token in row.ids if token not in denials] for row in rows if denials & set(row.ids))
    return [Row(rows[0].corpus, _UNLABELLED, ids, None) for ids in kept if ids] * 3


def spiked(rows: Sequence[Row], count: int, words: list[list[int]], chance: random.Random) -> list[Row]:
    """Nor do they hold slurs, or much swearing. These are pieces of them with such `words` put in."""
    posts = []
    for row in chance.choices(rows, k=count if words else 0):
        ids = list(row.ids[: chance.randint(3, 30)])
        for word in chance.choices(words, k=chance.randint(1, 3)):
            ids[(at := chance.randint(0, len(ids))) : at] = word
        posts.append(Row(row.corpus, _UNLABELLED, ids, None))
    return posts


def risky_words(bundle: Bundle, dataset: Dataset) -> list[list[int]]:
    """The tokens of the lexicon's words that the bundle's gate likes least, the common ones more often."""
    if not bundle.manifest.thresholds.gate:
        return []
    counts = dataset.normaliser.lexicon.counts
    windows = [each.ids for each in dataset.tokenizer.encode_batch(list(counts))]
    risks = risk(Gate(bundle.folder / GATE)(windows))
    chosen = zip(windows, counts.values(), risks >= _RISKY, strict=True)
    return [window[1:-1] for window, count, risky in chosen if risky for _ in range(math.isqrt(count))]
