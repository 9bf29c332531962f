"""Which columns moved a prediction: how far its probability falls without each of them.

A number is replaced by each of a few of its usual values in turn, since a model may read much into
a gap. Any other value is left out.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched

import numpy as np

from learners.features import packing
from learners.features.alignment import Alignment, column_name
from learners.features.packing import Packed
from learners.inputs.state import Inputs
from learners.kernels.arrays import Array, Floats

STAND_INS = 8
MOST_CELLS = 2**21  # that are predicted at once
ROWS = 64  # that are explained at once


def effects(
    predict: Callable[[Packed], Floats],
    rows: Packed,
    classes: Array,
    names: Sequence[str],
    inputs: Inputs,
) -> Iterator[dict[str, float]]:
    """For each row, what each of its columns adds to the probability of one class.

    `names` are those of the features, and `classes` are places among the probabilities.
    """
    for start in range(0, len(rows.X), ROWS):
        some, own = rows.take(slice(start, start + ROWS)), classes[start : start + ROWS]
        chance = partial(_chance, predict, own)
        given = chance(some)[0]
        found = {name: given - left for name, left in _without(chance, some, names, inputs)}
        for row in range(len(own)):
            yield {name: float(effect[row]) for name, effect in found.items() if effect[row]}


def _chance(predict: Callable[[Packed], Floats], classes: Array, variants: Packed) -> Array:
    """[variant, row]: the probability of each row's class."""
    wanted = np.resize(classes, len(variants.X))
    found: Array = predict(variants)[np.arange(len(wanted)), wanted]
    return found.reshape(-1, len(classes))


def _without(
    chance: Callable[[Packed], Array], rows: Packed, names: Sequence[str], inputs: Inputs
) -> Iterator[tuple[str, Array]]:
    """Each column, with the rows' probabilities without it."""
    count = len(rows.X)
    kinds = {name: kind for i in range(count) for kind, name, _ in packing.values(rows.named(i))}
    numbers = [n for n, kind in kinds.items() if kind == packing.NUMBER and inputs.knows_number(n)]
    listed = [name for name in names if "=" in name]
    others = [name for name, kind in kinds.items() if packing.NUMBER < kind < packing.EMBEDDING]
    for name in dict.fromkeys([*map(column_name, listed), *others]):
        yield name, chance(Alignment(names, names, [name])(rows))[0]

    every = list(dict.fromkeys([*names, *numbers]))
    wide, back = Alignment(names, every)(rows), Alignment(every, names)
    samples = {
        place: inputs.usual_values(place if place < len(names) else name, STAND_INS)
        for place, name in enumerate(every)
        if name not in listed
    }
    each = max(map(len, samples.values()), default=1)
    for places in batched(samples, MOST_CELLS // (each * wide.X.size + 1) + 1, strict=False):
        variants = wide.take(np.tile(np.arange(count), len(places) * each))
        cells = variants.X.reshape(len(places), each, count, -1)
        for own, place in zip(cells, places, strict=True):
            own[:, :, place] = np.resize(samples[place], each)[:, None] + 0 * wide.X[:, place]
        left = chance(back(variants)).reshape(len(places), each, count).mean(1, float)
        yield from zip((every[place] for place in places), left.astype(np.float32), strict=True)
