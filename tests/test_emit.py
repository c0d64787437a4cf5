import json

import pytest

from tests.helpers import HATE, KIND, POLICY
from tidegate import emit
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
