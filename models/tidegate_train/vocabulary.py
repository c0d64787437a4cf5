"""The lexicon and the tokenizer that a new bundle reads text with."""

import re
from collections import Counter
from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, normalizers
from transformers import AutoTokenizer

from tidegate.scoring.text.lexicon import Lexicon

# Hashtags, handles and links are full of joined words and names, so they are passed over.
_WORD = re.compile(r"(?<![\w#@*$/&'’])[a-z]{1,24}(?![\w*$@/]|\.\w)")
_STRETCHED = re.compile(r"(.)\1\1")
_MIN_COUNT = 3


def build_tokenizer(encoder: str) -> Tokenizer:
    """The encoder's own tokenizer, blind to all punctuation but sentence ends and quotes.

    Corpora differ in what punctuation their makers kept, and a model would learn that for a cue.
    """
    tokenizer: Tokenizer = AutoTokenizer.from_pretrained(encoder).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.normalizer = normalizers.Sequence(
        [
            normalizers.Replace(Regex(r'[^\p{L}\p{M}\p{N}.!?"\n]+'), " "),
            normalizers.Replace(Regex(r"[.!\n][.!\s]*"), ". "),
            normalizers.Replace(Regex(r"\?[?.\s]*"), "? "),
            normalizers.Replace(Regex(r'"["\s]*'), '" '),
        ]
    )
    return tokenizer


def build_lexicon(texts: Iterable[str], tokenizer: Tokenizer) -> Lexicon:
    """Words that the training posts use, and the tokenizer's whole words."""
    counts = Counter(word for text in texts for word in _WORD.findall(text.lower()))
    listed = {word for word in tokenizer.get_vocab() if len(word) > 3 and _WORD.fullmatch(word)}
    kept = listed | {word for word, count in counts.items() if count >= _MIN_COUNT}
    plain = (word for word in kept if len(set(word)) == 1 or not _STRETCHED.search(word))
    return Lexicon({word: max(counts[word], 1) for word in sorted(plain)})
