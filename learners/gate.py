"""The query strategies and the hard budget, as a hook for a learner's compiled loop.

A period of W events is cut into B slots with edges at floor(kW/B), and each slot asks once.

An unanswered query sits in a numbered *seat*, below the learner's `max_pending`. A learner that
wants to avoid asking about one region twice keeps a note for each seat, such as the node that won
the row, and one more for the *candidate*, the row that would be asked about next.
`learners.base.Learner._run` shows the calls.
"""

import math

import numpy as np

from learners.compiled import Array, Record, kernel

MAX_PENDING = 256
NO_SEAT = -1
CANDIDATE = -2
EXPLORER, MEMORY, RANDOM = range(3)  # in the order of `budget.STRATEGIES`
MIN_SCORE_SPAN = 200  # events that Explorer's score statistics cover, at least

QUERY = np.dtype([("key", "i8"), ("score", "f8"), ("position", "i8")])
GATE = np.dtype(
    [
        ("queries", "i8"),
        ("period", "i8"),
        ("strategy", "i8"),
        ("seed", "u8"),
        ("events", "i8"),
        ("slot_end", "i8"),  # the position after the current slot
        ("drawn", "i8"),  # where Random asks in the current slot
        ("free_from", "i8"),  # slots before this position are spent
        ("last_asked", "i8"),
        ("written", "i8"),  # queries written during this call
        ("scored", "i8"),
        ("score_mean", "f8"),
        ("score_variance", "f8"),
        ("holding", "i8"),
        ("held_key", "i8"),
        ("held_score", "f8"),
        ("seats", "i8"),
        ("pending", "i8"),
        ("seat_key", "i8", (MAX_PENDING,)),
        ("seat_since", "i8", (MAX_PENDING,)),  # 1 + the query's position; 0 when free
    ]
)


@kernel
def offer(gate: Record, key: int, score: float, queries: Array) -> tuple[bool, int]:
    """Count one event, and decide whether to ask. A higher score means a more useful label.

    Returns whether this row is now the candidate, and the seat in which the candidate was just
    asked about, or NO_SEAT. When all seats are taken, the oldest query gives up its own.
    """
    position = gate.events
    gate.events += 1
    if gate.queries == 0:
        return False, NO_SEAT
    if position >= gate.slot_end:
        _enter_slot(gate, position)
    _track(gate, score)
    if position < gate.free_from:
        return False, NO_SEAT

    left = gate.slot_end - 1 - position
    if gate.strategy == MEMORY:
        hold = not gate.holding or score > gate.held_score
        ask = left == 0
    elif gate.strategy == EXPLORER:
        hold = ask = left == 0 or _stands_out(gate, score, left)
    else:
        hold = ask = position >= gate.drawn
    if hold:
        gate.holding, gate.held_key, gate.held_score = 1, key, score
    return hold, _ask(gate, position, queries) if ask else NO_SEAT


@kernel
def settle(gate: Record, key: int) -> int:
    """Stop waiting for `key`. Returns the seat that this frees, CANDIDATE or NO_SEAT."""
    if gate.holding and gate.held_key == key:
        gate.holding = 0
        return CANDIDATE
    unseen = gate.pending
    for seat in range(gate.seats):
        if unseen == 0:
            break
        if gate.seat_since[seat]:
            if gate.seat_key[seat] == key:
                gate.seat_since[seat] = 0
                gate.pending -= 1
                return seat
            unseen -= 1
    return NO_SEAT


@kernel
def slot_edges(position: int, queries: int, period: int) -> tuple[int, int]:
    """The first position of the slot that holds `position`, and the first after it."""
    offset = position % period
    slot = ((offset + 1) * queries - 1) // period
    origin = position - offset
    return origin + slot * period // queries, origin + (slot + 1) * period // queries


@kernel
def _enter_slot(gate: Record, position: int) -> None:
    start, gate.slot_end = slot_edges(position, gate.queries, gate.period)
    # SplitMix64 of the slot's start: the draw needs no generator state.
    bits = gate.seed + np.uint64(start + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    gate.drawn = start + np.int64(bits >> np.uint64(33)) % (gate.slot_end - start)


@kernel
def _track(gate: Record, score: float) -> None:
    """Follow the scores' mean and variance at rate 1 / min(t, max(W/B, MIN_SCORE_SPAN))."""
    gate.scored += 1
    rate = 1.0 / min(gate.scored, max(gate.period / gate.queries, MIN_SCORE_SPAN))
    error = score - gate.score_mean
    gate.score_mean += rate * error
    gate.score_variance = (1 - rate) * (gate.score_variance + rate * error * error)


@kernel
def _stands_out(gate: Record, score: float, left: int) -> bool:
    """Is `score` likely to beat all that are left in the slot: NormalCDF(z) ** left > 1/2?"""
    if score <= gate.score_mean or gate.score_variance <= 0:
        return False
    cdf = 0.5 * math.erfc((gate.score_mean - score) / math.sqrt(2 * gate.score_variance))
    return left * math.log(cdf) > math.log(0.5)


@kernel
def _ask(gate: Record, position: int, queries: Array) -> int:
    query = queries[gate.written]
    query.key, query.score, query.position = gate.held_key, gate.held_score, position
    gate.written += 1
    gate.holding, gate.free_from, gate.last_asked = 0, gate.slot_end, position

    seat = 0
    for other in range(gate.seats):
        if gate.seat_since[other] < gate.seat_since[seat]:
            seat = other
    if gate.seat_since[seat] == 0:
        gate.pending += 1
    gate.seat_key[seat], gate.seat_since[seat] = gate.held_key, position + 1
    return seat
