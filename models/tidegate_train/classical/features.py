"""A window's features. Training takes them from the graph that will serve them, so a tree's cuts fall the same."""

import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from tokenizers import Tokenizer

from tidegate.errors import TidegateError
from tidegate.scoring.batcher import Window
from tidegate_train.classical import glove
from tidegate_train.nodes import Graph
from tidegate_train.recipe import Classical
from tidegate_train.vocabulary import SPECIAL

_ROWS_AT_ONCE = 256


class Features(ABC):
    """Each window's have a length of 1, or are all 0."""

    @abstractmethod
    def nodes(self, graph: Graph) -> str: ...

    def add_to(self, graph: Graph) -> str:
        return graph.op("LpNormalization", self.nodes(graph))

    def __call__(self, windows: Sequence[Window]) -> Any:
        """A sparse matrix."""
        by_length, order, parts = defaultdict(list), [], []
        for at, window in enumerate(windows):
            by_length[len(window)].append(at)
        for length, alike in by_length.items():
            for start in range(0, len(alike), _ROWS_AT_ONCE):
                order += (chosen := alike[start : start + _ROWS_AT_ONCE])
                given = {"ids": np.array([windows[at] for at in chosen], np.int32)}
                (found,) = self._session.run(None, given | {"lengths": np.full(len(chosen), length, np.int32)})
                places = np.divmod(np.flatnonzero(found != 0).astype(np.int32), found.shape[1])
                parts.append(sparse.csr_matrix((found[places], places), found.shape))
        return sparse.vstack(parts, "csr")[np.argsort(order)]

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        graph, options = Graph(), onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        model = graph.model(self.add_to(graph)).SerializeToString()
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@dataclass(frozen=True)
class Terms(Features):
    """TF-IDF."""

    phrases: list[tuple[int, ...]]
    """The shortest first."""
    rarities: NDArray[np.float64]

    @classmethod
    def fit(cls, recipe: Classical, windows: Sequence[Window]) -> "Terms":
        def phrases_in(window: Window) -> list[tuple[int, ...]]:
            runs = (zip(*(window[at:] for at in range(size + 1)), strict=False) for size in range(recipe.phrase_words))
            return [phrase for phrase in chain(*runs) if min(phrase) >= len(SPECIAL)]

        try:
            counted = TfidfVectorizer(analyzer=phrases_in, min_df=2, max_features=recipe.terms).fit(windows)
        except ValueError:
            raise TidegateError("No two training posts have a word in common.") from None
        phrases = sorted(counted.vocabulary_, key=lambda phrase: (len(phrase), phrase))
        return cls(phrases, counted.idf_[[counted.vocabulary_[phrase] for phrase in phrases]])

    def only(self, kept: NDArray[np.bool_]) -> "Terms":
        return Terms([self.phrases[at] for at in np.flatnonzero(kept)], self.rarities[kept])

    def nodes(self, graph: Graph) -> str:
        sizes = np.bincount([len(phrase) for phrase in self.phrases])
        return graph.op(
            "TfIdfVectorizer",
            "ids",
            mode="TFIDF",
            min_gram_length=1,
            max_gram_length=len(sizes) - 1,
            max_skip_count=0,
            ngram_counts=list(accumulate(size * count for size, count in enumerate(sizes[:-1].tolist()))),
            ngram_indexes=range(len(self.phrases)),
            pool_int64s=list(chain(*self.phrases)),
            weights=self.rarities.tolist(),
        )


@dataclass(frozen=True)
class WordVectors(Features):
    """The direction of their sum. They are learnt from the training posts alone."""

    table: NDArray[np.float32]

    @classmethod
    def fit(cls, recipe: Classical, windows: Sequence[Window], tokenizer: Tokenizer) -> "WordVectors":
        posts = [[token for token in window if token >= len(SPECIAL)] for window in windows]
        words = [str(tokenizer.id_to_token(at)) for at in range(tokenizer.get_vocab_size())]
        table = glove.train(recipe, posts, len(words)) if recipe.features == "glove" else _gensim(recipe, posts, words)
        # All of them lean one way, which would make every post look alike.
        table[table.any(1)] -= table[list(chain(*posts))].mean(0)
        return cls(table)

    def nodes(self, graph: Graph) -> str:
        ones = graph.op("Unsqueeze", graph.floats(graph.op("Sign", "ids")), graph.axis(1))
        summed = graph.op("MatMul", ones, graph.op("Gather", graph.constant("vectors", self.table), "ids"))
        return graph.op("Squeeze", summed, graph.axis(1))

    def __call__(self, windows: Sequence[Window]) -> Any:
        return super().__call__(windows).toarray()


def _gensim(recipe: Classical, posts: list[list[int]], words: list[str]) -> NDArray[np.float32]:
    """fastText also gives a vector to each word of the lexicon that it never saw, from the word's parts."""
    from gensim.models import FastText, Word2Vec

    kind, options = (FastText, {"bucket": 200_000}) if recipe.features == "fasttext" else (Word2Vec, {})
    learnt = kind(
        [[words[token] for token in post] for post in posts],
        vector_size=recipe.dimensions,
        epochs=recipe.epochs,
        sg=1,
        min_count=1,
        workers=1,
        seed=recipe.seed,
        hashfxn=lambda word: zlib.crc32(word.encode()),
        **options,
    ).wv
    blank = np.zeros(recipe.dimensions, np.float32)
    return np.array([learnt[word] if word in learnt and word not in SPECIAL else blank for word in words])
