"""Decides what each column is, from its name and the first rows."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.tables import cells
from pipeline.tables.columns import Category, Column, Number, Vector

MAX_CATEGORIES = 100
FEW_ROWS = 20  # with fewer, values that all differ prove nothing

ID_NAME = re.compile(
    r"[a-z]I[dD]$|(?i:(^|[\W_])(id|uuid|guid)$"
    r"|^(index|key|row([ _]?num(ber)?)?|n[or]\.?|#|unnamed: 0|__index_level_0__)$)"
)
TIME_NAME = re.compile(r"(?i)^(time|ts)$|(^|[\W_])(date|datetime|timestamp)($|[\W_])|_at$")
DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)|\d\d?:\d\d"
    r"|\d\d?[ -]\pL{3,9}\.?[ -]\d{2,4}|\pL{3,9}\.? \d\d?,? \d{4})($|[ T:,])"
)


class Survey:
    """Sorts columns into features and those left out, each with the reason."""

    def __init__(
        self,
        head: Mapping[str, pa.Array],
        categories: Collection[str],
        decimal: str | None,
        decimal_comma_likely: bool,
    ) -> None:
        self._head = head
        self._categories = categories
        self._decimal = decimal
        self._decimal_comma_likely = decimal_comma_likely
        self._marks = {name: _marks_seen(values) for name, values in head.items()}
        self._file_marks = sum(self._marks.values(), Counter[str]())
        self.left_out: dict[str, str] = {}

    def columns(self, names: Iterable[str], rows: Iterator[pa.RecordBatch]) -> list[Column]:
        """The features among these columns. `rows` are read only if the first leave a doubt."""
        found = {name: self._judge(name) for name in names}
        if unsure := [name for name, column in found.items() if column is None]:
            for name, values in _distinct(unsure, rows).items():
                found[name] = self._judge_text(name, values)
        self.left_out |= {name: why for name, why in found.items() if isinstance(why, str)}
        return [column for column in found.values() if isinstance(column, Column)]

    def adopt(self, column: Column, name: str) -> Column:
        """Another table's column, as this table spells its name and numbers."""
        if isinstance(column, Number):
            return Number(name, self.decimal(name))
        return replace(column, name=name)

    def decimal(self, name: str) -> str:
        """The column's decimal mark: as its own numbers show, or else as the file's do."""
        if self._decimal:
            return self._decimal
        if marks := self._marks[name] or self._file_marks:
            return marks.most_common(1)[0][0]
        if pa.types.is_string(self._head[name].type):
            text = cells.as_text(self._head[name])
            marked = pc.match_substring_regex(text, "[,.]" if self._decimal_comma_likely else ",")
            if unclear := text.filter(pc.and_(marked, cells.spelled_with(text, "."))):
                raise ValueError(
                    f"column {name!r}: {unclear[0].as_py()!r} may have a decimal mark or a "
                    "thousands mark; give the decimal mark with --decimal"
                )
        return "."

    def _judge(self, name: str) -> Column | str | None:
        """A feature, or the reason why not, or None if that takes the whole column."""
        values = self._head[name].drop_null()
        if name in self._categories or not len(values):
            return None
        if pa.types.is_temporal(values.type):
            return "dates"
        if pa.types.is_nested(values.type):
            return _vector(name, values)
        if "binary" in str(values.type):
            return "bytes"
        if pa.types.is_boolean(values.type):
            return None
        if not _all_numbers(values):
            values = cells.without_missing(cells.as_text(values)).drop_null()
            if len(values) and _share(pc.match_substring_regex(values, DATE)) > 0.5:
                return "dates"
            if not _mostly_numbers(values):
                return "ids" if ID_NAME.search(name) and _all_differ(values) else None
        if (ID_NAME.search(name) or is_unnamed(name)) and _are_ids(values):
            return "ids"
        if TIME_NAME.search(name) and _are_times(values):
            return "dates"
        return Number(name, self.decimal(name))

    def _judge_text(self, name: str, values: set[str]) -> Column | str:
        declared = name in self._categories
        if not values:
            return "empty"
        if not declared and not self._head[name].is_valid().true_count:
            late = cells.without_missing(pa.array(values)).drop_null()
            if _mostly_numbers(late):
                return Number(name, self._decimal or max(_marks_seen(late).elements(), default="."))
        if len(values) > MAX_CATEGORIES:
            if declared:
                raise ValueError(f"column {name!r} has more than {MAX_CATEGORIES} categories")
            return f"text with over {MAX_CATEGORIES} different values"
        if not declared and len(values) == 1 and not self._head[name].null_count:
            return "the same in every row"
        if not declared and len(values) >= FEW_ROWS and _all_differ(self._head[name].drop_null()):
            return "text that never repeats"
        return Category(name, tuple(sorted(values)))


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"column \d+", name) is not None


