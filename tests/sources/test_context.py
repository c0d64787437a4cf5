"""A post's thread and time, which raids are found by."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import HATE
from tidegate import emit, times
from tidegate.events import AlertEvent
from tidegate.settings import SourceSettings
from tidegate.sources import decode_json

NOON, NOON_S, NOW_S = "2026-05-25T12:00:00Z", 1_779_710_400, 1_800_000_000
_REPLY = {"text": "a", "createdAt": "1999-01-01T00:00:00Z", "reply": {"root": {"uri": "T"}, "parent": {"uri": "P"}}}
_COMMIT = {"operation": "create", "collection": "app.bsky.feed.post", "rkey": "k", "record": _REPLY}
_STATUS = {"id": "1", "visibility": "public", "content": "a", "in_reply_to_id": "T", "created_at": NOON}


@pytest.mark.parametrize(
    ("source", "record"),
    [
        ("plain", {"id": 1, "text": "a", "reply_to": "T", "created_at": NOON}),
        ("debezium", {"op": "c", "after": {"id": 1, "text": "a", "reply_to": "T", "created_at": NOON_S * 10**6}}),
        ("bluesky", {"did": "d", "kind": "commit", "time_us": NOON_S * 10**6, "commit": _COMMIT}),
        ("bluesky", {"$type": "message", "payload": _COMMIT | {"did": "d", "time": NOON}}),
        ("mastodon", {"event": "status.created", "object": _STATUS}),
        ("x", {"data": {"id": "1", "text": "a", "conversation_id": "T", "created_at": NOON}}),
        ("reddit", {"kind": "t1", "data": {"name": "n", "body": "a", "link_id": "T", "created_utc": float(NOON_S)}}),
    ],
)
def test_each_source_gives_a_thread_and_a_time(source, record):
    post = decode_json(record, SourceSettings(source=source))
    assert (post.thread_id, post.time_s(NOW_S)) == ("T", NOON_S)


@pytest.mark.parametrize(
    "spelling",
    [
        NOON,
        "2026-05-25 12:00",
        "2026-05-25t14:00:00+02:00",
        "2026-05-25 12:00:00 UTC",
        str(NOON_S * 1000),
        "2026/05/25 12:00",
        "25.05.2026 12:00:00",
        "25 May 2026 12:00",
        46167.5,
        "Mon May 25 12:00:00 +0000 2026",
    ],
)
def test_usual_spellings_of_a_time_agree(spelling):
    assert times.parse(spelling) == NOON_S


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.datetimes().map(str), st.lists
    )
)
def test_a_bad_thread_or_time_is_no_fault_and_no_post_is_from_the_future(moderator, value):
    post = decode_json({"id": 1, "text": HATE, "reply_to": value, "created_at": value}, SourceSettings())
    (verdict,) = moderator.moderate([post.text])
    label = emit.label(post, verdict, "m", moderator.policy, None, emit.now())
    assert (
        AlertEvent.model_validate(emit.alert(label, post, verdict, moderator.policy, NOW_S)).posted_at.timestamp()
        <= NOW_S
    )


def test_spans_in_html_lead_back_to_the_same_words_of_the_text(moderator):
    status = _STATUS | {"spoiler_text": "Note", "content": f"<p>Tom &amp; <b>Jo</b></p><p>{HATE}</p>"}
    post = decode_json({"event": "status.created", "object": status}, SourceSettings(source="mastodon"))
    (verdict,) = moderator.moderate([post.text])
    label = emit.label(post, verdict, "m", moderator.policy, None, emit.now())
    assert verdict.spans and tuple(emit.spans_in_text(post, label["spans"])) == verdict.spans
