"""Parts of a table: a range of its rows, or a random sample of them."""

from collections.abc import Iterable, Iterator

import numpy as np

from pipeline.tables.chunk import Chunk


def between(chunks: Iterable[Chunk], start: int, stop: int | None) -> Iterator[Chunk]:
    seen = 0
    for chunk in chunks:
        first, last = max(start - seen, 0), len(chunk) if stop is None else stop - seen
        if first < min(last, len(chunk)):
            yield chunk[first:last]
        seen += len(chunk)
        if stop is not None and seen >= stop:
            return


def sample(chunks: Iterable[Chunk], count: int, seed: int) -> Iterator[Chunk]:
    """`count` random rows in random order. It holds at most about twice that many."""
    random = np.random.default_rng([seed, 1])
    held: list[Chunk] = []
    lots, size = np.zeros(0), 1
    for chunk in chunks:
        held.append(chunk)
        lots, size = np.append(lots, random.random(len(chunk))), max(size, len(chunk))
        if len(lots) > 2 * count:
            best = lots.argsort()[:count]
            held, lots = [Chunk.joined(held)[best]], lots[best]
    if held:
        drawn = Chunk.joined(held)[lots.argsort()[:count]]
        yield from (drawn[start : start + size] for start in range(0, len(drawn), size))
