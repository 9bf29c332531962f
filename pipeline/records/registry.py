"""The Schema Registry: writers' schemas by their id, and an id for each of ours."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from pipeline import settings
from pipeline.errors import Outage, Refusal
from pipeline.records.writer import Writer
from pipeline.settings.connections import accept_private_authorities

TIMEOUT = 2.0  # seconds; a request holds up the worker's whole loop
ASK_AGAIN = 5.0  # seconds for which an unknown id is taken to be unknown
MAX_UNKNOWN = 10_000
MAX_REFERENCES = 200
# The registry's own codes. Any other 404 may be a wrong address, which says nothing of a record.
NO_SUBJECT, NO_VERSION, NO_SCHEMA = 40401, 40402, 40403
INCOMPATIBLE = 409


class RegistryDown(Outage, Refusal):
    """A running worker waits; a command, or a worker that is starting, stops with the message."""


class Registry:
    def __init__(self, access: settings.Registry) -> None:
        self._url, self._client = access.url, SchemaRegistryClient(_options(access))
        # The client makes a TLS context of its own, and has no option for this.
        accept_private_authorities(self._client._rest_client.verify)
        self._writers: dict[int, Writer | str] = {}
        """Or why the schema is of no use."""
        self._unknown: dict[int, float] = {}

    def writer(self, schema_id: int) -> Writer:
        """Raises ValueError if the id is unknown or its schema is not Avro that we can read."""
        if schema_id not in self._writers:
            schema = self._schema(schema_id)
            try:
                self._writers[schema_id] = self._writer(schema)
            except ValueError as error:
                self._writers[schema_id] = f"schema id {schema_id}: {error}"
        if isinstance(found := self._writers[schema_id], str):
            raise ValueError(found)
        return found

    def register(self, subject: str, avsc: str) -> int:
        """A schema that is already there needs no right to write."""
        schema = Schema(avsc, "AVRO")
        with self._asking():
            if (found := self._lookup(subject, schema)) is not None:
                return found
            try:
                return self._client.register_schema(subject, schema)
            except SchemaRegistryError as error:
                if error.http_status_code != INCOMPATIBLE:
                    raise
        raise _incompatible(subject)

    def check(self, subject: str, avsc: str) -> None:
        """Refuses what `register` would, and registers nothing."""
        schema = Schema(avsc, "AVRO")
        with self._asking():
            try:
                if self._lookup(subject, schema) or self._client.test_compatibility(
                    subject, schema
                ):
                    return
            except SchemaRegistryError as error:
                if error.error_code in (NO_SUBJECT, NO_VERSION):
                    return
                raise
        raise _incompatible(subject)

    def reach(self) -> None:
        """Raises RegistryDown unless the registry answers us."""
        with self._asking():
            self._client.get_subjects(limit=1)

    def _lookup(self, subject: str, schema: Schema) -> int | None:
        try:
            return self._client.lookup_schema(subject, schema).schema_id
        except SchemaRegistryError as error:
            if error.error_code not in (NO_SUBJECT, NO_SCHEMA):
                raise
            return None

    def _schema(self, schema_id: int) -> Schema:
        if time.monotonic() >= self._unknown.get(schema_id, 0):
            with self._asking():
                try:
                    if schema_id < 2**31:  # the registry would not take it for an id at all
                        return _whole(self._client.get_schema(schema_id))
                except SchemaRegistryError as error:
                    if error.error_code != NO_SCHEMA:
                        raise
            if len(self._unknown) >= MAX_UNKNOWN:
                self._unknown.clear()
            self._unknown[schema_id] = time.monotonic() + ASK_AGAIN
        raise ValueError(f"the registry has no schema with id {schema_id}")

    def _writer(self, schema: Schema) -> Writer:
        if schema.schema_type not in (None, "AVRO"):
            hint = 'set format = "json"' if schema.schema_type == "JSON" else "it cannot be read"
            raise ValueError(f"it is {schema.schema_type}, not Avro; {hint}")
        return Writer(schema.schema_str or "", list(self._references(schema, set())))

    def _references(self, schema: Schema, seen: set[str | None]) -> Iterator[str]:
        """Each after those that it needs in turn."""
        for reference in schema.references or ():
            if reference.name not in seen and len(seen) < MAX_REFERENCES:
                seen.add(reference.name)
                subject, version = reference.subject or "", reference.version or 1
                with self._asking():
                    named = _whole(self._client.get_version(subject, version, deleted=True).schema)
                yield from self._references(named, seen)
                yield named.schema_str or ""

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the client passes on whatever HTTP or a strange reply raises
            denied = getattr(error, "http_status_code", None) in (401, 403)
            mend = "registry.username, its password and its rights" if denied else "registry.url"
            # It keeps even an answer that is no schema.
            self._client.clear_caches()  # type: ignore[no-untyped-call]
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise RegistryDown(
                f"cannot use the Schema Registry at {self._url}: {cause}; check {mend}"
            ) from None


def _incompatible(subject: str) -> Refusal:
    return Refusal(
        f"the registry's subject {subject} holds a schema that ours is not compatible with; "
        "give Weakstream a topic of its own under [topics]"
    )


def _whole(schema: Schema) -> Schema:
    if not schema.schema_str:
        raise ValueError("its answer holds no schema")
    return schema


def _options(access: settings.Registry) -> dict[str, object]:
    access.tls_context()  # for its message, if a file is wrong
    options = {
        "url": access.url,
        "timeout": TIMEOUT,
        "max.retries": 0,
        "ssl.ca.location": access.ca_file and str(access.ca_file),
        "ssl.certificate.location": access.cert_file and str(access.cert_file),
        "ssl.key.location": access.key_file and str(access.key_file),
        "ssl.key.password": access.key_secret() or None,
        "basic.auth.user.info": access.username and f"{access.username}:{access.secret()}",
    }
    return {name: value for name, value in options.items() if value is not None}
