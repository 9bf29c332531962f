"""What has changed in the input: the newest events against those of an hour and a day before."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from learners import Array, position_name
from pipeline.kafka.feed import Sampler
from pipeline.records import formats
from pipeline.settings import DAY, HOUR, Settings
from schemas import Record

SAMPLE, FEWEST = 500, 100
BEFORE = (HOUR, DAY)
NOISE = 3.0  # over the root of a sample's size: more than chance moves the worst of many columns
COMMON = 0.02  # the share from which a category's value is told from the others
SHOWN = 8
PLAIN: dict[str, Callable[[Any], Any]] = {
    "texts": len,
    "times": lambda _: 0,
    "tags": lambda tags: min(tags, default=""),
}

type Columns = dict[str, Array]
"""Each column's values in the events that have one: numbers, or else text."""


def changes(settings: Settings) -> dict[str, Any] | None:
    """None while there are too few events to tell."""
    new, *old = _samples(settings)
    found: dict[str, dict[str, Any]] = {}
    if len(new) < FEWEST or not (old := [batch for batch in old if len(batch) >= FEWEST]):
        return None
    for earlier in old:
        time = int(np.median(earlier["timestamp"]))
        for change in compared(earlier, new, settings.features.names):
            best = found.setdefault(change["column"], change | {"against": time})
            if change["moved"] > best["moved"] + 0.1:
                found[change["column"]] = change | {"against": time}
    ranked = sorted(found.values(), key=lambda change: (not change["broken"], -change["moved"]))
    return {"events": len(new), "columns": ranked[:SHOWN]}


def last_id(settings: Settings, role: str) -> str | None:
    """Of one of the newest records."""
    ids = formats.reader(settings, role)(Sampler(settings, role).newest(20)).batch["id"]
    return str(ids[-1].as_py()) if len(ids) else None


def compared(
    old: pa.RecordBatch, new: pa.RecordBatch, names: list[str] | None
) -> Iterator[dict[str, Any]]:
    """Each column that has moved by more than chance would. `moved` is from 0 to 1."""
    before, after, none = _columns(old, names), _columns(new, names), np.zeros(0)
    for name in before | after:
        was, now = before.get(name, none), after.get(name, none)
        missing = [max(1 - len(was) / len(old), 0), max(1 - len(now) / len(new), 0)]
        gap = missing[1] - missing[0]
        fewest = min(len(was), len(now))
        shift = _distance(was, now) if fewest and was.dtype == now.dtype else 0.0
        shift *= fewest * shift**2 > NOISE**2
        if shift or abs(gap) > NOISE / min(len(old), len(new)) ** 0.5:
            is_frozen = shift > 0.5 and len(set(now)) == 1 < len(set(was))
            yield {
                "column": name,
                "moved": max(shift, abs(gap)),
                "missing": missing,
                "typical": [_typical(was), _typical(now)],
                "broken": bool(gap > 0.3 or is_frozen),
            }


def _samples(settings: Settings) -> list[pa.RecordBatch]:
    parts = []
    for role in settings.roles("features"):
        sampler, read = Sampler(settings, role), formats.reader(settings, role)
        newest = sampler.newest(SAMPLE)
        latest = max((record.timestamp for record in newest), default=0)
        earlier = [sampler.earlier(latest - before, SAMPLE) for before in BEFORE]
        parts.append([read(records).batch for records in (newest, *earlier)])
    return [pa.concat_batches(batches) for batches in zip(*parts, strict=True)]


def _columns(events: pa.RecordBatch, names: list[str] | None) -> Columns:
    """Times always move, so only whether they are there counts. Of a text, so does its length."""
    lists = events["features"]
    rows = np.repeat(np.arange(len(lists)), lists.value_lengths())
    places = np.arange(len(rows)) - rows.searchsorted(rows)
    values, order = np.asarray(lists.flatten(), float), places.argsort(kind="stable")
    columns: Columns = {}
    for place, own in enumerate(np.split(values[order], np.bincount(places).cumsum())[:-1]):
        name = names[place] if names and place < len(names) else position_name(place)
        columns[name] = own[np.isfinite(own)]
    for field in Record.FEATURE.added:
        named: dict[str, list[Any]] = {}
        for name, value in (pair for row in events[field].drop_null().to_pylist() for pair in row):
            named.setdefault(name, []).append(PLAIN[field](value) if field in PLAIN else value)
        kind = object if field in ("categories", "tags") else float
        for name, some in named.items():
            if not name.startswith("features["):  # which is a feature's exact copy
                columns[f"{name} (length)" if field == "texts" else name] = np.array(some, kind)
    return columns


def _distance(was: Array, now: Array) -> float:
    """Kolmogorov's between numbers, and the total variation between categories."""
    if was.dtype != object:
        points = np.concatenate((was, now))
        below = [np.sort(own).searchsorted(points, "right") / len(own) for own in (was, now)]
        return float(np.abs(below[0] - below[1]).max())
    old, new = ({v: n / len(own) for v, n in Counter(own).items()} for own in (was, now))
    common = [v for v in old | new if max(old.get(v, 0), new.get(v, 0)) >= COMMON]
    gaps = [old.get(value, 0) - new.get(value, 0) for value in common]
    return (sum(map(abs, gaps)) + abs(sum(gaps))) / 2


def _typical(values: Array) -> str | None:
    if not len(values):
        return None
    if values.dtype == object:
        return f"{Counter(values).most_common(1)[0][0]:.60}"
    return f"{np.median(values):.6g}"
