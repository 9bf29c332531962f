"""The Schema Registry: writers' schemas by their id, and an id for each of ours."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from functools import cache, partial
from typing import Any
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from pipeline import settings
from pipeline.errors import Outage, Refusal
from pipeline.records.avro.writer import Writer
from pipeline.records.framing import SchemaId, WrongFormat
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
    """A `framing.Registered`."""

    def __init__(self, access: settings.Registry) -> None:
        self._url, self._client = access.url, SchemaRegistryClient(_options(access))
        # The client makes a TLS context of its own, and has no option for this.
        accept_private_authorities(self._client._rest_client.verify)
        self._context = access.context and f":.{access.context.removeprefix('.')}:"
        self._login = "registry.username, its password" if access.username else "the token"
        self._parsed: dict[SchemaId, tuple[str, Any]] = {}
        """Each schema's format, and what reads it or else why it is of no use."""
        self._unknown: dict[SchemaId, float] = {}
        self.of_subject = cache(partial(Subject, self))

    def avro(self, schema_id: SchemaId) -> Writer:
        writer: Writer = self._typed(schema_id, "avro")
        return writer

    def protobuf(self, schema_id: SchemaId) -> Callable[[bytes], Any]:
        parse: Callable[[bytes], Any] = self._typed(schema_id, "protobuf").parse_indexed
        return parse

    def latest(self, subject: str) -> Writer | None:
        """Its newest Avro schema, unless it has none that we may read."""
        with self._asking():
            try:
                schema = self._client.get_version(self._subject(subject), "latest").schema
            except SchemaRegistryError as error:
                if error.error_code in (NO_SUBJECT, NO_VERSION) or error.http_status_code == 403:
                    return None
                raise
        found = self._parse(schema) if _format(schema) == "avro" else None
        return found if isinstance(found, Writer) else None

    def register(self, subject: str, avsc: str) -> int:
        """A schema that is already there needs no right to write."""
        schema, subject = Schema(avsc, "AVRO"), self._subject(subject)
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
        schema, subject = Schema(avsc, "AVRO"), self._subject(subject)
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

    def _subject(self, name: str) -> str:
        return name if name.startswith(":.") else (self._context or "") + name

    def _typed(self, schema_id: SchemaId, wanted: str) -> Any:
        if schema_id not in self._parsed:
            schema = self._schema(schema_id)
            self._parsed[schema_id] = _format(schema), self._parse(schema)
        form, found = self._parsed[schema_id]
        if form != wanted:
            raise WrongFormat(schema_id, form)
        if isinstance(found, str):
            raise ValueError(f"schema id {schema_id}: {found}")
        return found

    def _schema(self, schema_id: SchemaId) -> Schema:
        if time.monotonic() >= self._unknown.get(schema_id, 0):
            with self._asking():
                try:
                    if isinstance(schema_id, UUID):
                        return _whole(self._client.get_schema_by_guid(str(schema_id)))
                    if schema_id < 2**31:  # the registry would not take it for an id at all
                        return _whole(self._client.get_schema(schema_id, self._context))
                except SchemaRegistryError as error:
                    if error.error_code != NO_SCHEMA:
                        raise
            if len(self._unknown) >= MAX_UNKNOWN:
                self._unknown.clear()
            self._unknown[schema_id] = time.monotonic() + ASK_AGAIN
        raise ValueError(f"the registry has no schema with id {schema_id}")

    def _parse(self, schema: Schema) -> Any:
        """What reads its records, or else why nothing can."""
        text, references = schema.schema_str or "", dict(self._references(schema, set()))
        try:
            if _format(schema) == "protobuf":
                from pipeline.records.protobuf import Messages  # only now its libraries

                return Messages(text, references, _confluent_protos())
            return Writer(text, list(references.values()))
        except ValueError as error:
            return str(error)

    def _references(self, schema: Schema, seen: set[str | None]) -> Iterator[tuple[str, str]]:
        """Each one's name and text, after those that it needs in turn."""
        for reference in schema.references or ():
            if reference.name not in seen and len(seen) < MAX_REFERENCES:
                seen.add(reference.name)
                subject, version = self._subject(reference.subject or ""), reference.version or 1
                with self._asking():
                    named = _whole(self._client.get_version(subject, version, deleted=True).schema)
                yield from self._references(named, seen)
                yield reference.name or "", named.schema_str or ""

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the client passes on whatever HTTP or a strange reply raises
            denied = getattr(error, "http_status_code", None) in (401, 403)
            mend = f"{self._login} and its rights" if denied else "registry.url"
            # It keeps even an answer that is no schema.
            self._client.clear_caches()  # type: ignore[no-untyped-call]
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise RegistryDown(
                f"cannot use the Schema Registry at {self._url}: {cause}; check {mend}"
            ) from None


class Subject:
    """A `framing.Registered` that reads one topic's Avro as its newest schema has it."""

    def __init__(self, registry: Registry, name: str) -> None:
        self._registry, self._name, self.protobuf = registry, name, registry.protobuf
        self._writers: dict[SchemaId, Writer] = {}

    def avro(self, schema_id: SchemaId) -> Writer:
        """A writer that is new to us may be a newer version, so the subject is read again."""
        if schema_id not in self._writers:
            writer, latest = copy(self._registry.avro(schema_id)), self._registry.latest(self._name)
            self._writers[schema_id] = writer
            for each in self._writers.values():
                each.reader = latest.schema if latest else None
        return self._writers[schema_id]


def _format(schema: Schema) -> str:
    return (schema.schema_type or "avro").lower()


def _confluent_protos() -> list[bytes]:
    """Those that a schema may import with no reference."""
    from confluent_kafka.schema_registry.confluent import meta_pb2
    from confluent_kafka.schema_registry.confluent.type import decimal_pb2

    files = *meta_pb2.DESCRIPTOR.dependencies, meta_pb2.DESCRIPTOR, decimal_pb2.DESCRIPTOR
    return [file.serialized_pb for file in files]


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
        **_login(access),
    }
    return {name: value for name, value in options.items() if value is not None}


def _login(access: settings.Registry) -> dict[str, object]:
    where = {"logical.cluster": access.logical_cluster, "identity.pool.id": access.identity_pool}
    bearer: Mapping[str, object]
    if access.token_url:
        bearer = where | {
            "credentials.source": "OAUTHBEARER",
            "issuer.endpoint.url": access.token_url,
            "client.id": access.username,
            "client.secret": access.secret(),
            "scope": access.token_scope,
        }
    elif access.token or access.token_file:
        access.bearer()  # for its message, if the file is wrong
        bearer = {
            "credentials.source": "CUSTOM",
            "custom.provider.function": lambda _: _prefixed(where | {"token": access.bearer()}),
            "custom.provider.config": {},
        }
    else:
        return {"basic.auth.user.info": access.username and f"{access.username}:{access.secret()}"}
    return _prefixed(bearer)


def _prefixed(options: Mapping[str, object]) -> dict[str, object]:
    return {f"bearer.auth.{name}": value for name, value in options.items() if value is not None}
