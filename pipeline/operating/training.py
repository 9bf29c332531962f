"""A model from a table."""

from collections.abc import Iterable, Iterator
from copy import replace

import numpy as np
import pyarrow as pa

from learners import Learner, is_blank
from pipeline.console import counting
from pipeline.settings import Settings
from pipeline.stages import initial_model
from pipeline.tables import Chunk, Table

STEP = 10_000  # rows


def train(table: Table, settings: Settings, in_order: bool) -> Learner:
    """Shuffling takes memory, but a table that is sorted by class would else teach its last."""
    own = Settings.of(features={"text_model": settings.features.text_model})
    model = initial_model.new_learner(
        replace(own, learner=replace(settings.learner, start_from=None))
    )
    silence, classes = settings.labels.silence, None
    if any(map(is_blank, settings.labels.declared)):  # a learner keeps these only if told of all
        classes = sorted(
            {y for chunk in table for y in _labels(chunk, silence).drop_null().tolist()}
        )
    with counting("Rows", table.rows) as advance:
        for chunk in table if in_order else _shuffled(table, settings.learner.seed):
            model.partial_fit(chunk.events, _labels(chunk, silence), classes)
            advance(len(chunk))
    model.spell_classes()
    model.name_features(table.features, table.layout.columns)
    return model


def _labels(chunk: Chunk, silence: str | None) -> pa.Array:
    assert chunk.labels is not None
    return chunk.labels.fill_null(silence) if silence else chunk.labels


def _shuffled(chunks: Iterable[Chunk], seed: int) -> Iterator[Chunk]:
    whole = Chunk.joined(list(chunks))
    order = np.random.default_rng(seed).permutation(len(whole))
    return (whole[order[start : start + STEP]] for start in range(0, len(order), STEP))
