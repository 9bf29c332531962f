"""What a column of any type is as text, a number or a time.

Each raises ValueError if a value will not do, and TypeError if none of that type could.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MILLISECONDS = {"s": 1000, "ms": 1, "us": 1e-3, "ns": 1e-6}
FLOAT = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
DATE, CLOCK = r"\d{4}-\d\d-\d\d", r"[T ]\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?"
EPOCH = r"^-?\d+(\.\d+)?$"
LOCAL = rf"^{DATE}({CLOCK})?$"
ZONED = rf"^{DATE}{CLOCK}(Z|[+-]\d\d(:?\d\d)?)$"
NO_ZONE = "the time states no zone; set time_zone in the mapping"
FARTHEST = 2.0**62


class Unfit(ValueError):
    """Says which values will not do, so that nobody has to search for them."""

    def __init__(self, which: pa.BooleanArray, shown: pa.Array, cause: str) -> None:
        self.which = which.fill_null(False)
        self.causes = [cause.format(value) for value in shown.filter(which).to_pylist()]
        super().__init__(self.causes[0])


def as_text(column: pa.Array) -> pa.Array:
    """Bytes are written in hex.

    >>> [as_text(pa.array([value]))[0].as_py() for value in (7, 7.0, True, b"\\n")]
    ['7', '7', 'true', '0a']
    """
    if column.type == pa.string():
        return _valid_text(column)
    if column.type == pa.binary():
        return pa.array([v if v is None else v.hex() for v in column.to_pylist()], pa.string())
    if pa.types.is_nested(column.type):
        raise TypeError("it is not a single value")
    return column.cast(pa.string())


def as_number(column: pa.Array) -> pa.Array:
    """True is 1; text is read as a number, and is missing if empty."""
    kind = column.type
    if kind == pa.string():
        text = pc.utf8_trim_whitespace(_valid_text(column))
        text = pc.if_else(pc.equal(text, ""), None, text)
        try:
            return text.cast(pa.float64())
        except ValueError:
            wrong = pc.invert(pc.match_substring_regex(text, FLOAT, ignore_case=True))
            _refuse(wrong, column, "{!r:.50} is not a number; list the field under categories")
            raise
    if pa.types.is_nested(kind) or pa.types.is_temporal(kind) or kind == pa.binary():
        raise TypeError("it is not a number")
    return column if pa.types.is_floating(kind) else column.cast(pa.float64(), safe=False)


def as_vector(column: pa.Array, length: int) -> pa.Array:
    """Lists of exactly this length."""
    if not pa.types.is_list(column.type) or pa.types.is_nested(column.type.value_type):
        raise TypeError("it is not an array of numbers")
    lengths = column.value_lengths()
    _refuse(
        pc.not_equal(lengths, length), lengths, f"it has {{}} items, and the mapping says {length}"
    )
    if column.type.value_type == pa.float32():
        return column
    return column.cast(pa.list_(pa.float32()), safe=False)


def as_time(column: pa.Array, unit: str, zone: str | None) -> pa.Array:
    """Epoch milliseconds. `unit` is that of plain numbers, and `zone` that of local times.

    >>> as_time(pa.array(["1970-01-01T01:00:02+01:00", "3", "1970-01-01 00:00:04"]), "s", "UTC"
    ...     ).to_pylist()
    [2000, 3000, 4000]
    """
    kind = column.type
    if kind == pa.string():
        return _written_time(_valid_text(column), unit, zone)
    if pa.types.is_timestamp(kind):
        if kind.tz is None and zone is None:
            raise TypeError(NO_ZONE)
        if kind.tz is None:
            column = pc.assume_timezone(column, zone, ambiguous="earliest", nonexistent="latest")
        column, unit = column.view(pa.int64()), kind.unit
    if pa.types.is_integer(column.type) and unit != "s":
        return pc.divide(column.cast(pa.int64()), round(1 / MILLISECONDS[unit]))
    if kind == pa.bool_():
        raise TypeError("it is not a time")
    times = as_number(column).to_numpy(zero_copy_only=False).astype(float) * MILLISECONDS[unit]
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
    _refuse(
        pc.invert(pc.or_(number, pc.or_(local, zoned))), texts, "{!r:.50} is not an ISO 8601 time"
    )
    if zone is None:
        _refuse(local, texts, NO_ZONE)
    forms = {pa.float64(): number, pa.timestamp("ns"): local, pa.timestamp("ns", "UTC"): zoned}
    times = [
        as_time(pc.if_else(wanted, texts, None).cast(kind), unit, zone)
        for kind, wanted in forms.items()
        if wanted.true_count
    ]
    return pc.coalesce(*times)


def _refuse(which: pa.BooleanArray, shown: pa.Array, cause: str) -> None:
    if which.true_count:
        raise Unfit(which, shown, cause)


def _valid_text(column: pa.Array) -> pa.Array:
    """The Avro decoder does not check."""
    try:
        column.validate(full=True)
    except ValueError:
        raise ValueError("it is not UTF-8 text") from None
    return column
