"""Numbers as they come: a sample of each column shows what would spoil its scale, and mends that.

A sentinel such as -999 is moved next to the other values, a large offset is subtracted while
there are still 64 bits, and a heavy tail is drawn in by asinh. Other columns pass unchanged.
"""

import math

import numpy as np

from learners.kernels.arrays import Array, Floats, Record, record
from learners.kernels.compiler import entry, kernel, outlined

SAMPLE = 64
FIRST_REVIEW = 8
LONGEST_STRIDE = 16  # values from one that is sampled to the next, on average
ISOLATED = 8.0  # a sentinel is this many times the others' range away from them
OFFSET = 2.0**14  # spreads from the origin, past which float32 would blur the values
HEAVY, LATE_HEAVY = 8.0, 50.0  # quartile ranges to the tail. A late change costs what was learned
CODES = 32  # whole numbers that range over more may well be codes
OTHER_UNIT = 16.0  # a spread that has changed by this factor

CONDITION = record(
    low=np.float32, high=np.float32,  # the sentinels,
    low_stand_in=float, high_stand_in=float,  # and what takes their places
    origin=float, knee=float, spread=float, last=float, sampled=int, wait=int,
    coded=bool,
).dtype  # fmt: skip


@kernel
def conditioned(condition: Record, value: float) -> float:
    mended = _without_sentinels(condition, value) - condition.origin
    return math.asinh(mended / condition.knee) if condition.knee else float(mended)


@kernel
def observe(condition: Record, sample: Array, value: float, column: int) -> bool:
    """Perhaps sample a value. Is a review due? A column that is stuck says nothing of its scale."""
    if value == condition.last or not abs(value) < 1e38:
        return False
    condition.last = value
    condition.wait -= 1
    if condition.wait > 0:
        return False
    sample[condition.sampled % SAMPLE] = value
    condition.sampled += 1
    count = condition.sampled
    # Uneven, so that the samples follow no period in the stream, and together hold no row.
    stride = min(count // SAMPLE * 4, 2 * LONGEST_STRIDE)
    condition.wait = 1 + (count * 7 + column * 13) % 31 * stride // 31
    return bool(count % SAMPLE == 0 or (count >= FIRST_REVIEW and count & count - 1 == 0))


@outlined
def review(condition: Record, sample: Array) -> bool:
    """Look at the sample, and sort it. Has the column's condition or its unit changed?"""
    values = sample[: min(condition.sampled, SAMPLE)]
    _mend_and_sort(condition, values)
    if len(values) == FIRST_REVIEW:
        condition.coded = values[-1] - values[0] > CODES
        for value in values:
            condition.coded &= value % 1 == 0
    changed = _find_sentinels(condition, values)
    if changed:
        _mend_and_sort(condition, values)
    n = len(values)
    median, spread = values[n // 2], values[-1 - n // 8] - values[n // 8]
    if spread <= 0:
        return changed
    if abs(median - condition.origin) > OFFSET * spread:
        condition.origin, condition.knee, changed = median, 0.0, True
    if not condition.knee and n >= SAMPLE // 2:
        changed |= _find_heavy_tail(condition, values)
    spread = conditioned(condition, values[-1 - n // 8]) - conditioned(condition, values[n // 8])
    if condition.spread and n == SAMPLE:
        changed |= not condition.spread / OTHER_UNIT < spread < condition.spread * OTHER_UNIT
    if changed or condition.sampled <= SAMPLE:
        condition.spread = spread
    return changed


@entry
def convert(before: Record, after: Record, values: Floats) -> None:
    """Values that were conditioned in one way, as they would be in another."""
    for i in range(len(values)):
        value = math.sinh(values[i]) * before.knee if before.knee else float(values[i])
        values[i] = conditioned(after, value + before.origin)


@entry
def condition_all(condition: Record, sample: Array, values: Floats) -> None:
    for i in range(len(values)):
        values[i] = conditioned(condition, sample[i])


@kernel
def _without_sentinels(condition: Record, value: float) -> float:
    """Both start as 0 for 0, which changes nothing."""
    short = np.float32(value)
    if short == condition.low and condition.low != condition.low_stand_in:
        return float(condition.low_stand_in)
    if short == condition.high and condition.high != condition.high_stand_in:
        return float(condition.high_stand_in)
    return value


@outlined
def _mend_and_sort(condition: Record, values: Array) -> None:
    for i in range(len(values)):
        value, place = _without_sentinels(condition, values[i]), i
        while place and values[place - 1] > value:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value


@kernel
def _find_sentinels(condition: Record, values: Array) -> bool:
    """An extreme value that repeats, far from all that lie between the extremes."""
    n, first, last = len(values), 0, len(values) - 1
    while first < n and values[first] == values[0]:
        first += 1
    while last >= 0 and values[last] == values[-1]:
        last -= 1
    if last - first < FIRST_REVIEW or values[first] == values[last]:
        return False
    width = values[last] - values[first]
    low = first > 1 and values[first] - values[0] > ISOLATED * width
    high = last < n - 2 and values[-1] - values[last] > ISOLATED * width
    if low:
        condition.low, condition.low_stand_in = values[0], values[first] - width / 2
    if high:
        condition.high, condition.high_stand_in = values[-1], values[last] + width / 2
    return bool(low or high)


@kernel
def _find_heavy_tail(condition: Record, values: Array) -> bool:
    """If there is one, asinh is laid where the values are densest, and is linear over that."""
    n = len(values)
    median, quartiles = values[n // 2], values[-1 - n // 4] - values[n // 4]
    tail = max(median - values[1], values[-2] - median)
    if not 0 < quartiles * (HEAVY if condition.sampled <= 2 * SAMPLE else LATE_HEAVY) < tail:
        return False
    condition.origin, condition.knee = median, quartiles
    for start in range(n - n // 6):
        width = values[start + n // 6] - values[start]
        if 0 < width < condition.knee:
            condition.origin, condition.knee = values[start], width
    return True
