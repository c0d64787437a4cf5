"""The five classifiers. Each is trained by its own library, and can write itself as nodes of a graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper
from scipy import sparse
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import NearestNeighbors

from tidegate.errors import TidegateError
from tidegate_train.nodes import Graph
from tidegate_train.recipe import Classical

Labels = NDArray[np.int64]

_LEAST = np.float32(1e-7)
# Their threads spin while they wait, so on a busy machine several are far slower than one.
_ONE_THREAD = {"n_jobs": 1}


class Classifier(ABC):
    """Classes are numbered from 0, with none left out."""

    @abstractmethod
    def log_probabilities(self, features: Any) -> NDArray[np.float64]: ...

    @abstractmethod
    def add_to(self, graph: Graph, features: str) -> str:
        """Gives the same."""


class _Linear(Classifier):
    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    def log_probabilities(self, features: Any) -> NDArray[np.float64]:
        if not isinstance(self._estimator, LogisticRegression):
            return np.asarray(self._estimator.predict_log_proba(features), float)
        # Its own logarithm is of a rounded probability, so a sure answer gives minus infinity.
        scores = self._estimator.decision_function(features)
        return np.asarray(log_softmax(np.c_[0 * scores, scores] if scores.ndim == 1 else scores, -1), float)

    def add_to(self, graph: Graph, features: str) -> str:
        fitted = self._estimator
        if isinstance(fitted, GaussianNB):
            features = graph.op("Concat", features, graph.op("Mul", features, features), axis=1)
            weight = np.hstack([fitted.theta_, np.full_like(fitted.var_, -0.5)]) / np.tile(fitted.var_, 2)
            bias = np.log(fitted.class_prior_) - (np.log(fitted.var_) + fitted.theta_**2 / fitted.var_).sum(1) / 2
        elif isinstance(fitted, MultinomialNB):
            weight, bias = fitted.feature_log_prob_, fitted.class_log_prior_
        else:
            weight, bias = fitted.coef_, fitted.intercept_
        if len(weight) == 1:
            weight, bias = np.vstack([0 * weight, weight]), np.hstack([0 * bias, bias])
        return graph.op("LogSoftmax", graph.linear("linear", features, np.float32(weight.T), np.float32(bias)))


class _Neighbours(Classifier):
    """Each votes with its cosine. The classes' shares have one vote too, and decide for a post like no other."""

    def __init__(self, features: Any, labels: Labels, n_neighbors: int = 25) -> None:
        self._posts, self._count = features, min(n_neighbors, len(labels))
        self._index = NearestNeighbors(n_neighbors=self._count, metric="cosine").fit(features)
        self._votes = np.eye(labels.max() + 1, dtype=np.float32)[labels]

    def log_probabilities(self, features: Any) -> NDArray[np.float64]:
        distances, nearest = self._index.kneighbors(features)
        votes = np.einsum("wn,wnc->wc", (1 - distances).clip(0), self._votes[nearest]) + self._votes.mean(0)
        return np.asarray(np.log(votes / votes.sum(1, keepdims=True)), float)

    def add_to(self, graph: Graph, features: str) -> str:
        if sparse.issparse(self._posts):
            cosines = self._sparse_cosines(graph, features)
        else:
            cosines = graph.op("MatMul", features, graph.constant("posts", self._posts.T))
        best, nearest = graph.ops("TopK", [cosines, graph.axis(self._count)], 2)
        weights = graph.op("Unsqueeze", graph.op("Relu", best), graph.axis(1))
        votes = graph.op("MatMul", weights, graph.op("Gather", graph.constant("votes", self._votes), nearest))
        votes = graph.op("Add", graph.op("Flatten", votes), graph.constant("shares", self._votes.mean(0)))
        return graph.op("LogSoftmax", graph.op("Log", votes))

    def _sparse_cosines(self, graph: Graph, features: str) -> str:
        """ONNX has no sparse product. So a running sum goes over every post's terms, for one window at a time."""
        posts, row = self._posts, Graph("row.")
        terms = graph.constant("posts.terms", np.append(0, posts.indices).astype(np.int32))
        products = row.op("GatherElements", "row", terms)
        products = row.op("Mul", products, graph.constant("posts.weights", np.append(np.float32(0), posts.data)))
        running = row.op("CumSum", row.op("Cast", products, to=TensorProto.DOUBLE), graph.constant("along", 0))
        starts, ends = (
            row.op("GatherElements", running, graph.constant(f"posts.{name}", places))
            for name, places in (("starts", posts.indptr[:-1]), ("ends", posts.indptr[1:]))
        )
        cosines = row.floats(row.op("Sub", ends, starts))
        given, made = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [None])] for name in ("row", cosines))
        return graph.op("Scan", features, body=helper.make_graph(row.nodes, "row", given, made), num_scan_inputs=1)


