"""One worker under one load. Posts arrive on a fixed schedule, whether or not the worker keeps up."""

import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
import psutil
from confluent_kafka import Consumer, Producer, TopicPartition

from loadtest.broker import create_topics

Command = Callable[[str, str], Sequence[str]]
"""From the broker's address and a topic."""

_PARTITIONS = 4
_WARM_UP_POSTS = 64
_START_S = 180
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
        self._topic = f"load-{uuid.uuid4().hex[:8]}"
        client = {"bootstrap.servers": brokers, "log_level": 0}
        # The broker stamps each label as it stores it, so nothing needs to read them while the trial runs.
        names = [self._topic + ending for ending in ("", ".labels", ".alerts", ".dead")]
        create_topics(brokers, {name: {"message.timestamp.type": "LogAppendTime"} for name in names}, _PARTITIONS)
        self._producer = Producer(
            client | {"linger.ms": 0, "enable.idempotence": True, "queue.buffering.max.messages": 0}
        )
        self._reader = Consumer(client | {"group.id": "reader"})
        self._labels = [TopicPartition(names[1], partition, 0) for partition in range(_PARTITIONS)]

    def run(self, command: Command, texts: Sequence[str], count: int, rate: float, limit_s: float) -> Result:
        """Ends when `count` posts are labelled, or at `limit_s`. Texts repeat if there are too few."""
        with self._worker(command) as (worker, _):
            self._warm_up(worker)
            return self._measure(worker, texts, count, rate, limit_s)

    def drain(self, command: Command, texts: Sequence[str], count: int) -> tuple[float, str]:
        """Starts the worker on a backlog. Returns its peak memory in MB, and its log."""
        for number in range(count):
            self._send(str(number), texts[number % len(texts)])
        self._producer.flush()
        peak = 0
        with self._worker(command) as (worker, log):
            while self._labelled(worker) < count:
                peak = max(peak, worker.memory_info().rss)
                time.sleep(0.25)
            return peak / 1e6, log.read_text()

    @contextmanager
    def _worker(self, command: Command) -> Iterator[tuple[psutil.Popen, Path]]:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("TIDEGATE_")}
        environment |= {"TOKENIZERS_PARALLELISM": "false"}
        with tempfile.NamedTemporaryFile() as log:
            worker = psutil.Popen(command(self._brokers, self._topic), env=environment, stdout=log, stderr=log)
            try:
                yield worker, Path(log.name)
            except ChildProcessError as error:
                raise SystemExit(f"{error}\n{Path(log.name).read_text()[-3000:]}") from None
            finally:
                if worker.poll() is None:
                    worker.kill()
                worker.wait()
                self._reader.close()

    def _warm_up(self, worker: psutil.Popen) -> None:
        for number in range(_WARM_UP_POSTS):
            self._send(f"warm-{number}", "Warming up " * (number % 8 + 1))
        deadline = time.monotonic() + _START_S
        while self._labelled(worker) < _WARM_UP_POSTS:
            if time.monotonic() > deadline:
                raise ChildProcessError("The worker did not start.")
            time.sleep(0.2)

    def _measure(self, worker: psutil.Popen, texts: Sequence[str], count: int, rate: float, limit_s: float) -> Result:
        started, cpu_s = time.time(), sum(worker.cpu_times()[:2])
        sent = labelled = peak = 0
        sampled = started
        while labelled < count and (now := time.time()) < started + limit_s:
            for number in range(sent, sent := min(count, int((now - started) * rate) + 1)):
                self._send(str(number), texts[number % len(texts)])
            if now - sampled > _SAMPLE_S:
                sampled, peak = now, max(peak, worker.memory_info().rss)
                labelled = self._labelled(worker) - _WARM_UP_POSTS if sent == count else 0
            time.sleep(max(0.001, started + sent / rate - time.time()) if sent < count else _SAMPLE_S)
        ended, cpu_s = time.time(), sum(worker.cpu_times()[:2]) - cpu_s
        stored = {number: at for number, at in self._read_labels(worker).items() if at <= ended}
        # From when a post was due, so that a slow generator cannot flatter the worker. Stamps are whole ms.
        waits_ms = [1000 * (at - started - number / rate) + 0.5 for number, at in stored.items()]
        p50, p99 = np.quantile(waits_ms or [np.nan], [0.5, 0.99]).tolist()
        elapsed_s = max(stored.values(), default=ended) - started
        return Result(sent, len(stored), len(stored) / elapsed_s, len(stored) / cpu_s, p50, p99, peak / 1e6)

    def _send(self, post_id: str, text: str) -> None:
        self._producer.produce(self._topic, orjson.dumps({"id": post_id, "text": text}), post_id)
        self._producer.poll(0)

    def _labelled(self, worker: psutil.Popen) -> int:
        if worker.poll() is not None:
            raise ChildProcessError("The worker ended.")
        return sum(self._reader.get_watermark_offsets(place, 30)[1] for place in self._labels)

    def _read_labels(self, worker: psutil.Popen) -> dict[int, float]:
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
