"""Creates the topics that are missing, and leaves the others as they are."""

from contextlib import closing, suppress
from typing import NamedTuple

from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import KafkaError, TopicAlreadyExistsError

from tidegate.errors import BrokerError
from tidegate.settings import KafkaSettings
from tidegate.stream.cluster import inspect


class TopicState(NamedTuple):
    name: str
    partitions: int
    created: bool


def ensure_topics(settings: KafkaSettings, partitions: int, replicas: int | None = None) -> list[TopicState]:
    """With no `replicas`, a topic gets one on each broker, up to three."""
    cluster = inspect(settings, settings.topics)
    counts = dict(cluster.partitions)
    missing = [name for name in settings.topics if name not in counts]
    if cluster.embedded:
        with closing(KafkaProducer(**cluster.kafka_python)) as producer:
            counts |= {name: len(producer.partitions_for(name)) for name in missing}
    elif missing:
        with closing(KafkaAdminClient(**cluster.kafka_python)) as admin:
            replicas = replicas or min(3, len(admin.describe_cluster()["brokers"]))
            for name in missing:
                _create(admin, name, {"num_partitions": partitions, "replication_factor": replicas})
                counts[name] = partitions
    return [TopicState(name, counts[name], name in missing) for name in settings.topics]


def _create(admin: KafkaAdminClient, name: str, shape: dict[str, int]) -> None:
    try:
        with suppress(TopicAlreadyExistsError):
            admin.create_topics({name: shape}, wait_for_metadata=True)
    except KafkaError as error:
        raise BrokerError(
            f"Kafka refused to create {name} ({type(error).__name__}). Check --replicas and this user's rights."
        ) from None
