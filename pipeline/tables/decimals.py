"""Numbers as a spreadsheet spells them: with a decimal point or comma, and thousands marks."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from learners import cells


class Decimals:
    """Finds each column's decimal mark: as its own numbers show, or else as the file's do."""

    def __init__(self, head: Mapping[str, pa.Array], given: str | None, comma_likely: bool) -> None:
        self._head, self._given, self._comma_likely = head, given, comma_likely
        self._marks = {name: _marks_seen(values) for name, values in head.items()}
        self._file_marks = sum(self._marks.values(), Counter[str]())

    def note(self, name: str, later: pa.Array) -> bool:
        """Takes cells of a column that has none in the first rows. Is its mark settled?"""
        self._marks[name] = _marks_seen(later)
        return bool(self._marks[name] or (len(later) and not cells.is_text(later.type)))

    def mark(self, name: str) -> str:
        if self._given:
            return self._given
        if marks := self._marks[name] or self._file_marks:
            return marks.most_common(1)[0][0]
        if pa.types.is_string(self._head[name].type):
            text = cells.as_text(self._head[name])
            marked = pc.match_substring_regex(text, "[,.]" if self._comma_likely else ",")
            if unclear := text.filter(pc.and_(marked, spelled_with(text, "."))):
                raise ValueError(
                    f"column {name!r}: {unclear[0].as_py()!r} may have a decimal mark or a "
                    "thousands mark; give the decimal mark with --decimal"
                )
        return "."


def typed(column: pa.Array, decimal: str) -> pa.Array:
    """A column of numbers, with any text parsed.

    >>> typed(pa.array(["1.234,5", " -2 ", "n/a"]), decimal=",").to_pylist()
    [1234.5, -2.0, None]
    """
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    if decimal == "." and (numbers := cells.try_numbers(column)) is not None:
        return numbers
    text = cells.number_text(column)
    cause = "is not a number: correct it, or name the column in --category or --ignore"
    cells.refuse(pc.invert(spelled_with(text, decimal)), text, cause)
    bare = pc.replace_substring_regex(text, _thousands(decimal), "")
    return pc.replace_substring(bare, decimal, ".").cast(pa.float64())


def spelled_with(text: pa.Array, decimal: str) -> pa.Array:
    """Which cells are numbers under this decimal mark, with or without thousands marks."""
    whole = rf"(\d+|[1-9]\d{{0,2}}({_thousands(decimal)}\d{{3}})+)"
    number = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?"
    return pc.match_substring_regex(text, f"^[-+]?({number}|inf|infinity)$", ignore_case=True)


def _marks_seen(values: pa.Array) -> Counter[str]:
    """How many cells can be read with only one of the decimal marks."""
    if not pa.types.is_string(values.type):
        return Counter()
    text = cells.number_text(values.slice(0, 2000).unique())
    point, comma = spelled_with(text, "."), spelled_with(text, ",")
    only = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    return +Counter({mark: mask.true_count for mark, mask in only.items()})


def _thousands(decimal: str) -> str:
    return rf"[{',' if decimal == '.' else '.'}' \x{{a0}}\x{{202f}}]"
