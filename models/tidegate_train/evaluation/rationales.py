"""Rationales on HateXplain's hateful and offensive posts, against the union of its annotators' marks."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tidegate.scoring.devices import open_runtime
from tidegate.scoring.judge import FIRST_TOKEN
from tidegate_train.corpora.example import Example
from tidegate_train.evaluation.bench import Bench
from tidegate_train.evaluation.measures import Array, Measures, bootstrap, mean, ratio
from tidegate_train.logits import window_logits

Ranges = Sequence[tuple[int, int]]

_TOP_PIECES = 5
_WORD = re.compile(r"\S+")


def rationales(bench: Bench) -> Measures:
    scored = bench.corpus("hatexplain")
    rows = [at for at, example in enumerate(scored.examples) if example.gold != "normal" and example.rationale]
    examples, spans = [scored.examples[at] for at in rows], [scored.verdicts[at].spans for at in rows]
    measures: Measures = {}
    for name, table in {
        "top five pieces": _by_piece(bench, examples),
        "emitted spans": np.array(list(map(by_word, examples, spans))),
    }.items():
        measures[f"token F1, {name}"] = mean(table[:, 0])
        measures[f"IOU F1, {name}"] = bootstrap(_f1_of_means, table[:, 1], table[:, 2])
    return measures | _faithfulness(bench, rows)


def by_word(example: Example, said: Ranges) -> tuple[float, float, float]:
    """Word F1, then the precision and recall of runs of words."""
    words = [word.span() for word in _WORD.finditer(example.text)]
    return _compare(_runs(_touched(words, example.rationale or ())), _runs(_touched(words, said)))


def _by_piece(bench: Bench, examples: Sequence[Example]) -> Array:
    """As the corpus's makers do it: the five likeliest word pieces, each a span of its own."""
    reader = bench.moderator.reader
    readings = reader.read([example.text for example in examples])
    windows = [window for reading in readings for window in reading.windows]
    logits = iter(window_logits(open_runtime(bench.bundle, "cpu"), windows))
    table = []
    for example, reading in zip(examples, readings, strict=True):
        pieces = reader.pieces(reading)
        likelihood = np.full(len(pieces), -np.inf)
        for start, window in zip(reading.starts, reading.windows, strict=True):
            seen = slice(start, start + len(window) - 2)
            likelihood[seen] = np.maximum(likelihood[seen], next(logits)[FIRST_TOKEN:-1])
        top = [{at} for at in np.argsort(-likelihood)[:_TOP_PIECES].tolist()]
        table.append(_compare(_runs(_touched(pieces, example.rationale or ())), top))
    return np.array(table)


def _faithfulness(bench: Bench, rows: Sequence[int]) -> Measures:
    """How far the score of a post's label falls with its spans taken out, and with only them kept."""
    scored = bench.corpus("hatexplain")
    rows = [at for at in rows if scored.verdicts[at].spans]
    labels, measures = scored.said[rows], Measures()
    for name, keep in {"comprehensiveness": False, "sufficiency": True}.items():
        cut = [_cut(scored.examples[at], scored.verdicts[at].spans, keep) for at in rows]
        falls = scored.scores[rows] - bench.score(cut).scores
        measures[name] = mean(falls[range(len(rows)), labels]) if rows else None
    return measures


def _cut(example: Example, spans: Ranges, keep: bool) -> Example:
    words = list(_WORD.finditer(example.text))
    marked = _touched([word.span() for word in words], spans)
    return replace(example, text=" ".join(word[0] for at, word in enumerate(words) if (at in marked) == keep))


def _touched(units: Ranges, spans: Ranges) -> set[int]:
    return {at for at, (start, end) in enumerate(units) if any(start < b and a < end for a, b in spans)}


def _runs(units: set[int]) -> list[set[int]]:
    runs: list[set[int]] = []
    for at in sorted(units):
        if at - 1 not in units:
            runs.append(set())
        runs[-1].add(at)
    return runs


def _compare(gold: list[set[int]], said: list[set[int]]) -> tuple[float, float, float]:
    """Token F1, then the precision and recall of spans that overlap a gold one by half of their union."""
    gold_units, said_units = set[int]().union(*gold), set[int]().union(*said)
    hits = sum(any(2 * len(span & other) >= len(span | other) for other in gold) for span in said)
    f1 = 2 * len(gold_units & said_units) / (len(gold_units) + len(said_units) or 1)
    return f1, hits / (len(said) or 1), min(1, hits / (len(gold) or 1))


def _f1_of_means(precision: Array, recall: Array) -> float:
    return ratio(2 * precision.mean() * recall.mean(), precision.mean() + recall.mean())
