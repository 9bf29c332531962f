"""Selective sampling: the query strategies and the hard budget, for a learner's compiled loop.

Each slot of the budget asks once. An unanswered query has an index, below the learner's
`max_pending`. A learner that wants to avoid asking about one region twice keeps a note at each
index, such as the node that won the row, and one more for the *candidate*, the row that would be
asked about next. `learners.engine.Engine.run` shows the calls.
"""

import math

import numpy as np

from learners.kernels.arrays import Array, Record
from learners.kernels.compiler import compiled, kernel
from learners.queries.budget import STRATEGIES, Budget, slot_edges
from learners.rows import STRETCH
from learners.storage.parts import require, within

MAX_PENDING = 256
NOT_PENDING = -1
CANDIDATE = -2
EXPLORER, MEMORY, RANDOM = range(3)  # in the order of `budget.STRATEGIES`
MIN_SCORE_SPAN = 200  # events that Explorer's score statistics cover, at least

QUERY = np.dtype([("key", "i8"), ("score", "f8"), ("position", "i8"), ("opening", "?")])
SAMPLER = np.dtype(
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
        ("max_pending", "i8"),
        ("pending", "i8"),
        ("pending_keys", "i8", (MAX_PENDING,)),
        ("pending_since", "i8", (MAX_PENDING,)),  # 1 + the query's position; 0 when free
        ("opening", "i8"),  # the allowance
        ("opened", "i8"),  # how much of it is spent
        ("marks", "i8", (STRETCH // 64,)),  # a bit for each coming position that it pays for
    ]
)

_slot_edges = kernel(slot_edges)


def migrated(sampler: Array) -> Array:
    """A stored sampler, which has no opening allowance if it is from before there was one."""
    if sampler.dtype != np.dtype(SAMPLER.descr[:-3]):
        return sampler
    return np.array([(*state, 0, 0, 0) for state in sampler.tolist()], SAMPLER)


def check(sampler: Array, max_pending: int) -> None:
    require((sampler.dtype, sampler.shape) == (SAMPLER, (1,)), "the sampler's layout")
    state = sampler[0]
    Budget(int(state["queries"]), int(state["period"]))
    require(within(state["strategy"], 0, len(STRATEGIES) - 1), "the strategy")
    require(within(state["events"], 0, 2**62) and state["written"] == 0, "the count of events")
    pending = np.count_nonzero(state["pending_since"][:max_pending])
    require((state["max_pending"], state["pending"]) == (max_pending, pending), "the open queries")


@compiled
def offer(sampler: Record, key: int, score: float, queries: Array) -> tuple[bool, int]:
    """Count one event, and decide whether to ask. A higher score means a more useful label.

    Returns whether this row is now the candidate, and the index of the query that was just asked
    about the candidate, or NOT_PENDING. When all are taken, the oldest query gives up its own.
    """
    position = sampler.events
    sampler.events += 1
    word, bit = position % STRETCH // 64, 1 << position % 64
    if sampler.marks[word] & bit:
        sampler.marks[word] ^= bit
        sampler.held_key, sampler.held_score = key, score
        return True, _ask(sampler, position, True, queries)
    if sampler.queries == 0:
        return False, NOT_PENDING
    if position >= sampler.slot_end:
        _enter_slot(sampler, position)
    track(sampler, score, max(sampler.period / sampler.queries, MIN_SCORE_SPAN))
    if position < sampler.free_from:
        return False, NOT_PENDING

    left = sampler.slot_end - 1 - position
    if sampler.strategy == MEMORY:
        hold = not sampler.holding or score > sampler.held_score
        ask = left == 0
    elif sampler.strategy == EXPLORER:
        hold = ask = left == 0 or stands_out(sampler, score, left)
    else:
        hold = ask = position >= sampler.drawn
    if hold:
        sampler.holding, sampler.held_key, sampler.held_score = 1, key, score
    if ask:
        sampler.free_from, sampler.last_asked = sampler.slot_end, position
    return hold, _ask(sampler, position, False, queries) if ask else NOT_PENDING


@kernel
def mark(sampler: Record, position: int) -> None:
    """Have the opening allowance pay for a query about an event of the coming stretch."""
    sampler.marks[position % STRETCH // 64] |= 1 << position % 64
    sampler.opened += 1


@compiled
def settle(sampler: Record, key: int) -> int:
    """Stop waiting for `key`. Returns the index that this frees, CANDIDATE or NOT_PENDING."""
    if sampler.holding and sampler.held_key == key:
        sampler.holding = 0
        return CANDIDATE
    unseen = sampler.pending
    for index in range(sampler.max_pending):
        if unseen == 0:
            break
        if sampler.pending_since[index]:
            if sampler.pending_keys[index] == key:
                sampler.pending_since[index] = 0
                sampler.pending -= 1
                return index
            unseen -= 1
    return NOT_PENDING


@compiled
def _enter_slot(sampler: Record, position: int) -> None:
    start, sampler.slot_end = _slot_edges(position, sampler.queries, sampler.period)
    # SplitMix64 of the slot's start: the draw needs no generator state.
    bits = sampler.seed + np.uint64(start + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    sampler.drawn = start + np.int64(bits >> np.uint64(33)) % (sampler.slot_end - start)


@compiled
def track(sampler: Record, score: float, span: float) -> None:
    """Follow the scores' mean and variance at rate 1 / min(t, span)."""
    sampler.scored += 1
    rate = 1.0 / min(sampler.scored, span)
    error = score - sampler.score_mean
    sampler.score_mean += rate * error
    sampler.score_variance = (1 - rate) * (sampler.score_variance + rate * error * error)


@compiled
def stands_out(sampler: Record, score: float, left: int) -> bool:
    """Is `score` likely to beat all that are left in the slot: NormalCDF(z) ** left > 1/2?"""
    if score <= sampler.score_mean or sampler.score_variance <= 0:
        return False
    cdf = 0.5 * math.erfc((sampler.score_mean - score) / math.sqrt(2 * sampler.score_variance))
    return left * math.log(cdf) > math.log(0.5)


@compiled
def _ask(sampler: Record, position: int, opening: bool, queries: Array) -> int:
    query = queries[sampler.written]
    query.key, query.score, query.position = sampler.held_key, sampler.held_score, position
    query.opening = opening
    sampler.written += 1
    sampler.holding = 0

    index = 0
    for other in range(sampler.max_pending):
        if sampler.pending_since[other] < sampler.pending_since[index]:
            index = other
    if sampler.pending_since[index] == 0:
        sampler.pending += 1
    sampler.pending_keys[index], sampler.pending_since[index] = sampler.held_key, position + 1
    return index
