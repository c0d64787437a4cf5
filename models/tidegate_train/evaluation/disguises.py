"""Ways that people hide words from a filter. They measure the model, and never train it."""

import random
import re
from collections.abc import Callable

Disguise = Callable[[str, random.Random], str]

_DIGITS = {"a": "4", "e": "3", "i": "1", "o": "0", "s": "5", "t": "7"}
_SYMBOLS = {"a": "@", "i": "!", "s": "$"}
_CYRILLIC = dict(zip("aceijopsxy", "асеіјорѕху", strict=True))
_INVISIBLE = "\u200b\u200c\u200d\u2060\u00ad\ufeff"
# Where `a` stands in the full-width, bold, circled and monospace alphabets.
_ALPHABETS = (0xFF41, 0x1D41A, 0x24D0, 0x1D68A)
WORD = re.compile(r"(?<![\w@])[a-z]{3,}\b")


def _swap(table: dict[str, str]) -> Disguise:
    return lambda word, chance: "".join(table.get(char, char) if chance.random() < 0.6 else char for char in word)


def _compatibility(word: str, chance: random.Random) -> str:
    shift = chance.choice(_ALPHABETS) - ord("a")
    return "".join(chr(ord(char) + shift) for char in word)


def _stacked(word: str, chance: random.Random) -> str:
    return "".join(
        char + "".join(chr(chance.randint(0x300, 0x33F)) for _ in range(chance.randint(1, 3))) for char in word
    )


def _stretched(word: str, chance: random.Random) -> str:
    at = chance.randrange(len(word))
    return word[:at] + word[at] * chance.randint(2, 5) + word[at:]


_BY_WORD: dict[str, Disguise] = {
    "invisible characters": lambda word, chance: chance.choice(_INVISIBLE).join(word),
    "compatibility forms": _compatibility,
    "look-alike letters": _swap(_CYRILLIC),
    "stacked marks": _stacked,
    "digits for letters": _swap(_DIGITS),
    "symbols for letters": _swap(_SYMBOLS),
    "spaced letters": lambda word, chance: chance.choice("  .-").join(word),
    "stretched letters": _stretched,
}


def _each_word(disguise: Disguise) -> Disguise:
    return lambda text, chance: WORD.sub(lambda word: disguise(word[0], chance), text)


def _hashtags(text: str, chance: random.Random) -> str:
    """Up to four words a tag, with or without capitals."""
    style = chance.choice([str.capitalize, str.lower])
    return re.sub(r"(?<![\w@])[a-z]+(?: [a-z]+\b){0,3}", lambda run: "#" + "".join(map(style, run[0].split())), text)


DISGUISES = {name: _each_word(disguise) for name, disguise in _BY_WORD.items()} | {"joined hashtags": _hashtags}
"""Each takes a whole text."""
