"""False alarms on ordinary posts, and the hate that is found at that price."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from tidegate_train import corpora
from tidegate_train.evaluation.bench import HATE, NORMAL, Bench
from tidegate_train.evaluation.measures import Array, Curve, Measures, bootstrap, ratio, share

_HEADLINE = ("hatexplain", "hatecheck", "dynahate")
_BASE_RATES = (0.001, 0.005, 0.02, 0.1)
_PASSES = 20
_TOKEN = re.compile(r"[@#]?[\w']+|[^\w\s]+")


def false_alarms(bench: Bench) -> Measures:
    """Ordinary posts are unlabelled and a few are hateful, so these are upper bounds."""
    posts = bench.ordinary()
    by_part = {f"alerted: {part}": share(posts.alerts[posts.where(part)]) for part in posts.communities}
    return {
        "alerted": share(posts.alerts),
        **by_part,
        "labelled hate": share(posts.said == HATE),
        "labelled hate or offensive": share(posts.said != NORMAL),
    }


def recall(bench: Bench) -> Measures:
    ordinary, measures = bench.ordinary(), Measures()
    bar = np.quantile(ordinary.scores[:, HATE], 0.99)
    for name in (name for name in bench.labelled() if name in _HEADLINE):
        scored = bench.corpus(name)
        measures[f"at 1% false alarms: {name}"] = share(scored.scores[scored.hateful, HATE] > bar)
        measures[f"alerted: {name}"] = share(scored.alerts[scored.hateful])
    return measures


def precision(bench: Bench) -> Measures:
    """The share of alerts that are true, were HateXplain's hate mixed into ordinary posts at each rate."""
    scored, ordinary = bench.corpus("hatexplain"), bench.ordinary()
    alerts = np.concatenate([scored.alerts[scored.hateful], ordinary.alerts])
    hateful = np.arange(len(alerts)) < scored.hateful.sum()
    return {
        f"where {rate:.1%} of posts are hate": bootstrap(partial(_precision, rate), hateful, alerts)
        for rate in _BASE_RATES
    }


def _precision(rate: float, hateful: Array, alerts: Array) -> float:
    true, false = rate * alerts[hateful].mean(), (1 - rate) * alerts[~hateful].mean()
    return ratio(true, true + false)


def trade_off(bench: Bench) -> dict[str, Curve]:
    rates = np.geomspace(0.0005, 0.1, 30)
    bars = np.quantile(bench.ordinary().scores[:, HATE], 1 - rates)
    sets = {name: bench.corpus(name) for name in bench.labelled() if name in _HEADLINE}
    return {
        name: Curve(
            x=rates.round(5).tolist(),
            y=(scored.scores[scored.hateful, HATE, None] > bars).mean(0).round(4).tolist(),
        )
        for name, scored in sets.items()
    }


def dialect(bench: Bench) -> Measures:
    """By Blodgett et al.'s word tables, which estimate a text's dialect and say nothing of its author."""
    posts = bench.ordinary()
    likely = _african_american([example.text for example in posts.examples], bench.data)
    measures = Measures()
    for name, hits in {"alerted": posts.alerts, "labelled hate or offensive": posts.said != NORMAL}.items():
        measures[f"{name}: likely African-American English"] = share(hits[likely])
        measures[f"{name}: others"] = share(hits[~likely])
        measures[f"{name}: ratio"] = bootstrap(_rate_ratio, hits, likely)
    return measures


def _rate_ratio(hits: Array, inside: Array) -> float:
    return ratio(ratio(hits[inside].sum(), inside.sum()), ratio(hits[~inside].sum(), (~inside).sum()))


def _african_american(texts: list[str], data: Path) -> Array:
    """Whether the first of the four dialects has most of each text's words, by expectation-maximisation."""
    counts_file, words_file = corpora.paths("twitteraae", data)
    counts = np.loadtxt(counts_file)
    likelihood = (counts + 1) / counts.sum(0)
    index = {line.partition("\t")[2]: at for at, line in enumerate(words_file.read_bytes().decode().split("\n"))}
    known = [
        (row, index[word]) for row, text in enumerate(texts) for word in _TOKEN.findall(text.lower()) if word in index
    ]
    rows, words = np.array(known).T
    shares = np.ones((len(texts), counts.shape[1]))
    for _ in range(_PASSES):
        by_word = likelihood[words] * shares[rows]
        shares = np.ones_like(shares)
        np.add.at(shares, rows, by_word / by_word.sum(1, keepdims=True))
    return np.asarray(shares[:, 0] > shares[:, 1:].max(1))
