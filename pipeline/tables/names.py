"""Makes a table's features those that `features.names` lists."""

from collections.abc import Iterable, Iterator
from copy import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners import Array, Column, Features, column_of, position_name
from pipeline.errors import Refusal
from pipeline.settings import Settings
from pipeline.tables.chunk import Chunk
from pipeline.tables.source import fold


def with_listed_values(layout: Features, settings: Settings) -> Features:
    """Names such as shift=early and shift=late ask for a 0-or-1 feature for each value."""
    names = [name for name in settings.features.names or () if "=" in name]
    names = [name for name in names if name not in layout.names]

    def listed(column: Column) -> Column:
        size = len(start := f"{column.name}=")
        values = [name[size:] for name in names if fold(name[:size]) == fold(start)]
        setting = {"name": column.name, "kind": "category", "values": values}
        return column_of(setting) if values else column

    return replace(layout, columns=list(map(listed, layout.columns)))


def in_named_order(
    chunks: Iterable[Chunk], features: list[str], settings: Settings
) -> Iterator[Chunk]:
    """If `features.names` lists the table's features, they are sent in that order."""
    if (count := settings.features.count) not in (None, len(features)):
        raise Refusal(f"the table has {len(features)} features, but the settings give {count}")
    names = settings.features.names or []
    if sorted(map(fold, features)) != sorted(map(fold, names)):
        return iter(chunks)
    order = np.empty(len(names), np.intp)
    order[_alphabetical(names)] = _alphabetical(features)
    return (_reordered(chunk, order) for chunk in chunks)


def _alphabetical(names: list[str]) -> list[int]:
    """Their places. Letter case decides only between names that differ in nothing else."""
    return sorted(range(len(names)), key=lambda place: (fold(names[place]), names[place]))


def _reordered(chunk: Chunk, order: Array) -> Chunk:
    """A feature in full precision is named after its place, and so moves with it."""
    maps = chunk.events.maps
    if not len(order) or (exact := maps.get("numbers")) is None:
        return replace(chunk, X=chunk.X[:, order])
    places = pa.array(map(position_name, range(len(order))))
    keys = places.take(pc.index_in(exact.keys, places.take(order)))
    maps["numbers"] = pa.MapArray.from_arrays(np.asarray(exact.offsets), keys, exact.items)
    named = pa.StructArray.from_arrays(list(maps.values()), list(maps))
    return replace(chunk, X=chunk.X[:, order], named=named)
