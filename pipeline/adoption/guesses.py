"""Which of a topic's places is the id, the time, the label or a feature."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.adoption.survey import Profile

MAX_CATEGORIES = 32
ID_WORDS = {"id", "key", "uuid", "guid", "serial", "ref"}
LABEL_WORDS = {"label", "class", "target", "outcome", "result", "verdict", "grade", "is", "y"}


class Features(NamedTuple):
    settings: dict[str, Any]
    left_out: dict[str, str]
    """Each place that is not learned from, with the reason."""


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


def shared_id(events: dict[str, pa.Array], labels: dict[str, pa.Array]) -> tuple[str, str] | None:
    """The place in each topic that has the most values in common with the other."""
    common = {
        (event, label): pc.is_in(theirs, ours).true_count
        for event, ours in list(events.items())[:10]
        for label, theirs in list(labels.items())[:10]
    }
    return max(common, key=common.__getitem__) if any(common.values()) else None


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
            not LABEL_WORDS.intersection(p.words),
            len(p.distinct) == 1,
            p.place in event_places,
            len(p.distinct),
        )
    )
    return [profile.place for profile in found]


def features_of(profiles: Sequence[Profile], taken: set[str], label: str | None) -> Features:
    numbers, arrays, categories, left_out = [], {}, {}, {}
    for profile in profiles:
        place = profile.place
        if place in taken or place.startswith(("$key", "$header")):
            continue
        is_number = profile.is_number and not _is_named_id(profile)
        if place == label:
            left_out[place] = "named as the label is, so it may give the answer away"
        elif not len(profile.column):
            left_out[place] = "always null"
        elif profile.time:
            left_out[place] = "a time"
        elif profile.length:
            arrays[place] = profile.length
        elif pa.types.is_nested(profile.column.type):
            left_out[place] = "not an array of numbers of one length"
        elif is_number:
            numbers.append(place)
        elif 0 < len(profile.distinct) <= min(MAX_CATEGORIES, len(profile.texts) / 2):
            categories[place] = sorted(profile.distinct.to_pylist())
        else:
            left_out[place] = f"{len(profile.distinct):,} different values"
    found = {"numbers": numbers, "arrays": arrays, "categories": categories}
    return Features({name: places for name, places in found.items() if places}, left_out)


def _is_named_id(profile: Profile) -> bool:
    return bool(ID_WORDS.intersection(profile.words[-1:]))
