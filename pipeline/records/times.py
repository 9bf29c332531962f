"""What a column of any type is as a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners import cells

MILLISECONDS = {"s": 1000, "ms": 1, "us": 1e-3, "ns": 1e-6}
DATE, CLOCK = r"\d{4}-\d\d-\d\d", r"[T ]\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?"
EPOCH = r"^-?\d+(\.\d+)?$"
LOCAL = rf"^{DATE}({CLOCK})?$"
ZONED = rf"^{DATE}{CLOCK}(Z|[+-]\d\d(:?\d\d)?)$"
NO_ZONE = "states no zone; set time_zone in the mapping"
FARTHEST = 2.0**62


def as_time(column: pa.Array, unit: str, zone: str | None) -> pa.Array:
    """Epoch milliseconds. `unit` is that of plain numbers, and `zone` that of local times.

    >>> as_time(pa.array(["1970-01-01T01:00:02+01:00", "3", "1970-01-01 00:00:04"]), "s", "UTC"
    ...     ).to_pylist()
    [2000, 3000, 4000]
    """
    kind = column.type
    if kind == pa.string():
        return _written_time(column, unit, zone)
    if pa.types.is_timestamp(kind):
        if kind.tz is None and zone is None:
            cells.refuse_type(column, NO_ZONE)
        if kind.tz is None:
            column = pc.assume_timezone(column, zone, ambiguous="earliest", nonexistent="latest")
        column, unit = column.view(pa.int64()), kind.unit
    if pa.types.is_integer(column.type) and unit != "s":
        return pc.divide(column.cast(pa.int64()), round(1 / MILLISECONDS[unit]))
    if kind == pa.bool_():
        cells.refuse_type(column, "is not a time")
    times = cells.as_numbers(column).astype(float) * MILLISECONDS[unit]
    absent = np.isnan(times)
    times = np.where(absent, 0, times.round().clip(-FARTHEST, FARTHEST))
    return pa.array(times.astype(np.int64), mask=absent)


def _written_time(texts: pa.Array, unit: str, zone: str | None) -> pa.Array:
    try:
        return as_time(texts.cast(pa.timestamp("ns", "UTC")), unit, zone)
    except ValueError:
        pass
    texts = pc.replace_substring_regex(texts, r"\[.*\]$", "")  # Java adds the zone's name
    number, local, zoned = (pc.match_substring_regex(texts, form) for form in (EPOCH, LOCAL, ZONED))
    cells.refuse(pc.invert(pc.or_(number, pc.or_(local, zoned))), texts, "is not an ISO 8601 time")
    if zone is None:
        cells.refuse(local, texts, NO_ZONE)
    forms = {pa.float64(): number, pa.timestamp("ns"): local, pa.timestamp("ns", "UTC"): zoned}
    times = [
        as_time(pc.if_else(wanted, texts, None).cast(kind), unit, zone)
        for kind, wanted in forms.items()
        if wanted.true_count
    ]
    return pc.coalesce(*times)
