"""Cleaning other than the normaliser's own, for a bundle that was trained with it."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from string import ascii_lowercase
from typing import Literal

from tidegate.draft import Draft
from tidegate.scoring.text.lexicon import Lexicon
from tidegate.scoring.text.normalise import Normaliser

Step = Literal[
    "links", "mentions", "hashtags", "case", "disguises", "negations",
    "emoticons", "spelling", "slang", "contractions", "lemmas", "stop_words", "numbers", "punctuation",
]  # fmt: skip

_EMOTICON = re.compile(r"(?<!\S)[:;=<>^xXD-]\S{1,3}(?!\S)")
_WORD = re.compile(r"\b\w+(?:'\w+)?")
_NUMBER = re.compile(r"\b\d+\b")
_PUNCTUATION = re.compile(r"(?:[^\w\s]|_)+")
_SPELT_LETTERS = range(5, 21)


class Cleaner(Normaliser):
    """`rewrites` holds what the steps that need a table make of each word and emoticon. With no steps, a text stays
    as it is written."""

    def __init__(self, lexicon: Lexicon, steps: Collection[str], rewrites: Mapping[str, str]) -> None:
        super().__init__(lexicon, steps)
        self.rewrites = rewrites
        self._respelt = lru_cache(maxsize=8192)(self._respell)

    def _apply(self, draft: Draft) -> None:
        if not (steps := self._steps):
            return
        if "emoticons" in steps:
            draft.rewrite(_EMOTICON, lambda match: self.rewrites.get(match[0], match[0]))
        super()._apply(draft)
        if self.rewrites or "spelling" in steps:
            draft.rewrite(_WORD, self._rewrite)
        if "numbers" in steps:
            draft.rewrite(_NUMBER, lambda _: " ")
        if "punctuation" in steps:
            draft.rewrite(_PUNCTUATION, lambda _: " ")

    def _rewrite(self, match: re.Match[str]) -> str:
        word = match[0]
        known = word.lower() in self.rewrites or word.lower() in self.lexicon.counts
        if "spelling" in self._steps and not known and word.isalpha() and len(word) in _SPELT_LETTERS:
            word = self._respelt(word)
        return self.rewrites.get(word.lower(), word)

    def _respell(self, word: str) -> str:
        """The commonest known word that is one slip away."""
        counts = self.lexicon.counts
        return max(filter(counts.__contains__, _slips(word.lower())), key=counts.__getitem__, default=word)


def _slips(word: str) -> Iterator[str]:
    for at in range(len(word) + 1):
        head, tail = word[:at], word[at:]
        yield from (head + tail[1:], head + tail[1::-1] + tail[2:])
        yield from (head + letter + rest for letter in ascii_lowercase for rest in (tail, tail[1:]))
