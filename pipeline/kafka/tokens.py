"""OAUTHBEARER tokens, from an OIDC issuer or a user's function, for both Kafka libraries."""

import asyncio
import ssl
import threading
from collections.abc import Callable
from pkgutil import resolve_name
from urllib.parse import quote_plus

import httpx
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from pipeline.clock import now_ms
from pipeline.errors import Outage, Refusal
from pipeline.settings import Kafka
from pipeline.settings.connections import accept_private_authorities

TIMEOUT = 8.0  # seconds
UNSTATED_LIFE = 300  # seconds
FRESH_SHARE = 0.5  # of a token's life; librdkafka asks again at 0.8 of what is left
LATEST_SECONDS = 1e11  # a later expiry is in milliseconds, as Amazon's signer gives it

_shared: dict[str, Tokens] = {}


def of(kafka: Kafka) -> Tokens:
    """A process's clients share their tokens, since issuers limit how often they are asked."""
    identity = kafka.model_dump_json() + (kafka.secret() if kafka.username else "")
    return _shared.setdefault(identity, Tokens(kafka))


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, kafka: Kafka) -> None:
        self._kafka, self._lock = kafka, threading.Lock()
        self._token, self._expiry, self._renew_at = "", 0.0, 0.0

    def current(self) -> tuple[str, float]:
        """A token, and its expiry in epoch seconds. One that is valid outlasts a failed renewal."""
        with self._lock:
            if (now := now_ms() / 1000) >= self._renew_at:
                try:
                    self._token, self._expiry = self._fetch()
                except Refusal, Outage:
                    if now >= self._expiry:
                        raise
                self._renew_at = now + FRESH_SHARE * (self._expiry - now)
            return self._token, self._expiry

    def for_librdkafka(self, ignored: str) -> tuple[str, float, str, dict[str, str]]:
        return *self.current(), self._kafka.username or "weakstream", self.extensions()

    async def token(self) -> str:
        try:
            return (await asyncio.to_thread(self.current))[0]
        except (Refusal, Outage) as error:  # as this, aiokafka tries again
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._kafka.token_extensions

    def _fetch(self) -> tuple[str, float]:
        provider = self._kafka.token_provider
        return _from_function(provider) if provider else _from_issuer(self._kafka)


def _from_function(name: str) -> tuple[str, float]:
    try:
        provide: Callable[[], tuple[str, float]] = resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise Refusal(f"cannot import kafka.token_provider: {error}; check PYTHONPATH") from None
    try:
        token, expiry = provide()
        return token, expiry / 1000 if expiry > LATEST_SECONDS else float(expiry)
    except Exception as error:
        raise Outage(f"kafka.token_provider gave no token and expiry: {error!r}") from None


def _from_issuer(kafka: Kafka) -> tuple[str, float]:
    """The client credentials grant, of RFC 6749."""
    assert kafka.token_url and kafka.username
    trust = ssl.create_default_context()
    if kafka.ca_file:
        trust.load_verify_locations(kafka.ca_file)
    accept_private_authorities(trust)
    scope = {"scope": kafka.token_scope} if kafka.token_scope else {}
    where, asked_at = f"{kafka.token_url} (kafka.token_url)", now_ms() / 1000
    try:
        response = httpx.post(
            kafka.token_url,
            data={"grant_type": "client_credentials"} | scope,
            auth=(quote_plus(kafka.username), quote_plus(kafka.secret())),
            verify=trust,
            timeout=TIMEOUT,
        )
    except httpx.HTTPError as error:
        raise Outage(f"cannot reach {where}: {error}") from None
    if response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS:
        raise Outage(f"{where} is not available, with status {response.status_code}")
    try:
        grant = response.raise_for_status().json()
        return str(grant["access_token"]), asked_at + float(grant.get("expires_in", UNSTATED_LIFE))
    except httpx.HTTPError, ValueError, LookupError, TypeError:
        raise Refusal(
            f"{where} gave no token, with status {response.status_code}; check that address, "
            "kafka.username, its password and kafka.token_scope"
        ) from None