class _Trees(Classifier):
    def __init__(self, estimator: Any, convert: Callable[..., Any], zeros_are_missing: bool = False) -> None:
        self._estimator, self._convert, self._zeros_are_missing = estimator, convert, zeros_are_missing

    def log_probabilities(self, features: Any) -> NDArray[np.float64]:
        return np.asarray(np.log(self._estimator.predict_proba(features) + _LEAST), float)

    def add_to(self, graph: Graph, features: str) -> str:
        from onnxmltools.convert.common.data_types import FloatTensorType

        given = [("features", FloatTensorType([None, self._estimator.n_features_in_]))]
        nodes = self._convert(self._estimator, initial_types=given).graph.node
        trees = next(node for node in nodes if node.op_type == "TreeEnsembleClassifier")
        if self._zeros_are_missing:
            present = graph.op("Cast", features, to=TensorProto.BOOL)
            features = graph.op("Where", present, features, graph.constant("missing", np.float32("nan")))
        _, scores = graph.ops(trees.op_type, [features], 2, domain=trees.domain)
        graph.nodes[-1].attribute.extend(trees.attribute)
        return graph.op("Log", graph.op("Add", scores, graph.constant("least", _LEAST)))


def _logistic(features: Any, labels: Labels, seed: int, **given: Any) -> Classifier:
    options = {"C": 4, "max_iter": 1_000, "random_state": seed} | given
    return _Linear(LogisticRegression(**options).fit(features, labels))


def _bayes(features: Any, labels: Labels, seed: int, **given: Any) -> Classifier:
    bayes = MultinomialNB(**{"alpha": 0.1} | given) if sparse.issparse(features) else GaussianNB(**given)
    return _Linear(bayes.fit(features, labels))


def _knn(features: Any, labels: Labels, seed: int, **given: Any) -> Classifier:
    return _Neighbours(features, labels, **given)


def _lightgbm(features: Any, labels: Labels, seed: int, **given: Any) -> Classifier:
    from lightgbm import LGBMClassifier
    from onnxmltools import convert_lightgbm

    # Its usual twenty would pass over most words of a small corpus.
    _check_names(given, LGBMClassifier())
    options: Any = {"n_estimators": 200, "min_child_samples": 5, "random_state": seed, "verbose": -1}
    return _Trees(LGBMClassifier(**options | _ONE_THREAD | given).fit(features, labels), convert_lightgbm)


def _xgboost(features: Any, labels: Labels, seed: int, **given: Any) -> Classifier:
    from onnxmltools import convert_xgboost
    from xgboost import XGBClassifier

    _check_names(given, XGBClassifier())
    options = {"n_estimators": 200, "random_state": seed} | _ONE_THREAD | given
    return _Trees(XGBClassifier(**options).fit(features, labels), convert_xgboost, sparse.issparse(features))


def _check_names(given: dict[str, Any], estimator: Any) -> None:
    """These libraries take any name without a word. ONNX has only the usual booster."""
    if unknown := given.keys() - (estimator.get_params().keys() - {"booster"}):
        raise ValueError(f"it takes no parameter {min(unknown)}")


_KINDS = {"logistic": _logistic, "bayes": _bayes, "knn": _knn, "lightgbm": _lightgbm, "xgboost": _xgboost}


def fit(recipe: Classical, features: Any, labels: Labels) -> Classifier:
    try:
        return _KINDS[recipe.classifier](features, labels, recipe.seed, **recipe.parameters)
    except ModuleNotFoundError:
        raise
    except Exception as error:  # The libraries' errors share no narrower base.
        raise TidegateError(f"{recipe.classifier} cannot be trained: {str(error).splitlines()[0]}") from None
