"""Turns the steps of several models into one batch of prediction records."""

from collections.abc import Sequence
from typing import NamedTuple, Self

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
from pipeline.stages.serials import untagged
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


class Spread(NamedTuple):
    """The probabilities of the rows that are events, from turns that cover the rows in order."""

    wanted: Array
    """Which rows those are."""
    proba: Array
    known: Array
    classes: list[str]
    """Each turn's in order."""
    first: Array
    """Where each event's own start among those."""
    edges: Array
    entries: Array
    """Event i has the classes `entries[edges[i]:edges[i + 1]]`."""
    shares: Array
    opinions: Array
    is_new: Array

    @classmethod
    def of(cls, rows: pa.RecordBatch, turns: Sequence[Turn]) -> Self:
        kinds, sizes = rows["kind"].to_numpy(), [len(turn.classes) for turn in turns]
        wanted, proba = is_predicted(kinds), np.zeros((len(rows), max(1, *sizes)), np.float32)
        for _, start, stop, classes, step, *_ in turns:
            proba[start:stop, : len(classes)] = step.proba
        proba, known = proba[wanted], np.concatenate([turn.step.known for turn in turns])[wanted]
        listed = [str(name) for turn in turns for name in turn.classes]
        lengths = [turn.stop - turn.start for turn in turns]
        first = np.repeat(np.cumsum([0, *sizes[:-1]]), lengths)[wanted]
        row, column = np.nonzero(np.arange(proba.shape[1]) < known[:, None])
        edges, entries = np.append(0, known.cumsum()).astype(np.int32), first[row] + column
        opinions = opinions_of(edges, class_numbers(listed)[entries], shares := proba[row, column])
        opinions["serial"] = untagged(rows["serial"].to_numpy()[wanted])
        is_new = kinds[wanted] == EVENT
        return cls(wanted, proba, known, listed, first, edges, entries, shares, opinions, is_new)

    @property
    def new_opinions(self) -> Array:
        return self.opinions if self.is_new.all() else self.opinions[self.is_new]


class Predicted(NamedTuple):
    records: pa.RecordBatch
    opinions: Array
    """Of the events that are new."""
    classes: list[str]
    """Each turn's in order."""
    chosen: Array
    """The place among those of each record's label, or NONE."""


def predictions(
    rows: pa.RecordBatch, turns: Sequence[Turn], settings: Settings, published: Published
) -> Predicted:
    """A record for each row that is an event, given turns that cover the rows in order."""
    spread = Spread.of(rows, turns)
    wanted, proba, known, listed, first, edges, entries, shares, opinions, _ = spread
    version = np.concatenate([turn.step.version for turn in turns])[wanted]
    names, numbers = pa.array(listed, pa.string()), class_numbers(listed)

    best = proba.argmax(axis=1)
    if rules := settings.predictions.rules:
        best = _by_thresholds(rules, rows, turns, published, spread.new_opinions)[wanted]
    abstains = (best == NONE) | (known < 2)
    if settings.labels.silence and (alone := known == 1).any():
        is_silence = np.array([may_stand_alone(name, settings) for name in listed])
        abstains[alone] = ~is_silence[first[alone]] | (best[alone] == NONE)
    opinions["guess"][~abstains] = numbers[(first + best)[~abstains]]

    events = rows.select(["id", "stream", "timestamp", "fields"]).filter(wanted)
    records = Record.PREDICTION.columns(
        **dict(zip(events.schema.names, events.columns, strict=True)),
        label=names.take(pa.array(first + best, mask=abstains)),
        confidence=pa.array(proba[np.arange(len(best)), best], mask=abstains),
        probabilities=pa.MapArray.from_arrays(edges, names.take(entries), shares),
        model_version=version,
    )
    return Predicted(records, spread.new_opinions, listed, np.where(abstains, NONE, first + best))


def may_stand_alone(name: str, settings: Settings) -> bool:
    """Whether a model that knows only this class may publish it."""
    return class_key(name) == (settings.labels.silence and class_key(settings.labels.silence))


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
        heard = np.full(stop - start, REPEAT) if model.life.paused else kinds[own]
        given = thresholds.Rows(heard, step.proba, step.known, truths[own], opinions[own])
        best[own] = thresholds.choose(rules, model.thresholds, classes, given)
    return best
