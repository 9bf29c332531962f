"""The join's rules, compiled: what an event or a label means, given what came before it.

One hash index leads to four kinds of entry: an identity's event, under its key; the label that
waits for it, under `key ^ WAITS`; the latest event of any stream with an id, under
`alias ^ ANY_STREAM`, for labels that name no stream; and a deferred event that has been labelled,
under its `serial_key`, since its id may be used again before its wait is over.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from learners import Array, Record, compiler
from pipeline.stages.batch import NEVER

# These kernels allocate nothing, so they need not count references to each array at each call.
kernel = compiler(_nrt=False)

# An entry's state. An arriving item is one of the first two, or REOPENED.
WAITING_EVENT, WAITING_LABEL, LEARNED, REOPENED = range(4)

# What became of an item.
HELD, PAIRED, REPEATED, JOINED, EARLY, LATE, DUPLICATE, CONFLICT, CORRECTED, AMBIGUOUS = range(10)

ENTRY = np.dtype(
    [
        ("key", "<u8"),  # a hash of (stream, id)
        ("alias", "<u8"),  # a hash of the id; equal to the key if there is no stream
        ("time", "<i8"),
        ("rival", "<i8"),  # an event: when another stream last had its id. A label: its first time
        ("since", "<i8"),  # expiry counts from here: its time, or the join's if it came late
        ("serial", "<i8"),
        ("stream", "<i4"),
        ("label", "<u4"),  # a hash of the class, or 0
        ("state", "u1"),
        ("aliased", "?"),  # whether it became the latest event with its id
        ("took", "u1"),  # which waiting label an event used up, if any
        ("labelled", "<i8"),  # an event: its label's time, as a `stamp`
        ("deferred", "?"),  # whether it is taught only after a wait
    ]
)
SLOT = np.dtype([("key", "<u8"), ("next", "<i8")])  # next: the entry's number + 1, or 0 if free
ABSENT, EXPIRED = -1, -2
NO_LABEL, OWN_LABEL, STREAMLESS_LABEL = range(3)
WAITS, ANY_STREAM = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)


class Work(NamedTuple):
    """The entries that one batch can touch: older ones read from disk, then room for its own."""

    slots: Array
    numbers: Array
    entries: Array
    older: int
    window: int
    expired_before: int
    corrects: bool
    """If not, the first label stands, as it did before state format 4."""


class Decisions(NamedTuple):
    outcome: Array
    partner: Array
    """For PAIRED, JOINED and CORRECTED items, the position in `Work` of the entry that they met."""
    made: Array
    """The position in `Work` of the entry that each item made, or ABSENT."""


@kernel
def _slot(index: Array, key: np.uint64) -> int:
    at: Any = np.int64((key >> np.uint64(32)) * np.uint64(len(index)) >> np.uint64(32))
    while index[at]["next"] and index[at]["key"] != key:
        at = at + 1 if at + 1 < len(index) else 0
    return int(at)


def find(index: Array, keys: Array) -> Array:
    """The number of each key's current entry, or ABSENT."""
    _find(index, keys, numbers := np.empty(len(keys), np.int64))
    return numbers


@kernel
def _find(index: Array, keys: Array, numbers: Array) -> None:
    for i in range(len(keys)):
        numbers[i] = index[_slot(index, keys[i])]["next"] - 1


def keys_to_read(items: Array) -> Array:
    """Every key that judging these items can look up."""
    keys, aliases = items["key"], items["alias"]
    is_label, streamed = items["state"] == WAITING_LABEL, keys != aliases
    by_id = aliases[streamed & ~is_label] ^ WAITS, aliases[streamed != is_label] ^ ANY_STREAM
    return np.concatenate((keys, keys ^ WAITS, *by_id))


@register_jitable
def serial_key(serial: Any) -> Any:
    return (serial + 1) * -0x61C8864680B583EB  # Fibonacci hashing


@register_jitable
def stamp(time: Any) -> Any:
    """A time that sorts after 0, which is what a label that an earlier release stored has."""
    return time - NEVER


@kernel
def _point(index: Array, key: np.uint64, number: int) -> int:
    slot = index[_slot(index, key)]
    was_free = slot["next"] == 0
    slot["key"], slot["next"] = key, number + 1
    return int(was_free)


@kernel
def _waiting_key(event: Record, which: int) -> np.uint64:
    return np.uint64((event["key"] if which == OWN_LABEL else event["alias"]) ^ WAITS)


@kernel
def _enter(index: Array, entry: Record, number: int) -> int:
    if entry["state"] == WAITING_LABEL:
        return _point(index, entry["key"] ^ WAITS, number)
    if entry["took"] != NO_LABEL:
        slot = index[_slot(index, _waiting_key(entry, entry["took"]))]
        slot["next"] = number + 1 if slot["next"] else 0
    used = _point(index, entry["key"], number)
    if entry["deferred"] and entry["serial"] != number:
        used += _point(index, np.uint64(serial_key(entry["serial"])), number)
    return used + _point(index, entry["alias"] ^ ANY_STREAM, number) if entry["aliased"] else used


@kernel
def enter_all(index: Array, entries: Array, first: int) -> int:
    """Indexes consecutive entries. Returns how many free slots that took."""
    used = 0
    for i in range(len(entries)):
        used += _enter(index, entries[i], first + i)
    return used


