"""The lexicon and the tokenizer that a new bundle reads text with."""

import re
from collections import Counter
from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, normalizers
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import BertPreTokenizer
from tokenizers.processors import BertProcessing

from tidegate.errors import TidegateError
from tidegate.scoring.text.lexicon import Lexicon

# Hashtags, handles and links are full of joined words and names, so they are passed over.
_WORD = re.compile(r"(?<![\w#@*$/&'’])[a-z]{1,24}(?![\w*$@/]|\.\w)")
_STRETCHED = re.compile(r"(.)\1\1")
_NUMBERED = re.compile(r"\d{5}")
_MIN_COUNT = 3
SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]")


def build_tokenizer(encoder: str, lower_case: bool) -> Tokenizer:
    """The encoder's own tokenizer, blind to all punctuation but sentence ends and quotes.

    Corpora differ in what punctuation their makers kept, and a model would learn that for a cue.
    """
    tokenizer = pretrained_tokenizer(encoder)
    # Lower-cased, folded text leaves BERT's own normaliser nothing to do.
    redundant = not tokenizer.normalizer or (
        lower_case and isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
    )
    tokenizer.normalizer = normalizers.Sequence(
        [
            normalizers.Replace(Regex(r'[^\p{L}\p{M}\p{N}.!?"\n]+'), " "),
            normalizers.Replace(Regex(r"[.!\n][.!\s]*"), ". "),
            normalizers.Replace(Regex(r"\?[?.\s]*"), "? "),
            normalizers.Replace(Regex(r'"["\s]*'), '" '),
            *[normalizers.Strip()] * (not isinstance(tokenizer.pre_tokenizer, BertPreTokenizer)),
            *[tokenizer.normalizer] * (not redundant),
        ]
    )
    return tokenizer


def pretrained_tokenizer(encoder: str) -> Tokenizer:
    from transformers import AutoTokenizer

    try:
        tokenizer: Tokenizer = AutoTokenizer.from_pretrained(encoder, trust_remote_code=False).backend_tokenizer
    except (OSError, ValueError, AttributeError) as error:
        raise TidegateError(f"{encoder} cannot be loaded: {str(error).splitlines()[0]}") from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if len(tokenizer.encode("").ids) != 2:
        raise TidegateError(f"{encoder} does not put one special token on each side of a text, as bundles do.")
    return tokenizer


def word_tokenizer(texts: Iterable[str], lexicon: Lexicon) -> Tokenizer:
    """Whole words: the lexicon's, and those that two of the texts use. A long number may be someone's phone or card."""
    split = BertPreTokenizer()
    counts = Counter(word for text in set(texts) for word in {word for word, _ in split.pre_tokenize_str(text)})
    words = sorted(
        {word for word, count in counts.items() if count > 1 and not _NUMBERED.search(word)} | lexicon.counts.keys()
    )
    tokenizer = Tokenizer(WordLevel({word: at for at, word in enumerate([*SPECIAL, *words])}, SPECIAL[1]))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Strip(), split
    tokenizer.post_processor = BertProcessing((SPECIAL[3], 3), (SPECIAL[2], 2))
    return tokenizer


def build_lexicon(texts: Iterable[str], tokenizer: Tokenizer) -> Lexicon:
    """Words that the training posts use, and the tokenizer's whole words."""
    counts = Counter(word for text in texts for word in _WORD.findall(text.lower()))
    listed = {word for word in tokenizer.get_vocab() if len(word) > 3 and _WORD.fullmatch(word)}
    kept = listed | {word for word, count in counts.items() if count >= _MIN_COUNT}
    plain = (word for word in kept if len(set(word)) == 1 or not _STRETCHED.search(word))
    return Lexicon({word: max(counts[word], 1) for word in sorted(plain)})
