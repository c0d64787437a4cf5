"""The gate: a tiny model over static token vectors that clears plainly harmless windows."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Probabilities = NDArray[np.float64]

OFFENCE_WEIGHT = 0.25


def softmax(logits: NDArray[np.floating]) -> Probabilities:
    odds = np.exp(logits.astype(np.float64) - logits.max(-1, keepdims=True))
    probabilities: Probabilities = odds / odds.sum(-1, keepdims=True)
    return probabilities


def risk(probabilities: Probabilities) -> Probabilities:
    """What the gate ranks by. Missing hate costs four times as much as missing rudeness."""
    return probabilities[..., 2] + probabilities[..., 1] * OFFENCE_WEIGHT


class Gate:
    def __init__(self, file: Path) -> None:
        with np.load(file) as arrays:
            self._table, self._hidden, self._hidden_bias, self._output, self._output_bias = (
                arrays[name] for name in ("table", "hidden", "hidden_bias", "output", "output_bias")
            )

    def __call__(self, windows: Sequence[Sequence[int]]) -> Probabilities:
        """Class probabilities by window. Pooling is in integers, and einsum sums each row by itself,
        unlike BLAS, so neighbours cannot change a result."""
        lengths = np.fromiter(map(len, windows), np.int64, len(windows))
        vectors = self._table[np.fromiter(chain.from_iterable(windows), np.int64, lengths.sum())]
        starts = np.cumsum(lengths) - lengths
        mean = np.add.reduceat(vectors, starts, dtype=np.int32) / lengths[:, None]
        pooled = np.hstack([mean, np.maximum.reduceat(vectors, starts)], dtype=np.float32)
        hidden = np.maximum(np.einsum("wi,oi->wo", pooled, self._hidden) + self._hidden_bias, 0)
        return softmax(np.einsum("wi,oi->wo", hidden, self._output) + self._output_bias)
