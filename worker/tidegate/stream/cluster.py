"""A first look at the cluster. The clients retry in silence, so each command asks here what is wrong."""

import asyncio
import logging
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from tidegate.errors import BrokerError
from tidegate.settings import KafkaSettings
from tidegate.stream.security import security_options

_TIMEOUT_S = 20
_CREATE_TOPICS = 19
_TOPIC_NOT_AUTHORISED = errors.TopicAuthorizationFailedError.errno


@dataclass(frozen=True)
class Cluster:
    options: dict[str, Any]
    """Keywords for a client of either library."""
    partitions: dict[str, int]
    """Of the topics asked about, those that exist."""
    embedded: bool
    """librdkafka's in-memory broker, which makes a topic when it is first used and in no other way."""

    @property
    def kafka_python(self) -> dict[str, Any]:
        # kafka-python cannot negotiate versions with the embedded broker.
        return self.options | ({"api_version": (2, 3)} if self.embedded else {})


def connect(settings: KafkaSettings, topics: Sequence[str]) -> Cluster:
    """Raises `BrokerError`, saying what to do, unless the cluster can be used and has these topics."""
    cluster = inspect(settings, topics)
    if not cluster.embedded and (missing := [topic for topic in topics if topic not in cluster.partitions]):
        raise BrokerError(f"Kafka has no topic {', '.join(missing)}. Run `tidegate topics`, or check --topic.")
    return cluster


def inspect(settings: KafkaSettings, topics: Sequence[str]) -> Cluster:
    """Blocks, and creates nothing."""
    library = logging.getLogger("aiokafka")
    level = library.level
    library.setLevel(logging.CRITICAL)
    try:
        return asyncio.run(_inspect(settings, topics))
    finally:
        library.setLevel(level)


async def _inspect(settings: KafkaSettings, topics: Sequence[str]) -> Cluster:
    security = security_options(settings)
    try:
        addresses = [(host, port) for host, port, _ in collect_hosts(settings.broker_list, randomize=False)]
    except ValueError:
        raise BrokerError("--brokers must be addresses like host:9092, separated by commas.") from None
    metadata, embedded = await _ask_any(addresses, topics, security, "Check --brokers, and that Kafka is running.")
    advertised = [(host, port) for _, host, port, *_ in metadata.brokers]
    advice = "The cluster gives that as its address: set its advertised.listeners to one that resolves here."
    if advertised and not set(advertised) & set(addresses):
        await _ask_any(advertised, [], security, advice)
    if refused := [name for code, name, *_ in metadata.topics if code == _TOPIC_NOT_AUTHORISED]:
        raise BrokerError(f"Not authorised to use {', '.join(refused)}. Grant this user access to it.")
    partitions = {name: len(parts) for code, name, *_, parts in metadata.topics if not code}
    options = security | {"bootstrap_servers": settings.broker_list, "client_id": "tidegate"}
    return Cluster(options, partitions, embedded)


async def _ask_any(
    addresses: Sequence[tuple[str, int]], topics: Sequence[str], security: dict[str, Any], advice: str
) -> tuple[Any, bool]:
    """The first answer from any address."""
    asked = [asyncio.create_task(_ask(*address, topics, security, advice)) for address in addresses]
    for answer in asyncio.as_completed(asked):
        try:
            return await answer
        except BrokerError:
            continue
    return await asked[0]


async def _ask(host: str, port: int, topics: Sequence[str], security: dict[str, Any], advice: str) -> tuple[Any, bool]:
    where = f"Kafka at {host}:{port}"
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            connection = await create_conn(host, port, client_id="tidegate", **security)
            try:
                metadata = await connection.send(MetadataRequest(list(topics), allow_auto_topic_creation=False))
                return metadata, _CREATE_TOPICS not in connection._versions
            finally:
                connection.close()
    except ssl.SSLCertVerificationError as error:
        raise BrokerError(f"Cannot trust {where}: {error.verify_message}. Check --tls-ca-file and --brokers.") from None
    except errors.SaslAuthenticationFailed:
        raise BrokerError(f"{where} refused the login. Check --sasl-username and its password.") from None
    except (errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
        raise BrokerError(f"{where} does not take this login. Check --sasl-mechanism and the port.") from None
    except (ssl.SSLError, ConnectionResetError, errors.KafkaError):
        raise BrokerError(
            f"{where} closed the connection, which was {security['security_protocol']}. Check that the TLS and "
            "SASL settings, and any client certificate, are what this port needs."
        ) from None
    except (OSError, UnicodeError, OverflowError) as error:
        cause = f"no answer in {_TIMEOUT_S} s" if isinstance(error, TimeoutError) else type(error).__name__
        raise BrokerError(f"Cannot reach {where} ({cause}). {advice}") from None
