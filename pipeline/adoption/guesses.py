"""Which of a topic's places is the id, the time, the label or a feature."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.adoption.survey import Profile, words_of

MAX_CATEGORIES = 32
MAX_IDS = 10  # places of each topic that are compared
ID_WORDS = {"id", "key", "uuid", "guid", "serial", "ref"}
LABEL_WORDS = {"label", "class", "target", "outcome", "result", "verdict", "grade", "is", "y"}


class Features(NamedTuple):
    settings: dict[str, Any]
    left_out: dict[str, list[str]]
    """The places that are not learned from, by the reason."""


def possible_ids(profiles: Sequence[Profile]) -> dict[str, pa.Array]:
    """Each place whose values mostly differ, with those values; the likeliest first."""
    found = [
        profile
        for profile in profiles
        if not pa.types.is_floating(profile.column.type)
        and len(profile.distinct) > len(profile.records) / 4
        and not profile.time
    ]
    found.sort(key=lambda p: (-round(len(p.distinct) / len(p.records), 1), not _is_named_id(p)))
    return {profile.place: profile.distinct for profile in found}


def shared_ids(events: dict[str, pa.Array], labels: dict[str, pa.Array]) -> list[tuple[str, str]]:
    """Pairs of places with many values in common, the likeliest first.

    Any two counters overlap, so among those the names decide, and then being a key.
    """
    common = {
        (event, label): pc.is_in(theirs, ours).true_count
        for event, ours in list(events.items())[:MAX_IDS]
        for label, theirs in list(labels.items())[:MAX_IDS]
    }
    most = max(common.values(), default=0)
    pairs = [pair for pair, count in common.items() if count > most / 2]
    keys = [ours for place, ours in events.items() if place.startswith("$key")]

    def doubt(pair: tuple[str, str]) -> tuple[int, bool, int]:
        event, label = pair
        alike = (set(words_of(event)) & set(words_of(label))) - ID_WORDS
        return -len(alike), not any(map(events[event].equals, keys)), -common[pair]

    return sorted(pairs, key=doubt)


def time_of(profiles: Sequence[Profile]) -> dict[str, str]:
    """The time nearest to when the record was sent: a label may also carry its event's."""
    times = [(p.time[1], n, p.place, p.time[0]) for n, p in enumerate(profiles) if p.time]
    gap, _, place, needs = min(times, default=(float("inf"), 0, "", {}))
    return {"timestamp": place, **needs} if gap < float("inf") else {}


def label_of(profiles: Sequence[Profile], taken: str, event_places: set[str]) -> list[str]:
    """The places that may hold the class, the likeliest first."""
    found = [p for p in profiles if p.place != taken and len(p.distinct) and not p.time]
    found.sort(
        key=lambda p: (
            len(p.distinct) > max(len(p.records) / 2, MAX_CATEGORIES),
            p.place.startswith(("$key", "$header")),
            not LABEL_WORDS.intersection(words_of(p.place)),
            len(p.distinct) == 1,
            p.place in event_places,
            len(p.distinct),
        )
    )
    return [profile.place for profile in found]


def features_of(profiles: Sequence[Profile], taken: set[str], label: str | None) -> Features:
    numbers, arrays, categories = [], {}, {}
    left_out: dict[str, list[str]] = {}
    for profile in profiles:
        place = profile.place
        if place in taken or place.startswith(("$key", "$header")):
            continue
        if reason := _why_not_learned(profile, label):
            left_out.setdefault(reason, []).append(place)
        elif profile.length:
            arrays[place] = profile.length
        elif _is_quantity(profile):
            numbers.append(place)
        else:
            categories[place] = sorted(profile.distinct.to_pylist())
    found = {"numbers": numbers, "arrays": arrays, "categories": categories}
    return Features({name: places for name, places in found.items() if places}, left_out)


def _why_not_learned(profile: Profile, label: str | None) -> str | None:
    if not len(profile.column):
        return "always null"
    if label and profile.place.rpartition(".")[2] == label.rpartition(".")[2]:
        return "named like the label, which may give the answer away"
    if pa.types.is_nested(profile.column.type):
        return None if profile.length else "not an array of numbers of one length"
    if profile.time:
        return "a time"
    if profile.column.type == pa.string() and len(profile.distinct) == 1 < len(profile.texts):
        return "always the same"
    if _is_quantity(profile):
        return "a counter" if profile.is_counter else None
    is_category = 0 < len(profile.distinct) <= min(MAX_CATEGORIES, len(profile.texts) / 2)
    return None if is_category else "an id or free text"


def _is_quantity(profile: Profile) -> bool:
    return profile.is_number and not _is_named_id(profile)


def _is_named_id(profile: Profile) -> bool:
    return bool(ID_WORDS.intersection(words_of(profile.place)[-1:]))
