"""Builds events as plain dictionaries: a pydantic object per post would cost more than the gate does.

Tests hold each against its model in `events`.
"""

from base64 import b64encode
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any

import orjson

from tidegate.draft import TracedDraft
from tidegate.errors import RecordError
from tidegate.events import MAX_ALERT_CHARS, MAX_DEAD_BYTES, MAX_SPANS, SCHEMA_VERSION
from tidegate.post import Post, Verdict
from tidegate.sources.markup import strip_html

Event = dict[str, Any]

_DELETED = Verdict("deleted")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def label(post: Post, verdict: Verdict, model: str, policy: str, source: Event | None, at: str) -> Event:
    if post.deleted:
        verdict = _DELETED
    identity = orjson.dumps((post.id, post.revision, None if post.deleted else post.fields, model, policy))
    return {
        "schema_version": SCHEMA_VERSION,
        "event_id": blake2b(identity, digest_size=16).hexdigest(),
        "post_id": post.id,
        "revision": post.revision,
        "author_id": post.author_id,
        "status": verdict.status,
        "label": verdict.label,
        "scores": verdict.scores,
        "alert": verdict.alert,
        "targets": verdict.targets,
        "spans": _spans_by_field(post, verdict) if verdict.spans else (),
        "stage": verdict.stage,
        "model": model,
        "policy": policy,
        "source": source,
        "scored_at": at,
    }


def _spans_by_field(post: Post, verdict: Verdict) -> list[Event]:
    spans, base = [], 0
    for field, text in post.fields.items():
        clipped = ((max(start - base, 0), min(end - base, len(text))) for start, end in verdict.spans)
        ranges = [(start, end) for start, end in clipped if start < end]
        if ranges and post.html and field in post.html:
            draft = strip_html(TracedDraft(post.html[field]))
            ranges = [draft.original_range(start, end) for start, end in ranges]
        spans += [{"field": field, "start": start, "end": end} for start, end in ranges]
        base += len(text) + 1
    return spans[:MAX_SPANS]


def alert(event: Event, post: Post, verdict: Verdict) -> Event:
    text = post.text
    focus = verdict.spans[0][0] if verdict.spans else 0
    start = max(0, min(focus - MAX_ALERT_CHARS // 4, len(text) - MAX_ALERT_CHARS))
    shown = text[start : start + MAX_ALERT_CHARS]
    return event | {"text": shown, "text_start": start, "truncated": len(shown) < len(text)}


def dead_letter(error: RecordError, key: bytes | None, value: bytes | None, source: Event, at: str) -> Event:
    return {
        "schema_version": SCHEMA_VERSION,
        "event_id": blake2b(orjson.dumps(source) + (value or b""), digest_size=16).hexdigest(),
        "reason": error.reason,
        "detail": str(error),
        "source": source,
        "key_base64": _excerpt(key),
        "value_base64": _excerpt(value),
        "truncated": max(len(key or b""), len(value or b"")) > MAX_DEAD_BYTES,
        "failed_at": at,
    }


def _excerpt(data: bytes | None) -> str | None:
    return None if data is None else b64encode(data[:MAX_DEAD_BYTES]).decode()
