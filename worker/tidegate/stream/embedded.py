"""librdkafka's in-memory cluster: a broker on loopback for the demo and for quick tests.

It keeps about 5 MB a partition, and has no admin requests, security or transactions.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Gives its address. The cluster lives as long as the client that holds it."""
    holder = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = holder.list_topics(timeout=10).brokers.values()
    yield f"{broker.host}:{broker.port}"
