"""The join's rules, compiled: what an event or a label means, given what came before it.

Each identity has one current entry, found through a hash index. An event with a stream is also
indexed by its id alone, its alias, for labels that name no stream.
"""

from typing import Any, NamedTuple

import numpy as np

from learners.compiled import Array, Record, kernel
from pipeline.stages.batch import NEVER

# An entry's state. An arriving item is one of the first two, or REOPENED.
WAITING_EVENT, WAITING_LABEL, LEARNED, REOPENED = range(4)

# What became of an item.
HELD, PAIRED, REPEATED, JOINED, EARLY, LATE, DUPLICATE, CONFLICT, AMBIGUOUS = range(9)

ENTRY = np.dtype(
    [
        ("key", "<u8"),  # a hash of (stream, id)
        ("alias", "<u8"),  # a hash of the id; equal to the key if there is no stream
        ("time", "<i8"),
        ("rival", "<i8"),  # an event: when another stream last had its id. A label: its first time
        ("since", "<i8"),  # expiry counts from here: its time, or the join's if it came late
        ("ticket", "<i8"),
        ("stream", "<i4"),
        ("label", "<u4"),  # a hash, to tell a conflict from a duplicate
        ("state", "u1"),
        ("aliased", "?"),  # whether the alias was pointed at this entry
    ]
)
SLOT = np.dtype([("key", "<u8"), ("next", "<i8")])  # next: the entry's number + 1, or 0 if free
ABSENT, EXPIRED = -1, -2


class Work(NamedTuple):
    """The entries that one batch can touch: older ones read from disk, then room for its own."""

    slots: Array
    numbers: Array
    entries: Array
    older: int
    window: int
    expired_before: int


class Verdicts(NamedTuple):
    outcome: Array
    partner: Array
    """For PAIRED and JOINED items, the position in `Work` of the entry that they met."""
    made: Array
    """The position in `Work` of the entry that each item made, or ABSENT."""


@kernel
def _slot(index: Array, key: np.uint64) -> int:
    at: Any = np.int64((key >> np.uint64(32)) * np.uint64(len(index)) >> np.uint64(32))
    while index[at]["next"] and index[at]["key"] != key:
        at = at + 1 if at + 1 < len(index) else 0
    return int(at)


@kernel
def find(index: Array, keys: Array) -> Array:
    """The number of each key's current entry, or ABSENT."""
    numbers = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        numbers[i] = index[_slot(index, keys[i])]["next"] - 1
    return numbers


@kernel
def _point(index: Array, key: np.uint64, number: int) -> int:
    slot = index[_slot(index, key)]
    was_free = slot["next"] == 0
    slot["key"], slot["next"] = key, number + 1
    return int(was_free)


@kernel
def _enter(index: Array, entry: Record, number: int) -> int:
    used = _point(index, entry["key"], number)
    return used + _point(index, entry["alias"], number) if entry["aliased"] else used


@kernel
def enter_all(index: Array, entries: Array, first: int) -> int:
    """Indexes consecutive entries. Returns how many free slots that took."""
    used = 0
    for i in range(len(entries)):
        used += _enter(index, entries[i], first + i)
    return used


@kernel
def _current(work: Work, key: np.uint64) -> int:
    """The position in `work` of a key's entry, or ABSENT or EXPIRED."""
    number = work.slots[_slot(work.slots, key)]["next"] - 1
    if number < 0:
        return ABSENT
    at = work.older + number - work.numbers[work.older]
    if at < work.older:
        at = np.searchsorted(work.numbers, number)
    held = work.numbers[at] == number and work.entries[at]["since"] >= work.expired_before
    return int(at) if held else EXPIRED


@kernel
def _holds_event(work: Work, at: int) -> bool:
    return at >= 0 and work.entries[at]["state"] != WAITING_LABEL


@kernel
def _label_before(work: Work, at: int, time: int) -> bool:
    """Whether a label waits there that was known by `time`, and no more than a window earlier."""
    if at < 0 or work.entries[at]["state"] != WAITING_LABEL:
        return False
    label = work.entries[at]
    return bool(label["rival"] <= time <= label["time"] + work.window)


@kernel
def _meet_event(work: Work, event: Record) -> tuple[int, int]:
    """Completes `event` as the entry to make. Returns the outcome and the partner."""
    own = _current(work, event["key"])
    event["aliased"] = event["alias"] != event["key"]
    shared = _current(work, event["alias"]) if event["aliased"] else own
    if event["state"] == WAITING_EVENT and _holds_event(work, own):
        first = work.entries[own]
        if first["key"] == event["key"] and event["time"] - first["time"] <= work.window:
            return REPEATED, ABSENT
    event["state"], event["rival"] = WAITING_EVENT, NEVER
    if _holds_event(work, shared):
        other = work.entries[shared]
        event["rival"] = other["rival"] if other["key"] == event["key"] else other["time"]
    for at in (own, shared):
        if _label_before(work, at, event["time"]):
            event["state"], event["label"] = LEARNED, work.entries[at]["label"]
            return PAIRED, at
    return HELD, ABSENT


@kernel
def _meet_label(work: Work, label: Record) -> tuple[int, int]:
    """Completes `label` as the entry to make if it must wait. Returns outcome and partner."""
    at = _current(work, label["key"])
    label["rival"] = label["time"]
    if at < 0:
        return (LATE if at == EXPIRED else EARLY), ABSENT
    met = work.entries[at]
    again = DUPLICATE if met["label"] == label["label"] else CONFLICT
    if abs(label["time"] - met["time"]) > work.window:
        return (LATE if _holds_event(work, at) else EARLY), at
    if met["state"] == WAITING_LABEL:
        # A copy takes the first one's place, and waits from the earlier time to the later.
        label["rival"] = min(label["rival"], met["rival"])
        label["time"] = max(label["time"], met["time"])
        label["since"] = max(label["since"], met["since"])
        return again, at
    if label["alias"] == label["key"] and abs(label["time"] - met["rival"]) <= work.window:
        return AMBIGUOUS, ABSENT
    return (JOINED if met["state"] == WAITING_EVENT else again), at


@kernel
def match(work: Work, items: Array, verdicts: Verdicts) -> int:
    """Judges items in order. Returns how many free slots of the index that took."""
    end, used = work.older, 0
    for i in range(len(items)):
        work.entries[end] = items[i]
        entry = work.entries[end]
        if entry["state"] != REOPENED:
            entry["ticket"] = work.numbers[end]
        if entry["state"] != WAITING_LABEL:
            outcome, met = _meet_event(work, entry)
            keep = outcome != REPEATED
        else:
            outcome, met = _meet_label(work, entry)
            keep = outcome not in (AMBIGUOUS, CONFLICT) and not _holds_event(work, met)
            if outcome == JOINED:
                work.entries[end] = work.entries[met]
                entry["state"], entry["label"] = LEARNED, items[i]["label"]
                entry["aliased"] = entry["aliased"] and _current(work, entry["alias"]) == met
                keep = True
        verdicts.outcome[i], verdicts.partner[i] = outcome, met
        verdicts.made[i] = end if keep else ABSENT
        if keep:
            used += _enter(work.slots, entry, work.numbers[end])
            end += 1
    return used
