"""A table file as a stream of feature matrices and labels."""

import os
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.tables import cells
from pipeline.tables.columns import Column
from pipeline.tables.formats import open_source
from pipeline.tables.source import Source, fold
from pipeline.tables.survey import Survey, are_numbered, is_unnamed

HEAD_ROWS = 10_000
HEAD_CELLS = 500_000
LISTED = 12


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows. A field is None unless its column was named."""

    X: NDArray[np.float32]
    """float32[n, D], with NaN for an empty cell."""
    labels: pa.Array | None = None
    """Text, with null for an unlabelled row."""
    ids: pa.Array | None = None
    streams: pa.Array | None = None
    times: NDArray[np.int64] | None = None
    """Epoch milliseconds."""
    delays: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> Chunk:
        def part(values: Any) -> Any:
            if isinstance(values, pa.Array) and not isinstance(rows, slice):
                return values.take(rows)
            return None if values is None else values[rows]

        return Chunk(*map(part, vars(self).values()))


@dataclass(frozen=True)
class Role:
    """A column that is no feature, because it fills another field of a chunk."""

    column: str
    read: Callable[[pa.Array], Any]


class Table:
    """Iterate over it, any number of times, for its chunks. `open_table` makes one."""

    def __init__(
        self,
        source: Source,
        columns: list[Column],
        roles: dict[str, Role],
        left_out: dict[str, str],
    ) -> None:
        self.path = source.path
        self.rows = source.rows
        """How many rows there are, if the format says or the table has been read once."""
        self.columns = columns
        self.features = [name for column in columns for name in column.features]
        self.left_out = left_out
        self._source = source
        self._roles = roles
        self._was_read = False

    @property
    def summary(self) -> str:
        """Which columns became features, and why the others did not."""
        count = len(self.features)
        text = f"{count} feature{'s' * (count != 1)}: {_listed(list(map(str, self.columns)))}."
        if self.left_out:
            reasons = [f"{name} ({why})" for name, why in self.left_out.items()]
            text += f" Left out: {_listed(reasons)}."
        return text

    def take_own_ids(self) -> None:
        """Unless the ids are named, takes them from a column called id that was left out as ids."""
        for name, why in list(self.left_out.items()):
            if (name.lower(), why) == ("id", "ids") and "ids" not in self._roles:
                self._roles["ids"] = Role(name, _ids)
                del self.left_out[name]

    def count(self) -> int:
        """Reads the whole table unless it has been read, so that any fault in it shows now."""
        if not self._was_read:
            deque(self, maxlen=0)
        return self.rows or 0

    def __iter__(self) -> Iterator[Chunk]:
        rows = 0
        with _naming(self.path):
            for batch, indices in _filled_rows(self._source):
                rows += len(batch)
                yield self._chunk(batch, indices)
        self.rows, self._was_read = rows, True

    def _chunk(self, batch: pa.RecordBatch, indices: NDArray[np.intp]) -> Chunk:
        X = np.empty((len(batch), len(self.features)), np.float32)
        fields, start, name = {}, 0, ""
        try:
            with np.errstate(over="ignore"):  # too large for float32 is infinite
                for column in self.columns:
                    name, stop = column.name, start + len(column.features)
                    column.fill(batch[name], X[:, start:stop])
                    start = stop
            for field, role in self._roles.items():
                name = role.column
                fields[field] = role.read(batch[name])
        except cells.BadCell as bad:
            where = self._source.locate(int(indices[bad.index]))
            raise ValueError(f"{where}, column {name!r}: {bad}") from None
        return Chunk(X, **fields)


def open_table(
    path: str | os.PathLike[str],
    target: str | None = None,
    *,
    id: str | None = None,
    time: str | None = None,
    stream: str | None = None,
    delay: str | None = None,
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str = "utf-8",
    like: Table | None = None,
) -> Table:
    """Opens CSV, TSV, JSON Lines (any of them compressed), Parquet or `.npz`.

    `target`, `id`, `time`, `stream` and `delay` name the columns that fill a chunk's other fields.
    `categories` names columns to treat as categories even if they hold numbers. With `like`, the
    features are those of that table, so that one model can read both.
    """
    path = Path(path)
    with _naming(path):
        source = open_source(path, target, encoding)
        head = _head(source)
        find = partial(_find, names=head.keys())
        survey = Survey(head, list(map(find, categories)), decimal, source.decimal_comma_likely)

        roles = {}
        if target is not None:
            numbered = are_numbered(head[find(target)])
            roles["labels"] = Role(find(target), partial(cells.as_classes, numbered=numbered))
        if id is not None:
            roles["ids"] = Role(find(id), _ids)
        if stream is not None:
            roles["streams"] = Role(find(stream), cells.as_text)
        for field, name, read in (("times", time, cells.as_times), ("delays", delay, _delays)):
            if name is not None:
                roles[field] = Role(find(name), partial(read, decimal=survey.decimal(find(name))))

        survey.left_out |= dict.fromkeys(map(find, ignore), "ignored")
        if like is None:
            taken = {role.column for role in roles.values()} | survey.left_out.keys()
            rows = (batch for batch, _ in _filled_rows(source))
            columns = survey.columns((name for name in head if name not in taken), rows)
        else:
            columns = [survey.adopt(column, find(column.name)) for column in like.columns]
        left_out = {
            name: why
            for name, why in survey.left_out.items()
            if not (is_unnamed(name) and why == "empty")
        }
        table = Table(source, columns, roles, left_out)
        if not columns:
            reasons = [f"{name} ({why})" for name, why in left_out.items()]
            raise ValueError(f"no column can be a feature; left out: {_listed(reasons) or 'none'}")
        return table


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Puts the file's name before whatever goes wrong in reading it."""
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(f"{path}: no such file") from None
    except (ValueError, OSError, pa.ArrowException) as error:
        raise ValueError(f"{path}: {error}") from error


