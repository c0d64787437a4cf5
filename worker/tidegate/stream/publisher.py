"""A producer for commands: it keeps order, bounds its memory, and fails loudly."""

from collections import deque
from types import TracebackType
from typing import Any, Self

from kafka import KafkaProducer
from kafka.errors import KafkaError

from tidegate.errors import BrokerError
from tidegate.events import MAX_RECORD_BYTES
from tidegate.stream.cluster import Cluster
from tidegate.stream.records import BATCH_BYTES

_MAX_UNACKNOWLEDGED = 20_000
_MAX_UNACKNOWLEDGED_BYTES = 16_000_000


class Publisher:
    """Leaving its `with` block waits until Kafka has every record. Raises `BrokerError` if one is refused."""

    def __init__(self, cluster: Cluster) -> None:
        self._producer = KafkaProducer(
            **cluster.kafka_python,
            enable_idempotence=True,
            allow_auto_create_topics=cluster.embedded,
            compression_type="lz4",
            batch_size=BATCH_BYTES,
            linger_ms=5,
            max_request_size=2 * MAX_RECORD_BYTES,
            delivery_timeout_ms=60_000,
        )
        self._pending: deque[tuple[Any, str, int]] = deque()
        self._pending_bytes = 0

    def send(self, topic: str, key: bytes | None, value: bytes | None) -> None:
        size = len(value or b"")
        try:
            self._pending.append((self._producer.send(topic, key=key, value=value), topic, size))
        except KafkaError as error:
            raise _refused(topic, error) from None
        self._pending_bytes += size
        while self._pending and (
            self._pending[0][0].is_done
            or len(self._pending) > _MAX_UNACKNOWLEDGED
            or self._pending_bytes > _MAX_UNACKNOWLEDGED_BYTES
        ):
            self._await_oldest()

    def flush(self) -> None:
        while self._pending:
            self._await_oldest()

    def _await_oldest(self) -> None:
        future, topic, size = self._pending.popleft()
        self._pending_bytes -= size
        try:
            future.get()
        except KafkaError as error:
            raise _refused(topic, error) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        try:
            if not isinstance(error, BrokerError):
                self.flush()
        finally:
            self._producer.close(timeout=1)


def _refused(topic: str, error: KafkaError) -> BrokerError:
    return BrokerError(
        f"Kafka did not take a record for {topic} ({type(error).__name__}). Check that Kafka is up, this user's "
        "rights, and the topic's max.message.bytes."
    )
