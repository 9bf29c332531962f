"""Whatever users pass as `X`, as packed rows. A model remembers how it read each column."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from learners.features import packing
from learners.features.column import Column
from learners.features.columns import COLUMN_KINDS, column_of
from learners.features.events import Events, as_map, position_name
from learners.features.frames import as_table
from learners.features.hidden import NOTHING_HIDDEN, Hidden
from learners.features.layout import Features, read
from learners.features.matrix import as_matrix, column_names
from learners.features.packing import Embedder, Packed, pack, pack_value
from learners.features.values import named_values
from learners.kernels.arrays import Array

NUMBER = COLUMN_KINDS["number"]
EMPTY = "empty"  # so far, and so of a kind that is yet to show


class Layout:
    """The numbers in the first rows that a model learns are its features. The rest go by name."""

    def __init__(
        self,
        names: Sequence[str] | None = None,
        columns: Mapping[str, Column | str] = {},
        hidden: Hidden = NOTHING_HIDDEN,
    ) -> None:
        self.hidden = hidden
        self.names = None if names is None else list(names)
        """Of the features, unless they first came without."""
        self.columns = dict(columns)
        """How each column of a frame is read that does not hold plain numbers, or why it is not."""
        self._places = {name: place for place, name in enumerate(names or ())}
        self._left_out = {n for n, how in columns.items() if isinstance(how, str) and how != EMPTY}

    @property
    def readings(self) -> dict[str, str]:
        derived = {name for column in self._read for name in column.features}
        plain = {name: "number" for name in self._places if name not in derived}
        hows = self.columns | dict.fromkeys(self.hidden.columns, "ignored")
        return plain | {name: _reading(how) for name, how in hows.items()}

    @property
    def features(self) -> Features:
        """How it reads the columns that it knows, with the features in their order."""
        owners = {name: column for column in self._read for name in column.features}
        placed = [owners.get(name) or NUMBER(name) for name in self._places]
        return Features(list(dict.fromkeys([*placed, *self._read])))

    def names_for(self, width: int) -> list[str]:
        return list(map(position_name, range(width))) if self.names is None else self.names

    def visible(self, rows: Packed) -> Packed:
        return self.hidden.hide(rows, self.names_for(rows.X.shape[1])) if self.hidden else rows

    @property
    def _read(self) -> list[Column]:
        return [column for column in self.columns.values() if isinstance(column, Column)]

    def settings(self) -> dict[str, Any]:
        """As a model file holds it."""
        return {
            "names": self.names,
            "columns": [column.setting() for column in self._read],
            "left_out": {name: why for name, why in self.columns.items() if isinstance(why, str)},
            "ignored": self.hidden.columns,
            "stand_ins": self.hidden.stand_ins,
        }

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        columns = {column.name: column for column in map(column_of, settings.get("columns", ()))}
        hows = columns | settings.get("left_out", {})
        return cls(settings["names"], hows, Hidden.of(settings))

    def read(self, X: Any, width: int, embed: Embedder | None) -> tuple[Packed, Layout]:
        """The rows, and the layout that would follow from learning them."""
        if type(X) is np.ndarray:
            return Packed(as_matrix(X)), self
        if isinstance(X, Packed):
            return X, self
        if isinstance(X, Events):
            return pack(X.X, X.maps, embed), self
        if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
            return self._dictionaries(X, embed)
        if (names := column_names(X)) is not None:
            return self._frame(X, names, width, embed)
        return Packed(as_matrix(X)), self

    def _frame(
        self, frame: Any, names: list[str], width: int, embed: Embedder | None
    ) -> tuple[Packed, Layout]:
        if width and self.names in (None, names) and not self.columns and _is_numeric(frame):
            return Packed(as_matrix(frame)), self
        table = as_table(frame)
        self._require_columns(table.column_names)
        layout, numbers, others = self._with_columns_of(table), dict[str, Any](), []
        for name in table.column_names:
            column, cells = layout.columns.get(name, NUMBER(name)), table[name]
            if column == EMPTY and (_holds_numbers(cells.type) or cells.type == pa.null()):
                column = NUMBER(name)
            if isinstance(column, Column) and column.field:
                others.append(column)
            elif isinstance(column, Column):
                numbers |= zip(column.features, read(column, cells).T, strict=True)
        if self.names is None:
            layout = Layout(list(numbers), layout.columns, self.hidden)
        X = np.full((len(table), len(layout._places)), np.nan)
        for name in numbers.keys() & layout._places.keys():
            X[:, layout._places[name]] = numbers.pop(name)
        maps = Features(others).encode(table).maps if others else {}
        if numbers:
            maps["numbers"] = as_map([(n, pa.array(v, pa.float64())) for n, v in numbers.items()])
        return pack(as_matrix(X), maps, embed), layout

    def _require_columns(self, given: list[str]) -> None:
        """A column that has gone is likelier a mistake than a gap, unlike a dictionary's key."""
        known = {
            name
            for name in self.readings
            if name not in self.hidden.columns
            and (name in self._places or isinstance(self.columns[name], Column))
        }
        if absent := sorted(known - set(given)):
            raise ValueError(f"X lacks the model's columns {absent[:10]}")

    def _with_columns_of(self, table: pa.Table) -> Layout:
        columns, unclear = dict(self.columns), []
        for name, cells in zip(table.column_names, table.columns, strict=True):
            if columns.get(name, None if name in self._places else EMPTY) != EMPTY:
                continue
            if cells.null_count == len(cells):
                columns[name] = EMPTY
            elif _holds_numbers(cells.type):
                columns.pop(name, None)
            else:
                unclear.append(name)
        if unclear:
            found = Features.infer(table.select(unclear))
            columns |= found.left_out | {column.name: column for column in found.columns}
        return Layout(self.names, columns, self.hidden)

    def _dictionaries(
        self, rows: Sequence[Mapping[Any, Any]], embed: Embedder | None
    ) -> tuple[Packed, Layout]:
        layout = self
        if self.names is None:
            numbers = (name for kind, name, _ in named_values(rows[0]) if kind == packing.NUMBER)
            layout = Layout(list(dict.fromkeys(numbers)), self.columns, self.hidden)
        X, named = zip(*(layout._dictionary(row, embed) for row in rows), strict=True)
        return Packed.of(as_matrix(np.array(X, float)), named), layout

    def _dictionary(self, row: Mapping[Any, Any], embed: Embedder | None) -> tuple[Any, bytes]:
        x, values, texts = [math.nan] * len(self._places), [], {}
        for kind, name, value in named_values(row):
            if kind == packing.NUMBER and name in self._places:
                x[self._places[name]] = value
            elif name not in self._left_out:
                values.append(pack_value(kind, name, value))
                if kind == packing.TEXT:
                    texts[name] = value
        if embed and texts:
            values.append(pack_value(packing.EMBEDDING, "", embed(packing.one_text(texts))))
        return x, b"".join(values)


def shuffled(rows: Packed, labels: Sequence[Any], weights: Array | None, seed: int) -> Array:
    """A random order that depends on what the rows hold, and not on the order that they came in."""
    shown = [""] * len(labels) if weights is None else weights.tolist()
    digests = np.array(
        [
            xxh3_64_intdigest(
                x.tobytes() + rows.named(i) + f"{label}{weight}".encode(errors="replace")
            )
            for i, (x, label, weight) in enumerate(zip(rows.X, labels, shown, strict=True))
        ],
        np.uint64,
    )
    order = digests.argsort()
    return order[np.random.default_rng([seed % 2**64, 2]).permutation(len(order))]


def _reading(how: Column | str) -> str:
    if isinstance(how, Column):
        return how.reading
    return how if how == EMPTY else f"left out: {how}"


def _is_numeric(frame: Any) -> bool:
    """Whether it can go the quick way, as the commonest frame can."""
    return hasattr(frame, "iloc") and all(dtype.kind in "biuf" for dtype in frame.dtypes)


def _holds_numbers(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_())
