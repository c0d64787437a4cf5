"""GloVe (Pennington et al. 2014). gensim reads such vectors, but does not train them."""

from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tidegate_train.recipe import Classical

_REACH = 10
# The paper's 100 is for billions of words.
_FULL_WEIGHT_AT = 10
_RATE = 0.1
_PAIRS_AT_ONCE = 50_000


def train(recipe: Classical, posts: list[list[int]], words: int) -> NDArray[np.float32]:
    """A vector for each of `words` tokens, of zeros for one that no post has."""
    used, tokens = np.unique(list(chain(*posts)), return_inverse=True)
    pairs = _together(tokens, np.repeat(range(len(posts)), list(map(len, posts))), len(used))
    wanted, weight = np.log(pairs.data), np.minimum(pairs.data / _FULL_WEIGHT_AT, 1) ** 0.75
    chance = np.random.default_rng(recipe.seed)
    # Words, then contexts. Each one's bias is one more number, which meets a 1 in the other.
    both = chance.uniform(-0.05, 0.05, (2, len(used), recipe.dimensions + 2)).astype(np.float32)
    squares = np.full_like(both, 1e-3)
    for _ in range(recipe.epochs):
        for batch in np.array_split(chance.permutation(pairs.nnz), pairs.nnz // _PAIRS_AT_ONCE + 5):
            both[0, :, -1] = both[1, :, -2] = 1
            rows, columns = pairs.row[batch], pairs.col[batch]
            errors = weight[batch] * (np.einsum("pd,pd->p", both[0, rows], both[1, columns]) - wanted[batch])
            matrix = sparse.coo_matrix((errors, (rows, columns)), pairs.shape)
            slopes = np.stack([matrix @ both[1], matrix.T @ both[0]])
            squares += slopes**2
            both -= _RATE * slopes / np.sqrt(squares)
    table = np.zeros((words, recipe.dimensions), np.float32)
    table[used] = both.sum(0)[:, :-2]
    return table


def _together(tokens: NDArray[np.int64], posts: NDArray[np.int64], words: int) -> sparse.coo_matrix:
    """How often two words share a post, where a pair counts for less the farther apart it is."""
    counts = sparse.csr_matrix((words, words), dtype=np.float32)
    for gap in range(1, _REACH + 1):
        same = posts[:-gap] == posts[gap:]
        pairs = tokens[:-gap][same], tokens[gap:][same]
        counts += sparse.csr_matrix((np.full(same.sum(), 1 / gap, np.float32), pairs), counts.shape)
    return (counts + counts.T).tocoo()
