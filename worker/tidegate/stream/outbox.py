"""Writes messages to Kafka in the order given, and says when they are acknowledged."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from aiokafka import AIOKafkaProducer, errors

from tidegate import metrics
from tidegate.errors import BrokerError
from tidegate.stream.records import BATCH_BYTES, Message, partition_of
from tidegate.stream.transport import retry_for_ever

_GONE_AFTER_S = 5
_DELIVER_TIME = metrics.STEP.labels("deliver")
_ADVICE = {
    errors.MessageSizeTooLargeError: f"Raise its max.message.bytes to {2 * BATCH_BYTES} or more.",
    errors.TopicAuthorizationFailedError: "Grant this user the right to write to it.",
}


class Outbox:
    """One round of writes is in flight at a time, and takes all that waits. So no later message can pass
    an earlier one that is being retried or was refused."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._producer = AIOKafkaProducer(
            **options, enable_idempotence=True, compression_type="lz4", max_batch_size=BATCH_BYTES
        )
        retry_for_ever(self._producer)
        self._waiting: list[Message] = []
        self._acknowledged: asyncio.Future[None] = asyncio.Future()
        self._wake = asyncio.Event()
        self._sending_since: float | None = None

    def put(self, messages: Sequence[Message]) -> asyncio.Future[None]:
        """Never blocks, so the caller must bound what it puts. If `run` fails, the future stays pending."""
        self._waiting += messages
        self._wake.set()
        return asyncio.shield(self._acknowledged)

    def busy_s(self) -> float:
        """How long the round in flight has taken. The producer retries for ever, so health watches this."""
        since = self._sending_since
        return 0 if since is None else time.monotonic() - since

    async def start(self, topics: Sequence[str]) -> None:
        """Looks the topics up now, so that the first alert does not hold up its round."""
        await self._producer.start()
        for topic in topics:
            self._producer.client.add_topic(topic)

    async def run(self) -> None:
        """Raises `BrokerError` when Kafka refuses a write."""
        while await self._wake.wait():
            self._wake.clear()
            messages, acknowledged = self._waiting, self._acknowledged
            self._waiting, self._acknowledged = [], asyncio.Future()
            self._sending_since = time.monotonic()
            by_topic = defaultdict(list)
            for message in messages:
                by_topic[message[0]].append(message)
            await asyncio.gather(*(self._send_topic(*entry) for entry in by_topic.items()))
            _DELIVER_TIME.observe(self.busy_s())
            self._sending_since = None
            acknowledged.set_result(None)

    async def _send_topic(self, topic: str, messages: list[Message]) -> None:
        try:
            count = len(await self._producer.partitions_for(topic))
            by_partition = defaultdict(list)
            for message in messages:
                by_partition[partition_of(message[1], count)].append(message)
            sending = asyncio.gather(*(self._send_partition(topic, *entry) for entry in by_partition.items()))
            while not (await asyncio.wait([sending], timeout=_GONE_AFTER_S))[0]:
                if self._producer.client.cluster.partitions_for_topic(topic) is None:
                    raise errors.UnknownTopicOrPartitionError
            sending.result()
        except errors.KafkaError as error:
            advice = _ADVICE.get(type(error), "Check that it exists, with `tidegate topics`.")
            raise BrokerError(f"Kafka refused a write to {topic} ({type(error).__name__}). {advice}") from None

    async def _send_partition(self, topic: str, partition: int, messages: list[Message]) -> None:
        sent = 0
        while sent < len(messages):
            # A batch always takes its first message, whatever the size.
            batch = self._producer.create_batch()
            while sent < len(messages) and batch.append(timestamp=None, key=messages[sent][1], value=messages[sent][2]):
                sent += 1
            await (await self._producer.send_batch(batch, topic, partition=partition))
