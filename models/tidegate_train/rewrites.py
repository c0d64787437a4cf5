"""The table behind the cleaning steps that replace words. A bundle holds it, so serving needs no library for it."""

import tomllib
from collections.abc import Collection
from pathlib import Path

from tidegate.scoring.text.lexicon import Lexicon

_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def build_rewrites(lexicon: Lexicon, steps: Collection[str]) -> dict[str, str]:
    table = {word: word for word in lexicon.counts}
    for step in ("slang", "contractions"):
        table |= _TABLES[step] if step in steps else {}
    if "lemmas" in steps:
        from simplemma import lemmatize

        table = {word: " ".join(lemmatize(part, "en").lower() for part in new.split()) for word, new in table.items()}
    if "stop_words" in steps:
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS as STOPS

        table = {word: " ".join(part for part in new.split() if part not in STOPS) for word, new in table.items()}
    table |= _TABLES["emoticons"] if "emoticons" in steps else {}
    return {word: new for word, new in table.items() if new != word}
