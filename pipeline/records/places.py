"""A batch of a team's records, in which any place can be read as a column."""

from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners import FIELDS, Column, Floats, cells
from pipeline.records.avro.logical import decimals
from pipeline.records.decoders import Decoder
from pipeline.records.payloads import (
    Faults,
    Payloads,
    PlainPayloads,
    apart,
    spreader,
)
from pipeline.records.raw import RawRecord
from pipeline.settings.mappings import steps


class Records:
    """`faults` gathers the records that cannot be read. Keys are decoded only if they are used."""

    def __init__(
        self,
        raw: Sequence[RawRecord],
        decode: dict[str, Decoder],
        scales: Mapping[str, int] | None = None,
    ) -> None:
        """`scales` names the places that hold Kafka Connect's decimals."""
        self._raw, self._decode, self._scales = raw, decode, scales or {}
        self.faults: Faults = {}
        self.values = decode["$value"](raw, self.faults)
        self._keys: Payloads | None = None

    def __len__(self) -> int:
        return len(self._raw)

    @property
    def keys(self) -> Payloads:
        if self._keys is None:
            faults: Faults = {}
            self._keys = self._decode["$key"](self._raw, faults)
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
        find = (self.keys if root == "$key" else self.values).find
        if place not in self._scales:
            return find(names)
        if unscaled := find([*names, "value"]):  # each has a scale of its own
            numbers = self.read(f"{place}.value", partial(_decimals, scale=0), pa.float64())
            scales = self.read(f"{place}.scale", lambda same: same, pa.int64())
            unscaled = [pc.divide(numbers.cast(pa.float64()), pc.power(10.0, scales.cast("f8")))]
        convert = partial(_decimals, scale=self._scales[place])
        return unscaled or [self._convert(place, column, convert) for column in find(names)]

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

    def text(self, place: str) -> pa.Array:
        """Each single value as it is compared in ids, labels and filters."""
        return self.read(place, cells.as_codes, pa.string())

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


def _decimals(column: pa.Array, scale: int) -> pa.Array:
    """From an unscaled integer's bytes, which JSON has in base64."""
    if column.type == pa.string():
        try:
            raw = [text and b64decode(text, validate=True) for text in column.to_pylist()]
        except ValueError:
            raise ValueError("it is not a decimal in base64") from None
        column = pa.array([value or None for value in raw], pa.binary())
    return decimals(column, scale) if column.type == pa.binary() else column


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
