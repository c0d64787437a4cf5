"""`tidegate demo`: a broker in memory, a sample feed, the real worker, and a view of what comes out."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count, islice

from confluent_kafka import Consumer, Producer, TopicPartition
from rich.console import Console
from rich.live import Live

from tidegate.demo import sample
from tidegate.demo.view import View
from tidegate.errors import TidegateError
from tidegate.settings import KafkaSettings, ModelSettings
from tidegate.stream.embedded import embedded_broker

_TOPICS = KafkaSettings()
_START_S = 60
_DRAIN_S = 5


def show(settings: ModelSettings, seconds: float | None, rate: int, port: int) -> None:
    view, console = View(), Console()
    with (
        embedded_broker() as address,
        _command(settings, address, "run") as worker,
        _command(settings, address, "serve", "--port", str(port)) as server,
        closing(_Feed(address, view)) as feed,
    ):
        with suppress(KeyboardInterrupt):
            with console.status("Starting the worker"):
                feed.publish(1)
                feed.await_labels(worker, _START_S)
                served_at = server.stdout.readline().decode().strip() if server.stdout else ""
            if not served_at:
                raise TidegateError("The demo's console did not start.")
            console.print(f"The console is at {served_at}", highlight=False)
            view.start()
            with Live(view, console=console, auto_refresh=False, transient=True) as live:
                shown_at = 0.0
                while seconds is None or view.elapsed_s < seconds:
                    feed.publish(int(view.elapsed_s * rate) + 1 - view.sent)
                    feed.collect(worker)
                    if view.elapsed_s - shown_at > 0.25:
                        shown_at = view.elapsed_s
                        live.refresh()
            feed.await_labels(worker, _DRAIN_S)
        console.print(view)


@contextmanager
def _command(settings: ModelSettings, address: str, *arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Only the model's settings reach it: the others may describe a real cluster."""
    chosen = settings.model_dump(include=set(ModelSettings.model_fields) - {"trusted_authors"}, exclude_none=True)
    chosen["target_thresholds"] = ",".join(f"{key}={bar}" for key, bar in chosen.get("target_thresholds", {}).items())
    chosen |= {"brokers": address, "log_level": "warning"}
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("TIDEGATE_")}
    environment |= {f"TIDEGATE_{name.upper()}": str(value) for name, value in chosen.items()}
    command = [sys.executable, "-m", "tidegate", *arguments]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


class _Feed:
    def __init__(self, address: str, view: View) -> None:
        client = {"bootstrap.servers": address, "log_level": 0}
        self._texts = sample.texts()
        self._ids = map(str, count(1))
        self._view = view
        self._producer = Producer(client | {"linger.ms": 0})
        # The embedded broker holds an empty fetch for its whole wait.
        self._consumer = Consumer(client | {"group.id": "demo-view", "fetch.wait.max.ms": 5})
        self._consumer.assign(
            [
                TopicPartition(topic, partition, 0)
                for topic in (_TOPICS.labels_topic, _TOPICS.alerts_topic)
                for partition in self._producer.list_topics(topic, 10).topics[topic].partitions
            ]
        )

    def publish(self, posts: int) -> None:
        for post_id in islice(self._ids, max(posts, 0)):
            self._view.on_sent(post_id)
            self._producer.produce(_TOPICS.topic, json.dumps({"id": post_id, "text": next(self._texts)}), post_id)

    def collect(self, worker: "subprocess.Popen[bytes]") -> None:
        self._producer.poll(0)
        if worker.poll() is not None:
            raise TidegateError("The demo's worker has ended.")
        for message in self._consumer.consume(1_000, 0.005):
            if not message.error():
                self._view.on_event(json.loads(message.value() or b""))

    def await_labels(self, worker: "subprocess.Popen[bytes]", patience_s: float) -> None:
        deadline = time.monotonic() + patience_s
        while self._view.waiting and time.monotonic() < deadline:
            self.collect(worker)

    def close(self) -> None:
        self._consumer.close()
