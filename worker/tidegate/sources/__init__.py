"""One small decoder per wire format. A new format is a new module and a line in `DECODERS`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tidegate.errors import RecordError
from tidegate.post import Post, Verdict
from tidegate.settings import Source, SourceSettings
from tidegate.sources import bluesky, debezium, mastodon, plain, reddit, x
from tidegate.sources.record import Json, Skip, deletion, identifier, invalid, kind_of, parse

__all__ = ["DECODERS", "Decoded", "Skip", "conclude", "decode_json", "decode_record", "texts_of"]

Decoded = Post | Skip | RecordError

DECODERS: dict[Source, Callable[[Json, SourceSettings], Post | Skip]] = {
    "plain": plain.decode,
    "bluesky": bluesky.decode,
    "mastodon": mastodon.decode,
    "x": x.decode,
    "reddit": reddit.decode,
    "debezium": debezium.decode,
}


def decode_json(record: Any, settings: SourceSettings) -> Decoded:
    """Never raises: a bad record's error is its result."""
    if record is None and settings.source == "debezium":
        return Skip("tombstone")
    if not isinstance(record, dict):
        return invalid(f"the record is {kind_of(record)}, not an object")
    try:
        return DECODERS[settings.source](record, settings)
    except RecordError as error:
        return error.with_traceback(None)


def decode_record(key: bytes | None, value: bytes | None, settings: SourceSettings) -> Decoded:
    """A Kafka record. A null value deletes the post that its key names. Never raises."""
    try:
        if value is not None:
            return decode_json(parse(value), settings)
        # Debezium's tombstone follows a delete event that has already said so.
        if not key or settings.source == "debezium":
            return Skip("tombstone")
        return deletion(identifier(key.decode(errors="surrogateescape"), "the tombstone's key"))
    except RecordError as error:
        return error.with_traceback(None)


def texts_of(records: Iterable[Decoded]) -> list[str]:
    """What to give the moderator: one text for each record that is a post."""
    return [record.text for record in records if isinstance(record, Post)]


def conclude(
    records: Iterable[Decoded], outcomes: Iterable[Verdict | RecordError]
) -> Iterator[Verdict | Skip | RecordError]:
    """How each record ends, given the moderator's outcomes for `texts_of` them."""
    remaining = iter(outcomes)
    for record in records:
        if not isinstance(record, Post):
            yield record
            continue
        outcome = next(remaining)
        # A harmless part says nothing of the whole, and its label would overwrite the whole's.
        if record.partial and isinstance(outcome, Verdict) and not (outcome.alert or outcome.label == "hate"):
            yield Skip("unchanged")
        else:
            yield outcome
