"""A table file as a stream of events and their labels."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from learners import Column, Events, Features, Spellings, as_map, cells, column_of
from pipeline.tables import roles
from pipeline.tables.chunk import Chunk
from pipeline.tables.decimals import Decimals, typed
from pipeline.tables.formats import open_source
from pipeline.tables.serial_dates import SerialDates
from pipeline.tables.source import Dialect, Source, fold
from pipeline.tables.summary import described

HEAD_ROWS = 10_000
HEAD_CELLS = 500_000


class Role(NamedTuple):
    """A column that is no feature, because it fills another field of a chunk."""

    column: str
    read: Callable[[pa.Array], Any]


class Table:
    """Iterate over it, any number of times, for its chunks. `open_table` makes one."""

    def __init__(
        self,
        path: Path,
        source: Source,
        layout: Features,
        decimals: dict[str, str],
        roles: dict[str, Role],
    ) -> None:
        self.path = path
        self.rows = source.rows
        """How many rows there are, if the format says or the table has been read once."""
        self.layout, self.left_out = layout, layout.left_out
        self._decimals = decimals
        """The mark of each column of numbers."""
        self._source = source
        self._roles = roles
        self._was_read = False

    @property
    def features(self) -> list[str]:
        """The names of the features that go by position."""
        return self.layout.names

    @property
    def summary(self) -> str:
        """How each column is read, and why the others are not."""
        return described(self.layout)

    def take_own_ids(self) -> None:
        """Unless the ids are named, takes them from a column called id that was left out as ids."""
        for name, why in list(self.left_out.items()):
            if (name.lower(), why) == ("id", "ids") and "ids" not in self._roles:
                self._roles["ids"] = Role(name, roles.as_ids)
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
        def read[T](name: str, convert: Callable[[pa.Array], T]) -> T:
            try:
                return convert(batch[name])
            except cells.BadCells as bad:
                where = self._source.locate(int(indices[bad.rows[0]]))
                raise ValueError(f"{where}, column {name!r}: {bad}") from None

        def block(column: Column) -> Any:
            mark = self._decimals.get(column.name) if column.kind == "number" else None
            return read(column.name, lambda raw: column.encode(typed(raw, mark) if mark else raw))

        events = self.layout.assemble(block)
        others = {field: read(*role) for field, role in self._roles.items()}
        return Chunk(events.X, named=_never_blank(events), **others)


def _never_blank(events: Events) -> pa.StructArray | None:
    """The pipeline refuses an event with nothing in it, so such a row says that it is blank."""
    if events.X.shape[1]:
        return events.named
    blank = sum(np.diff(maps.offsets) for maps in events.maps.values()) == 0
    if not np.any(blank):
        return events.named
    flags = as_map([("blank", pa.array(np.ones(len(events)), mask=~blank))])
    return pa.StructArray.from_arrays([flags, *events.maps.values()], ["numbers", *events.maps])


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
    classes: Sequence[str] = (),
    dates: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    like: Table | None = None,
) -> Table:
    """Opens a table in any format that `formats` has a reader for.

    `target`, `id`, `time`, `stream` and `delay` name the columns that fill a chunk's other fields.
    `categories` names columns to treat as categories even if they hold numbers. `classes` are
    known in advance, in the spelling to use. With `like`, the columns are read as in that table,
    so that one model can take both. `dates` names columns of a spreadsheet's day numbers, and
    `header` says whether a text file has one. The target may be "first" or "last".
    """
    path = Path(path)
    with _naming(path):
        source = open_source(
            path, Dialect(target, encoding, header, len(like.features) if like else 0)
        )
        source = SerialDates(source, dates) if dates else source
        head = _head(source)
        names = list(head)
        while (
            len(names) > 1
            and cells.NO_NAME.fullmatch(names[-1])
            and not head[names[-1]].drop_null()
        ):
            names.pop()  # a separator at the end of each line makes no last column
        find = partial(_find, names=list(head), last=names[-1])
        deque(map(find, dates), maxlen=0)  # which refuses a name that is no column's
        decimals = Decimals(head, decimal, source.decimal_comma_likely)

        fields = {}
        if target is not None:
            numbered = roles.are_numbered(head[find(target)])
            read = partial(roles.as_classes, numbered=numbered, spellings=Spellings(classes))
            fields["labels"] = Role(find(target), read)
        if id is not None:
            fields["ids"] = Role(find(id), roles.as_ids)
        if stream is not None:
            fields["streams"] = Role(find(stream), cells.as_text)
        if delay is not None:
            mark = decimals.mark(find(delay))
            fields["delays"] = Role(find(delay), partial(roles.as_delays, decimal=mark))

        ignored, declared = (
            dict.fromkeys(map(find, ignore), "ignored"),
            set(map(find, [*categories, *source.categories])),
        )
        taken = {role.column for role in fields.values()} | ignored.keys()
        times = []
        if time is not None:
            clock = _time_column(source, find(time), head[find(time)])
            fields["times"] = Role(clock.name, partial(roles.as_times, column=clock))
            times = [] if clock.name in taken else [clock]
            taken.add(clock.name)
        if like is None:
            rest = {name: values for name, values in head.items() if name not in taken}
            layout = _infer(source, rest, declared - taken, ignored, times)
        else:
            layout = Features([replace(c, name=find(c.name)) for c in like.layout.columns], ignored)
        return Table(path, source, layout, _marks(source, head, layout, decimals), fields)


def _batches(source: Source) -> Iterator[pa.RecordBatch]:
    return (batch for batch, _ in _filled_rows(source))


def _time_column(source: Source, name: str, head: pa.Array) -> Column:
    """The user says that it holds times, whatever it is called."""
    found = Features.infer({name: head}, (), partial(_batches, source)).columns
    plain = column_of({"name": name, "kind": "time"})
    return next((column for column in found if column.kind == "time"), plain)


def _infer(
    source: Source,
    head: dict[str, pa.Array],
    categories: set[str],
    ignored: dict[str, str],
    known: list[Column],
) -> Features:
    found = Features.infer(head, categories, partial(_batches, source))
    left_out = ignored | {
        name: why
        for name, why in found.left_out.items()
        if not (why == "empty" and cells.NO_NAME.fullmatch(name))
    }
    if not (columns := [*found.columns, *known]):
        reasons = ", ".join(f"{name} ({why})" for name, why in left_out.items())
        raise ValueError(f"no column can be a feature; left out: {reasons or 'none':.1000}")
    return Features(columns, left_out)


def _marks(
    source: Source, head: dict[str, pa.Array], layout: Features, decimals: Decimals
) -> dict[str, str]:
    """The decimal mark of each column of numbers, even one that is empty at first."""
    names = [column.name for column in layout.columns if column.kind == "number"]
    if late := [name for name in names if head[name].null_count == len(head[name])]:
        for batch in _batches(source):
            late = [name for name in late if not decimals.note(name, batch[name].drop_null())]
            if not late:
                break
    return {name: decimals.mark(name) for name in names}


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
            empty &= _are_blank(column).to_numpy(zero_copy_only=False)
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
    for batch in _batches(source):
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


def _find(wanted: str, names: Sequence[str], last: str) -> str:
    """The column of this name, in any letter case, or else the first or the last."""
    found = [wanted] if wanted in names else [name for name in names if fold(name) == fold(wanted)]
    if len(found) == 1:
        return found[0]
    if not found and fold(wanted) in ("first", "last"):
        return names[0] if fold(wanted) == "first" else last
    if found:
        raise ValueError(f"{wanted!r} may be any of the columns {', '.join(found)}")
    shown = list(names)
    if len(shown) > 30:
        shown[25:-4] = ["..."]
    raise ValueError(f"no column is named {wanted!r}; there are {', '.join(shown)}")


def _are_blank(column: pa.Array) -> pa.Array:
    """Which cells hold nothing, or just the dash that people type for nothing."""
    if not pa.types.is_string(column.type):
        return column.is_null()
    return pc.equal(pc.utf8_trim(column, " \t\xa0-"), "").fill_null(True)
