"""What every decoder shares: reading paths out of JSON, and making a checked `Post`."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from tidegate.errors import RecordError
from tidegate.events import MAX_ID_CHARS, MAX_POST_CHARS, MAX_RECORD_BYTES, MAX_TEXT_FIELDS
from tidegate.post import Post

Json = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")
_KINDS = {dict: "an object", list: "an array", str: "a string", bool: "true or false", type(None): "null"}


class Skip(NamedTuple):
    """A sound record that holds nothing to score."""

    reason: str


NOT_A_POST = Skip("not_a_post")


def invalid(detail: str) -> RecordError:
    return RecordError("invalid_post", detail)


def kind_of(value: Any) -> str:
    return _KINDS.get(type(value), "a number")


def parse(data: bytes | str) -> Any:
    """Uses the standard library's parser: faster ones refuse the lone surrogates that cut-off emoji leave."""
    if len(data) > MAX_RECORD_BYTES:
        raise RecordError("too_large", f"the record is over {MAX_RECORD_BYTES:,} bytes")
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        raise RecordError("invalid_json", f"not JSON: {error.msg} at character {error.pos}") from None
    except UnicodeDecodeError as error:
        raise RecordError("invalid_json", f"not UTF-8 at byte {error.start}") from None
    except RecursionError:
        raise RecordError("invalid_json", "the JSON is nested too deeply") from None
    except ValueError:
        raise RecordError("invalid_json", "a number has too many digits") from None


def parse_or_none(data: bytes | None) -> Any:
    with suppress(RecordError):
        return parse(data or b"")


def child(record: Json, key: str) -> Json:
    value = record.get(key)
    if not isinstance(value, dict):
        raise invalid(f"{key} is {kind_of(value)}, not an object" if key in record else f"{key} is missing")
    return value


def at(record: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    if "." not in path:
        return record.get(path) if isinstance(record, dict) else None
    for key in path.split("."):
        record = record.get(key) if isinstance(record, dict) else None
    return record


def texts(record: Any, *paths: str) -> Iterator[tuple[str, Any]]:
    """Each value at these paths, with its name. `images[].alt` gives `images[0].alt` and the rest."""
    for path in paths:
        head, fans_out, rest = path.partition("[]")
        value = at(record, head) if head else record
        if not fans_out:
            yield path, value
        elif isinstance(value, list):
            for index, item in enumerate(value):
                for name, text in texts(item, rest.removeprefix(".")):
                    yield f"{head}[{index}].{name}".removesuffix("."), text
        elif value is not None:
            raise invalid(f"{head} is {kind_of(value)}, not an array")


def identifier(value: Any, name: str) -> str:
    if type(value) is int:
        value = str(value)
    if value is None or value == "":
        raise invalid(f"{name} is missing")
    if not isinstance(value, str):
        raise invalid(f"{name} is {kind_of(value)}, not a string or a whole number")
    if len(value) > MAX_ID_CHARS or (not value.isascii() and _SURROGATE.search(value)):
        raise invalid(f"{name} is not valid text of at most {MAX_ID_CHARS:,} characters")
    return value


def _optional(value: Any, name: str) -> str | None:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return None if value is None or value == "" else identifier(value, name)


def post(
    post_id: str,
    named_texts: Iterable[tuple[str, Any]],
    revision: Any = None,
    author: Any = None,
    thread: Any = None,
    created: Any = None,
) -> Post:
    fields: dict[str, str] = {}
    chars = -1
    for name, text in named_texts:
        if text is None or text == "":
            continue
        if not isinstance(text, str):
            raise invalid(f"{name} is {kind_of(text)}, not a string")
        chars += len(text) + 1
        if chars > MAX_POST_CHARS or len(fields) == MAX_TEXT_FIELDS:
            limits = f"{MAX_POST_CHARS:,} characters or {MAX_TEXT_FIELDS:,} text fields"
            raise RecordError("too_large", f"the post has over {limits}")
        # One code point for another, so that offsets hold and the text can be written as UTF-8.
        fields[name] = text if text.isascii() else _SURROGATE.sub("\ufffd", text)
    return Post(
        post_id,
        fields,
        _optional(revision, "the revision"),
        _optional(author, "the author"),
        False,
        False,
        None,
        thread,
        created,
    )


def deletion(post_id: str, revision: Any = None, author: Any = None) -> Post:
    return post(post_id, (), revision, author)._replace(deleted=True)
