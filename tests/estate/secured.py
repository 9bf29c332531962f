"""Real Kafka with an authorizer, a mutual TLS listener and a SASL one."""

import socket
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from confluent_kafka.admin import (
    AclBinding,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.broker import Broker, free_port

USER, PASSWORD, KEY_PASSWORD = "weakstream", "s3cret-Of=the,user", "s3cret-of-the-key"
LOGIN = "org.apache.kafka.common.security"
LOOPBACK = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])


def certify(folder, name, issuer=None, password=None, extensions=None, days=1):
    """Writes NAME.crt, and NAME.pem with the key too. Without an issuer, it is an authority.

    Like many home-made ones, it has no key identifiers. `extensions` maps each to whether it is
    critical.
    """
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    issuer_name, issuer_key = issuer or (subject, key)
    if extensions is None:
        extensions = {x509.BasicConstraints(issuer is None, None): True, LOOPBACK: False}
    builder = (
        x509.CertificateBuilder(issuer_name, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=2))
        .not_valid_after(now + timedelta(days=days))
    )
    for extension, critical in extensions.items():
        builder = builder.add_extension(extension, critical)
    certificate = builder.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    cipher = serialization.NoEncryption()
    if password:
        cipher = serialization.BestAvailableEncryption(password.encode())
    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, cipher
    )
    (folder / f"{name}.crt").write_bytes(certificate)
    (folder / f"{name}.pem").write_bytes(secret + certificate)
    return subject, key


class SecuredBroker(Broker):
    """Its plain listener, which the tests use to observe, belongs to a superuser."""

    def __init__(self, folder):
        authority = certify(folder, "ca")
        certify(folder, "broker", authority)
        certify(folder, USER, authority, KEY_PASSWORD)
        certify(folder, "stranger", certify(folder, "other-ca"))
        port = free_port()
        with ExitStack() as held:
            mutual, sasl = (
                held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for _ in range(2)
            )
        self.mutual, self.sasl = f"127.0.0.1:{mutual}", f"127.0.0.1:{sasl}"
        plain = f'{LOGIN}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        scram = f"{LOGIN}.scram.ScramLoginModule required;"
        settings = [
            f"listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{port + 1},"
            f"SSL://{self.mutual},SASL_SSL://{self.sasl}",
            "listener.security.protocol.map="
            "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
            "ssl.keystore.type=PEM",
            f"ssl.keystore.location={folder}/broker.pem",
            "ssl.truststore.type=PEM",
            f"ssl.truststore.location={folder}/ca.crt",
            "listener.name.ssl.ssl.client.auth=required",
            "ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/",
            "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            f"listener.name.sasl_ssl.plain.sasl.jaas.config={plain}",
            f"listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={scram}",
            f"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={scram}",
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users=User:ANONYMOUS",
            "auto.create.topics.enable=false",
        ]
        super().__init__(folder, settings, port)

    def start(self):
        super().start()
        admin = self.admin()
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            hashing = ScramCredentialInfo(mechanism, 4096)
            user = UserScramCredentialUpsertion(USER, hashing, PASSWORD.encode())
            admin.alter_user_scram_credentials([user])[USER].result()

    def allow(self, grants):
        """Takes (resource type, name, pattern type, operation)."""
        admin = self.admin()
        bindings = [AclBinding(*what, f"User:{USER}", "*", do, "ALLOW") for *what, do in grants]
        for made in admin.create_acls(bindings).values():
            made.result()
