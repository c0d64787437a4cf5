"""Classical models: features of a post's words, under a classifier that is no transformer."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from tidegate.errors import TidegateError
from tidegate.events import LABELS, TARGETS
from tidegate.scoring.batcher import Window
from tidegate.scoring.devices import open_runtime
from tidegate.scoring.gate import Probabilities, softmax
from tidegate_train.classical import classifiers, selection
from tidegate_train.classical.features import Features, Terms, WordVectors
from tidegate_train.dataset import Dataset, Row, pooled
from tidegate_train.logits import window_logits
from tidegate_train.nodes import Graph, save
from tidegate_train.pipeline import Pipeline
from tidegate_train.recipe import Classical
from tidegate_train.sealing import seal_with_thresholds

log = logging.getLogger(__name__)

_NEVER = -30
_CHECKED = 200

Labelled = tuple[list[Window], NDArray[np.int64]]


@dataclass(frozen=True)
class Model:
    features: Features
    classifier: classifiers.Classifier
    classes: NDArray[np.int64]
    """Those of `LABELS` that it has learnt."""
    sharpness: float = 1

    def logits(self, windows: list[Window]) -> NDArray[np.float64]:
        logits = np.full((len(windows), len(LABELS)), _NEVER, float)
        logits[:, self.classes] = self.sharpness * self.classifier.log_probabilities(self.features(windows))
        return logits

    def graph(self) -> Any:
        graph, slots = Graph(), np.eye(len(LABELS) + len(TARGETS), dtype=np.float32)[self.classes]
        logits = self.classifier.add_to(graph, self.features.add_to(graph))
        unlearnt = _NEVER * (1 - slots.sum(0))
        # One for each token: a shape, more than a rationale.
        blanks = graph.op("Mul", graph.floats("ids"), graph.constant("nothing", np.float32(0)))
        return graph.model(graph.linear("slots", logits, slots * np.float32(self.sharpness), unlearnt), blanks)


def build(pipeline: Pipeline, recipe: Classical, folder: Path) -> None:
    """Fails unless the bundle gives the trained model's scores."""
    dataset = pipeline.dataset(recipe)
    model = train(recipe, dataset)
    if pipeline.own:
        held = "each training post's features" if recipe.classifier == "knn" else "the words that the posts share"
        log.info("This bundle holds %s. Guard it as you would the posts.", held)
    save({"fp32": model.graph()}, folder)
    runtime = open_runtime(seal_with_thresholds(recipe, dataset, folder), "cpu")
    windows = dataset.windows(pooled(dataset.validation)[:_CHECKED], recipe.window_tokens)
    served: Probabilities = softmax(np.array([row[: len(LABELS)] for row in window_logits(runtime, windows)]))
    # Neighbours at the same distance may be taken in either order, so the odd post can differ.
    agreeing = 0.8 if recipe.classifier == "knn" else 1
    if not (gap := np.quantile(np.abs(served - softmax(model.logits(windows))).max(1), agreeing)) < 1e-3:
        raise TidegateError(f"The exported graph does not give the model's scores: they differ by {gap:.3f}.")


def train(recipe: Classical, dataset: Dataset) -> Model:
    windows, labels = _labelled(recipe, dataset, pooled(dataset.train))
    if len(classes := np.unique(labels)) < 2:
        raise TidegateError(f"{recipe.name} needs labelled posts of two classes or more.")
    held_windows, held_labels = _labelled(recipe, dataset, pooled(dataset.validation))
    log.info("Training %s on %d posts", recipe.name, len(windows))
    features: Features
    if recipe.features == "tfidf":
        features = terms = Terms.fit(recipe, windows)
        if recipe.selection and recipe.selected >= len(terms.phrases):
            log.warning("The posts have only %d terms, so all are selected", len(terms.phrases))
        elif recipe.selection:
            features = terms.only(selection.choose(recipe, terms(windows), labels))
    else:
        features = WordVectors.fit(recipe, windows, dataset.tokenizer)
    classifier = classifiers.fit(recipe, features(windows), classes.searchsorted(labels))
    logits = Model(features, classifier, classes).logits(held_windows)[np.isin(held_labels, classes)][:, classes]
    truth = classes.searchsorted(held_labels[np.isin(held_labels, classes)])
    return Model(features, classifier, classes, _calibration(logits, truth))


def _labelled(recipe: Classical, dataset: Dataset, rows: list[Row]) -> Labelled:
    rows = [row for row in rows if row.example.gold]
    labels = [LABELS.index(gold) if (gold := row.example.gold) in LABELS else 0 for row in rows]
    return dataset.windows(rows, recipe.window_tokens), np.array(labels)


def _calibration(logits: NDArray[np.float64], truth: NDArray[np.int64]) -> float:
    """Naive Bayes above all is too sure of itself for a threshold to part its scores."""

    def loss(scale: float) -> float:
        return float(-log_softmax(scale * logits, -1)[range(len(truth)), truth].mean())

    return float(minimize_scalar(loss, bounds=(0.02, 2), method="bounded").x)
