"""Disguises, long posts and other languages."""

import csv
import random
from dataclasses import replace

import numpy as np

from tidegate_train import corpora
from tidegate_train.corpora.example import Example, Votes
from tidegate_train.evaluation.bench import HATE, Bench, Scored
from tidegate_train.evaluation.disguises import DISGUISES
from tidegate_train.evaluation.measures import Array, Measures, mean, share

_LONG_POSTS = 200
_LENGTHS = (300, 3_000)
_MIN_WORDS = 8
_HAN_CHARS_PER_WORD = 1.5


def disguises(bench: Bench) -> Measures:
    """The recall lost on HateXplain's hateful posts when every word is disguised."""
    hateful = _hateful(bench)
    found = bench.score(hateful).said == HATE
    measures: Measures = {"recall with no disguise": share(found)}
    for name, disguise in DISGUISES.items():
        chance = random.Random(name)
        hidden = [replace(example, text=disguise(example.text, chance)) for example in hateful]
        measures[f"recall lost: {name}"] = mean(found.astype(int) - (bench.score(hidden).said == HATE))
    return measures


def long_posts(bench: Bench) -> Measures:
    """Ordinary posts that raise no alert alone, joined into long ones, with and without one hateful post."""
    ordinary, chance = bench.ordinary(), random.Random(0)
    quiet = [example.text for example, alert in zip(ordinary.examples, ordinary.alerts, strict=True) if not alert]
    hateful = _hateful(bench)[:_LONG_POSTS]
    measures: Measures = {"hate alerted: alone": share(bench.score(hateful).alerts)}
    for length in _LENGTHS:
        harmless, hiding = [], []
        for example in hateful:
            parts: list[str] = []
            while sum(map(len, parts)) < length:
                parts.append(chance.choice(quiet))
            harmless.append(replace(example, text="\n".join(parts)))
            parts.insert(chance.randint(0, len(parts)), example.text)
            hiding.append(replace(example, text="\n".join(parts)))
        measures[f"hate alerted: in {length:,} characters"] = share(bench.score(hiding).alerts)
        measures[f"harmless alerted: {length:,} characters"] = share(bench.score(harmless).alerts)
    return measures


def languages(bench: Bench) -> Measures:
    """The share called `unsupported_language`, of Multilingual HateCheck's longer cases and of English."""
    measures: Measures = {"everyday stream": share(_unsupported(bench.corpus("everyday")))}
    if bench.split != "test":
        return measures
    by_language = {}
    for file in corpora.paths("multilingual_hatecheck", bench.data):
        language = file.stem.rpartition("_")[2]
        with file.open(encoding="utf-8", newline="") as table:
            texts = [row["test_case"] for row in csv.DictReader(table)]
        # Mandarin is written with no spaces.
        long = [
            text
            for text in texts
            if (len(text) / _HAN_CHARS_PER_WORD if language == "mandarin" else len(text.split())) >= _MIN_WORDS
        ]
        by_language[language] = _unsupported(bench.score([Example(text, "test", Votes()) for text in long]))
    measures["all but Hindi"] = share(np.concatenate([hits for name, hits in by_language.items() if name != "hindi"]))
    return measures | {name: share(hits) for name, hits in by_language.items()}


def _hateful(bench: Bench) -> list[Example]:
    return [example for example in bench.corpus("hatexplain").examples if example.gold == "hate"]


def _unsupported(scored: Scored) -> Array:
    return np.array([verdict.status == "unsupported_language" for verdict in scored.verdicts], bool)
