"""Builds events as plain dictionaries: a pydantic object per post would cost more than the gate does.

Tests hold each against its model in `events`.
"""

import time
from base64 import b64encode
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from hashlib import blake2b
from typing import Any

import orjson

from tidegate import times
from tidegate.draft import TracedDraft
from tidegate.errors import RecordError
from tidegate.events import MAX_ALERT_CHARS, MAX_DEAD_BYTES, MAX_SPANS, SCHEMA_VERSION
from tidegate.policy import Policy
from tidegate.post import Post, Verdict
from tidegate.sources.markup import strip_html

Event = dict[str, Any]

_DELETED = Verdict("deleted")


def now() -> str:
    return times.stamp(time.time())


def label(post: Post, verdict: Verdict, model: str, policy: Policy, source: Event | None, at: str) -> Event:
    if post.deleted:
        verdict = _DELETED
    identity = orjson.dumps((post.id, post.revision, None if post.deleted else post.fields, model, policy.id))
    return {
        "schema_version": SCHEMA_VERSION,
        "event_id": blake2b(identity, digest_size=16).hexdigest(),
        "post_id": post.id,
        "revision": post.revision,
        "author_id": post.author_id,
        "status": verdict.status,
        "label": verdict.label,
        "scores": verdict.scores,
        "alert": verdict.alert and post.author_id not in policy.trusted_authors,
        "targets": verdict.targets,
        "spans": _spans_by_field(post, verdict) if verdict.spans else (),
        "stage": verdict.stage,
        "model": model,
        "policy": policy.id,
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


def spans_in_text(post: Post, spans: Sequence[Event]) -> Iterator[tuple[int, int]]:
    """An event's spans as ranges of the post's whole text."""
    base = 0
    for field, text in post.fields.items():
        ranges = [(span["start"], span["end"]) for span in spans if span["field"] == field]
        if ranges and post.html and field in post.html:
            draft = strip_html(TracedDraft(post.html[field]))
            origin = partial(_origin, draft)
            ranges = [tuple(bisect_left(range(len(text)), edge, key=origin) for edge in span) for span in ranges]
        yield from ((base + start, base + end) for start, end in ranges)
        base += len(text) + 1


def _origin(draft: TracedDraft, at: int) -> int:
    return draft.original_range(at, at + 1)[0]


def alert(event: Event, post: Post, verdict: Verdict, policy: Policy, received_s: float) -> Event:
    hateful = verdict.scores and policy.alerts_for_hate(verdict.scores, verdict.targets)
    context = {
        "alerted_for": "hate" if hateful else "offensive",
        "thread_id": post.thread_id,
        "posted_at": times.stamp(post.time_s(received_s)),
    }
    return event | excerpt(post.text, verdict.spans) | context


def excerpt(text: str, spans: Sequence[tuple[int, int]]) -> Event:
    """Of a long text, the part around the first span."""
    focus = spans[0][0] if spans else 0
    start = max(0, min(focus - MAX_ALERT_CHARS // 4, len(text) - MAX_ALERT_CHARS))
    shown = text[start : start + MAX_ALERT_CHARS]
    moved = [(first - start, min(end - start, len(shown))) for first, end in spans if first - start < len(shown)]
    return {"text": shown, "text_start": start, "truncated": len(shown) < len(text), "text_spans": moved}


def dead_letter(error: RecordError, key: bytes | None, value: bytes | None, source: Event, at: str) -> Event:
    return {
        "schema_version": SCHEMA_VERSION,
        "event_id": blake2b(orjson.dumps(source) + (value or b""), digest_size=16).hexdigest(),
        "reason": error.reason,
        "detail": str(error),
        "source": source,
        "key_base64": _head(key),
        "value_base64": _head(value),
        "truncated": max(len(key or b""), len(value or b"")) > MAX_DEAD_BYTES,
        "failed_at": at,
    }


def _head(data: bytes | None) -> str | None:
    return None if data is None else b64encode(data[:MAX_DEAD_BYTES]).decode()
