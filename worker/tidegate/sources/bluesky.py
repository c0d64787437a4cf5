"""Bluesky's Jetstream: the first format, and the 2026 one that is flat under `payload`."""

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

COLLECTION = "app.bsky.feed.post"
# A link card's title is the linked page's, but the author can set it. Quoted posts are others' words.
_EMBED_TEXTS = ("images[].alt", "alt", "external.title", "external.description")
_TEXTS = (
    "text",
    "tags[]",
    *(f"{holder}.{path}" for holder in ("embed", "embed.media") for path in _EMBED_TEXTS),
)


def decode(record: Json, _: SourceSettings) -> Post | Skip:
    if "did" in record and "kind" in record:
        if record["kind"] != "commit":
            return NOT_A_POST
        did, commit = record["did"], child(record, "commit")
    elif "$type" in record:
        commit = child(record, "payload")
        if "operation" not in commit and not str(commit.get("$type")).endswith("#commit"):
            return NOT_A_POST
        did = commit.get("did")
    else:
        raise invalid("not a Jetstream event: it has neither did and kind, nor $type")
    if identifier(commit.get("collection"), "collection") != COLLECTION:
        return NOT_A_POST
    uri = identifier(f"at://{identifier(did, 'did')}/{COLLECTION}/{identifier(commit.get('rkey'), 'rkey')}", "the id")
    if commit.get("operation") == "delete":
        return deletion(uri, commit.get("rev"), did)
    body = child(commit, "record")
    fields = texts(body, *(_TEXTS if "embed" in body else _TEXTS[:2]))
    # The stream's own time, since `createdAt` is whatever the author says.
    created = record.get("time_us") or commit.get("time")
    return post(uri, fields, commit.get("rev"), did, at(body, "reply.root.uri"), created)


def cursor(record: object) -> int | None:
    """The stream's position at this event."""
    position = at(record, "time_us") or at(record, "payload.seq")
    return position if type(position) is int else None
