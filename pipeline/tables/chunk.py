"""Consecutive rows of a table, as events and what else is known of each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from learners import Events


@dataclass(frozen=True)
class Chunk:
    """A field is None unless the table has a column for it."""

    X: NDArray[np.float32]
    """float32[n, D], with NaN for an empty cell."""
    labels: pa.Array | None = None
    """Text, with null for an unlabelled row."""
    ids: pa.Array | None = None
    streams: pa.Array | None = None
    times: NDArray[np.int64] | None = None
    """Epoch milliseconds."""
    delays: NDArray[np.float64] | None = None
    named: pa.StructArray | None = None
    """The values that go by name, as in `Events`."""

    @property
    def events(self) -> Events:
        """What a model takes."""
        return Events(self.X, self.named)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> Chunk:
        def part(values: Any) -> Any:
            if isinstance(values, pa.Array) and not isinstance(rows, slice):
                return values.take(rows)
            return None if values is None else values[rows]

        return Chunk(*map(part, vars(self).values()))

    @staticmethod
    def joined(chunks: list[Chunk]) -> Chunk:
        def join(parts: list[Any]) -> Any:
            if isinstance(parts[0], pa.Array):
                return pa.concat_arrays(parts)
            return None if parts[0] is None else np.concatenate(parts)

        names = vars(chunks[0]).keys() - {"named"}
        fields = {name: join([getattr(chunk, name) for chunk in chunks]) for name in names}
        return Chunk(**fields, named=_joined_maps([chunk.events for chunk in chunks]))


def _joined_maps(parts: list[Events]) -> pa.StructArray | None:
    """A map may be in use in only some of the parts."""
    kinds = {field: maps.type for part in parts for field, maps in part.maps.items()}
    joined = [
        pa.concat_arrays([part.maps.get(field, pa.nulls(len(part), kind)) for part in parts])
        for field, kind in kinds.items()
    ]
    return pa.StructArray.from_arrays(joined, list(kinds)) if kinds else None
