"""Whether the model can read a text. A post's `lang` tag is never asked, since its author sets it.

Two witnesses are heard, since each errs alone: the bundle's lexicon does not know names and slang, and
CLD2 guesses on short texts.
"""

import re
from collections.abc import Collection
from itertools import filterfalse

import pycld2
import regex

from tidegate.scoring.text.lexicon import Lexicon

# The name of an emoji holds underscores, so it is no word of any language.
_WORD = re.compile(r"\b[^\W\d_]{2,}\b")
# Nor is chat shorthand with no vowel.
_VOICED_WORD = re.compile(r"\b(?![b-df-hj-np-tv-xz]++\b)[^\W\d_]{2,}\b")
_OTHER_SCRIPT = regex.compile(r"[[\p{L}\p{M}]--[\p{Latin}\p{Common}]]{2,}", flags=regex.V1)
# Over one letter a word: Familiar, Rare or unknown (x). One unknown word does not end a stretch.
_STRETCH = re.compile(r"[FR]{2,}(?:x[FR]{2,})*")
_SHORT_WORD = 3


class LanguageCheck:
    def __init__(self, lexicon: Lexicon, languages: Collection[str]) -> None:
        self._known = lexicon.counts
        self._languages = languages
        # Short words of every language turn up in any large body of text, so those must be common.
        self._familiar = frozenset(
            word for word in lexicon.counts if lexicon.per_million(word) > (1 if len(word) > _SHORT_WORD else 70)
        )

    def __call__(self, text: str) -> tuple[str, bool]:
        """What of a normalised text the model can read, at the same offsets, and whether the rest is foreign."""
        return (self._legible_stretches(text), True) if self._is_foreign(text) else (text, False)

    def _is_foreign(self, text: str) -> bool:
        is_familiar = self._familiar.__contains__
        # Splitting is several times as quick as the pattern, which few words then need.
        unsure = _VOICED_WORD.findall(" ".join(filterfalse(is_familiar, text.split())))
        strange = len(unsure) - sum(map(is_familiar, unsure))
        if strange < 2 and text.isascii():
            return False
        words = _VOICED_WORD.findall(text)
        if not text.isascii() and (other := "".join(_OTHER_SCRIPT.findall(text))):
            share = len(other.encode()) / len("".join(words).encode() or b" ")
            if share >= 0.4:
                return not self._languages_in(other)[0]
        if len(words) < 4 or strange < 2 or strange < 0.1 * len(words):
            return False
        ours, others, sure = self._languages_in(" ".join(words))
        share = len(set(words) - self._familiar) / len(set(words))
        if sure and others >= 25:
            return share >= 0.4 or (share >= 0.2 and len(words) >= 7) or strange >= 8
        # CLD2 does not know every language, nor any that is typed in another's letters.
        if set(self._languages) == {"en"} and share >= 0.65 and strange >= 6:
            return True
        return not ours and share >= 0.45 and strange >= 4

    def _languages_in(self, words: str) -> tuple[int, int, bool]:
        """The percentages in the bundle's languages and in others, and whether CLD2 is sure of them."""
        sure, _, found = pycld2.detect(words, isPlainText=True)
        if not sure:
            _, _, found = pycld2.detect(words, isPlainText=True, bestEffort=True)
        ours = sum(percent for _, code, percent, _ in found if code in self._languages)
        return ours, sum(percent for _, code, percent, _ in found if code != "un") - ours, sure

    def _legible_stretches(self, text: str) -> str:
        """Padding in another language must not hide hate in ours."""
        words = list(_WORD.finditer(text))
        kinds = "".join("F" if word[0] in self._familiar else "R" if word[0] in self._known else "x" for word in words)
        kept = ""
        for stretch in _STRETCH.finditer(kinds):
            inside = words[stretch.start() : stretch.end()]
            if sum(len(word[0]) > _SHORT_WORD for word in inside) >= 2 or stretch[0].count("F") >= 3:
                # What lies between the last word and the next may be an emoji or the sentence's end.
                end = words[stretch.end()].start() if stretch.end() < len(words) else len(text)
                kept += " " * (inside[0].start() - len(kept)) + text[inside[0].start() : end]
        return kept


def likeliest_language(text: str) -> str:
    """For a text that is known not to be English: its ISO code, or `und`."""
    code: str = pycld2.detect(" ".join(_WORD.findall(text)), isPlainText=True, bestEffort=True)[2][0][1]
    return "und" if code in ("un", "en") else code
