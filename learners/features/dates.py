"""Times as people and programs write them, in epoch milliseconds. One with no zone is in UTC."""

from contextlib import suppress
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners.features.cells import matches
from learners.kernels.arrays import Array

type Order = Literal["ymd", "dmy", "mdy"]
type Unit = Literal["s", "ms", "us", "ns", "yyyymmdd", "spreadsheet"]

DAY = 86_400_000
SPREADSHEET_EPOCH = 25_569  # a spreadsheet's number for 1970-01-01
MILLISECONDS = {"s": 1e3, "ms": 1, "us": 1e-3, "ns": 1e-6}
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_PART = r"(?P<{}>\d{{1,4}}|[a-z]{{3,9}})(?:st|nd|rd|th)?"
_DATE = _WEEKDAY + "[-/., ]+".join(map(_PART.format, ("first", "second", "third")))
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second_>\d\d)(?:[.,](?P<fraction>\d+))?)?"
_ZONE = r"(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?(?:\[.*\]| utc)?"
WRITTEN = rf"^(?:{_DATE}(?:[t :,]+|$))?(?:{_CLOCK} ?(?P<half>[ap]m)? ?{_ZONE})?$"
"""A date, a time of day, or both."""


def written_times(text: pa.Array, order: Order | None) -> pa.Array:
    """Null for what is no time. `order` is that of dates which do not show their own.

    >>> cells = ["1970-01-02", "2 Jan 1970 01:00 +01:00", "02/01/70", "12:00:01 AM", "1970-02-30"]
    >>> written_times(pa.array(cells), "dmy").to_pylist()
    [86400000, 86400000, 86400000, 1000, None]
    """
    if (times := iso_times(text)) is not None:
        return times
    coded = text.dictionary_encode()
    found = pc.extract_regex(pc.utf8_lower(coded.dictionary), WRITTEN)
    parts = dict(zip(found.type.names, found.flatten(), strict=True))
    times = _days(parts, order) * DAY + _clock(parts)
    return whole_times(times).take(coded.indices)


def iso_times(text: pa.Array) -> pa.Array | None:
    """The quick way, if all are in ISO 8601 and either all or none state a zone."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):  # failing is slow, so a few cells are tried first
            text[:16].cast(pa.timestamp("us", zone))
            return typed_times(text.cast(pa.timestamp("us", zone)))
    return None


def typed_times(cells: pa.Array) -> pa.Array:
    """From Arrow's timestamps, dates and times of day."""
    kind = cells.type
    if pa.types.is_time(kind):
        return cells.cast(pa.time32("ms"), safe=False).cast(pa.int32()).cast(pa.int64())
    return cells.cast(pa.timestamp("ms", getattr(kind, "tz", None)), safe=False).cast(pa.int64())


def counted_times(numbers: Array, unit: Unit | None) -> pa.Array:
    """Null for what is no time. With no unit, each is an epoch time whose size shows its unit.

    >>> counted_times(np.array([1.7e9, 1.7e15]), None).to_pylist()
    [1700000000000, 1700000000000]
    """
    numbers = numbers.astype(float)
    match unit:
        case None:
            sizes = np.digitize(np.abs(numbers), [1e11, 1e14, 1e17])
            return whole_times(numbers * np.array(list(MILLISECONDS.values()))[sizes])
        case "spreadsheet":
            return whole_times((numbers - SPREADSHEET_EPOCH) * DAY)
        case "yyyymmdd":
            with np.errstate(invalid="ignore"):
                days = _since_1970(numbers // 10_000, numbers // 100 % 100, numbers % 100)
            return whole_times(days * DAY)
    return whole_times(numbers * MILLISECONDS[unit])


def whole_times(times: Array) -> pa.Array:
    absent = ~(np.abs(times) < 2.0**62)
    return pa.array(np.where(absent, 0, times).round().astype(np.int64), mask=absent)


def _days(parts: dict[str, pa.Array], order: Order | None) -> Array:
    """NaN for what is no date, and 0 for a time of day alone."""
    texts = [parts[name] for name in ("first", "second", "third")]
    named = [flags(matches(text, "^[a-z]")) for text in texts]
    sizes = [np.asarray(pc.binary_length(text)) for text in texts]
    first, second, third = map(_number_or_month, texts)
    year_first = ~named[0] & ((sizes[0] == 4) | ((order == "ymd") & (sizes[2] <= 2)))
    month_first = ~year_first & (named[0] | (~named[1] & (order == "mdy")))
    day_first = ~year_first & ~month_first & (named[1] | (order == "dmy"))
    year, digits = np.where(year_first, first, third), np.where(year_first, sizes[0], sizes[2])
    year = np.where(digits == 2, (year - 69) % 100 + 1969, year)
    month = np.where(month_first, first, second)
    day = np.select([year_first, month_first, day_first], [third, second, first], np.nan)
    fits = np.isin(digits, (2, 4)) & ~named[2] & ~(named[0] & named[1])
    return np.select([sizes[0] == 0, fits], [0, _since_1970(year, month, day)], np.nan)


def _since_1970(year: Array, month: Array, day: Array) -> Array:
    real = (year >= 1) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(real, (year - 1970) * 12 + month - 1, 0).astype(int)
    start, stop = np.array([months, months + 1], "datetime64[M]").astype("datetime64[D]").view(int)
    return np.where(real & (day <= stop - start), start + day - 1, np.nan)


def _clock(parts: dict[str, pa.Array]) -> Array:
    names = "hour", "minute", "second_", "hours", "minutes"
    hour, minute, second, hours, minutes = (digits(parts[name]) for name in names)
    fraction = digits(pc.binary_join_element_wise("0.", parts["fraction"], ""))
    am, pm = (flags(pc.equal(parts["half"], half)) for half in ("am", "pm"))
    real = (hour < np.where(am | pm, 13, 24)) & (minute < 60) & (second <= 60)
    hour = np.where(am | pm, hour % 12 + 12 * pm, hour)
    zone = np.where(flags(pc.equal(parts["sign"], "-")), -1, 1) * (60 * hours + minutes)
    seconds = 60 * (60 * hour + minute - zone) + second
    return np.where(real, 1000 * seconds + np.floor(1000 * fraction + 1e-6), np.nan)


def digits(text: pa.Array) -> Array:
    """A pattern's group as a number: 0 where it is empty, and NaN where nothing matched."""
    return np.asarray(pc.if_else(pc.equal(text, ""), "0", text).cast(pa.float64()))


def _number_or_month(text: pa.Array) -> Array:
    month = pc.add(pc.index_in(pc.utf8_slice_codeunits(text, 0, 3), pa.array(MONTHS)), 1)
    return digits(pc.if_else(pc.ascii_is_alpha(text), month.cast(pa.string()), text))


def flags(mask: pa.Array) -> Array:
    return np.asarray(mask.fill_null(False))