@kernel
def move_all(index: Array, slots: Array) -> None:
    """Enters the keys of another index."""
    for slot in slots:
        if slot["next"]:
            _point(index, slot["key"], slot["next"] - 1)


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
def _waiting_label(work: Work, key: np.uint64) -> int:
    at = _current(work, key)
    return at if at >= 0 and work.entries[at]["state"] == WAITING_LABEL else ABSENT


@kernel
def _is_near(work: Work, at: int, time: int) -> bool:
    return bool(at >= 0 and abs(time - work.entries[at]["time"]) <= work.window)


@kernel
def _meet_event(work: Work, event: Record) -> tuple[int, int]:
    """Completes `event` as the entry to make. Returns the outcome and the partner."""
    time, own = event["time"], _current(work, event["key"])
    is_new = event["state"] != REOPENED
    if is_new and own >= 0 and time - work.entries[own]["time"] <= work.window:
        return REPEATED, ABSENT
    event["state"], event["rival"] = LEARNED if event["label"] else WAITING_EVENT, NEVER
    event["aliased"] = event["alias"] != event["key"]
    latest = _current(work, event["alias"] ^ ANY_STREAM) if event["aliased"] else ABSENT
    if latest >= 0:
        other = work.entries[latest]
        event["rival"] = other["rival"] if other["key"] == event["key"] else other["time"]
    for which in (OWN_LABEL, STREAMLESS_LABEL):
        at = _waiting_label(work, _waiting_key(event, which))
        label = work.entries[at]
        if (
            is_new
            and at >= 0
            and label["rival"] - work.window <= time <= label["time"] + work.window
        ):
            event["took"] = which
            if label["rival"] > time:
                break  # `Window.wake` has put it back in the queue, to come in its turn
            event["state"], event["label"] = LEARNED, label["label"]
            event["labelled"] = stamp(label["time"])
            return PAIRED, at
    return HELD, ABSENT


@kernel
def _meet_label(work: Work, label: Record) -> tuple[int, int]:
    """Returns the outcome, and the event that the label belongs to or else ABSENT."""
    time, at = label["time"], _current(work, label["key"])
    streamless = label["alias"] == label["key"]
    streamed = _current(work, label["alias"] ^ ANY_STREAM) if streamless else ABSENT
    if _is_near(work, streamed, time):
        if _is_near(work, at, time) or abs(time - work.entries[streamed]["rival"]) <= work.window:
            return AMBIGUOUS, ABSENT
        at = streamed
    if not _is_near(work, at, time):
        return _wait(work, label, EARLY if at == ABSENT and streamed == ABSENT else LATE), ABSENT
    if work.entries[at]["state"] == WAITING_EVENT:
        return JOINED, at
    return _again(work, work.entries[at], label, stamp(time) - work.entries[at]["labelled"]), at


@kernel
def _again(work: Work, first: Record, label: Record, later_by: int) -> int:
    """The later of two labels wins; if they have one time, the one that came later."""
    if first["label"] == label["label"]:
        return DUPLICATE
    return CORRECTED if work.corrects and later_by >= 0 else CONFLICT


@kernel
def _wait(work: Work, label: Record, outcome: int) -> int:
    """Completes `label` as an entry that waits. Even a late one does: its id may be used again."""
    label["rival"], at = label["time"], _waiting_label(work, label["key"] ^ WAITS)
    if not _is_near(work, at, label["time"]):
        return outcome
    # A copy takes the first one's place, and waits from the earlier time to the later.
    first = work.entries[at]
    outcome = _again(work, first, label, label["time"] - first["time"])
    label["rival"] = min(label["rival"], first["rival"])
    label["time"] = max(label["time"], first["time"])
    label["since"] = max(label["since"], first["since"])
    return outcome


@kernel
def match(work: Work, items: Array, decisions: Decisions) -> int:
    """Judges items in order. Returns how many free slots of the index that took."""
    end, used = work.older, 0
    for i in range(len(items)):
        work.entries[end] = items[i]
        entry = work.entries[end]
        if entry["state"] != REOPENED:
            entry["serial"] = work.numbers[end]
        if entry["state"] != WAITING_LABEL:
            outcome, met = _meet_event(work, entry)
            keep = outcome != REPEATED
        else:
            outcome, met = _meet_label(work, entry)
            keep = outcome not in (AMBIGUOUS, CONFLICT) and met == ABSENT
            renews = outcome == DUPLICATE and met >= 0 and work.corrects
            renews = renews and stamp(entry["time"]) > work.entries[met]["labelled"]
            if met >= 0 and (outcome in (JOINED, CORRECTED) or renews):
                work.entries[end] = work.entries[met]
                entry["state"], entry["label"] = LEARNED, items[i]["label"]
                entry["labelled"] = stamp(items[i]["time"])
                entry["aliased"] = _current(work, entry["alias"] ^ ANY_STREAM) == met
                entry["took"], keep = NO_LABEL, True
        decisions.outcome[i], decisions.partner[i] = outcome, met
        decisions.made[i] = end if keep else ABSENT
        if keep:
            used += _enter(work.slots, entry, work.numbers[end])
            end += 1
    return used
