"""What a column's name and first rows show, from which its kind is inferred."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners.features import cells

MAX_CATEGORIES = 100

ID_NAME = re.compile(
    r"[a-z]I[dD]$|(?i:(^|[\W_])(id|uuid|guid)$"
    r"|^(index|key|row([ _]?num(ber)?)?|n[or]\.?|#|unnamed: 0|__index_level_0__)$)"
)
TIME_NAME = re.compile(r"(?i)^(time|ts)$|(^|[\W_])(date|datetime|timestamp)($|[\W_])|_at$")
DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)|\d\d?:\d\d"
    r"|\d\d?[ -]\pL{3,9}\.?[ -]\d{2,4}|\pL{3,9}\.? \d\d?,? \d{4})($|[ T:,])"
)

type Content = Literal["numbers", "text", "lists", "dates", "ids", "bytes"]


@dataclass
class Sample:
    name: str
    head: pa.Array
    """The first rows' cells."""
    declared: bool
    """The user says that it is a category."""
    search: Callable[[], dict[str, set[str]]]
    """Gives the values of every column of text, from one pass over the whole table."""

    @cached_property
    def values(self) -> pa.Array:
        """The first rows' cells that are not null."""
        is_coded = pa.types.is_dictionary(self.head.type)
        return (cells.as_text(self.head) if is_coded else self.head).drop_null()

    @property
    def distinct(self) -> set[str]:
        """Of text: all of its values, or else just over MAX_CATEGORIES of them."""
        return self.search()[self.name]

    @cached_property
    def content(self) -> Content:
        name, values, kind = self.name, self.values, self.values.type
        if self.declared or not len(values) or pa.types.is_boolean(kind):
            return "text"
        if pa.types.is_temporal(kind):
            return "dates"
        if pa.types.is_nested(kind):
            return "lists"
        if cells.is_bytes(kind):
            return "bytes"
        if cells.try_numbers(values) is None:
            values = cells.without_missing(cells.as_text(values)).drop_null()
            if len(values) and _share(pc.match_substring_regex(values, DATE)) > 0.5:
                return "dates"
            if not are_numbers(values):
                return "ids" if ID_NAME.search(name) and all_differ(values) else "text"
        if (ID_NAME.search(name) or cells.NO_NAME.fullmatch(name)) and _are_ids(values):
            return "ids"
        return "dates" if TIME_NAME.search(name) and _are_times(values) else "numbers"


def search(names: list[str], batches: Iterable[pa.RecordBatch]) -> dict[str, set[str]]:
    """Each column's values, until there are too many. A category may first appear anywhere."""
    values: dict[str, set[str]] = {name: set() for name in names}
    for batch in batches:
        for name in names:
            if not pa.types.is_nested(batch[name].type):
                distinct = cells.as_categories(cells.spelled(batch[name].unique()))
                values[name].update(distinct.drop_null().to_pylist())
        if not (names := [name for name in names if len(values[name]) <= MAX_CATEGORIES]):
            break
    return values


def are_numbers(text: pa.Array) -> bool:
    """Numbers with a few mistakes count. A scale such as 2, 3, 4, "more" does not."""
    if not len(text):
        return False
    numbers = pc.match_substring_regex(text, cells.NUMBER_LIKE)
    words = len(text) - numbers.true_count
    scale = words >= max(3, len(text) / 20) and len(text.unique()) <= 10
    return _share(numbers) > 0.5 and not scale


def all_differ(values: pa.Array) -> bool:
    return len(values.unique()) > 0.9 * len(values)


def _are_ids(values: pa.Array) -> bool:
    whole = pc.match_substring_regex(cells.as_text(values), r"^\d+(\.0)?$")
    return _share(whole) == 1 and len(values.unique()) > min(len(values) / 2, MAX_CATEGORIES)


def _are_times(values: pa.Array) -> bool:
    """Whether all are a spreadsheet's day numbers, or yyyymmdd, or epoch times."""
    if (found := cells.try_numbers(values)) is None:
        return False
    numbers = np.asarray(found)
    return bool(np.all((numbers > 25_000) & (numbers < 70_000) | (numbers > 19e6)))


def _share(mask: pa.Array) -> float:
    return float(mask.true_count / len(mask))
