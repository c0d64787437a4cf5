"""The posts that a benchmark sends."""

import html
import json
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from itertools import count, islice
from pathlib import Path
from typing import Any

from tidegate import Moderator
from tidegate.settings import Source

_LONG_CHARS = 3_000


def read(file: Path | None) -> list[str]:
    """JSON Lines with `text`, or else lines of text."""
    lines = filter(bytes.strip, (file or files("tidegate.demo").joinpath("feed.jsonl")).read_bytes().split(b"\n"))
    return [line.decode() if file and file.suffix == ".txt" else json.loads(line)["text"] for line in lines]


def distinct(texts: Sequence[str], size: int) -> Iterator[str]:
    """A text that comes round again has a number added, so that no cache of verdicts can know it."""
    return islice((f"{text} {turn}" if turn else text for turn in count() for text in texts), size)


def _long(texts: Sequence[str]) -> list[str]:
    whole = " ".join(texts)
    return [whole[at : at + _LONG_CHARS] for at in range(0, len(whole), _LONG_CHARS)]


def _hateful(texts: Sequence[str]) -> list[str]:
    return [text for text, verdict in zip(texts, Moderator.load().moderate(texts), strict=True) if verdict.alert]


KINDS: dict[str, Callable[[Sequence[str]], Sequence[str]]] = {
    "all": lambda texts: texts,
    "short": lambda texts: [text for text in texts if len(text) < 40],
    "long": _long,
    "non-ascii": lambda texts: [text for text in texts if not text.isascii()],
    "hateful": _hateful,
}

SHAPES: dict[Source, Callable[[str, str], Any]] = {
    "plain": lambda post_id, text: {"id": post_id, "text": text},
    "bluesky": lambda post_id, text: {
        "did": "did:plc:a",
        "kind": "commit",
        "commit": {
            "operation": "create",
            "collection": "app.bsky.feed.post",
            "rkey": post_id,
            "record": {"text": text},
        },
    },
    "mastodon": lambda post_id, text: {
        "event": "update",
        "payload": json.dumps({"id": post_id, "visibility": "public", "content": f"<p>{html.escape(text)}</p>"}),
    },
    "x": lambda post_id, text: {"data": {"id": post_id, "text": text, "edit_history_tweet_ids": [post_id]}},
    "reddit": lambda post_id, text: {"kind": "t1", "data": {"name": post_id, "author": "a", "body": text}},
    "debezium": lambda post_id, text: {"op": "c", "after": {"id": post_id, "text": text}},
}
