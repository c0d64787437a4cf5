"""Character-level disguises, undone with Unicode's own tables."""

import unicodedata
from functools import cache, lru_cache

import regex
from anyascii import anyascii

_UNSEEN = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Script=Inherited}\p{Cf}\p{Cc}]")
_BLANK = regex.compile(r"[\s\p{Cs}\u2800\ufffd]")
_LATIN_LIKE = regex.compile(
    r"[\p{Latin}\p{P}\p{Block=EnclosedAlphanumerics}\p{Block=EnclosedAlphanumericSupplement}\u02bc\xb4]"
)
_PICTURE = r"[\p{Extended_Pictographic}--[\p{Alphabetic}©®™‼⁉]]"
_TONE = r"[\p{Emoji_Modifier}\ufe0f]"
# A repeated emoji is one match.
EMOJI = regex.compile(rf"({_PICTURE}{_TONE}?(?:\u200d{_PICTURE}{_TONE}?){{0,3}})(?:\ufe0f?\1)*+", flags=regex.V1)
INDICATORS = regex.compile(r"\p{RI}{2,}")
_FIGURE = regex.compile(r":(old_)?(man|woman|person|boy|girl|baby|child)(_with|_wearing|_[a-z-]+_skin)")
_MAX_TABLE_SIZE = 20_000


class _Folds(dict[int, str]):
    """A `str.translate` table that is filled as characters are met."""

    def __missing__(self, code: int) -> str:
        folded = "".join(map(_fold, unicodedata.normalize("NFKC", _spacing(chr(code)))))
        if len(self) < _MAX_TABLE_SIZE:
            self[code] = folded
        return folded


def _spacing(char: str) -> str:
    """NFKC would turn these into a space and a mark, or into letters that join the word before."""
    return {"\xb4": "'", "™": " "}.get(char, char)


def _fold(char: str) -> str:
    if _BLANK.match(char):
        return "\n" if char == "\n" else " "
    if _UNSEEN.match(char) or regex.match(r"\p{Emoji_Modifier}", char):
        return ""
    return anyascii(char).strip("()") if _LATIN_LIKE.match(char) and not char.isascii() else char


FOLDS = _Folds()


@lru_cache(maxsize=_MAX_TABLE_SIZE)
def look_alike(char: str) -> str:
    """The ASCII letter that a character of another script can pass for, or else the character."""
    if char.isascii():
        return char
    if unicodedata.category(char).startswith("M"):
        return ""
    base = unicodedata.normalize("NFD", char)[0]
    for form in (base, base.upper(), base.lower()):
        for glyph in _confusables().get(form, ()):
            if len(glyph["c"]) == 1 and glyph["c"].isascii() and glyph["c"].isalpha():
                # Unicode files every upright stroke under "l"; a capital one is read as "I".
                letter: str = "i" if glyph["c"] == "l" and form.isupper() else glyph["c"]
                return letter.upper() if char.isupper() else letter.lower()
    return char


@cache
def _confusables() -> dict[str, list[dict[str, str]]]:
    from confusable_homoglyphs.confusables import confusables_data

    return confusables_data  # type: ignore[no-any-return]


@lru_cache(maxsize=_MAX_TABLE_SIZE)
def name_emoji(sequence: str) -> str:
    """Its CLDR name as `_red_heart`, which the language check can tell from English words."""
    from emoji import EMOJI_DATA

    entry = EMOJI_DATA.get(sequence) or EMOJI_DATA.get(sequence[0])
    if entry is None:
        return " "
    name = anyascii(entry["en"]).lower()
    if not _FIGURE.match(name):
        # A figure's skin tone says who is meant. A hand's only says who is speaking.
        name = regex.sub(r"_[a-z-]+_skin_tone", "", name)
    return f" _{'_'.join(regex.findall('[a-z]+', name))} "


def name_flags(indicators: str) -> str:
    """Regional indicators are flags when every pair is one. Otherwise they spell a word."""
    names = [name_emoji(indicators[at : at + 2]) for at in range(0, len(indicators), 2)]
    return indicators if " " in names else "".join(dict.fromkeys(names))
