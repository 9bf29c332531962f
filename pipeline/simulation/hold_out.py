"""Scores a trial's final model on rows that it has not met."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.simulation.metrics import NONE, Confusion, Probabilities
from pipeline.simulation.trial import Result, Trial
from pipeline.stages.learn import thresholds
from pipeline.tables import Chunk

LISTED = 5


def score(trial: Trial, chunks: Iterable[Chunk]) -> None:
    """Thresholds stay where the stream left them."""
    result, model = trial.result, trial.learner.model
    result.held_out, result.probabilities = Confusion(), Probabilities()
    names, rules = model.classes_.tolist(), result.settings.predictions.rules
    classes = result.classes.number(pa.array(names, pa.string()))
    for chunk in chunks:
        truth, proba = result.truth(chunk.labels), model.predict_proba(chunk.events)
        chosen = thresholds.as_they_stand(rules, trial.thresholds, names, proba)
        known = np.full(len(chunk), len(names))
        guesses = np.append(classes, NONE)[chosen]
        result.held_out.add(truth[truth != NONE], guesses[truth != NONE])
        result.probabilities.add(truth, known, np.tile(classes, len(chunk)), proba.ravel())


def require_shared_class(result: Result, streamed: Path, held_out: Path) -> None:
    assert result.held_out is not None
    ours, theirs = (
        [name for name, rows in zip(result.classes.names, card.support, strict=False) if rows]
        for card in (result.scores.confusion, result.held_out)
    )
    if ours and theirs and set(ours).isdisjoint(theirs):
        first, second = (", ".join(map(repr, sorted(names)[:LISTED])) for names in (ours, theirs))
        raise ValueError(
            f"the two files share no class: {streamed.name} has {first}, and {held_out.name} has "
            f"{second}; spell them alike"
        )
