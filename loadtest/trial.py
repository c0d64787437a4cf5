"""One worker under one load. Posts arrive on a fixed schedule, whether or not the worker keeps up."""

import math
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
from confluent_kafka import Consumer, Producer, TopicPartition

from loadtest.broker import create_topics
from loadtest.posts import SHAPES, distinct
from loadtest.process import Measured, measured
from tidegate.settings import Source

Command = Callable[[str, str], Sequence[str]]
"""From the broker's address and a topic."""

_PARTITIONS = 4
_WARM_UP_POSTS = 64
_START_S = 180
_SETTLE_S = 4
_SAMPLE_S = 0.05


@dataclass(frozen=True)
class Result:
    sent: int
    labelled: int
    posts_per_s: float
    posts_per_cpu_s: float
    p50_ms: float
    p99_ms: float
    peak_mb: float


class Trial:
    def __init__(self, brokers: str) -> None:
        self._brokers = brokers
        self._warm = 0
        self.topic = f"load-{uuid.uuid4().hex[:8]}"
        client = {"bootstrap.servers": brokers, "log_level": 0}
        # The broker stamps each label as it stores it, so nothing needs to read them while the trial runs.
        names = [self.topic + ending for ending in ("", ".labels", ".alerts", ".dead", ".incidents")]
        create_topics(brokers, {name: {"message.timestamp.type": "LogAppendTime"} for name in names}, _PARTITIONS)
        self._producer = Producer(
            client | {"linger.ms": 0, "enable.idempotence": True, "queue.buffering.max.messages": 0}
        )
        self._reader = Consumer(client | {"group.id": "reader"})
        self._labels = [TopicPartition(names[1], partition, 0) for partition in range(_PARTITIONS)]

    def run(
        self, command: Command, texts: Sequence[str], count: int, rate: float, limit_s: float, cores: int
    ) -> Result:
        """Ends when `count` posts are labelled, or at `limit_s`."""
        with closing(self._reader), measured(command(self._brokers, self.topic), cores) as worker:
            self.warm_up(worker)
            return self._measure(worker, list(distinct(texts, count)), rate, limit_s)

    def fill(self, texts: Iterable[str], source: Source = "plain") -> None:
        for number, text in enumerate(texts):
            self.send(str(number), text, source)
        self._producer.flush()

    def await_labels(self, worker: Measured, count: int, patience_s: float = math.inf) -> None:
        while self._labelled(worker) < count:
            if time.time() - worker.started > patience_s:
                raise ChildProcessError("The worker did not start.")
            time.sleep(_SAMPLE_S)
        worker.check()

    def warm_up(self, worker: Measured) -> None:
        """Until each worker that there will be has joined, and has had some posts."""
        sent = 0
        while sent < 2 * _WARM_UP_POSTS or time.time() - worker.started < _SETTLE_S * len(worker.process.children()):
            for number in range(sent, sent := sent + _WARM_UP_POSTS):
                self.send(f"warm-{number}", "Warming up 🌊 #goodday " * (number % 8 + 1))
            self.await_labels(worker, sent, _START_S)
        self._warm = sent

    def _measure(self, worker: Measured, texts: Sequence[str], rate: float, limit_s: float) -> Result:
        started, cpu_s, count = time.time(), worker.cpu_s, len(texts)
        sent = labelled = 0
        sampled = started
        while labelled < count and (now := time.time()) < started + limit_s:
            for number in range(sent, sent := min(count, int((now - started) * rate) + 1)):
                self.send(str(number), texts[number])
            if now - sampled > _SAMPLE_S:
                worker.check()
                sampled = now
                labelled = self._labelled(worker) - self._warm if sent == count else 0
            time.sleep(max(0.001, started + sent / rate - time.time()) if sent < count else _SAMPLE_S)
        worker.check()
        ended, cpu_s = time.time(), worker.cpu_s - cpu_s
        stored = {number: at for number, at in self._read_labels(worker).items() if at <= ended}
        # From when a post was due, so that a slow generator cannot flatter the worker. Stamps are whole ms.
        waits_ms = [1000 * (at - started - number / rate) + 0.5 for number, at in stored.items()]
        p50, p99 = np.quantile(waits_ms or [np.nan], [0.5, 0.99]).tolist()
        elapsed_s = max(stored.values(), default=ended) - started
        return Result(sent, len(stored), len(stored) / elapsed_s, len(stored) / cpu_s, p50, p99, worker.peak_mb)

    def send(self, post_id: str, text: str, source: Source = "plain") -> None:
        self._producer.produce(self.topic, orjson.dumps(SHAPES[source](post_id, text)), post_id)
        self._producer.poll(0)

    def incidents(self) -> list[tuple[float, Any]]:
        """Each event, with when it was stored."""
        places = [TopicPartition(f"{self.topic}.incidents", partition, 0) for partition in range(_PARTITIONS)]
        self._reader.assign(places)
        return [
            (each.timestamp()[1] / 1000, orjson.loads(each.value() or b"")) for each in self._reader.consume(100, 3)
        ]

    def _labelled(self, worker: Measured) -> int:
        worker.check()
        return sum(self._reader.get_watermark_offsets(place, 30)[1] for place in self._labels)

    def _read_labels(self, worker: Measured) -> dict[int, float]:
        """When each post's label was stored."""
        left, stored = self._labelled(worker), {}
        self._reader.assign(self._labels)
        while left > 0:
            messages = self._reader.consume(min(left, 10_000), 1)
            left -= len(messages)
            for message in messages:
                if (key := message.key() or b"").isdigit():
                    stored[int(key)] = message.timestamp()[1] / 1000
        return stored
