"""Debezium's change events. The field mapping in the settings names the columns."""

from tidegate.post import Post
from tidegate.settings import SourceSettings
from tidegate.sources import plain
from tidegate.sources.record import NOT_A_POST, Json, Skip, at, child, deletion, identifier, invalid

# Stands for a long column that an update left unchanged.
_UNAVAILABLE = "__debezium_unavailable_value"


def decode(record: Json, settings: SourceSettings) -> Post | Skip:
    if "op" not in record and "payload" in record:
        if record["payload"] is None:
            return Skip("tombstone")
        record = child(record, "payload")
    operation = record.get("op")
    if operation in ("t", "m"):
        return NOT_A_POST
    if operation == "d":
        before = child(record, "before")
        post_id = identifier(at(before, settings.id_field), f"before.{settings.id_field}")
        return deletion(post_id, at(before, settings.revision_field), at(before, settings.author_field))
    if operation not in ("c", "u", "r"):
        raise invalid("op is missing, or is not one of c, u, d, r, t and m")
    post = plain.decode(child(record, "after"), settings)
    fields = {name: text for name, text in post.fields.items() if text != _UNAVAILABLE}
    if len(fields) == len(post.fields):
        return post
    return post._replace(fields=fields, partial=True) if fields else Skip("unchanged")
