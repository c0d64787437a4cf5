"""Kafka records on their way in, and messages on their way out."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple, Protocol, TypeVar

from aiokafka.partitioner import murmur2
from pydantic import BaseModel, ValidationError

from tidegate.emit import Event
from tidegate.sources import Decoded

BATCH_BYTES = 65_536

Model = TypeVar("Model", bound=BaseModel)


class Record(Protocol):
    """A consumer record of either client library."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


class Item(NamedTuple):
    record: Record
    decoded: Decoded


Message = tuple[str, bytes, bytes]
"""Topic, key and value."""


def partition_of(key: bytes, partitions: int) -> int:
    """As Kafka's own clients choose it, so that topics with the same keys can be joined."""
    return int(murmur2(key) & 0x7FFFFFFF) % partitions


def source_of(record: Record) -> Event:
    return {"topic": record.topic, "partition": record.partition, "offset": record.offset}


def received_s(record: Record) -> float:
    """A producer may give no timestamp, or one from the future."""
    now = time.time()
    return min(record.timestamp / 1000, now) if record.timestamp > 0 else now


def parsed(model: type[Model], records: Iterable[Record]) -> Iterator[tuple[Record, Model]]:
    """Those that hold such an event. Another producer's record is passed over."""
    for record in records:
        with suppress(ValidationError):
            yield record, model.model_validate_json(record.value or b"")
