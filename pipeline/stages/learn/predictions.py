"""Turns the steps of several models into one batch of prediction records."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from learners import Array, Step, class_key
from pipeline.settings import Settings
from pipeline.stages import batch as batches
from pipeline.stages.batch import EVENT, REPEAT
from pipeline.stages.learn import thresholds
from pipeline.stages.learn.models import Model
from pipeline.stages.learn.opinions import class_numbers, opinions_of
from pipeline.stages.learn.published import Published
from pipeline.stages.learn.thresholds import NONE
from schemas import Record


class Turn(NamedTuple):
    """One model's step over consecutive rows of a batch."""

    model: Model
    start: int
    stop: int
    classes: list[str]
    step: Step
    strategy: str
    candidate: int | None
    """The serial of the event that the model holds after it."""


class Predicted(NamedTuple):
    records: pa.RecordBatch
    opinions: Array
    """Of the events that are new."""
    classes: list[str]
    """Each turn's in order."""
    mix: list[int]
    """How often each of those was published."""


def predictions(
    rows: pa.RecordBatch, turns: Sequence[Turn], settings: Settings, published: Published
) -> Predicted:
    """A record for each row that is an event, given turns that cover the rows in order."""
    kinds, sizes = rows["kind"].to_numpy(), [len(turn.classes) for turn in turns]
    wanted, proba = is_predicted(kinds), np.zeros((len(rows), max(1, *sizes)), np.float32)
    for _, start, stop, classes, step, *_ in turns:
        proba[start:stop, : len(classes)] = step.proba
    proba = proba[wanted]
    known = np.concatenate([turn.step.known for turn in turns])[wanted]
    version = np.concatenate([turn.step.version for turn in turns])[wanted]

    # All the turns' classes stand in one list, where a row's own start at `first`.
    listed = [str(name) for turn in turns for name in turn.classes]
    names, lengths = pa.array(listed, pa.string()), [turn.stop - turn.start for turn in turns]
    numbers = class_numbers(listed)
    first = np.repeat(np.cumsum([0, *sizes[:-1]]), lengths)[wanted]
    row, column = np.nonzero(np.arange(proba.shape[1]) < known[:, None])
    edges, entries = np.append(0, known.cumsum()).astype(np.int32), first[row] + column
    opinions = opinions_of(edges, numbers[entries], shares := proba[row, column])
    opinions["serial"], is_new = rows["serial"].to_numpy()[wanted], kinds[wanted] == EVENT

    best = proba.argmax(axis=1)
    if rules := settings.predictions.rules:
        best = _by_thresholds(rules, rows, turns, published, opinions[is_new])[wanted]
    abstains = (best == NONE) | (known < 2)
    if (silence := settings.labels.silence) and (alone := known == 1).any():
        is_silence = np.array([class_key(name) == class_key(silence) for name in listed])
        abstains[alone] = ~is_silence[first[alone]] | (best[alone] == NONE)
    chosen = (first + best)[~abstains]
    opinions["guess"][~abstains] = numbers[chosen]

    events = rows.select(["id", "stream", "timestamp", "fields"]).filter(wanted)
    records = Record.PREDICTION.columns(
        **dict(zip(events.schema.names, events.columns, strict=True)),
        label=names.take(pa.array(first + best, mask=abstains)),
        confidence=pa.array(proba[np.arange(len(best)), best], mask=abstains),
        probabilities=pa.MapArray.from_arrays(edges, names.take(entries), shares),
        model_version=version,
    )
    mix = np.bincount(chosen, minlength=len(listed)).tolist()
    return Predicted(records, opinions if is_new.all() else opinions[is_new], listed, mix)


def is_predicted(kinds: Array) -> Array:
    found: Array = (kinds == EVENT) | (kinds == REPEAT)
    return found


def _by_thresholds(
    rules: dict[str, tuple[str, float]],
    rows: pa.RecordBatch,
    turns: Sequence[Turn],
    published: Published,
    coming: Array,
) -> Array:
    kinds, best = rows["kind"].to_numpy(), np.full(len(rows), NONE)
    truths = batches.hashes(rows["label"]).astype(np.uint32)
    opinions = published.find(np.where(truths, rows["serial"].to_numpy(), -1), coming)
    for model, start, stop, classes, step, *_ in (turn for turn in turns if turn.classes):
        own = slice(start, stop)
        given = thresholds.Rows(kinds[own], step.proba, step.known, truths[own], opinions[own])
        best[own] = thresholds.choose(rules, model.thresholds, classes, given)
    return best
