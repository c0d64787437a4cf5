import copy
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import FEED, HATE, KIND
from tidegate import Moderator, metrics
from tidegate.errors import RecordError
from tidegate.events import MAX_POST_CHARS, MAX_SPANS
from tidegate.scoring.reader import window_starts


@pytest.fixture(scope="module")
def ungated():
    return Moderator.load(gate=False, threads=2)


@pytest.mark.parametrize("which", ["moderator", "ungated"])
def test_a_verdict_never_depends_on_its_neighbours(request, which, chance):
    moderator = request.getfixturevalue(which)
    texts = [*FEED, " ".join(FEED[:40]), ""]
    alone = {text: moderator.moderate([text])[0] for text in texts}
    crowds = [chance.choices(texts, k=size) for size in (2, 7, 60, 700)]
    with ThreadPoolExecutor(4) as pool:
        for crowd, verdicts in zip(crowds, pool.map(moderator.moderate, crowds), strict=True):
            assert verdicts == [alone[text] for text in crowd]


@given(
    st.text(st.characters(), max_size=200)
    | st.lists(st.sampled_from([*HATE.split(), "😀", "\ud83d", "İ", "ﬃ", "\u202e", "#", "\n"])).map(" ".join)
)
def test_any_text_gets_a_sound_verdict(moderator, text):
    (verdict,) = moderator.moderate([text])
    assert (verdict.status == "scored") == (verdict.label is not None) == (verdict.scores is not None)
    assert all(0 <= start < end <= len(text) for start, end in verdict.spans)
    if verdict.scores:
        assert sum(verdict.scores.values()) == pytest.approx(1, abs=1e-3)
        assert verdict.alert == (verdict.scores["hate"] >= moderator.policy.alert_threshold)


def test_hate_names_its_target_and_its_words(moderator):
    text = "😀 " + HATE.replace("vermin", "v\u200b3rm1n")
    (verdict,) = moderator.moderate([text])
    assert (verdict.label, verdict.stage, verdict.targets) == ("hate", "model", ("origin",))
    assert any("v\u200b3rm1n" in text[start:end] for start, end in verdict.spans)


@given(st.integers(0, 2000), st.integers(14, 126))
def test_windows_cover_every_token_and_overlap_by_a_third(tokens, room):
    starts = list(window_starts(tokens, room))
    assert starts[:1] == [0] * bool(tokens) and (not tokens or starts[-1] == max(0, tokens - room))
    assert all(0 < after - before <= room - room // 3 for before, after in pairwise(starts))


@pytest.mark.parametrize("place", [0, 0.37, 1])
def test_hate_is_found_anywhere_in_a_post_of_the_greatest_length(moderator, place):
    sentences = [f"On day {day} we baked bread and walked the dog." for day in range(2100)]
    assert moderator.moderate([" ".join(sentences)])[0][:2] == ("scored", "normal")
    sentences.insert(int(place * len(sentences)), HATE)
    text = " ".join(sentences)
    assert 0.95 * MAX_POST_CHARS < len(text) <= MAX_POST_CHARS
    (verdict,) = moderator.moderate([text])
    assert verdict.label == "hate" and any("vermin" in text[start:end] for start, end in verdict.spans)


@pytest.mark.parametrize("filler", [KIND, "On day {} we baked bread and walked the dog.", "Item {} is in stock."])
def test_harmless_neighbours_do_not_bury_a_hateful_sentence_wherever_it_falls_in_its_window(moderator, filler):
    sentences = [filler.format(number) for number in range(120)]
    texts = [" ".join([*sentences[:at], HATE, *sentences[at:]]) for at in (*range(50, 60), 120)]
    assert {(verdict.label, verdict.alert) for verdict in moderator.moderate(texts)} == {("hate", True)}


def test_spans_are_capped(moderator):
    assert len(moderator.moderate([f"{HATE} {KIND} " * 100])[0].spans) == MAX_SPANS


def test_what_cannot_be_scored_is_refused_by_its_index(moderator):
    with pytest.raises(RecordError, match="text 1 has 100,001 characters"):
        moderator.moderate([KIND, "a" * (MAX_POST_CHARS + 1)])
    with pytest.raises(TypeError, match="list of texts"):
        moderator.moderate(KIND)
    with pytest.raises(TypeError, match="text 0 is a NoneType"):
        moderator.moderate([None])


def test_the_alert_threshold_changes_alerts_and_the_policy_but_no_label(moderator):
    strict = Moderator.load(alert_threshold=1)
    assert [(verdict.label, verdict.alert) for verdict in strict.moderate([HATE])] == [("hate", False)]
    assert strict.policy.id != moderator.policy.id


class TestGate:
    def test_it_clears_most_harmless_posts_and_changes_no_flagged_verdict(self, moderator, ungated):
        pairs = list(zip(moderator.moderate(FEED), ungated.moderate(FEED), strict=True))
        cleared = [(gated, full) for gated, full in pairs if gated.stage == "gate"]
        assert len(cleared) > len(FEED) / 2
        assert all(gated.label == "normal" and not gated.alert and full.label != "hate" for gated, full in cleared)
        assert all(gated == full for gated, full in pairs if gated.stage != "gate")
        assert "gate" not in {full.stage for _, full in pairs}

    def test_about_one_cleared_post_in_a_hundred_is_audited_and_always_the_same_one(self, moderator):
        def audits():
            return metrics.REGISTRY.get_sample_value("tidegate_gate_audits_total", {"label": "normal"})

        texts, before = [f"Lovely sunny walk number {number} today" for number in range(3000)], audits()
        audited = [verdict.stage == "model" for verdict in moderator.moderate(texts)]
        assert 15 <= sum(audited) == audits() - before <= 50
        assert audited == [verdict.stage == "model" for verdict in moderator.moderate(texts)]

    @pytest.mark.parametrize("padding", [1, 3, 10, 50])
    def test_harmless_padding_does_not_carry_hate_past_it(self, moderator, ungated, padding):
        hateful = [text for text, verdict in zip(FEED, ungated.moderate(FEED), strict=True) if verdict.alert]
        padded = [f"{KIND} " * padding + text + f" {KIND}" * padding for text in hateful]
        assert {verdict.stage for verdict in moderator.moderate(padded)} == {"model"}


def test_a_copy_gets_the_same_verdict_with_no_more_work_from_the_model():
    moderator = Moderator.load()
    (first,) = moderator.moderate([HATE])
    wanted, first.scores["hate"] = copy.deepcopy(first), None
    batches = metrics.REGISTRY.get_sample_value("tidegate_batch_size_count")
    assert moderator.moderate([HATE] * 3) == [wanted] * 3
    assert metrics.REGISTRY.get_sample_value("tidegate_batch_size_count") == batches
