"""Which terms a classifier is given: a coral reef's choice, and two plain ones of the same size to hold it against."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_selection import chi2
from sklearn.naive_bayes import MultinomialNB

from tidegate_train.classical.reef import Mask, Reef
from tidegate_train.evaluation.measures import macro_f1
from tidegate_train.recipe import Classical

_PARTS = 5


def choose(recipe: Classical, features: Any, labels: NDArray[np.int64]) -> Mask:
    chance, terms = np.random.default_rng(recipe.seed), features.shape[1]
    if recipe.selection == "coral-reef":
        return Reef(terms, recipe.selected, _health(features, labels, chance), chance).grow(recipe.generations)
    worth = chi2(features, labels)[0] if recipe.selection == "chi-squared" else chance.random(terms)
    return np.isin(range(terms), np.argsort(-worth)[: recipe.selected])


def _health(features: Any, labels: NDArray[np.int64], chance: np.random.Generator) -> Callable[[Mask], float]:
    """Naive Bayes's macro-F1, cross-validated within the training posts. Its counts serve for every mask."""
    part_of, parts = chance.permutation(len(labels)) % _PARTS, []
    for part in range(_PARTS):
        bayes = MultinomialNB().partial_fit(features[part_of != part], labels[part_of != part], np.unique(labels))
        parts.append((features[part_of == part], bayes.feature_count_.T + 0.1, bayes.class_log_prior_))
    truth = np.unique(labels, return_inverse=True)[1][np.argsort(part_of, stable=True)]

    def health(mask: Mask) -> float:
        logits = [
            held @ (np.log(counts / counts[mask].sum(0)) * mask[:, None]) + prior for held, counts, prior in parts
        ]
        return macro_f1(truth, np.vstack(logits).argmax(1))

    return health
