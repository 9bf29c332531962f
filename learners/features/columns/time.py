"""A date, a moment or a time of day."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners.features import cells as cell
from learners.features.column import Column
from learners.features.dates import (
    WRITTEN,
    Order,
    Unit,
    counted_times,
    iso_times,
    typed_times,
    written_times,
)
from learners.features.sample import NEARLY_ALL, Sample
from learners.features.values import milliseconds

TIME_NAME = re.compile(
    r"(?i:(^|[\W_])(date|datetime|time|timestamp|ts|epoch|created|updated)($|[\W_])|_at$|_on$)"
    r"|[a-z](At|Date|Time|Timestamp|Ts)($|[A-Z])"
)
RANGES: dict[Unit, tuple[float, float]] = {  # of the numbers that are taken for times
    "spreadsheet": (25_000, 70_000),
    "yyyymmdd": (19_000_101, 21_001_231),
    "s": (1e8, 5e9),
    "ms": (1e11, 5e12),
    "us": (1e14, 5e15),
    "ns": (1e17, 5e18),
}
READINGS = {
    "spreadsheet": "in a spreadsheet's days",
    "yyyymmdd": "as yyyymmdd",
    "ymd": "with the year first",
    "dmy": "with the day first",
    "mdy": "with the month first",
}
NO_TIME = "0000-00-00"  # as MySQL writes it
VERSION = r"^(\d\.\d+|\d+\.\d)\.\d\d$"  # 1.2.10 is no date, though 01.02.10 may be
PLAIN_TIME = re.compile(
    r"2\d{3}-\d\d-\d\dT[0-2]\d:\d\d:\d\d(\.\d{3})?(Z|[+-][01]\d:[0-5]\d)?", re.ASCII
)
UNCLEAR = "dates that do not show whether the day or the month is first: write them as 2024-01-31"


@dataclass(frozen=True)
class Time(Column):
    unit: Unit | None = None
    """Of a time that is a number. With none, it is an epoch time whose size shows its unit."""
    order: Order | None = None
    """Of a date such as 01/02/2024."""

    @classmethod
    def infer(cls, sample: Sample) -> Self | str | None:
        kind = sample.values.type
        match sample.content:
            case "times" if _holds_times(kind):
                return cls(sample.name)
            case "numbers" | "codes" if not sample.declared and TIME_NAME.search(sample.name):
                return cls(sample.name, unit) if (unit := _unit(sample)) else None
            case "text" if orders := _orders(sample):
                return cls(sample.name, order=orders[0]) if len(orders) == 1 else UNCLEAR
        return None

    @property
    def field(self) -> str:
        return "times"

    def plain(self, value: Any) -> Any:
        if type(value) is int:
            return value if self.unit in (None, "ms") and 10**11 <= value < 10**14 else None
        if type(value) is str and PLAIN_TIME.fullmatch(value):
            with suppress(ValueError):
                return milliseconds(datetime.fromisoformat(value))
        return None

    def entries(self, cells: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if _holds_times(cells.type):
            return typed_times(cells)
        if cell.is_text(cells.type) and (times := iso_times(cells)) is not None:
            return times
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            numbers = cell.as_numbers(cells)
            times, given = counted_times(numbers, self.unit), pa.array(~np.isnan(numbers))
        else:
            cells = _text(cells)
            times, given = self._from_text(cells), cells.is_valid()
        wanted = self.reading if self.unit or self.order else "time such as 2024-01-31 09:30"
        cause = f"is not a {wanted}: correct it, or make the column a category"
        cell.refuse(pc.and_(given, times.is_null()), cells, cause)
        return times

    @property
    def reading(self) -> str:
        how = self.unit or self.order
        return f"time {READINGS.get(how, f'in epoch {how}')}" if how else "time"

    def _from_text(self, text: pa.Array) -> pa.Array:
        counted = cell.matches(text, r"^-?\d+(\.\d*)?(e\+?\d+)?$")
        if not counted.true_count:
            return written_times(text, self.order)
        numbers = counted_times(cell.as_numbers(pc.if_else(counted, text, None)), self.unit)
        return pc.coalesce(numbers, written_times(pc.if_else(counted, None, text), self.order))


def _holds_times(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind))


def _text(cells: pa.Array) -> pa.Array:
    text = cell.without_missing(cell.as_text(cells))
    return pc.if_else(pc.starts_with(text, NO_TIME), None, text)


def _unit(sample: Sample) -> Unit | None:
    if (found := cell.try_numbers(sample.written)) is None:
        return None
    numbers = np.asarray(found)
    for unit, (low, high) in RANGES.items():
        if unit == "spreadsheet" and not re.search("(?i)date|stamp|_at$", sample.name):
            continue  # a response time may be as large
        if np.mean((numbers >= low) & (numbers <= high)) >= NEARLY_ALL:
            return None if counted_times(numbers, unit).null_count else unit
    return None


def _orders(sample: Sample) -> list[Order | None]:
    """The orders of day, month and year that suit the column. None says that it needs none."""
    text = _text(sample.written).drop_null()
    if (
        cell.share(cell.matches(text, WRITTEN)) < NEARLY_ALL
        or cell.matches(text, VERSION).true_count
    ):
        return []
    if not (orders := _best([None, "dmy", "mdy"], text) or _best(["ymd"], text)):
        return []
    if None in orders:
        return [None]
    if len(orders) > 1 and not cell.matches(text, r"^\d+\.").false_count:
        return ["dmy"]  # nobody writes the month first with dots
    for batch in sample.batches() if len(orders) > 1 else ():
        later = _text(batch[sample.name].unique()).drop_null()
        if len(orders := _best(orders, later) or orders) == 1:
            break
    return orders


def _best(orders: list[Order | None], text: pa.Array) -> list[Order | None]:
    """Those that read the most cells, if that is nearly all."""
    unread = {order: written_times(text, order).null_count for order in orders}
    fewest = min(*unread.values(), (1 - NEARLY_ALL) * len(text))
    return [order for order in orders if unread[order] <= fewest]
