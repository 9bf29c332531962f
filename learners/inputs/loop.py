"""The compiled loop that reads packed rows into an engine's features and tokens."""

import math
from typing import NamedTuple

import numpy as np

from learners import tokens
from learners.features import packing
from learners.features.packing import HEAD_BYTES, Packed, double, integer
from learners.inputs.conditioning import conditioned, observe, review
from learners.inputs.state import MOST_BY_NAME, MOST_BY_POSITION, Inputs, key_of, position
from learners.inputs.words import tokenise
from learners.kernels.arrays import Array, Floats, Record
from learners.kernels.compiler import entry, kernel, outlined, pinned
from learners.rows import PREDICT, Rows
from learners.tokens import MAX_COLUMNS, MAX_TOKENS, add, mix

# Why the loop stops: after a row that changed a condition, or before one with something new.
FULL, CHANGED, NEW_CLASS, NEW_COLUMN = range(4)
UNKNOWN = -1
HOUR = 3_600_000
MOST_PER_TIME = 8  # tokens
LARGEST_CODE = 2.0**63


class Tables(NamedTuple):
    """What `words.tokenise` needs."""

    fold: Array
    seen: Array


@pinned
@entry
def read(
    inputs: Inputs, packed: Packed, rows: Rows, tables: Tables, classes: int
) -> tuple[int, int]:
    """Fill in the rows' features and tokens. Returns how many are ready, and why no more are."""
    numbers, items, edges = inputs.scratch.numbers, rows.tokens.items, rows.edges
    edges[0] = 0
    for i in range(len(rows.ops)):
        if rows.targets[i] >= classes:
            return i, NEW_CLASS
        if edges[i] + MAX_TOKENS > len(items):
            return i, FULL
        x, given, own = rows.X[i], packed.X[i], items[edges[i] : edges[i] + MAX_TOKENS]
        for j in range(len(x)):
            x[j] = given[j] if j < inputs.given else np.nan
        for j in range(len(numbers)):
            numbers[j] = given[j] if j < inputs.given <= MOST_BY_POSITION else np.nan
        count, learns = 0, rows.ops[i] != PREDICT
        if len(packed.starts):
            data = packed.data[packed.starts[i] : packed.stops[i]]
            count = _read_named(inputs, data, learns, x, own[: -2 * MAX_COLUMNS], tables)
            if count == UNKNOWN:
                return i, NEW_COLUMN
        edges[i + 1] = edges[i] + _read_numbers(inputs, x, own, count)
        if learns and _watch(inputs):
            return i + 1, CHANGED
    return len(rows.ops), FULL


