"""A set of topics with real worker processes on it. The clients here are not those under test."""

import json
import os
import signal
import subprocess
import sys
import threading
import urllib.error
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import islice

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from prometheus_client.parser import text_string_to_metric_families

from loadtest.broker import create_topics, free_port
from tests.helpers import ROOT, TIDEGATE, json_lines, tidegate, until
from tests.stream.checker import check

PARTITIONS = 4
_NOT_OURS = {"APP_VERSION": "1.2.3", "BROKER_URL": "redis://127.0.0.1"}
_ENDINGS = ("", ".labels", ".alerts", ".dead", ".incidents", ".reviews")


def faulty(fault):
    return [sys.executable, str(ROOT / "tests" / "stream" / "faulty.py"), fault]


def done(futures):
    for future in futures.values():
        future.result()


class Worker:
    def __init__(self, command, log_file, variables=_NOT_OURS):
        self.port = free_port()
        self._log_file = log_file
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [*map(str, command), "--metrics-port", str(self.port)], stderr=log, env=os.environ | variables
            )

    def get(self, path):
        """The status and the body. The status is None while nothing listens."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://127.0.0.1:{self.port}{path}", timeout=30) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as reply:
            return reply.code, reply.read().decode()
        except OSError:
            return None, ""

    def ready(self):
        until(lambda: self.process.poll() is not None or self.get("/readyz")[0] == 200, "the worker is ready")
        assert self.process.poll() is None, self.log()
        return self

    def metric(self, name, **labels):
        assert self.process.poll() in (None, -9), self.log()
        samples = (
            sample for family in text_string_to_metric_families(self.get("/metrics")[1]) for sample in family.samples
        )
        return sum(s.value for s in samples if s.name == f"tidegate_{name}" and labels.items() <= s.labels.items())

    def busy(self):
        before = self.ready().metric("posts_total")
        until(lambda: self.metric("posts_total") > before, "the worker labels posts")
        return self

    def log(self):
        return self._log_file.read_text()

    def last_error(self):
        """Waits for the worker to fail."""
        assert self.process.wait(120) == 1, self.log()
        return json_lines(self.log())[-1]["message"]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        """Kubernetes would kill it after its grace period, so the limit is part of the promise."""
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(10) == 0, self.log()


class Stream:
    def __init__(self, address, folder, embedded=False, partitions=PARTITIONS, configs=None, create=True):
        self.topic = f"t{uuid.uuid4().hex[:10]}"
        self.flags = ["--brokers", address, "--topic", self.topic]
        self.sent = {}
        self.workers = []
        self._folder = folder
        self._client = {"bootstrap.servers": address, "log_level": 0, "reconnect.backoff.max.ms": 500}
        self.admin = AdminClient(self._client)
        self._producer = self.producer()
        self._offsets = Consumer(self._client | {"group.id": self.topic, "enable.auto.commit": False})
        if create and not embedded:
            create_topics(address, {self.topic + end: (configs or {}).get(end, {}) for end in _ENDINGS}, partitions)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
            print(worker.log()[-4000:])

    def producer(self, **options):
        defaults = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "message.max.bytes": 10_000_000,
        }
        return Producer(self._client | defaults | {"topic.metadata.refresh.interval.ms": 1000} | options)

    def start(self, *flags, command=TIDEGATE):
        run = [
            *command,
            "run",
            *self.flags,
            "--group",
            self.topic,
            "--threads",
            1,
            "--session-timeout-s",
            6,
            *flags,
        ]
        self.workers.append(Worker(run, self._folder / f"{self.topic}-{len(self.workers)}.log"))
        return self.workers[-1]

    def command(self, name, *flags, **options):
        return tidegate(name, *self.flags, *flags, **options)

    def send(self, records, producer=None, time_of=None):
        producer, records, places = self._producer if producer is None else producer, list(records), set()
        for record in records:

            def acknowledged(error, message, record=record):
                assert not error, error
                self.sent[message.partition(), message.offset()] = record
                places.add((message.partition(), message.offset()))

            stamp = {"timestamp": int(1000 * time_of(record))} if time_of else {}
            producer.produce(self.topic, record.value, record.key, on_delivery=acknowledged, **stamp)
        producer.flush(120)
        # Another thread's flush may be the one that reports them.
        until(lambda: len(places) == len(records), "every record is acknowledged")

    @contextmanager
    def flowing(self, records, per_tick=15):
        """Records keep arriving, five ticks a second, while the block runs."""
        stop = threading.Event()

        def flow():
            while not stop.wait(0.2):
                self.send(islice(records, per_tick))

        with ThreadPoolExecutor(1) as pool:
            flowing = pool.submit(flow)
            try:
                yield
            finally:
                stop.set()
            flowing.result()

    def committed(self):
        try:
            places = self._offsets.committed([TopicPartition(self.topic, at) for at in self._partitions("")], 10)
        except KafkaException:
            return {}
        return {place.partition: place.offset for place in places if place.offset >= 0}

    def settle(self):
        """Waits until the group has committed everything that was sent."""

        def settled():
            committed = self.committed()
            done = all(offset < committed.get(partition, 0) for partition, offset in self.sent)
            assert done or any(worker.process.poll() is None for worker in self.workers), "every worker has ended"
            return done

        until(settled, "every record is committed")

    def verify(self):
        """Returns the number of repeats."""
        self.settle()
        repeats = check(self.sent, self.events(".labels"), self.events(".alerts"), self.events(".dead"))
        print(f"verified {len(self.sent)} records with {repeats} repeats")
        return repeats

    def events(self, ending):
        return [json.loads(message.value()) for message in self.messages(ending)]

    def messages(self, ending):
        options = {
            "group.id": "reader",
            "enable.partition.eof": True,
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 10,
        }
        places = [TopicPartition(self.topic + ending, at, OFFSET_BEGINNING) for at in self._partitions(ending)]
        found, ended = [], set()
        with closing(Consumer(self._client | options)) as consumer:
            consumer.assign(places)
            while len(ended) < len(places):
                message = consumer.poll(60)
                assert message is not None, "the broker is silent"
                if not message.error():
                    found.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    ended.add(message.partition())
        return found

    def _partitions(self, ending):
        return self._producer.list_topics(self.topic + ending, 30).topics[self.topic + ending].partitions
