"""What an operator is told when Kafka cannot be used, and each way of securing it."""

import socket

import psutil
import pytest

from loadtest.broker import free_port
from tests.helpers import HATE, json_lines, tidegate, until
from tests.stream.secured import KEY_PASSWORD, PASSWORD, USER
from tidegate.errors import TidegateError
from tidegate.settings import KafkaSettings
from tidegate.stream.cluster import connect


@pytest.mark.parametrize("command", [["run"], ["topics"], ["feed", "-"], ["dead"]], ids=lambda words: words[0])
def test_an_unreachable_broker_is_one_line(command):
    address = f"127.0.0.1:{free_port()}"
    done = tidegate(*command, "--brokers", address)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and f"Cannot reach Kafka at {address}" in line and "--brokers" in line


def test_a_missing_topic_is_one_line_and_topics_mends_it(kafka, streams):
    stream = streams(kafka.address, create=False)
    done = stream.command("run")
    (line,) = json_lines(done.stderr)
    assert (
        done.returncode == 1
        and f"no topic {stream.topic}, " in line["message"]
        and "tidegate topics" in line["message"]
    )
    assert "Check --replicas" in stream.command("topics", "--replicas", 2).stderr
    assert stream.command("topics", "--partitions", 3).stdout.count("created, partitions: 3") == 4
    assert stream.command("topics").stdout.count("exists, partitions: 3") == 4
    worker = stream.start().ready()
    listening = [
        link.laddr.ip for link in psutil.Process(worker.process.pid).net_connections() if link.status == "LISTEN"
    ]
    assert listening == ["127.0.0.1"]


def test_one_address_that_answers_is_enough(kafka):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        brokers = f"127.0.0.1:{free_port()}, 127.0.0.1:{silent.getsockname()[1]}, {kafka.address}"
        assert not connect(KafkaSettings(brokers=brokers), []).embedded


def _flags(kafka, way):
    trust, files = ["--tls-ca-file", kafka.files / "ca.pem"], kafka.files
    if way == "TLS":
        return ["--brokers", kafka.addresses[way], *trust]
    if way == "MUTUAL":
        key = ["--tls-key-file", files / "client.key", "--tls-key-password-file", files / "key-password"]
        return ["--brokers", kafka.addresses[way], *trust, "--tls-cert-file", files / "client.pem", *key]
    if way == "CLEARLOGIN":
        login = ["--sasl-mechanism", "SCRAM-SHA-256", "--sasl-username", USER, "--sasl-password", PASSWORD]
        return ["--brokers", kafka.addresses[way], "--no-tls", *login]
    return kafka.login(way)


@pytest.mark.parametrize("way", ["TLS", "MUTUAL", "PLAIN", "SCRAM-SHA-512", "CLEARLOGIN"])
def test_every_command_works_on_a_secured_cluster_and_shows_no_secret(kafka, streams, way):
    stream, flags = streams(kafka.address, create=False), [*_flags(kafka, way), "--log-level", "debug"]
    done = [
        stream.command("topics", *flags),
        stream.command("feed", "-", "--format", "text", *flags, stdin=HATE.encode()),
    ]
    worker = stream.start(*flags).ready()
    until(lambda: stream.events(".alerts"), "the post raises an alert")
    done.append(stream.command("dead", *flags))
    assert [one.returncode for one in done] == [0, 0, 0]
    shown = "".join(one.stdout + one.stderr for one in done) + worker.log() + worker.get("/metrics")[1]
    assert PASSWORD not in shown and KEY_PASSWORD not in shown


LOGIN = {"sasl_mechanism": "PLAIN", "sasl_username": USER, "sasl_password": PASSWORD}
TRUST = {"tls_ca_file": "ca.pem"}
REFUSALS = {
    "wrong password": ("LOGIN", TRUST | LOGIN | {"sasl_password": "not-the-one"}, "refused the login"),
    "wrong SCRAM password": (
        "LOGIN",
        TRUST | LOGIN | {"sasl_mechanism": "SCRAM-SHA-512", "sasl_password": "not-the-one"},
        "refused the login",
    ),
    "no login": ("LOGIN", TRUST, "closed the connection"),
    "a login where none is taken": ("TLS", TRUST | LOGIN, "does not take this login"),
    "a password in the clear that was not asked for": ("CLEARLOGIN", LOGIN, "SASL_SSL"),
    "half a login": ("LOGIN", {"sasl_username": USER}, "SASL needs all of"),
    "the system's authorities": ("TLS", {"tls": True}, "Cannot trust"),
    "another authority": ("TLS", {"tls_ca_file": "other-ca.pem"}, "Cannot trust"),
    "no TLS": ("TLS", {}, "closed the connection, which was PLAINTEXT"),
    "no client certificate": ("MUTUAL", TRUST, "client certificate"),
    "a locked key": (
        "MUTUAL",
        TRUST | {"tls_cert_file": "client.pem", "tls_key_file": "client.key"},
        "--tls-key-password-file",
    ),
    "an authority that is not PEM": ("TLS", {"tls_ca_file": "password"}, "no certificate in PEM"),
}


@pytest.mark.parametrize(("listener", "options", "message"), REFUSALS.values(), ids=REFUSALS)
def test_wrong_credentials_fail_with_their_cause(kafka, listener, options, message):
    options = {name: kafka.files / value if name.endswith("_file") else value for name, value in options.items()}
    with pytest.raises(TidegateError, match=message) as raised:
        connect(KafkaSettings(brokers=kafka.addresses[listener], **options), [])
    assert PASSWORD not in str(raised.value) and "not-the-one" not in str(raised.value)


def test_a_certificate_for_another_name_is_refused(kafka):
    address = kafka.addresses["TLS"].replace("127.0.0.1", "localhost")
    with pytest.raises(TidegateError, match="Hostname mismatch"):
        connect(KafkaSettings(brokers=address, tls_ca_file=kafka.files / "ca.pem"), [])


@pytest.mark.parametrize("kind", ["GROUP", "TOPIC"])
def test_a_user_who_may_not_read_is_told_so(kafka, apache, kind):
    kafka.deny(kind, apache.topic, "READ")
    assert "AuthorizationFailedError). Check this user's rights" in apache.start(*kafka.login()).last_error()


def test_feed_fails_when_kafka_refuses_its_records(kafka, apache):
    kafka.deny("TOPIC", apache.topic, "WRITE")
    done = apache.command("feed", "-", "--format", "text", *kafka.login(), stdin=b"hello")
    assert done.returncode == 1 and "TopicAuthorizationFailedError" in done.stderr and "published" not in done.stderr
