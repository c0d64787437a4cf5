"""Kafka records on their way in, and messages on their way out."""

from typing import NamedTuple, Protocol

from aiokafka.partitioner import murmur2

from tidegate.sources import Decoded

BATCH_BYTES = 65_536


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
