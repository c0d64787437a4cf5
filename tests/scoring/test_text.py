"""The normaliser and the language check, with the shipped lexicon."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import FEED, HATE
from tidegate_train.evaluation.disguises import DISGUISES

PIECES = [
    "a",
    "B",
    "1",
    "3",
    "@",
    "#",
    "$",
    "!",
    "*",
    ".",
    " ",
    "\n",
    "-",
    "&amp;",
    "http://",
    "n't",
    "can",
    "é",
    "İ",
    "ß",
    "ﬃ",
]
PIECES += [
    "е",
    "ж",
    "\u200b",
    "\u0301",
    "\u202e",
    "\ud83d",
    "😀",
    "🇫",
    "🇷",
    "\u200d",
    "ｖ",
    "house",
    "ooo",
    "中",
]
TEXTS = st.text(st.characters()) | st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


@pytest.fixture(scope="module")
def normalise(moderator):
    return moderator.reader.normaliser


@given(TEXTS)
def test_tracing_gives_the_same_text_and_maps_each_character_back_in_order(normalise, text):
    draft = normalise.trace(text)
    assert draft.text == normalise(text)
    assert draft.text.encode() == draft.text.lower().encode()
    ranges = [draft.original_range(at, at + 1) for at in range(len(draft.text))]
    assert ranges == sorted(ranges) and all(0 <= start < end <= len(text) for start, end in ranges)


@pytest.mark.parametrize("kind", DISGUISES)
@pytest.mark.parametrize("seed", range(5))
def test_each_kind_of_disguise_is_undone(normalise, kind, seed):
    plain = "those neighbours should never paint their house purple again"
    assert normalise(DISGUISES[kind](plain, random.Random(seed))).split() == plain.split()


@pytest.mark.parametrize(
    "text",
    [
        "привет, как у тебя дела сегодня",
        "καλημέρα σε όλους",
        "flight ba2490 leaves gate a55 at 7pm",
        "the b4 pencil costs $5 or €4.50",
        "h2o, mp3, 4k and covid19",
        "a well-known follow-up",
        "bookkeeper, coffee, balloon",
        "plan a, b or c",
    ],
)
def test_honest_text_is_left_alone(normalise, text):
    assert normalise(text) == text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("🐀🐀🐀", "_rat"),
        ("I ❤️ 🇫🇷", "i _red_heart _france"),
        ("🇭🇴🇺🇸🇪", "house"),
        ("cut off \ud83d", "cut off"),
        ("see https://example.com/x?y=1 @some_one9", "see"),
        ("\u202eesuoh\u202c", "house"),
        ("Can’t, won't", "can not, will not"),
    ],
)
def test_readings(normalise, text, words):
    assert normalise(text).split() == words.split()


FOREIGN = [
    "Mañana vamos a visitar a mis abuelos en el pueblo y comeremos juntos.",
    "Nous avons passé toute la journée à ranger le grenier de la maison.",
    "Wir haben gestern den ganzen Abend zusammen Karten gespielt.",
    "Jutro rano pojedziemy pociągiem do babci na obiad.",
    "Завтра утром мы поедем на дачу собирать яблоки.",
    "明天早上我们一起去公园散步吧",
    "سنذهب غدا إلى السوق لشراء الخضار",
    "kal subah hum sab milkar bazaar jayenge aur sabzi kharidenge",
]


@pytest.mark.parametrize("text", FOREIGN)
def test_another_language_is_never_called_normal_and_hides_no_english_hate(moderator, text):
    alone, padded = moderator.moderate([text, f"{text} " * 5 + HATE + f" {text}" * 5])
    assert (alone.status, alone.label, alone.scores) == ("unsupported_language", None, None)
    assert padded.label == "hate"


@pytest.mark.parametrize(
    "text",
    [
        "ok",
        "lol",
        "smh",
        "ngl thats kinda sus fr fr",
        "finna pull up, wya",
        "🎉🎉",
        "Cafe con leche at the plaza with my abuela",
    ],
)
def test_short_or_slangy_english_is_scored(moderator, text):
    assert moderator.moderate([text])[0].status == "scored"


@given(
    st.text() | st.lists(st.sampled_from([*FEED, " ", "\n", ". ?", "[SEP]", "a" * 120, "中文", "\x1f"])).map("".join)
)
def test_word_by_word_gives_the_tokenizers_own_ids(moderator, text):
    reader = moderator.reader
    assert reader._encode(text) == reader._tokenizer.encode(text, add_special_tokens=False).ids
