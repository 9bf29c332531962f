"""A batch of a team's records, in which any place can be read as a column."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners import FIELDS, Column, Floats, cells
from pipeline.errors import Refusal
from pipeline.records.framing import Writers
from pipeline.records.payloads import (
    AvroPayloads,
    Faults,
    Payloads,
    PlainPayloads,
    apart,
    parse_integer,
    parse_json,
    spreader,
)
from pipeline.records.raw import RawRecord
from pipeline.records.writer import Writer
from pipeline.settings import RecordMapping
from pipeline.settings.mappings import steps

type Decoder = Callable[[Sequence[bytes | None], Faults], Payloads]
type Registered = Callable[[int], Writer]

PARSERS: dict[str, Callable[[bytes], object]] = {
    "json": parse_json,
    "text": bytes.decode,
    "long": partial(parse_integer, 8),
    "int": partial(parse_integer, 4),
}


def decoders(mapping: RecordMapping, registered: Registered | None) -> dict[str, Decoder]:
    """For the keys and for the values."""
    known = None
    if path := mapping.schema_file:
        try:
            known = Writer(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise Refusal(f"schema_file {path}: {error}") from None

    def decoder(form: str, known: Writer | None) -> Decoder:
        if form == "avro" and not (known or registered):
            raise Refusal("a mapping needs registry.url, or for values a schema_file, to read Avro")
        if form == "avro":
            return partial(AvroPayloads, writers=Writers(known, registered))
        return partial(PlainPayloads, parse=PARSERS[form])

    return {"$value": decoder(mapping.format, known), "$key": decoder(mapping.key_format, None)}


def json_decoders() -> dict[str, Decoder]:
    return decoders(RecordMapping(format="json"), None)


class Records:
    """`faults` gathers the records that cannot be read. Keys are decoded only if they are used."""

    def __init__(self, raw: Sequence[RawRecord], decode: dict[str, Decoder]) -> None:
        self._raw, self._decode = raw, decode
        self.faults: Faults = {}
        self.values = decode["$value"]([record.value for record in raw], self.faults)
        self._keys: Payloads | None = None

    def __len__(self) -> int:
        return len(self._raw)

    @property
    def keys(self) -> Payloads:
        if self._keys is None:
            faults: Faults = {}
            self._keys = self._decode["$key"]([record.key for record in self._raw], faults)
            for index, cause in faults.items():
                self.faults.setdefault(index, f"the key: {cause} (see key_format)")
        return self._keys

    def find(self, place: str) -> list[pa.Array]:
        """The place's columns, one for each type that it holds."""
        root, *names = steps(place)
        if root == "$timestamp":
            times = np.array([record.timestamp for record in self._raw], np.int64)
            return [pa.array(times, pa.timestamp("ms", "UTC"), mask=times < 0)]
        if root == "$header":
            values = [dict(record.headers).get(names[0]) for record in self._raw]
            return [pa.array(values, pa.binary()).view(pa.string())]
        return (self.keys if root == "$key" else self.values).find(names)

    def filled(self, place: str) -> Iterator[pa.Array]:
        """Those of its columns that have a value, less any text that is not UTF-8."""
        for column in self.find(place):
            if column.null_count < len(column):
                has_text = "string" in str(column.type) and not pa.types.is_struct(column.type)
                yield self._convert(place, column, _valid_text) if has_text else column

    def encode(self, column: Column) -> Floats | pa.Array:
        """The features, or the named values, of a column whose name is a place."""
        if column.field:
            return self.read(column.name, column.entries, FIELDS[column.field])
        block = None
        for values in self.filled(column.name):
            try:
                own = column.encode(values)
            except ValueError, TypeError, NotImplementedError:
                own = column.encode(self._convert(column.name, values, partial(_encodable, column)))
            block = own if block is None else np.where(np.isnan(block), own, block)
        return column.encode(pa.nulls(len(self))) if block is None else block

    def read(
        self, place: str, convert: Callable[[pa.Array], pa.Array], kind: pa.DataType
    ) -> pa.Array:
        """The place as one column: null where it is absent, and where `convert` refuses it."""
        converted = (self._convert(place, column, convert) for column in self.filled(place))
        columns = [column for column in converted if column.null_count < len(column)]
        if len(columns) > 1:
            return pc.coalesce(*(column.cast(kind) for column in columns))
        return columns[0] if columns else pa.nulls(len(self), kind)

    def plain_numbers(self, places: Sequence[str]) -> dict[str, np.ndarray]:
        """Those of the places that can be read in one sweep, which suits wide JSON."""
        families: dict[tuple[str, ...], dict[str, str]] = {}
        found: dict[str, np.ndarray] = {}
        if isinstance(self.values, PlainPayloads):
            for place in places:
                families.setdefault(steps(place)[:-1], {})[place] = steps(place)[-1]
            for parent, names in families.items():
                if parent[:1] == ("$value",):
                    found |= zip(
                        names, self.values.numbers(parent[1:], names.values()), strict=False
                    )
        return found

    def require(self, place: str, column: pa.Array) -> pa.Array:
        if column.null_count:
            self._refuse(column.is_null(), f"field {place!r} is missing")
        return column

    def _convert(
        self, place: str, column: pa.Array, convert: Callable[[pa.Array], pa.Array]
    ) -> pa.Array:
        """Leaves null for each cell that is refused, and notes its record's fault."""
        try:
            return convert(column)
        except (TypeError, NotImplementedError) as error:
            self._refuse(column.is_valid(), f"field {place!r}: {error}")
            return pa.nulls(len(column))
        except cells.BadCells as bad:
            errors = dict(zip(bad.rows.tolist(), bad.causes(), strict=True))
            good = np.delete(np.arange(len(column)), bad.rows)
            converted = spreader(good, len(column))(column.take(good))
            if converted.null_count < len(converted):
                converted = self._convert(place, converted, convert)
        except ValueError:
            converted, errors = apart(convert, column)
        for index, cause in errors.items():
            self.faults.setdefault(index, f"field {place!r}: {cause}")
        return converted

    def _refuse(self, which: pa.BooleanArray, cause: str) -> None:
        for index in pc.indices_nonzero(which).to_pylist():
            self.faults.setdefault(index, cause)


def _encodable(column: Column, values: pa.Array) -> pa.Array:
    column.encode(values)
    return values


def _valid_text(column: pa.Array) -> pa.Array:
    """The Avro decoder does not check."""
    try:
        column.validate(full=True)
    except ValueError:
        raise ValueError("it is not UTF-8 text") from None
    return column
