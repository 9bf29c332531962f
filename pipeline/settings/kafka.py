"""The section that says how to reach Kafka, and what to ask of it."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from pipeline.settings.connections import Secured
from pipeline.settings.values import ROLES, SECOND, Duration, is_loopback, like

ADDRESS = re.compile(r"(?:(?P<scheme>\w+)://)?(?P<host>([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?)/?")
PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
EVERY_TOPIC = "all"

# librdkafka's properties that users may not pass, by the reason. It also knows some by an alias,
# or with "topic." in front.
RESERVED = {
    "the guarantees depend on it": (
        r"(request\.required\.)?acks|enable\.(idempotence|gapless\..*|auto\..*|partition\.eof)"
        r"|transaction.*|isolation\.level|group\..*|auto\.(offset|commit)\..*|offset\.store\..*"
        r"|(message\.send\.max\.)?retries|(message|delivery)\.timeout\.ms|delivery\.report\..*"
        r"|batch\.size|message\.max\.bytes|queue\.buffering\.max\.(messages|kbytes)"
        r"|queuing\.strategy|partitioner|allow\.auto\.create\.topics|test\..*"
    ),
    "[kafka] has settings for it, which reach every client": (
        r"bootstrap\.servers|metadata\.broker\.list|security\..*|(enable\.)?(ssl|sasl)\..*"
    ),
}


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, str(value).lower() if isinstance(value, bool) else str(value)


def _as_kafka_spells(table: Any) -> Any:
    """TOML reads an unquoted `segment.ms` as a table in a table.

    >>> _as_kafka_spells({"segment": {"ms": 5}, "preallocate": True})
    {'segment.ms': '5', 'preallocate': 'true'}
    """
    return dict(_dotted(table)) if isinstance(table, Mapping) else table


type Properties = Annotated[dict[str, str], BeforeValidator(_as_kafka_spells)]


class Kafka(Secured):
    bootstrap: str = "127.0.0.1:9092"
    partitions: int = Field(default=8, ge=1, le=1000)
    """Of the samples log when it is created: the most workers that can hold models."""
    replication: int | None = Field(default=None, ge=1)
    """Of topics that Weakstream creates. By default 3, or as many brokers as there are."""
    session_timeout: Duration = 10 * SECOND
    """How long a silent worker keeps its partitions."""
    keep_logs: Duration = 0
    """Keep the internal logs this long for replay, even when recovery no longer needs them."""
    tls: bool | None = None
    """By default as the scheme in `bootstrap` says, or on with a certificate or a login."""
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "PLAIN"
    verify_hostname: bool = True
    token_url: str | None = None
    """An OIDC issuer's token endpoint. The username and password are the client's id and secret."""
    token_scope: str | None = None
    token_provider: (
        Annotated[str, like(r"[\w.]+:[\w.]+", "a function such as auth.iam:token")] | None
    ) = None
    """MODULE:FUNCTION, which returns a token and its expiry."""
    token_extensions: dict[str, str] = Field(default_factory=dict)
    properties: Properties = Field(default_factory=dict)
    """For the clients, by librdkafka's names."""
    topic_settings: dict[str, Properties] = Field(default_factory=dict)
    """For the topics that Weakstream creates, by role or for all."""

    @property
    def servers(self) -> list[str]:
        """
        >>> Kafka(bootstrap="ssl://a:9093/, b:9093,").servers
        ['a:9093', 'b:9093']
        """
        return [address["host"] for address in _addresses(self.bootstrap)]

    @property
    def protocol(self) -> str:
        """Kafka's name for this kind of connection.

        >>> Kafka().protocol, Kafka(username="me").protocol, Kafka(bootstrap="SSL://a").protocol
        ('PLAINTEXT', 'SASL_SSL', 'SSL')
        """
        logs_in, encrypted = bool(self.username or self.token_provider), self.tls
        if encrypted is None and self._schemes:
            encrypted = self._schemes[0].endswith("SSL")
        if encrypted is None:
            encrypted = bool(self.ca_file or self.cert_file or logs_in)
        return "SASL_" * logs_in + ("SSL" if encrypted else "PLAINTEXT")

    @property
    def _schemes(self) -> list[str]:
        schemes = ((address["scheme"] or "").upper() for address in _addresses(self.bootstrap))
        return [scheme for scheme in schemes if scheme in PROTOCOLS]

    @field_validator("bootstrap")
    @classmethod
    def _lists_brokers(cls, bootstrap: str) -> str:
        _addresses(bootstrap)
        return bootstrap

    @field_validator("token_url")
    @classmethod
    def _keeps_the_secret(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        is_local = parts.scheme == "http" and is_loopback(parts.hostname or "")
        if url and not (parts.scheme == "https" or is_local):
            raise ValueError("it must start with https://, since it is sent the client's secret")
        if parts.username:
            raise ValueError("it would show in logs; use kafka.username and password")
        return url

    @field_validator("properties")
    @classmethod
    def _are_ours_to_pass(cls, properties: dict[str, str]) -> dict[str, str]:
        for name in properties:
            for reason, names in RESERVED.items():
                if re.fullmatch(rf"(topic\.)?({names})", name):
                    raise ValueError(f"{name} cannot be passed: {reason}")
        return properties

    @field_validator("topic_settings")
    @classmethod
    def _name_roles(cls, settings: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        for role in settings.keys() - {EVERY_TOPIC, *ROLES}:
            raise ValueError(f"{role!r} is not one of {EVERY_TOPIC}, {', '.join(ROLES)}")
        return settings

    @model_validator(mode="after")
    def _has_one_source_of_tokens(self) -> Self:
        sources = bool(self.token_url) + bool(self.token_provider)
        if sources != (self.mechanism == "OAUTHBEARER"):
            raise ValueError(
                'mechanism "OAUTHBEARER" goes with one of token_url and token_provider'
            )
        if self.token_url and not self.username:
            raise ValueError("token_url needs the client's id as the username")
        return self

    @model_validator(mode="after")
    def _agrees_with_the_scheme(self) -> Self:
        for scheme in set(self._schemes) - {self.protocol}:
            lacks_login = scheme.startswith("SASL") and not self.protocol.startswith("SASL")
            cause = "needs a username and a password" if lacks_login else f"is not {self.protocol}"
            rest = "" if lacks_login else ", which the other settings ask for"
            raise ValueError(f"{scheme}:// in bootstrap {cause}{rest}")
        return self


def _addresses(bootstrap: str) -> list[re.Match[str]]:
    found = [ADDRESS.fullmatch(each) for each in bootstrap.replace(",", " ").split()]
    addresses = [
        address
        for address in found
        if address and (address["scheme"] or "KAFKA").upper() in (*PROTOCOLS, "KAFKA")
    ]
    if not found or addresses != found:  # not quoted, since it may hold a password
        raise ValueError(
            "it must list brokers as HOST:PORT, perhaps after a scheme like SASL_SSL://"
        )
    return addresses
