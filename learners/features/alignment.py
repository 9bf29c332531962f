"""Rows with one list of features, as rows with another. Columns are matched by name."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from learners.features import packing
from learners.features.events import LARGE, position_name
from learners.features.packing import HEAD_BYTES, Packed, pack_value
from learners.kernels.arrays import Array
from learners.kernels.compiler import entry, kernel

KEEP, DROP = -1, -2  # what becomes of a named value, unless it goes to a feature's slot
PART = re.compile(r"(.+?)(\[\d+\]|=.*)", re.DOTALL)


def column_name(feature: str) -> str:
    """The column that a feature comes from, if that is a vector or a listed category.

    >>> [column_name(name) for name in ("heat", "spectrum[12]", "shift=late")]
    ['heat', 'spectrum', 'shift']
    """
    return found[1] if (found := PART.fullmatch(feature)) else feature


class Plan(NamedTuple):
    """Each feature has a slot: first the wanted ones, then those that are only given."""

    hashes: Array
    """Sorted, of the names that have a fate."""
    fates: Array
    head_edges: Array
    heads: Array
    """For each slot, what comes before its number in a named value. None, if it has no need."""
    wanted: int


class Alignment:
    """A feature that is not wanted goes on by name, and a named number that is wanted is a feature.

    >>> rows = Alignment(["a", "b", "c"], ["c", "d"], ignored=["a"])(Packed(np.eye(3)[1:2]))
    >>> rows.X.tolist(), packing.unpack(rows.named(0))
    ([[0.0, nan]], {'numbers': {'b': 1.0}})
    """

    def __init__(
        self,
        given: Sequence[str],
        wanted: Sequence[str],
        ignored: Collection[str] = (),
        copies: bool = False,
    ) -> None:
        """`ignored` columns go missing. With `copies`, the features can be cut to 32 bits."""
        slots = {name: slot for slot, name in enumerate(dict.fromkeys([*wanted, *given]))}
        self._given = np.array([slots[name] for name in given], int)
        gone = {name for name in slots if name in ignored or column_name(name) in ignored}
        self.gone = sorted(slots[name] for name in gone)
        """The places of the ignored features."""
        fates = dict.fromkeys(ignored, DROP) | {name: slots[name] for name in wanted}
        fates |= {position_name(place): slots[name] for place, name in enumerate(given)}
        fates |= dict.fromkeys(gone, DROP)
        hashes = np.array([_hash(_bytes(name.encode(errors="replace"))) for name in fates], int)
        names = [*map(position_name, range(len(wanted))), *list(slots)[len(wanted) :]]
        heads = [
            pack_value(packing.NUMBER, name, 0.0)[:-8] * (copies or slot >= len(wanted))
            for slot, name in enumerate(names)
        ]
        self._plan = Plan(
            np.sort(hashes),
            np.array(list(fates.values()), int)[hashes.argsort()],
            np.cumsum([0, *map(len, heads)]),
            _bytes(b"".join(heads)),
            len(wanted),
        )

    def __call__(self, rows: Packed) -> Packed:
        """The features come as float64."""
        plan, count = self._plan, len(rows.X)
        slots = len(plan.head_edges) - 1
        values, edges = np.full((count, slots), np.nan), np.zeros(count + 1, np.int64)
        values[:, self._given] = rows.X
        room = (rows.stops - rows.starts).sum() + count * (len(plan.heads) + 8 * slots)
        data, gone = np.empty(room, np.uint8), np.array(self.gone, int)
        _align(plan, gone, rows.starts, rows.stops, rows.data, values, edges, data)
        X = np.ascontiguousarray(values[:, : plan.wanted])
        return Packed(X, edges[:-1], edges[1:], data[: edges[-1]]) if edges[-1] else Packed(X)


def _bytes(data: bytes) -> Array:
    return np.frombuffer(bytearray(data), np.uint8)


@entry
def _hash(name: Array) -> int:
    key = len(name)
    for byte in name:
        key = (key ^ byte) * 0x100000001B3
    return key


@entry
def _align(
    plan: Plan,
    gone: Array,
    starts: Array,
    stops: Array,
    named: Array,
    values: Array,
    edges: Array,
    out: Array,
) -> None:
    for i in range(len(values)):
        end = edges[i]
        if len(starts):
            end = _sort_named(plan, named[starts[i] : stops[i]], values[i], out, end)
        for slot in gone:
            values[i, slot] = np.nan
        for slot in range(values.shape[1]):
            head = plan.heads[plan.head_edges[slot] : plan.head_edges[slot + 1]]
            size = abs(values[i, slot])
            if len(head) and size < np.inf and (slot >= plan.wanted or size >= LARGE):
                end = _append(head, out, end)
                bits = np.float64(values[i, slot]).view(np.int64)
                for j in range(8):
                    out[end + j] = bits >> 8 * j & 255
                end += 8
        edges[i + 1] = end


@kernel
def _sort_named(plan: Plan, data: Array, values: Array, out: Array, end: int) -> int:
    """Takes each of a row's named values to its fate. An embedding goes with the last text."""
    stop, texts = 0, 0
    while stop + HEAD_BYTES <= len(data):
        start = stop
        kind, middle, stop = packing.bounds(data, start)
        key, fate = _hash(data[start + HEAD_BYTES : middle]), KEEP
        at = np.searchsorted(plan.hashes, key)
        if at < len(plan.hashes) and plan.hashes[at] == key:
            fate = plan.fates[at]
        if fate >= 0 and kind == packing.NUMBER:
            values[fate] = packing.double(data[middle:stop])
        elif fate != DROP and (texts or kind != packing.EMBEDDING):
            texts += kind == packing.TEXT
            end = _append(data[start:stop], out, end)
    return end


@kernel
def _append(data: Array, out: Array, end: int) -> int:
    for j in range(len(data)):
        out[end + j] = data[j]
    return end + len(data)
