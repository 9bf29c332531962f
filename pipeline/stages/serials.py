"""An event's serial: the join's count of it, under a tag, which is a few bits of its id's hash.

A model keeps each stored row's serial. So the tag finds an event's rows long after the window has
let go of its id. One row in 262,144 has that tag by chance.
"""

from collections.abc import Collection

import numpy as np
from xxhash import xxh3_64_intdigest

from learners import COUNTING_BITS, Array


def id_hashes(ids: Collection[bytes]) -> Array:
    return np.fromiter(map(xxh3_64_intdigest, ids), np.uint64, len(ids))


def tags(hashes: Array) -> Array:
    """Never 0, which is what the serials of earlier releases have."""
    bits: Array = np.maximum(hashes >> COUNTING_BITS + 1, 1).astype(np.int64)
    return bits << COUNTING_BITS


def untagged[S: (int, Array)](serials: S) -> S:
    return serials & (1 << COUNTING_BITS) - 1
