"""Which of a topic's places is the id, the time, the label or a feature."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners import Column, Features, cells, column_of
from pipeline.onboarding.content import TOLERATED
from pipeline.onboarding.survey import Profile, words_of

FEW_CLASSES = 32
MAX_IDS = 10  # places of each topic that are compared
ID_WORDS = {"id", "key", "uuid", "guid", "serial", "ref"}
LABEL_WORDS = {"label", "class", "target", "outcome", "result", "verdict", "grade", "is", "y"}


def possible_ids(profiles: Sequence[Profile]) -> dict[str, pa.Array]:
    """Each place whose values mostly differ, with those values; the likeliest first."""
    found = [
        profile
        for profile in profiles
        if (not pa.types.is_floating(profile.column.type) or _is_whole(profile.column))
        and len(profile.distinct) > len(profile.records) / 4
        and not profile.time
    ]
    found.sort(
        key=lambda p: (-round(len(p.distinct) / len(p.records), 1), not _is_named_id(p.place))
    )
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
    found = [p for p in found if len(p.distinct) <= max(len(p.records) / 2, FEW_CLASSES)]
    found.sort(
        key=lambda p: (
            p.place.startswith(("$key", "$header")),
            not LABEL_WORDS.intersection(words_of(p.place)),
            len(p.distinct) == 1,
            p.place in event_places,
            len(p.distinct),
        )
    )
    return [profile.place for profile in found]


def features_of(profiles: Sequence[Profile], id_: str, label: str | None) -> Features:
    """As a table of these fields would give, less those that only say which a record is."""
    fields = [p for p in profiles if p.place != id_ and not p.place.startswith(("$key", "$header"))]
    left_out = {p.place: why for p in fields if (why := _other_role(p, label))}
    table = {p.place: p.cells for p in fields if p.place not in left_out}
    found, times = Features.infer(table), {p.place for p in fields if p.time}
    columns = [  # Kafka's timestamps show a time that a table would take for a number
        column_of({"name": c.name, "kind": "time"}) if c.features and c.name in times else c
        for c in found.columns
    ]
    left_out |= {c.name: why for c in columns if (why := _why_unread(c, table[c.name]))}
    return Features([c for c in columns if c.name not in left_out], left_out | found.left_out)


def _other_role(profile: Profile, label: str | None) -> str | None:
    """Only a topic shows these: by its labels, its types, and Kafka's timestamps."""
    if label and profile.place.rpartition(".")[2] == label.rpartition(".")[2]:
        return "named like the label, which may give the answer away"
    if profile.column.type == pa.string() and len(profile.distinct) == 1 and profile.is_number:
        return "the same in every row"  # such as a version, which may not always be a number
    return "a counter" if profile.is_counter and not profile.time else None


def _why_unread(column: Column, values: pa.Array) -> str | None:
    try:
        with np.errstate(over="ignore"):
            column.encode(values)
    except cells.BadCells as bad:
        if len(set(bad.rows)) > TOLERATED * len(values):
            return "unreadable in too many records"
    return None


def _is_whole(floats: pa.Array) -> bool:
    return not pc.not_equal(pc.floor(floats), floats).true_count


def _is_named_id(place: str) -> bool:
    return bool(ID_WORDS.intersection(words_of(place)[-1:]))
