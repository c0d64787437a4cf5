"""Mastodon's streaming API and its webhooks."""

from tidegate.draft import Draft
from tidegate.post import Post
from tidegate.settings import SourceSettings
from tidegate.sources.markup import strip_html
from tidegate.sources.record import (
    NOT_A_POST,
    Json,
    Skip,
    at,
    deletion,
    identifier,
    invalid,
    parse,
    post,
    texts,
)

# The stream's `update` is a new post, not an edit.
_STATUS_EVENTS = ("update", "status.update", "status.created", "status.updated")


def decode(record: Json, settings: SourceSettings) -> Post | Skip:
    event = identifier(record.get("event"), "event")
    status = record.get("object", record.get("payload"))
    if event == "delete":
        return deletion(identifier(status, "payload"))
    if event not in _STATUS_EVENTS:
        return NOT_A_POST
    if isinstance(status, str):
        status = parse(status)
    # A boost is scored as the post that it carries, so the booster is not taken for its author.
    status = at(status, "reblog") or status
    post_id, content = identifier(at(status, "id"), "the status's id"), at(status, "content")
    if not isinstance(content, str):
        raise invalid("the status has no content")
    if at(status, "visibility") not in ("public", "unlisted") and not settings.score_private:
        return Skip("private")
    fields = [
        *texts(status, "spoiler_text"),
        ("content", strip_html(Draft(content)).text),
        *texts(status, "poll.options[].title", "media_attachments[].description"),
    ]
    paths = ("edited_at", "account.id", "in_reply_to_id", "created_at")
    decoded = post(post_id, fields, *(at(status, path) for path in paths))
    return decoded._replace(html={"content": content})
