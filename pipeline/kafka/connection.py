"""What a client of either library needs to reach the cluster, and why one could not."""

import re
from typing import Any

from confluent_kafka import KafkaError

from pipeline.settings import Kafka

MENDS = {  # by what librdkafka's message holds; its codes do not tell these apart
    "certificate verify failed": "kafka.ca_file, and that the broker's name is in its certificate",
    "SSL alert": "kafka.cert_file: the broker wants a certificate that it trusts",
    "invalid_token": "kafka.token_scope and token_extensions, and whose tokens the broker trusts",
    "SASL authentication error": "kafka.username, its password and kafka.mechanism",
    "SASL mechanism": "kafka.mechanism",
}

# librdkafka logs every retry, and errors that matter reach the caller as exceptions. A Python
# `logger` is no way to quieten it: one called after a fatal error turns that into a SystemError.
QUIET = {"log_level": 0}
# The users' properties that aiokafka's consumer has a counterpart of.
COUNTERPARTS = {
    "client.rack": str,
    "connections.max.idle.ms": int,
    "metadata.max.age.ms": int,
    "retry.backoff.ms": int,
}


def librdkafka_options(kafka: Kafka) -> dict[str, Any]:
    found: dict[str, Any] = {
        "bootstrap.servers": ",".join(kafka.servers),
        "security.protocol": kafka.protocol,
        **QUIET,
        "enable.metrics.push": False,
        "socket.nagle.disable": True,
        "socket.keepalive.enable": True,  # clouds' load balancers drop idle connections unsaid
        "reconnect.backoff.max.ms": 1000,
    }
    if kafka.protocol.endswith("SSL"):
        kafka.tls_context()  # for its message, if a file is wrong
        found["ssl.endpoint.identification.algorithm"] = (
            "https" if kafka.verify_hostname else "none"
        )
        if kafka.ca_file:
            found["ssl.ca.location"] = str(kafka.ca_file)
        if kafka.cert_file:
            found["ssl.certificate.location"] = str(kafka.cert_file)
            found["ssl.key.location"] = str(kafka.key_file)
            found["ssl.key.password"] = kafka.key_secret()
    if kafka.mechanism == "OAUTHBEARER":
        from pipeline.kafka import tokens  # only now, since it brings an HTTP client

        tokens.of(kafka).current()  # for its message, which librdkafka would swallow
        found |= {"sasl.mechanism": kafka.mechanism, "oauth_cb": tokens.of(kafka).for_librdkafka}
    elif kafka.username:
        found["sasl.mechanism"] = kafka.mechanism
        found["sasl.username"], found["sasl.password"] = kafka.username, kafka.secret()
    return found


def aiokafka_options(kafka: Kafka) -> dict[str, Any]:
    found: dict[str, Any] = {
        "bootstrap_servers": kafka.servers,
        "security_protocol": kafka.protocol,
        "sasl_mechanism": kafka.mechanism,
    }
    if kafka.protocol.endswith("SSL"):
        found["ssl_context"] = kafka.tls_context()
        found["ssl_context"].check_hostname = kafka.verify_hostname
    if kafka.mechanism == "OAUTHBEARER":
        from pipeline.kafka import tokens

        found["sasl_oauth_token_provider"] = tokens.of(kafka)
    elif kafka.username:
        found["sasl_plain_username"], found["sasl_plain_password"] = kafka.username, kafka.secret()
    return found


def aiokafka_properties(kafka: Kafka) -> dict[str, Any]:
    """
    >>> aiokafka_properties(Kafka(properties={"client.rack": "a", "linger.ms": 5}))
    {'client_rack': 'a'}
    """
    return {
        name.replace(".", "_"): kind(kafka.properties[name])
        for name, kind in COUNTERPARTS.items()
        if name in kafka.properties
    }


def why_unreachable(kafka: Kafka, errors: list[KafkaError]) -> str:
    told = [error.str() for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
    known = ((text, mend) for sign, mend in MENDS.items() for text in told if sign in text)
    cause, mend = next(known, (told[-1], "the address, and whether it needs kafka.tls or a login"))
    cause = re.sub(r"^\S+://\S+: |\(after \d+ms.*", "", " ".join(cause.split())).strip()
    where = f"{kafka.bootstrap} (kafka.bootstrap) by {kafka.protocol}"
    return f"cannot reach Kafka at {where}: {cause}; check {mend}"
