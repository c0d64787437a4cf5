"""The tests' Apache Kafka: one plain listener, and one for each way of securing a cluster."""

import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)
from cryptography.hazmat.primitives import serialization

from loadtest.broker import ApacheKafka

USER, PASSWORD, KEY_PASSWORD = "worker", "test-only-Zq81", "test-only-Kp47"
_LOGIN = "org.apache.kafka.common.security"


class SecuredKafka(ApacheKafka):
    def __init__(self, folder):
        self.files = folder
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
        server, client = (
            authority.issue_cert("127.0.0.1"),
            authority.issue_cert("127.0.0.1", common_name=USER),
        )
        (folder / "server.pem").write_bytes(_key(server) + server.cert_chain_pems[0].bytes())
        client.cert_chain_pems[0].write_to_path(folder / "client.pem")
        (folder / "client.key").write_bytes(_key(client, KEY_PASSWORD))
        (folder / "key-password").write_text(f"{KEY_PASSWORD}\n")
        (folder / "password").write_text(f"{PASSWORD}\n")
        properties = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "server.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": folder / "ca.pem",
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
            "log.cleaner.backoff.ms": 200,
        }
        for name in ("login", "clearlogin"):
            plain = f'{_LOGIN}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            properties[f"listener.name.{name}.plain.sasl.jaas.config"] = plain
            for bits in (256, 512):
                properties[f"listener.name.{name}.scram-sha-{bits}.sasl.jaas.config"] = (
                    f"{_LOGIN}.scram.ScramLoginModule required;"
                )
        scram = [f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
        listeners = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "CLEARLOGIN": "SASL_PLAINTEXT"}
        super().__init__(folder, listeners, properties, scram)

    def login(self, mechanism="PLAIN"):
        return [
            *("--brokers", self.addresses["LOGIN"], "--tls-ca-file", self.files / "ca.pem"),
            *(
                "--sasl-mechanism",
                mechanism,
                "--sasl-username",
                USER,
                "--sasl-password-file",
                self.files / "password",
            ),
        ]

    def deny(self, kind, name, operation):
        """Takes one right from the user who logs in, and leaves the others."""
        rules = {AclOperation.ALL: AclPermissionType.ALLOW, AclOperation[operation]: AclPermissionType.DENY}
        place = ResourceType[kind], name, ResourcePatternType.LITERAL, f"User:{USER}", "*"
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        for made in admin.create_acls([AclBinding(*place, *rule) for rule in rules.items()]).values():
            made.result()


def _key(certificate, password=None):
    """Kafka reads only PKCS #8."""
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    lock = serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)
