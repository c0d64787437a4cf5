"""One Apache Kafka broker on loopback, from jars that Maven fetches."""

import hashlib
import random
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

_POM = Path(__file__).parent / "kafka" / "pom.xml"
_JARS = Path(__file__).parent.parent / ".kafka" / hashlib.sha256(_POM.read_bytes()).hexdigest()[:8]
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_PORTS = iter(random.sample(range(12_000, 32_000, 2), 10_000))
_START_S = 120
_CLUSTER_ID = "tidegate0loopback0000A"


def missing_tools() -> str | None:
    needed = ["java"] if _JARS.exists() else ["java", "mvn"]
    if missing := [tool for tool in needed if not shutil.which(tool)]:
        return f"Apache Kafka needs Java 17 and Maven; {' and '.join(missing)} not found"
    return None


def free_port() -> int:
    """Below the range that outgoing connections take theirs from, so that none can take it meanwhile."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("No port is free.")


def _java() -> list[str]:
    if not _JARS.exists():
        draft = _JARS.with_suffix(".part")
        subprocess.run(["mvn", "-q", "-B", "-f", _POM, _COPY, f"-DoutputDirectory={draft}"], check=True, stdout=2)
        draft.rename(_JARS)
    # The quick compiler and the simple collector leave more of a small machine to what is being measured.
    return ["java", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{_JARS}/*"]


class ApacheKafka:
    def __init__(
        self,
        folder: Path,
        listeners: Mapping[str, str] = {},
        properties: Mapping[str, str] = {},
        format_options: Sequence[str] = (),
    ) -> None:
        """`listeners` are names and security protocols, beside the plain one at `address`."""
        protocols = {"PLAIN": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **listeners}
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in protocols}
        self.address = self.addresses["PLAIN"]
        self._folder = folder
        self._config = folder / "server.properties"
        self._format_options = format_options
        config = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAIN",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "log.dirs": folder / "data",
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "log.cleaner.dedupe.buffer.size": 8_000_000,
            **properties,
        }
        self._config.write_text("".join(f"{key}={value}\n" for key, value in config.items()))

    def __enter__(self) -> Self:
        tool = [
            "kafka.tools.StorageTool",
            "format",
            "-t",
            _CLUSTER_ID,
            "-c",
            str(self._config),
            *self._format_options,
        ]
        subprocess.run([*_java(), *tool], check=True, capture_output=True)
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def start(self) -> None:
        with (self._folder / "broker.log").open("ab") as log:
            self.process = subprocess.Popen([*_java(), "kafka.Kafka", self._config], stdout=log, stderr=log)
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 200})
        deadline = time.monotonic() + _START_S
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if admin.list_topics(timeout=1).brokers:
                    return
            except KafkaException:
                continue
        self.process.kill()
        raise RuntimeError(f"Kafka did not start:\n{(self._folder / 'broker.log').read_text()[-3000:]}")

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()


def create_topics(address: str, topics: Mapping[str, Mapping[str, str]], partitions: int) -> None:
    """By name, with their configs. Returns once each partition has a leader that answers."""
    admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
    wanted = [NewTopic(name, partitions, 1, config=dict(config)) for name, config in topics.items()]
    for created in admin.create_topics(wanted).values():
        created.result()
    ends = {TopicPartition(name, at): OffsetSpec.latest() for name in topics for at in range(partitions)}
    while any(answer.exception() for answer in admin.list_offsets(ends).values()):
        time.sleep(0.05)


@contextmanager
def temporary() -> Iterator[str]:
    """The address of a broker that is gone afterwards."""
    if problem := missing_tools():
        raise SystemExit(problem)
    with tempfile.TemporaryDirectory() as folder, ApacheKafka(Path(folder)) as kafka:
        yield kafka.address
