"""A row as a sparse list of tokens: what it holds in each column, as hashes and numbers."""

from typing import Any, NamedTuple

import numpy as np

from learners.kernels.arrays import Array
from learners.kernels.compiler import kernel

# The kinds of token. Those up to DAY stand for a whole value, and so may be crossed in pairs.
VALUE, CODE, DAYPART, DAY = range(4)
HOUR_OF_DAY, WEEKDAY, MONTH, HOUR, SIX_HOURS, WEEK = range(4, 10)
PART, WORD, WORD_PAIR, LETTERS = range(10, 14)
NUMBER = 14
"""The column's number is the token's value, which is NaN if it is missing."""

MAX_COLUMNS = 512
MAX_TOKENS = 4096
"""Of one row. Long text is cut short to fit."""

TOKEN = np.dtype([("key", "i8"), ("value", "f4"), ("column", "i2"), ("kind", "i2")])
FEATURE = np.dtype([("key", "i8"), ("value", "f4"), ("group", "i4"), ("place", "i8")])


class Tokens(NamedTuple):
    items: Array
    """TOKEN: those of one row, or those of several one after another."""
    spare: Array
    """FEATURE: working space, for one row's tokens and for all that are derived from them."""


@kernel
def mix(a: Any, b: Any) -> Any:
    """A hash of two 64-bit integers, or of two tensors of them. Model files depend on it."""
    bits = (a * -0x61C8864680B583EB + b) * -0x40A7B892E31B1A47
    bits = (bits ^ (bits >> 31 & 0x1FFFFFFFF)) * -0x6B2FB644ECCEEE15
    return bits ^ (bits >> 29 & 0x7FFFFFFFF)


@kernel
def add(items: Array, count: int, key: int, value: float, column: int, kind: int) -> int:
    """Append a token, and return the new count."""
    token = items[count]
    token.key, token.value, token.column, token.kind = key, value, column, kind
    return count + 1
