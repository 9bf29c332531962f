"""From a row's tokens to the terms of the regression, each in a group that shares one prior."""

import math
from typing import Any

import numpy as np

from learners import tokens
from learners.features.scaling import CLIP
from learners.kernels.arrays import Array
from learners.kernels.compiler import kernel
from learners.tokens import NUMBER, Tokens, mix

# A number becomes four terms: a slope on each side of its mean, one in each tail, and two bins.
SLOPE, TAIL, COARSE, FINE = range(NUMBER, NUMBER + 4)
KINDS = FINE + 1
TAIL_START = 0.5  # standard deviations
FINE_BINS = 3  # in one of those
MISSING = 99  # as a bin

CROSSED = 7  # the values of a row that are crossed in pairs: those of the most telling columns
BIAS, FIRST_CROSS, CROSSES = 0, 1, 127
FIRST_COLUMN = FIRST_CROSS + CROSSES

AMPLE_COLUMNS = 8  # more columns share as much prior variance between them, text excepted
_VARIANCES = {
    tokens.VALUE: 0.15, tokens.CODE: 0.12, tokens.PART: 0.08,
    tokens.WORD: 2.2, tokens.WORD_PAIR: 1.5, tokens.LETTERS: 2.2,
    SLOPE: 0.06, TAIL: 0.08, COARSE: 0.025, FINE: 0.025,
}  # fmt: skip


def first_precisions(columns: int) -> Array:
    """Of each group's prior: the bias, the crosses, then each column's kinds."""
    kinds = np.array([_VARIANCES.get(kind, 0.04) for kind in range(KINDS)])
    shared = kinds * min(1, AMPLE_COLUMNS / max(columns, 1))
    shared[tokens.WORD : NUMBER] = kinds[tokens.WORD : NUMBER]
    return 1 / np.concatenate(([3.0], [0.01] * CROSSES, np.tile(shared, columns)))


@kernel
def expand(row: Tokens, groups: Array, scales: Array) -> int:
    """Fill `row.spare` with the terms, and return their count."""
    terms, chosen = row.spare, row.spare[-CROSSED - 1 :]
    count, crossed = _add(terms, 0, 0, 1, BIAS), 0
    for token in row.items:
        group = FIRST_COLUMN + token.column * KINDS
        if token.kind == NUMBER:
            count = _add_number(terms, count, token, scales[token.column], group)
            continue
        count = _add(terms, count, token.key, token.value, group + token.kind)
        if token.kind <= tokens.DAY:
            crossed = _rank(chosen, crossed, token.key, group + token.kind, groups)
    for a in range(crossed):
        for b in range(a):
            pair = mix(chosen[a].group * chosen[b].group, chosen[a].group + chosen[b].group)
            key = mix(chosen[a].key + chosen[b].key, 1)
            count = _add(terms, count, key, 1, FIRST_CROSS + pair % CROSSES)
    return count


@kernel
def _add_number(terms: Array, count: int, token: Any, scale: Any, group: int) -> int:
    if math.isnan(token.value):
        return _add(terms, count, mix(token.key + COARSE, MISSING), 1, group + COARSE)
    if scale.variance <= 0:
        return count
    z = min(max((token.value - scale.mean) / math.sqrt(scale.variance), -CLIP), CLIP)
    count = _add(terms, count, mix(token.key + SLOPE, int(z > 0)), abs(z), group + SLOPE)
    if abs(z) > TAIL_START:
        count = _add(
            terms, count, mix(token.key + TAIL, int(z > 0)), abs(z) - TAIL_START, group + TAIL
        )
    count = _add(terms, count, mix(token.key + COARSE, math.floor(z)), 1, group + COARSE)
    return _add(terms, count, mix(token.key + FINE, math.floor(z * FINE_BINS)), 1, group + FINE)


@kernel
def _rank(chosen: Array, count: int, key: int, group: int, groups: Array) -> int:
    """Insert a value among those whose priors are widest. The order of a row decides no tie."""
    place, rank = count, (groups[group].precision, group)
    while place and (groups[chosen[place - 1].group].precision, chosen[place - 1].group) > rank:
        chosen[place] = chosen[place - 1]
        place -= 1
    _add(chosen, place, key, 1, group)
    return min(count + 1, CROSSED)


@kernel
def _add(terms: Array, count: int, key: int, value: float, group: int) -> int:
    term = terms[count]
    term.key, term.value, term.group = key, value, group
    return count + 1
