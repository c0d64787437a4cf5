"""Text to word pieces, a word at a time. Most words have been seen before, so most cost one look-up."""

from collections.abc import Callable
from itertools import chain

from tokenizers import Tokenizer
from tokenizers.pre_tokenizers import BertPreTokenizer

_MAX_WORDS = 40_000
_MAX_WORD_CHARS = 32


class _Words(dict[str, tuple[int, ...]]):
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._split, self._model = tokenizer.pre_tokenizer.pre_tokenize_str, tokenizer.model

    def __missing__(self, word: str) -> tuple[int, ...]:
        parts = [word] if word.isascii() and word.isalnum() else [part for part, _ in self._split(word)]
        ids = tuple(token.id for part in parts for token in self._model.tokenize(part))
        if len(self) == _MAX_WORDS:
            self.clear()
        if len(word) <= _MAX_WORD_CHARS:
            self[word] = ids
        return ids


def encoder(tokenizer: Tokenizer) -> Callable[[str], list[int]]:
    """Gives the ids that the tokenizer does, with none of its special tokens."""
    plain = all(token.special for token in tokenizer.get_added_tokens_decoder().values())
    if not (plain and tokenizer.normalizer and isinstance(tokenizer.pre_tokenizer, BertPreTokenizer)):
        return lambda text: tokenizer.encode(text, add_special_tokens=False).ids
    normalise, ids_of = tokenizer.normalizer.normalize_str, _Words(tokenizer).__getitem__
    return lambda text: list(chain.from_iterable(map(ids_of, normalise(text).split(" "))))
