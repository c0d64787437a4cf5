"""From a text to the windows of tokens that the model reads, and from tokens back to the text."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from tokenizers import Tokenizer

from tidegate import metrics
from tidegate.scoring.bundle import LEXICON, REWRITES, TOKENIZER, Bundle
from tidegate.scoring.text.cleaning import Cleaner
from tidegate.scoring.text.language import LanguageCheck
from tidegate.scoring.text.lexicon import Lexicon
from tidegate.scoring.text.normalise import Normaliser, is_default
from tidegate.scoring.text.pieces import encoder

_WORD_CHAR = re.compile(r"[^\W_]")


class Reading(NamedTuple):
    text: str
    legible: str
    """The normalised text, with stretches in unsupported languages blanked."""
    foreign: bool
    windows: list[list[int]]
    starts: Sequence[int]
    """The index among the text's tokens at which each window starts."""


def window_starts(tokens: int, room: int) -> Sequence[int]:
    """Evenly spread, and overlapping by a third or more, so a sentence of that length is always seen whole."""
    if tokens <= room:
        return (0,) if tokens else ()
    steps = -(-(tokens - room) // (room - room // 3))
    return [step * (tokens - room) // steps for step in range(steps + 1)]


class Reader:
    def __init__(self, bundle: Bundle, meters: metrics.Meters = metrics.LIVE) -> None:
        self._normalise_time, self._tokenise_time = meters.step.labels("normalise"), meters.step.labels("tokenise")
        lexicon = Lexicon.loads((bundle.folder / LEXICON).read_text("utf-8"))
        self.normaliser = self._for_language = Normaliser(lexicon)
        steps = bundle.manifest.cleaning if bundle.manifest.normaliser_version else ()
        if not is_default(steps):
            rewrites = json.loads((bundle.folder / REWRITES).read_bytes()) if steps else {}
            self.normaliser = Cleaner(lexicon, steps, rewrites)
        self.language_check = LanguageCheck(lexicon, bundle.manifest.languages)
        self._tokenizer = Tokenizer.from_file(str(bundle.folder / TOKENIZER))
        # A post that spells out "[SEP]" is only text.
        self._tokenizer.encode_special_tokens = True
        self._first, self._last = self._tokenizer.encode("").ids
        self._encode = encoder(self._tokenizer)
        # A vocabulary with no punctuation gives it the token of any unknown word.
        self._stops = {*self._encode("."), *self._encode("?")} - {self._tokenizer.token_to_id("[UNK]")}
        self._room = bundle.manifest.window_tokens - 2

    def read(self, texts: Sequence[str]) -> list[Reading]:
        with self._normalise_time.time():
            checked = [self._check(text) for text in texts]
        with self._tokenise_time.time():
            return [self._cut(text, *result) for text, result in zip(texts, checked, strict=True)]

    def _check(self, text: str) -> tuple[str, bool]:
        """The language check needs the normaliser's text, however the model reads it."""
        legible, foreign = self.language_check(self._for_language(text))
        return legible if self.normaliser is self._for_language else self.normaliser(text), foreign

    def _cut(self, text: str, legible: str, foreign: bool) -> Reading:
        ids = self._encode(legible) if _WORD_CHAR.search(legible) else []
        if 0 < len(ids) <= self._room:
            return Reading(text, legible, foreign, [[self._first, *ids, self._last]], (0,))
        starts = window_starts(len(ids), self._room)
        windows = [[self._first, *ids[start : start + self._room], self._last] for start in starts]
        return Reading(text, legible, foreign, windows, starts)

    def sentences(self, reading: Reading, window: int) -> list[range]:
        """Those that lie whole in the window, as ranges of its tokens."""
        ids = reading.windows[window][1:-1]
        ends = [at + 1 for at, token in enumerate(ids) if token in self._stops]
        edges = [0] * (window == 0) + ends + [len(ids)] * (window == len(reading.windows) - 1)
        return [range(*pair) for pair in pairwise(edges) if pair[1] - pair[0] > 2]

    def with_part(self, reading: Reading, window: int, tokens: range) -> Reading:
        """With those tokens of a window as one more."""
        part = [self._first, *reading.windows[window][tokens.start + 1 : tokens.stop + 1], self._last]
        starts = [*reading.starts, reading.starts[window] + tokens.start]
        return reading._replace(windows=[*reading.windows, part], starts=starts)

    def pieces(self, reading: Reading) -> list[tuple[int, int]]:
        """Each token's range of the original text."""
        draft = self.normaliser.trace(reading.text)
        offsets = self._tokenizer.encode(reading.legible, add_special_tokens=False).offsets
        return [draft.original_range(*offset) for offset in offsets] if reading.windows else []

    def locate(self, reading: Reading, tokens: Iterable[int]) -> list[tuple[int, int]]:
        """The whole words that hold these tokens, as ranges of the original text. Neighbours are merged."""
        encoding = self._tokenizer.encode(reading.legible, add_special_tokens=False)
        word_ids, offsets = encoding.word_ids, encoding.offsets
        marked = {word_ids[token] for token in tokens}
        draft = self.normaliser.trace(reading.text)
        spans: list[tuple[int, int]] = []
        for word, offset in zip(word_ids, offsets, strict=True):
            if word in marked and _WORD_CHAR.search(reading.legible, *offset):
                start, end = draft.original_range(*offset)
                if spans and not reading.text[spans[-1][1] : start].strip(" '’"):
                    start = spans.pop()[0]
                spans.append((start, end))
        return spans
