"""X's filtered stream (API v2). Each edit has a new id, and the first names the post."""

from collections.abc import Iterator
from typing import Any

from tidegate.post import Post
from tidegate.settings import SourceSettings
from tidegate.sources.record import (
    NOT_A_POST,
    Json,
    Skip,
    at,
    child,
    deletion,
    identifier,
    invalid,
    post,
    texts,
)

# `includes` also holds the media and polls of quoted posts, so each is matched to this post by its key.
_ATTACHMENTS = (
    ("media", "media_key", "media_keys", "alt_text"),
    ("polls", "id", "poll_ids", "options[].label"),
)


def decode(record: Json, _: SourceSettings) -> Post | Skip:
    if "errors" in record and "data" not in record:
        return NOT_A_POST
    data = child(record, "data")
    if "delete" in data:
        return deletion(identifier(at(data, "delete.tweet.id"), "delete.tweet.id"))
    revision = identifier(data.get("id"), "data.id")
    if "text" not in data:
        raise invalid("data.text is missing")
    first = next(texts(data, "edit_history_tweet_ids[]"), (None, revision))[1]
    fields = [*texts(data, "note_tweet.text" if at(data, "note_tweet.text") else "text"), *_attached(record)]
    context = map(data.get, ("author_id", "conversation_id", "created_at"))
    return post(identifier(first, "edit_history_tweet_ids"), fields, revision, *context)


def _attached(record: Json) -> Iterator[tuple[str, Any]]:
    for kind, key, listed_in, path in _ATTACHMENTS:
        own = {str(value) for _, value in texts(record, f"data.attachments.{listed_in}[]")}
        for holder, item in texts(record, f"includes.{kind}[]"):
            if str(at(item, key)) in own or at(record, "includes.tweets") is None:
                yield from ((f"{holder}.{name}", text) for name, text in texts(item, path))
