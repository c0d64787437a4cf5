"""The normaliser: one text as people type or disguise it, to the plain lower-case text the model reads.

Every pattern is anchored or bounded, so time is linear in the text. Models are trained on this output:
a change in what it returns needs a new `VERSION`.
"""

import html
import re
from collections.abc import Collection
from functools import lru_cache
from typing import Final

import regex

from tidegate.draft import Draft, TracedDraft
from tidegate.scoring.text.characters import EMOJI, FOLDS, INDICATORS, look_alike, name_emoji, name_flags
from tidegate.scoring.text.lexicon import Lexicon

VERSION = 1
STEPS: Final = ("links", "mentions", "hashtags", "case", "disguises", "negations")

_MAX_WORD_CHARS = 40
_ENTITY = re.compile(r"&#?\w{1,10};")
_REVERSED = re.compile("\u202e([^\u202c\n]*)")
_LINK = re.compile(r"(?:https?://|\bwww\.(?=\w))[!-~]*", re.IGNORECASE)
_MENTION = re.compile(r"@(?<![\w@]@)(\w+)(?:(?:@[\w-]+)?(?:\.[\w-]+)*\.(?:com|org|net|social)\b|@[\w.-]+)?")
_SYMBOL_WORD = re.compile(r"@\w{1,20}+(?:(?:[$@]|!(?=[\w$@]))\w{0,20}+){1,6}+")
_HASHTAG = re.compile(r"#(\w+)")
_HASHTAG_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^A-Za-z_]+")
_OTHER_SCRIPT_WORD = regex.compile(r"(?<![\p{L}\p{M}])[A-Za-z]*+[\p{L}\p{M}]++")
_ASCII_LETTER = re.compile("[A-Za-z]")
_SINGLE = r"[a-z0-9@$]"
_GAP = r"(?!\*\*)[ \n.\-_*/,~|+]{1,4}"
_SPACED = re.compile(
    rf"(?<![\w'@$*])(?<![a-z]!){_SINGLE}(?:{_GAP}{_SINGLE}(?![\w@$]|['!][a-z]|\*\*|\*[a-z]{{2}})){{2,}}"
)
_GAPS = re.compile(f"({_GAP})")
_SYMBOLS = r"\d@$€£¢"
# A word with a symbol, a break or a stretch in it. Plain words never reach Python.
_ODD_WORD = re.compile(
    rf"(?<![\w@$€£¢])(?=[a-z]*+(?:[{_SYMBOLS}]|[!|+*.\-_]++[a-z{_SYMBOLS}])|[a-z]*?([a-z])\1(?:\1|[a-z]*?([a-z])\2))"
    rf"[a-z{_SYMBOLS}]++(?:[!|+*.\-_]++[a-z{_SYMBOLS}]++)*+"
)
_BREAK = re.compile(r"([!|+*.\-_]+)")
_CODE = re.compile(r"[a-z]{0,3}[$€£]?[\d.\-]+[a-z]{0,2}")
_INNER_SYMBOL = re.compile(rf"[a-z][{_SYMBOLS}]+[a-z]")
_STRETCH = re.compile(r"([a-z])\1{2,}")
# It starts with a letter to look for, so it spares most posts the slower pattern below.
_ENDS_IN_NT = re.compile(r"n'?t\b")
_NEGATION = re.compile(
    r"\b(?:(can)'?t|(won)'t|(ain)'?t|(do|does|did|is|are|was|were|has|have|had|[cw]ould|should)n'?t)\b"
)


def is_default(steps: Collection[str]) -> bool:
    """Whether these cleaning steps are the normaliser's and no others."""
    return set(steps) == set(STEPS)