def are_numbered(classes: pa.Array) -> bool:
    """Whether a target's classes are numbers, not names."""
    if pa.types.is_nested(classes.type):
        raise ValueError("the target holds lists; it must have one class in each row")
    named = cells.without_missing(cells.as_text(classes).unique()).drop_null()
    return all(map(cells.looks_like_number, named.to_pylist()))


def _all_numbers(values: pa.Array) -> bool:
    try:
        values.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return False
    return True


def _mostly_numbers(text: pa.Array) -> bool:
    """Numbers with a few mistakes count. A scale such as 2, 3, 4, "more" does not."""
    if not len(text):
        return False
    numbers = pc.match_substring_regex(text, cells.NUMBER_LIKE)
    words = len(text) - numbers.true_count
    scale = words >= max(3, len(text) / 20) and len(text.unique()) <= 10
    return _share(numbers) > 0.5 and not scale


def _marks_seen(values: pa.Array) -> Counter[str]:
    """How many cells can be read with only one of the decimal marks."""
    if not pa.types.is_string(values.type):
        return Counter()
    text = cells.as_text(values.slice(0, 2000).unique())
    point, comma = cells.spelled_with(text, "."), cells.spelled_with(text, ",")
    only = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    return +Counter({mark: mask.true_count for mark, mask in only.items()})


def _are_ids(values: pa.Array) -> bool:
    whole = pc.match_substring_regex(cells.as_text(values), r"^\d+(\.0)?$")
    return _share(whole) == 1 and len(values.unique()) > min(len(values) / 2, MAX_CATEGORIES)


def _are_times(values: pa.Array) -> bool:
    """Whether all are a spreadsheet's day numbers, or yyyymmdd, or epoch times."""
    if not _all_numbers(values):
        return False
    numbers = cells.as_numbers(values, ".")
    return bool(np.all((numbers > 25_000) & (numbers < 70_000) | (numbers > 19e6)))


def _all_differ(values: pa.Array) -> bool:
    return len(values.unique()) > 0.9 * len(values)


def _share(mask: pa.Array) -> float:
    return float(mask.true_count / len(mask))


def _vector(name: str, values: pa.Array) -> Vector | str:
    items = values.flatten() if hasattr(values.type, "value_type") else pa.nulls(0)
    if pa.types.is_nested(items.type) or not len(items):
        return "not a list of numbers"
    if not (_all_numbers(items) or _mostly_numbers(cells.as_text(items))):
        return "not a list of numbers"
    return Vector(name, pc.mode(pc.list_value_length(values))[0]["mode"].as_py())


def _distinct(names: list[str], rows: Iterator[pa.RecordBatch]) -> dict[str, set[str]]:
    """Each column's values, until there are too many. A category may first appear anywhere."""
    values: dict[str, set[str]] = {name: set() for name in names}
    for batch in rows:
        for name in names:
            if not pa.types.is_nested(batch[name].type):
                distinct = cells.as_classes(batch[name].unique(), numbered=False)
                values[name].update(distinct.drop_null().to_pylist())
        if not (names := [name for name in names if len(values[name]) <= MAX_CATEGORIES]):
            break
    return values
