"""What a sample of a topic holds: its format, and a profile of each place in its records."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners import cells
from pipeline.clock import now_ms
from pipeline.errors import Refusal
from pipeline.limits import MAX_FEATURES
from pipeline.records import formats
from pipeline.records.decoders import decoders
from pipeline.records.framing import (
    Registered,
    WrongFormat,
    framed,
    head_of,
    heads,
    required_id,
    schema_id_in,
)
from pipeline.records.payloads import parse_json
from pipeline.records.places import Records
from pipeline.records.raw import RawRecord
from pipeline.records.times import MILLISECONDS, as_time
from pipeline.settings import DAY, RecordMapping, Settings, kind_of
from pipeline.settings.mappings import place_of

MOST = 0.9  # of a sample must agree
GLANCE = 200  # values that decide a type
YEAR_2001 = 10**12
TIME_WORDS = {"at", "date", "datetime", "epoch", "ms", "t", "time", "timestamp", "ts", "when"}


def words_of(place: str) -> list[str]:
    """Of its last name.

    >>> words_of("order.placedAt"), words_of("TX_ID")
    (['placed', 'at'], ['tx', 'id'])
    """
    name = place.rpartition(".")[2]
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)]


@dataclass
class Profile:
    """One place in the sampled records."""

    place: str
    records: Records

    @cached_property
    def column(self) -> pa.Array:
        """The values of its commonest type."""
        return self._columns[0].drop_null()

    @cached_property
    def cells(self) -> pa.Array:
        """A cell for each record. Single values of several types are text, as in a table."""
        if len(self._columns) > 1 and not pa.types.is_nested(self.column.type):
            return self._texts
        return self._columns[0]

    @cached_property
    def _columns(self) -> list[pa.Array]:
        """One for each type, the commonest first."""
        found = sorted(self.records.filled(self.place), key=lambda column: column.null_count)
        return found or [pa.nulls(len(self.records))]

    @cached_property
    def _texts(self) -> pa.Array:
        return self.records.text(self.place)

    @cached_property
    def distinct(self) -> pa.Array:
        return self._texts.drop_null().unique()

    @cached_property
    def is_number(self) -> bool:
        return self._converts(cells.as_numbers) is not None

    @cached_property
    def is_counter(self) -> bool:
        """Whole numbers that never repeat, and rise with the Kafka stamps."""
        if not pa.types.is_integer(self.column.type) or len(self.column.unique()) < len(
            self.records
        ):
            return False
        [stamps] = self.records.find("$timestamp")
        steps = np.diff(self.column.take(pc.sort_indices(stamps)).to_numpy())
        return len(steps) >= GLANCE and bool(np.mean(steps > 0) > MOST)

    @cached_property
    def time(self) -> tuple[dict[str, str], float] | None:
        """If it is a time: what reading it needs, and its median distance from the Kafka stamp."""
        if self.is_number and not TIME_WORDS.intersection(words_of(self.place)):
            return None
        ways: list[dict[str, str]] = [{}, {"time_zone": "UTC"}]
        if self.is_number:
            ways = [{"time_unit": unit} if unit != "ms" else {} for unit in MILLISECONDS]
        for way in ways:
            read = partial(as_time, unit=way.get("time_unit", "ms"), zone=way.get("time_zone"))
            if (times := self._converts(read)) is None:
                continue
            middle = pc.approximate_median(times).as_py() or 0
            if not self.is_number or YEAR_2001 < middle < now_ms() + 365 * DAY:
                stamps = self.records.read("$timestamp", read, pa.int64())
                gaps = pc.subtract(stamps, self.records.read(self.place, read, pa.int64()))
                if gaps.null_count > (1 - MOST) * len(gaps):
                    return way, np.inf
                return way, abs(pc.approximate_median(gaps).as_py())
        return None

    def _converts(self, convert: Callable[[pa.Array], Any]) -> Any:
        try:
            return convert(self.column[:GLANCE]) if len(self.column) else None
        except ValueError, TypeError, NotImplementedError:
            return None


class Survey:
    """`reading` holds the settings that it takes to decode the records."""

    def __init__(
        self,
        settings: Settings,
        role: str,
        sample: Sequence[RawRecord],
        schema_file: Path | None,
        decimals: dict[str, int] | None = None,
    ) -> None:
        self.reading = _reading(settings, role, sample, schema_file)
        decode = decoders(RecordMapping(**self.reading), formats.registered(settings, role))
        self.records = records = Records(sample, decode, decimals)
        if len(records.faults) > len(sample) / 2:
            cause = next(iter(records.faults.values()))
            raise Refusal(f"cannot decode the records in {settings.topic(role)}: {cause}")
        headers = {name: None for record in sample for name, _ in record.headers}
        found = [("$value", *names) for names in islice(records.values.fields(), 4 * MAX_FEATURES)]
        found += [("$key", *names) for names in islice(records.keys.fields(), GLANCE)]
        found += [("$header", name) for name in islice(headers, GLANCE)]
        nameable = (names for names in found if all(name and '"' not in name for name in names))
        self.profiles = [
            Profile(place, records) for place in dict.fromkeys(map(place_of, nameable))
        ]


def _reading(
    settings: Settings, role: str, sample: Sequence[RawRecord], schema_file: Path | None
) -> dict[str, Any]:
    values, topic = [record.value for record in sample], settings.topic(role)
    registered = formats.registered(settings, role)
    reading: dict[str, Any]
    if schema_file:
        form = "protobuf" if schema_file.suffix.lower() == ".proto" else "avro"
        reading = {"format": form, "schema_file": schema_file.resolve()}
    elif _mostly(partial(_is_json, dict), values):
        reading = {"format": "json"}
    elif _mostly(schema_id_in, starts := heads(framed(sample, "value"))):
        if not registered:
            raise Refusal(
                f"a Schema Registry framed the records in {topic}; name it with --registry"
            )
        is_protobuf = _mostly(lambda head: _format(registered, head) == "protobuf", starts)
        reading = {"format": "protobuf" if is_protobuf else "avro"}
    elif _mostly(_is_text, values) and kind_of(role) == "labels":
        reading = {"format": "text"}
    else:
        raise Refusal(
            f"the records in {topic} are neither JSON objects nor framed by a registry; "
            f"if they are Avro or Protobuf, give their schema with --{kind_of(role)}-schema"
        )
    keys = [key for key in framed(sample, "key") if key]
    key_formats: dict[str, Callable[[bytes], Any]] = {
        "json": partial(_is_json, dict | str),
        "text": _is_text,
        "avro": partial(_is_avro, registered),
        "protobuf": lambda key: _format(registered, head_of(key)) == "protobuf",
        "long": lambda key: len(key) == 8,
        "int": lambda key: len(key) == 4,
    }
    key_format = next((name for name, test in key_formats.items() if _mostly(test, keys)), "text")
    return reading if key_format == "text" else reading | {"key_format": key_format}


def _mostly(test: Callable[[bytes], Any], values: Sequence[bytes]) -> bool:
    some = values[:: len(values) // GLANCE + 1]
    return sum(bool(test(value)) for value in some) > len(some) / 2


def _is_json(kind: Any, value: bytes) -> bool:
    try:
        return isinstance(parse_json(value), kind)
    except ValueError:
        return False


def _is_text(value: bytes) -> bool:
    return value.decode(errors="surrogateescape").isprintable()


def _format(registered: Registered | None, head: bytes) -> str | None:
    """Of the schema that these first bytes name, if they name one."""
    try:
        if registered and (schema_id := schema_id_in(head)):
            registered.avro(schema_id)
            return "avro"
    except ValueError as error:
        return error.form if isinstance(error, WrongFormat) else None
    return None


def _is_avro(registered: Registered | None, key: bytes) -> bool:
    head = head_of(key)
    if not registered or _format(registered, head) != "avro":
        return False
    return not registered.avro(required_id(head)).decode([key], len(head)).errors
