"""Creates the topics that are missing, and leaves the others as they are."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import KafkaError, TopicAlreadyExistsError

from tidegate.errors import BrokerError
from tidegate.settings import KafkaSettings
from tidegate.stream.cluster import inspect

log = logging.getLogger(__name__)


class TopicState(NamedTuple):
    name: str
    partitions: int
    created: bool


def ensure_all(settings: KafkaSettings, partitions: int, replicas: int | None) -> Iterator[TopicState]:
    """Moderation needs neither incidents nor reviews, so a user with no right to those is only warned."""
    yield from ensure(settings, settings.topics, partitions, replicas)
    for name in (settings.incidents_topic, settings.reviews_topic):
        try:
            yield from ensure(settings, [name], 1, replicas)
        except BrokerError as error:
            log.warning(error)


def ensure(settings: KafkaSettings, names: Sequence[str], partitions: int, replicas: int | None) -> list[TopicState]:
    """With no `replicas`, a topic gets one on each broker, up to three."""
    cluster = inspect(settings, names)
    counts = dict(cluster.partitions)
    missing = [name for name in names if name not in counts]
    if cluster.embedded:
        with closing(KafkaProducer(**cluster.kafka_python)) as producer:
            counts |= {name: len(producer.partitions_for(name)) for name in missing}
    elif missing:
        with closing(KafkaAdminClient(**cluster.kafka_python)) as admin:
            replicas = replicas or min(3, len(admin.describe_cluster()["brokers"]))
            for name in missing:
                configs = {"cleanup.policy": "compact"} if name == settings.reviews_topic else {}
                _create(admin, name, {"num_partitions": partitions, "replication_factor": replicas, "configs": configs})
                counts[name] = partitions
    return [TopicState(name, counts[name], name in missing) for name in names]


def _create(admin: KafkaAdminClient, name: str, shape: dict[str, object]) -> None:
    try:
        with suppress(TopicAlreadyExistsError):
            admin.create_topics({name: shape}, wait_for_metadata=True)
    except KafkaError as error:
        raise BrokerError(
            f"Kafka refused to create {name} ({type(error).__name__}). Check --replicas and this user's rights."
        ) from None