@outlined
def _read_named(
    inputs: Inputs, data: Array, learns: bool, x: Floats, items: Array, tables: Tables
) -> int:
    """Returns the count of tokens, or UNKNOWN if a column must first be added."""
    columns, numbers = inputs.columns, inputs.scratch.numbers
    first = inputs.given if inputs.given <= MOST_BY_POSITION else 0
    count, end, column = 0, 0, first
    while end + HEAD_BYTES <= len(data):
        start = end + HEAD_BYTES
        kind, middle, end = packing.bounds(data, end)
        name, value = data[start:middle], data[middle:end]
        if kind >= packing.EMBEDDING:
            _read_embedding(value, x[inputs.given : inputs.given + inputs.embedding])
            continue
        exact = position(kind, name)
        if 0 <= exact < inputs.given:
            if exact < first and not inputs.encoded:
                numbers[exact] = double(value)
            continue

        key = key_of(kind, name)
        column = _find(columns, first, column, key)
        shares = columns[column].key != key if len(columns) > first else True
        if shares and len(columns) - first < MOST_BY_NAME:
            if learns:
                return UNKNOWN
            continue
        number, own = np.nan, items[count:]
        if kind == packing.NUMBER and not shares:
            number = double(value)
        elif len(own) <= MOST_PER_TIME:
            continue
        elif kind == packing.NUMBER:
            amount = math.asinh(double(value))
            count += add(own, 0, key, amount, column, tokens.WORD) if abs(amount) < 100 else 0
        elif kind == packing.TIME:
            number = float(integer(value))
            count += _read_time(integer(value) // HOUR, key, column, own)
        else:
            prose = kind == packing.TEXT
            room = own[: max(len(own) // 2, MOST_PER_TIME)]  # leaves some for other columns
            added = tokenise(value, tables.fold, key, column, prose, room, tables.seen)
            if kind == packing.TAG:
                added, own[0].kind = min(added, 1), tokens.PART
                number = 1 + numbers[column] if numbers[column] > 0 else 1
            elif prose:
                number = math.log(1 + len(value))
            if not shares:
                _view(columns[column], own[:added], x)
            count += added
        if not shares:
            numbers[column] = number
    _relate_times(columns, numbers)
    return count


@kernel
def _find(columns: Array, first: int, last: int, key: int) -> int:
    """The column with this key. Past the limit, a name shares the figures of some other column."""
    for column in range(last, len(columns)):  # rows tend to keep one order
        if columns[column].key == key:
            return column
    for column in range(first, last):
        if columns[column].key == key:
            return column
    return max(len(columns) - 1, first)


@kernel
def _read_embedding(value: Array, x: Floats) -> None:
    if len(value) == len(x):
        energy = 1e-9
        for j in range(len(x)):
            x[j] = np.int8(value[j])
            energy += x[j] * x[j]
        for j in range(len(x)):
            x[j] /= math.sqrt(energy)


@kernel
def _read_time(hour: int, key: int, column: int, items: Array) -> int:
    """Where in the day, the week and the year it is; and which hour, day and week it is."""
    day = hour // 24
    parts = (
        (tokens.HOUR_OF_DAY, hour % 24),
        (tokens.DAYPART, hour % 24 // 4),
        (tokens.WEEKDAY, day % 7),
        (tokens.MONTH, int(day / 30.436875) % 12),
        (tokens.HOUR, hour),
        (tokens.SIX_HOURS, hour // 6),
        (tokens.DAY, day),
        (tokens.WEEK, (day + 3) // 7),
    )
    for count, (kind, part) in enumerate(parts):
        add(items, count, mix(key + kind, part), 1, column, kind)
    return len(parts)


@kernel
def _relate_times(columns: Array, numbers: Array) -> None:
    """The first time's number is its hour of the day. Any other's is the hours since the first."""
    first, is_first = np.nan, True
    for column in range(len(columns)):
        if columns[column].kind == packing.TIME:
            hours = numbers[column] / HOUR
            numbers[column] = hours % 24 if is_first else hours - first
            first, is_first = hours if is_first else first, False


@kernel
def _view(column: Record, items: Array, x: Floats) -> None:
    """A category's value is a random point. Words and tags are summed with random signs."""
    view = x[column.place : column.place + column.size]
    for j in range(len(view)):
        view[j] = 0 if math.isnan(view[j]) else view[j]
    for token in items if len(view) else items[:0]:
        if column.kind == packing.CATEGORY and token.kind == tokens.VALUE:
            for j in range(len(view)):
                view[j] = token.key >> 8 * j & 255
        elif column.kind != packing.CATEGORY and token.kind not in (tokens.VALUE, tokens.WORD_PAIR):
            # Runs of letters count most, since long words have more of them and say more.
            value = token.value * (0.2 if token.kind == tokens.WORD else 1)
            view[(token.key >> 1) % len(view)] += value * (1 - 2 * (token.key & 1))


@kernel
def _read_numbers(inputs: Inputs, x: Floats, items: Array, count: int) -> int:
    """Each column's number, conditioned. A whole number may be a code, so it is a token too."""
    for index in range(len(inputs.columns)):
        column, number = inputs.columns[index], inputs.scratch.numbers[index]
        if math.isnan(number) and not column.size:
            continue
        value = np.float32(conditioned(inputs.conditions[index], number))
        if column.size == 1:
            x[column.place] = value
        elif math.isnan(number):
            continue
        value = value if abs(value) < np.inf else np.float32(np.nan)
        count = add(items, count, column.key, float(value), index, tokens.NUMBER)
        if column.kind == packing.NUMBER and abs(number) < LARGEST_CODE and int(number) == number:
            count = add(items, count, mix(column.key, int(number)), 1, index, tokens.CODE)
    return count


@kernel
def _watch(inputs: Inputs) -> bool:
    changed = False
    for index in range(len(inputs.columns)):
        condition, sample = inputs.conditions[index], inputs.samples[index]
        if observe(condition, sample, inputs.scratch.numbers[index], index):
            inputs.scratch.before[index] = condition
            if review(condition, sample):
                changed = True
            else:
                inputs.scratch.before[index].sampled = 0
                changed |= condition.coded != inputs.scratch.before[index].coded
    return changed
