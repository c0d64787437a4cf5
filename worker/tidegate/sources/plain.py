"""`{"id", "text"}`, or any other JSON object through the field mapping in the settings."""

from functools import cache
from typing import Any

from tidegate.post import Post
from tidegate.settings import SourceSettings
from tidegate.sources.record import Json, at, deletion, identifier, invalid, kind_of, post, texts


def decode(record: Json, settings: SourceSettings) -> Post:
    post_id = identifier(at(record, settings.id_field), settings.id_field)
    revision, author = at(record, settings.revision_field), at(record, settings.author_field)
    deleted = at(record, settings.deleted_field)
    if deleted not in (None, True, False):
        raise invalid(f"{settings.deleted_field} is {kind_of(deleted)}, not true or false")
    if deleted:
        return deletion(post_id, revision, author)
    paths = _paths(settings.text_field)
    thread, created = at(record, settings.thread_field), at(record, settings.time_field)
    decoded = post(post_id, texts(record, *paths), revision, author, thread, created)
    # Null text is an empty post. No such key at all means a wrong mapping, which must not pass for one.
    if not decoded.fields and not any(_holds(record, path) for path in paths):
        raise invalid(f"{settings.text_field} is missing")
    return decoded


@cache
def _paths(text_field: str) -> list[str]:
    return [path.strip() for path in text_field.split(",")]


def _holds(record: Json, path: str) -> bool:
    parent, _, key = path.partition("[]")[0].rpartition(".")
    holder: Any = at(record, parent) if parent else record
    return isinstance(holder, dict) and key in holder
