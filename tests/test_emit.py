import json

import pytest

from tests.helpers import HATE, KIND, POLICY
from tidegate import emit
from tidegate.events import AlertEvent
from tidegate.incidents.raid import Alert
from tidegate.policy import Policy
from tidegate.post import Post, Verdict
from tidegate.settings import SourceSettings
from tidegate.sources import decode_record

POST = Post("1", {"text": "a"}, "r1", "7")


def _event_id(post=POST, model="m", policy=POLICY, source=None, at="now"):
    return emit.label(post, Verdict("empty"), model, policy, source, at)["event_id"]


def test_event_id_ignores_where_and_when_a_post_was_read():
    assert _event_id() == _event_id(source={"topic": "t", "partition": 1, "offset": 2}, at="later")


def test_event_id_follows_id_revision_content_model_and_policy():
    changes = [{"id": "2"}, {"revision": "r2"}, {"fields": {"text": "b"}}, {"fields": {}}, {"deleted": True}]
    ids = [
        _event_id(),
        _event_id(model="n"),
        _event_id(policy=Policy(0.8, gate=True)),
        *(_event_id(POST._replace(**c)) for c in changes),
    ]
    assert len(set(ids)) == len(ids)


def _marked(moderator, record, source, originals):
    post = decode_record(None, json.dumps(record).encode(), SourceSettings(source=source))
    event = emit.label(post, moderator.moderate([post.text])[0], "m", POLICY, None, emit.now())
    return [(span["field"], originals[span["field"]][span["start"] : span["end"]]) for span in event["spans"]]


def test_spans_count_code_points_within_their_own_field(moderator):
    fields = {"title": "😀😀 Saturday", "selftext": f"😀 {HATE}"}
    marked = _marked(moderator, {"kind": "t3", "data": {"name": "t3_a", **fields}}, "reddit", fields)
    assert any(field == "selftext" and "vermin" in text.split() for field, text in marked)


@pytest.mark.parametrize("word", ["vermin", "ver<span>min</span>", "v&#101;rmin"])
def test_spans_of_html_point_into_the_html(moderator, word):
    content = f"<p>Tea &amp; cake.</p><p>{HATE.replace('vermin', word)}</p>"
    status = {"id": "1", "visibility": "public", "content": content}
    marked = _marked(moderator, {"event": "status.created", "object": status}, "mastodon", status)
    assert any(word.removesuffix("</span>") in text for _, text in marked)


def test_a_label_holds_no_text(moderator):
    for text in (HATE, KIND):
        event = emit.label(Post("1", {"text": text}), moderator.moderate([text])[0], "m", POLICY, None, emit.now())
        assert not [word for word in text.split() if len(word) > 4 and word in json.dumps(event)]


def test_an_alert_that_the_first_release_stored_opens_whole():
    stored = {
        "schema_version": 1,
        "event_id": "9f2c",
        "post_id": "42",
        "revision": None,
        "author_id": "7",
        "status": "scored",
        "label": "hate",
        "scores": {"normal": 0.02, "offensive": 0.05, "hate": 0.93},
        "alert": True,
        "targets": ["origin"],
        "spans": [{"field": "text", "start": 0, "end": 4}],
        "stage": "model",
        "model": "default@a195182f",
        "policy": "b71d04aa",
        "source": {"topic": "t", "partition": 3, "offset": 1},
        "scored_at": "2027-01-02T10:00:00Z",
        "text": "text",
        "text_start": 0,
        "truncated": False,
    }
    alert = AlertEvent.model_validate(stored)
    assert alert.model_dump(mode="json").items() >= stored.items()
    assert Alert.of(alert).keys == (("target", "origin"), ("author", "7"))
