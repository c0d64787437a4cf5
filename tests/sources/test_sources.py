import copy
import json
import logging

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import HATE, KIND, POLICY, ROOT, json_lines
from tidegate import emit
from tidegate.errors import RecordError
from tidegate.events import LabelEvent
from tidegate.post import Post, Verdict
from tidegate.settings import SourceSettings
from tidegate.sources import DECODERS, Skip, conclude, decode_json, decode_record, texts_of
from tidegate.sources.mismatch import Watch

RECORDS = {
    source: [case["value"] for case in json_lines((ROOT / "tests" / "cases" / f"{source}.jsonl").read_text("utf-8"))]
    for source in DECODERS
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "text", "alt", "data"]), inner),
    max_leaves=5,
)


def _decode(record, source="plain", **settings):
    return decode_record(None, json.dumps(record).encode(), SourceSettings(source=source, **settings))


def _slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _slots(value[key])


@pytest.mark.parametrize("source", DECODERS)
@given(data=st.data())
def test_any_damage_to_a_record_ends_in_a_valid_event_a_skip_or_an_error(source, data):
    holder = [copy.deepcopy(data.draw(st.sampled_from(RECORDS[source])))]
    slots = list(_slots(holder))
    parent, key = slots[data.draw(st.integers(0, len(slots) - 1))]
    parent[key] = data.draw(JSON)
    decoded = _decode(holder[0], source)
    if isinstance(decoded, Post):
        LabelEvent.model_validate_json(
            orjson.dumps(emit.label(decoded, Verdict("empty"), "m", POLICY, None, emit.now()))
        )
    else:
        assert isinstance(decoded, Skip | RecordError)


@given(st.sampled_from(list(DECODERS)), st.none() | st.binary(), st.none() | st.binary())
def test_any_bytes_are_decoded_without_raising(source, key, value):
    assert isinstance(decode_record(key, value, SourceSettings(source=source)), Post | Skip | RecordError)


def test_a_mapping_reads_any_other_shape():
    record = {
        "post": {"key": 7, "body": "a", "images": [{"alt": "b"}, {}, {"alt": "c"}]},
        "by": {"id": "u"},
        "v": 2,
    }
    mapping = {"id_field": "post.key", "text_field": "post.body, post.images[].alt", "author_field": "by.id"}
    fields = {"post.body": "a", "post.images[0].alt": "b", "post.images[2].alt": "c"}
    assert _decode(record, revision_field="v", **mapping) == Post("7", fields, "2", "u")
    assert str(_decode(record, id_field="post.key")) == "text is missing"


def test_every_text_of_a_mastodon_status_counts_and_private_ones_wait_for_consent():
    status = {
        "id": "1",
        "visibility": "direct",
        "spoiler_text": "cw",
        "content": "<p>a<span>b</span><br>&amp;lt;c</p>",
    }
    status |= {"poll": {"options": [{"title": "yes"}]}, "media_attachments": [{"description": "alt"}]}
    record = {"event": "update", "payload": json.dumps(status)}
    assert _decode(record, "mastodon") == Skip("private")
    assert _decode(record, "mastodon", score_private=True).text == "cw\nab\n&lt;c\nyes\nalt"


def test_a_quoted_posts_attachment_is_not_taken_for_the_quoters():
    media = [{"media_key": "own", "alt_text": "mine"}, {"media_key": "other", "alt_text": "theirs"}]
    data = {
        "id": "2",
        "text": "cut…",
        "note_tweet": {"text": "whole"},
        "attachments": {"media_keys": ["own"]},
    }
    assert _decode({"data": data, "includes": {"media": media, "tweets": []}}, "x").text == "whole\nmine"


@pytest.mark.parametrize(("title", "ending"), [(KIND, Skip), (HATE, Verdict)])
def test_a_partly_unavailable_row_never_overwrites_a_label_with_normal(moderator, title, ending):
    row = {"id": 1, "title": title, "body": "__debezium_unavailable_value"}
    decoded = [_decode({"op": "u", "after": row}, "debezium", text_field="title,body")]
    assert isinstance(next(conclude(decoded, moderator.moderate(texts_of(decoded)))), ending)


@pytest.mark.parametrize(("actual", "given_as"), [(a, b) for a in DECODERS for b in DECODERS if a != b])
def test_a_wrong_source_is_reported_once_with_the_one_that_fits(caplog, actual, given_as):
    settings = SourceSettings(source=given_as)
    sound = [
        r for r in RECORDS[actual] if r and not isinstance(decode_json(r, SourceSettings(source=actual)), RecordError)
    ]
    watch = Watch(settings)
    with caplog.at_level(logging.ERROR):
        for record in (sound * 100)[:100]:
            watch.see(json.dumps(record).encode(), decode_json(record, settings))
    assert caplog.text.count(f"They fit --source {actual}.") == 1


def test_some_bad_records_are_no_wrong_source(caplog):
    watch = Watch(SourceSettings())
    for value in [b"{", b'{"id": 1, "text": "a"}'] * 200:
        watch.see(value, decode_record(None, value, SourceSettings()))
    assert not caplog.text


@pytest.mark.parametrize(
    ("more", "deleted"), [({}, False), ({"author": "[deleted]"}, True), ({"removed_by_category": "moderator"}, True)]
)
def test_typing_deleted_under_a_reddit_title_does_not_hide_the_title(more, deleted):
    data = {"name": "t3_a", "author": "u1", "title": "still up", "selftext": "[deleted]"} | more
    decoded = _decode({"kind": "t3", "data": data}, "reddit")
    assert (decoded.deleted, "still up" in decoded.text) == (deleted, not deleted)
