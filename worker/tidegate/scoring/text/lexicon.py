"""The words that a bundle knows. A disguise is undone only when it hides one of them."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from itertools import product

from tokenizers.models import Unigram

_STANDS_FOR = {
    "0": "o", "1": "il", "3": "e", "4": "a", "5": "s", "6": "gb", "7": "t", "8": "b", "9": "g",
    "@": "a", "$": "s", "!": "i", "|": "li", "+": "t", "€": "e", "£": "el", "¢": "c",
}  # fmt: skip
_RUN = re.compile(r"(.)\1*")
_MAX_SPELLINGS = 64
_COMMON_PER_MILLION = 20


class Lexicon:
    def __init__(self, counts: Mapping[str, int]) -> None:
        self.counts = counts
        self._total = sum(counts.values())

    @classmethod
    def loads(cls, table: str) -> "Lexicon":
        cells = table.split()
        return cls(dict(zip(cells[::2], map(int, cells[1::2]), strict=True)))

    def dumps(self) -> str:
        return "".join(f"{word}\t{count}\n" for word, count in sorted(self.counts.items()))

    def per_million(self, word: str) -> float:
        return self.counts.get(word, 0) * 1e6 / self._total

    def is_common(self, word: str) -> bool:
        return self.per_million(word) > _COMMON_PER_MILLION

    def read_symbols(self, word: str) -> str | None:
        """`h0u$e` and `h**se` are `house`."""
        spellings = self._spellings([_STANDS_FOR.get(char, char) for char in word])
        if "*" in word:
            spellings = [known for masked in spellings[:2] for known in self._unmask(masked)]
        return max(filter(self.counts.__contains__, spellings), key=self.counts.__getitem__, default=None)

    @staticmethod
    def guess_symbols(word: str) -> str:
        return "".join(_STANDS_FOR.get(char, char)[0] for char in word)

    def shorten(self, word: str) -> str | None:
        """`goooood` is `good`. Runs only ever shrink, so no letter is invented."""
        runs = [(run[0][:2], run[1]) if len(run[0]) > 1 else run[1] for run in _RUN.finditer(word)]
        known = filter(self.counts.__contains__, self._spellings(runs))
        # A doubled letter that is kept is worth a word fifty times as frequent.
        return max(known, key=lambda short: self.counts[short] * 50 ** len(short), default=None)

    def split(self, letters: str) -> list[str]:
        """The likeliest words in a row of letters, by Viterbi search."""
        return [token.value for token in self._unigram.tokenize(letters)]

    @staticmethod
    def _spellings(choices: "list[str] | list[str | tuple[str, str]]") -> list[str]:
        if math.prod(map(len, choices)) > _MAX_SPELLINGS:
            return ["".join(choice[-1] for choice in choices)]
        return ["".join(letters) for letters in product(*choices)]

    def _unmask(self, masked: str) -> list[str]:
        shown = [(at, char) for at, char in enumerate(masked) if char != "*"]
        words = self._by_outline.get((masked[0], len(masked), masked[-1]), [])
        return [word for word in words if all(word[at] == char for at, char in shown)]

    @cached_property
    def _by_outline(self) -> dict[tuple[str, int, str], list[str]]:
        outlines = defaultdict(list)
        for word in self.counts:
            outlines[word[0], len(word), word[-1]].append(word)
        return outlines

    @cached_property
    def _unigram(self) -> Unigram:
        pieces = [(word, math.log(count / self._total)) for word, count in self.counts.items()]
        return Unigram([("<unk>", 0.0), *pieces], unk_id=0, byte_fallback=False)
