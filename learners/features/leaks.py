"""Columns that give the label away, as one does that is filled in after the outcome is known."""

from collections.abc import Container, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners.features.events import Events, position_name
from learners.kernels.arrays import Array

FEWEST_ROWS = 20  # outside the commonest class; fewer may be told apart by chance
TOLERATED = 0.01  # of the mistakes that always guessing the commonest class makes
STRETCHES = 6  # for each class. A column that needs more is an id, such as a shop, not a label
SCREENED = 40  # rows of each class, on which a column must do fairly well to be tried on all


def leaking_columns(
    events: Events, feature_names: Sequence[str], labels: pa.Array
) -> dict[str, str]:
    """Each column that alone predicts the label almost perfectly, and how it does.

    >>> X = np.float32([[n % 7, 1 if n % 2 else np.nan] for n in range(100)])
    >>> leaking_columns(Events(X), ["age", "refund"], pa.array(["kept", "returned"] * 50))
    {'refund': 'whether it is filled predicts the label in 100.0% of rows'}
    """
    rows = np.flatnonzero(np.asarray(labels.is_valid()))
    classes = np.asarray(labels.drop_null().dictionary_encode().indices, np.int64)
    if len(rows) - np.bincount(classes, minlength=1).max() < FEWEST_ROWS:
        return {}
    order = np.random.default_rng(0).permutation(len(rows))  # so that each half is a fair sample
    rows, classes = rows[order], classes[order]
    few = _first_of_each(classes)
    screened = _clues(events, feature_names, rows[few], classes[few])
    suspects = {name for name, _, clues in screened if _mistakes(clues, classes[few])[1] <= 0.3}
    found: dict[str, str] = {}
    tried = _clues(events, feature_names, rows, classes, suspects) if suspects else ()
    for name, what, clues in tried:
        wrong, relative = _mistakes(clues, classes)
        if relative <= TOLERATED and _stretches(clues, classes) <= STRETCHES * (classes.max() + 1):
            found.setdefault(name, f"{what} predicts the label in {1 - wrong:.1%} of rows")
    return found


def _first_of_each(classes: Array) -> Array:
    """The places of each class's first rows, in random order."""
    order = classes.argsort(kind="stable")
    rank = np.arange(len(order)) - classes[order].searchsorted(classes[order])
    return np.random.default_rng(0).permutation(order[rank < SCREENED])


def _clues(
    events: Events,
    names: Sequence[str],
    rows: Array,
    classes: Array,
    only: Container[str] | None = None,
) -> Iterator[tuple[str, str, Array]]:
    """Columns' names, each with something about it as a number for each row."""
    exact = {position_name(place): name for place, name in enumerate(names)}
    places = [place for place, name in enumerate(names) if only is None or name in only]
    columns = [(names[p], "numbers", pa.array(events.X[rows, p], from_pandas=True)) for p in places]
    for field, maps in events.maps.items():
        columns += [(name, field, values) for name, values in _columns(maps.take(rows))]
    for given, field, values in columns:
        name = exact.get(given, given)
        if only is not None and name not in only:
            continue
        if values.null_count and given not in exact:
            yield name, "whether it is filled", np.asarray(values.is_null()).astype(int)
        if field == "numbers":
            yield name, "its value", np.asarray(values.fill_null(-1e30), float).clip(-1e30, 1e30)
        if field in ("categories", "texts"):
            yield name, "its value", _codes(values)
            values = pc.split_pattern_regex(pc.utf8_lower(values), r"[^\pL\pN]+")
        if pa.types.is_list(values.type):
            yield name, *_words(values, classes, "tag" if field == "tags" else "word")


def _columns(maps: pa.MapArray) -> Iterator[tuple[str, pa.Array]]:
    """Those with enough values to tell anything."""
    keys = maps.keys.dictionary_encode()
    codes, owners = np.asarray(keys.indices), np.repeat(np.arange(len(maps)), np.diff(maps.offsets))
    for code in np.flatnonzero(np.bincount(codes) >= FEWEST_ROWS / 2):
        entries, own = np.full(len(maps), -1), np.flatnonzero(codes == code)
        entries[owners[own]] = own
        yield keys.dictionary[code].as_py(), maps.items.take(pa.array(entries, mask=entries < 0))


def _codes(values: pa.Array) -> Array:
    """Values that come only once are alike, since nothing can be learned of them."""
    codes = np.asarray(values.dictionary_encode(null_encoding="encode").indices)
    return np.where(np.bincount(codes)[codes] > 1, codes, -1)


def _words(lists: pa.Array, classes: Array, noun: str) -> tuple[str, Array]:
    """Which class's most telling word each row has. The first half of the rows chooses them."""
    words, count, half = lists.flatten().dictionary_encode(), len(lists), len(lists) // 2
    pairs = np.asarray(words.indices, np.int64) * count + np.asarray(pc.list_parent_indices(lists))
    word, row = np.divmod(np.unique(pairs), count)
    early, size = row < half, classes.max() + 1
    pairs, both = np.unique(word[early] * size + classes[row[early]], return_counts=True)
    candidate, own = np.divmod(pairs, size)
    fit = 2 * both / (np.bincount(word[early])[candidate] + np.bincount(classes[:half])[own])
    telling = np.argsort(-fit, kind="stable")[: (fit > 0.9).sum()]
    chosen = candidate[telling[np.unique(own[telling], return_index=True)[1]]]
    clues, has = np.zeros(count), np.isin(word, chosen)
    np.add.at(clues, row[has], word[has] + 1)
    example = words.dictionary[candidate[telling[0]]].as_py() if len(chosen) else ""
    return f"a {noun} in it, such as {example!r:.40},", clues


def _mistakes(clues: Array, classes: Array) -> tuple[float, float]:
    """The share of wrong guesses when each half of the rows predicts the other, and that
    relative to always guessing the commonest class."""
    first, second = slice(len(clues) // 2), slice(len(clues) // 2, None)
    wrong = sum(
        int((_guesses(clues[known], classes[known], clues[new]) != classes[new]).sum())
        for known, new in ((first, second), (second, first))
    )
    uncommon = len(clues) - int(np.bincount(classes).max())
    return wrong / len(clues), wrong / max(uncommon, FEWEST_ROWS)


def _stretches(clues: Array, classes: Array) -> int:
    """How often the class changes as the value rises, apart from single values that stray."""
    values, counts = np.unique(clues, return_counts=True)
    guesses = _guesses(clues, classes, values)
    starts = np.flatnonzero(np.diff(guesses, prepend=-1))
    kept = guesses[starts][np.add.reduceat(counts, starts) > 2]
    return int(np.count_nonzero(np.diff(kept)))


def _guesses(known: Array, classes: Array, new: Array) -> Array:
    """The commonest class of the nearest value that is known."""
    values, codes = np.unique(known, return_inverse=True)
    size = classes.max() + 1
    pairs, counts = np.unique(codes * size + classes, return_counts=True)
    commonest, rising = np.zeros(len(values), int), pairs[counts.argsort(kind="stable")]
    commonest[rising // size] = rising % size
    guesses: Array = commonest[np.searchsorted((values[1:] + values[:-1]) / 2, new)]
    return guesses