def _filled_rows(source: Source) -> Iterator[tuple[pa.RecordBatch, NDArray[np.intp]]]:
    """Batches with tidy names and no empty rows, and each row's index in the source."""
    start = 0
    for batch in source.batches():
        names = [name.strip() or f"column {i}" for i, name in enumerate(batch.schema.names, 1)]
        if len(set(names)) < len(names):
            raise ValueError(f"two columns are named {Counter(names).most_common(1)[0][0]!r}")
        empty = np.ones(len(batch), bool)
        for column in batch.columns:
            empty &= cells.are_blank(column).to_numpy(zero_copy_only=False)
            if not empty.any():
                break
        if not empty.all():
            filled = batch.filter(~empty) if empty.any() else batch
            yield filled.rename_columns(names), start + np.flatnonzero(~empty)
        start += len(batch)


def _head(source: Source) -> dict[str, pa.Array]:
    """The first rows of each column."""
    batches: list[pa.RecordBatch] = []
    wanted = HEAD_ROWS
    for batch, _ in _filled_rows(source):
        batches.append(batch)
        wanted = max(min(HEAD_ROWS, HEAD_CELLS // batch.num_columns), 100)
        if sum(map(len, batches)) >= wanted or any(
            pa.types.is_nested(f.type) for f in batch.schema
        ):
            break
    if not batches:
        raise ValueError("the table has no rows")
    return {
        name: _joined([batch[name] for batch in batches]).slice(0, wanted)
        for name in batches[0].schema.names
    }


def _joined(parts: list[pa.Array]) -> pa.Array:
    if len({part.type for part in parts}) > 1 or pa.types.is_dictionary(parts[0].type):
        parts = list(map(cells.as_text, parts))
    return pa.concat_arrays(parts)


def _find(wanted: str, names: Collection[str]) -> str:
    """The column of this name, in any letter case."""
    found = [wanted] if wanted in names else [name for name in names if fold(name) == fold(wanted)]
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(f"{wanted!r} may be any of the columns {_listed(found)}")
    shown = list(names)
    if len(shown) > 30:
        shown[25:-4] = ["..."]
    raise ValueError(f"no column is named {wanted!r}; there are {', '.join(shown)}")


def _ids(values: pa.Array) -> pa.Array:
    text = cells.as_text(values)
    cells.refuse(text.is_null(), text, "is no id; every row needs one")
    return text


def _delays(values: pa.Array, decimal: str) -> NDArray[np.float64]:
    delays = cells.as_numbers(values, decimal)
    cells.refuse(pa.array(delays < 0), values, "is a negative delay")
    return delays


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - LISTED} more" if len(items) > LISTED else ""
    return ", ".join(items[:LISTED]) + more