class Normaliser:
    """Safe to share between threads."""

    def __init__(self, lexicon: Lexicon, steps: Collection[str] = STEPS) -> None:
        self.lexicon = lexicon
        self._steps = frozenset(steps)
        self._repair = lru_cache(maxsize=8192)(self._repair_word)
        self._hashtag = lru_cache(maxsize=8192)(self._split_hashtag)

    def __call__(self, text: str) -> str:
        draft = Draft(text)
        self._apply(draft)
        return draft.text

    def trace(self, text: str) -> TracedDraft:
        """The same result, with a map back to the offsets of `text`."""
        draft = TracedDraft(text)
        self._apply(draft)
        return draft

    def _apply(self, draft: Draft) -> None:
        steps = self._steps
        if "&" in draft.text:
            draft.rewrite(_ENTITY, lambda match: html.unescape(match[0]))
        if not (draft.text.isascii() and draft.text.isprintable()):
            self._fold_characters(draft)
        if ("//" in draft.text or "www." in draft.text) and "links" in steps:
            draft.rewrite(_LINK, lambda _: " ")
        if "@" in draft.text and "mentions" in steps:
            draft.rewrite(_MENTION, self._mention)
        if "#" in draft.text and "hashtags" in steps:
            draft.rewrite(_HASHTAG, self._hashtag_words)
        if "case" in steps:
            draft.lower()
        if "disguises" in steps:
            draft.rewrite(_SPACED, self._join_spaced)
            self._repair_words(draft)
        if _ENDS_IN_NT.search(draft.text) and "negations" in steps:
            draft.rewrite(_NEGATION, _spell_out_not)

    def _fold_characters(self, draft: Draft) -> None:
        if "\u202e" in draft.text:
            draft.rewrite(_REVERSED, lambda match: match[1][::-1])
        draft.rewrite(EMOJI, lambda match: name_emoji(match[1]))
        draft.rewrite(INDICATORS, lambda match: name_flags(match[0]))
        draft.translate(FOLDS)
        if not draft.text.isascii():
            letters = sum(map(str.isalpha, draft.text))
            amid_latin = 4 * len(_ASCII_LETTER.findall(draft.text)) >= letters
            draft.rewrite(_OTHER_SCRIPT_WORD, lambda match: self._unmask_script(match[0], amid_latin))

    def _unmask_script(self, word: str, amid_latin: bool) -> str:
        """Honest words keep to one script. One wholly of look-alikes counts only amid Latin text."""
        mixed = _ASCII_LETTER.search(word)
        if not (mixed or amid_latin):
            return word
        folded = "".join(map(look_alike, word))
        plausible = mixed or len(word) == 1 or folded.lower() in self.lexicon.counts
        return folded if folded.isascii() and plausible else word

    def _mention(self, match: re.Match[str]) -> str:
        """A handle is a name and goes, unless the `@` stands for a letter or shields a plain word."""
        if (longer := _SYMBOL_WORD.match(match.string, match.start())) and self.lexicon.read_symbols(longer[0].lower()):
            return match[0]
        handle = match[1].lower()
        if match.end(1) < match.end() or handle == "user" or len(handle) > _MAX_WORD_CHARS:
            return " "
        known = self.lexicon.counts.get
        spelt = self.lexicon.read_symbols(f"@{handle}")
        if spelt and known(spelt, 0) > known(handle, 0):
            return spelt
        return f" {handle}" if known(handle) else " "

    def _hashtag_words(self, match: re.Match[str]) -> str:
        tag = match[1]
        return self._hashtag(tag) if len(tag) <= 2 * _MAX_WORD_CHARS else self._split_hashtag(tag)

    def _split_hashtag(self, tag: str) -> str:
        if tag.lower() in self.lexicon.counts or (
            _INNER_SYMBOL.search(tag) and len(tag) <= _MAX_WORD_CHARS and self.lexicon.read_symbols(tag.lower())
        ):
            return f" {tag}"
        words = []
        for part in map(str.lower, _HASHTAG_PART.findall(tag)):
            pieces = [part] if part in self.lexicon.counts else self.lexicon.split(part)
            # Names fall apart into scraps, and a scrap can be a rude word: keep those whole.
            words += pieces if all(map(self._is_sound, pieces)) else [part]
        return " " + " ".join(words)

    def _is_sound(self, piece: str) -> bool:
        if len(piece) == 1:
            return piece in "ai"
        return self.lexicon.is_common(piece) if len(piece) <= 3 else piece in self.lexicon.counts

    def _join_spaced(self, match: re.Match[str]) -> str:
        """`w o r d` is `word`. The narrowest gaps part letters, and wider ones part words."""
        parts = _GAPS.split(match[0])
        letters, gaps = parts[::2], parts[1::2]
        if 2 * sum(map(str.isalpha, letters)) <= len(letters):
            return match[0]
        if len(letters) == 3 and self.lexicon.counts.get(self.lexicon.guess_symbols("".join(letters)), 0) < 10:
            return match[0]
        narrowest = min(map(len, gaps))
        parts[1::2] = [" " if len(gap) > narrowest else "" for gap in gaps]
        return " ".join(word for row in "".join(parts).split() for word in self._words_in(row))

    def _words_in(self, row: str) -> list[str]:
        if not row.isalpha():
            row = (len(row) <= _MAX_WORD_CHARS and self.lexicon.read_symbols(row)) or self.lexicon.guess_symbols(row)
        pieces = self.lexicon.split(row)
        scraps = sum(not self._is_sound(piece) for piece in pieces)
        # Mostly scraps: it is one word that the lexicon lacks.
        return [row] if scraps and len(pieces) > 1 and len(row) < 3 * len(pieces) and len(row) < 14 else pieces

    def _repair_words(self, draft: Draft) -> None:
        disguised = held_back = False

        def repair(match: re.Match[str], amid_disguises: bool = False) -> str:
            nonlocal disguised, held_back
            word = _STRETCH.sub(r"\1\1\1", match[0]) if len(match[0]) > _MAX_WORD_CHARS else match[0]
            if len(word) > _MAX_WORD_CHARS:
                return _BREAK.sub(" ", word)
            repaired = self._repair(word, amid_disguises)
            held_back |= repaired == word
            disguised |= repaired.isalpha() and _INNER_SYMBOL.search(word) is not None
            return repaired

        draft.rewrite(_ODD_WORD, repair)
        if disguised and held_back:
            draft.rewrite(_ODD_WORD, lambda match: repair(match, True))

    def _repair_word(self, word: str, amid_disguises: bool) -> str:
        """`a55` is a road or a flight, unless another word of the post is plainly in disguise."""
        lexicon = self.lexicon
        if word in lexicon.counts or not _ASCII_LETTER.search(word):
            return word
        if word.isalpha():
            return lexicon.shorten(word) or _STRETCH.sub(r"\1\1", word)
        if _CODE.fullmatch(word) and not (amid_disguises or _INNER_SYMBOL.search(word)):
            return word
        parts = _BREAK.split(word)
        if len(parts) > 1 and all(map(lexicon.is_common, parts[::2])) and min(map(len, parts[::2])) > 1:
            return word
        whole = lexicon.read_symbols(word) or lexicon.read_symbols("".join(parts[::2]))
        if whole and (len(whole) > 2 or amid_disguises):
            return whole
        if len(parts) > 1:
            return "".join(self._repair(part, amid_disguises) for part in parts)
        guess = lexicon.guess_symbols(word)
        if _INNER_SYMBOL.search(word) and guess.isalpha() and len(word) > 4:
            return lexicon.shorten(guess) or (guess if amid_disguises else word)
        return word


def _spell_out_not(match: re.Match[str]) -> str:
    return f"{match[1] or match[4] or ('will' if match[2] else 'is')} not"
