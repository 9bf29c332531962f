"""Files of objects: JSON Lines, a JSON array, and Avro's container files."""

import zlib
from abc import abstractmethod
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic_core import from_json

from learners import as_table
from pipeline.limits import MAX_FEATURES
from pipeline.tables.source import Source, open_text


def json_objects(path: Path) -> Iterator[dict[str, Any]]:
    """The object on each line of a file; an empty one for a blank line."""
    with open_text(path) as text:
        for number, line in enumerate(text, 1):
            try:
                found = {} if line.isspace() else from_json(line.rstrip(), cache_strings="keys")
            except ValueError as error:
                raise ValueError(f"row {number} is not one JSON object: {error}") from error
            if not isinstance(found, dict):
                raise ValueError(f"row {number} is not one JSON object; write one to a line")
            yield found


class Objects(Source):
    """Each key is a column, wherever it first appears. A nested key becomes `outer.inner`."""

    BATCH_ROWS = 2048

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._keys: dict[str, Any] = {}
        for row in self._rows():
            self._keys |= row
            if len(self._keys) > MAX_FEATURES:
                raise ValueError(f"it has over {MAX_FEATURES:,} keys; write such keys as a list")

    def batches(self) -> Iterator[pa.RecordBatch]:
        for some in batched(self._rows(), self.BATCH_ROWS, strict=False):
            used, nulls = set[str]().union(*some), pa.nulls(len(some))
            cells = {k: [row.get(k) for row in some] if k in used else nulls for k in self._keys}
            yield from as_table(cells).to_batches()

    def _rows(self) -> Iterator[dict[str, Any]]:
        return map(_flat, self._objects())

    @abstractmethod
    def _objects(self) -> Iterator[dict[str, Any]]: ...


class JsonLines(Objects):
    def _objects(self) -> Iterator[dict[str, Any]]:
        return json_objects(self.path)


class JsonArray(Objects):
    """It is held in memory."""

    def __init__(self, path: Path) -> None:
        with open_text(path) as text:
            try:
                self._items: list[Any] = from_json(text.read(), cache_strings="keys")
            except ValueError as error:
                raise ValueError(f"not one JSON array: {error}") from error
        for number, item in enumerate(self._items, 1):
            if not isinstance(item, dict):
                raise ValueError(f"row {number} is not one JSON object; write one to a row")
        super().__init__(path)

    def _objects(self) -> Iterator[dict[str, Any]]:
        return iter(self._items)


class AvroContainer(Objects):
    def _objects(self) -> Iterator[dict[str, Any]]:
        import fastavro

        with self.path.open("rb") as file:
            try:
                for record in fastavro.reader(file):
                    yield record if isinstance(record, dict) else {"value": record}
            except (EOFError, LookupError, zlib.error) as error:
                raise ValueError(f"not a whole Avro container file: {error}") from error


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    if dict not in map(type, row.values()):
        return row
    for outer in [name for name, value in row.items() if isinstance(value, dict)]:
        row |= {f"{outer}.{inner}": value for inner, value in _flat(row.pop(outer)).items()}
    return row
