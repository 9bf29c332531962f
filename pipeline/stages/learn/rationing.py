"""Keeps a labels topic that only ever names one class from swamping the annotators' answers.

Such a topic reports the positives, and says nothing of the rest. Without `labels.silence` its
labels cannot be set against negatives, so a model is taught only a few for each answer.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from pipeline.settings import Settings
from pipeline.stages import batch as batches
from pipeline.stages.batch import LABEL
from pipeline.stages.learn.models import Model, Models


class Rationing:
    def __init__(self, settings: Settings, models: Models, is_asked: Callable[[int], bool]) -> None:
        """A label that a query awaits, by its serial, is never left out."""
        self._settings, self._models, self._is_asked = settings, models, is_asked

    def admit(
        self, samples: pa.RecordBatch, labels: pa.RecordBatch, answered: Iterable[str | None]
    ) -> pa.RecordBatch:
        """The samples less the labels that are over a ration, given all that the step has heard."""
        if self._settings.labels.silence:
            return samples
        heard = {stream: list[str]() for stream in answered} | self._undecided(labels)
        rationed = {s for s, names in heard.items() if self._is_rationed(self._models[s], names)}
        if not rationed:
            return samples
        wanted, at = (
            np.ones(len(samples), bool),
            np.flatnonzero(samples["kind"].to_numpy() == LABEL),
        )
        columns = samples.select(["stream", "serial"]).take(at).to_pydict().values()
        for row, stream, serial in zip(at, *columns, strict=True):
            if stream in rationed and not self._is_asked(serial):
                model = self._models[stream]
                wanted[row] = admitted = model.positives is None or model.positives.admits()
                model.counts["labels_withheld"] += not admitted
        return batches.select(samples, wanted)

    def _undecided(self, labels: pa.RecordBatch) -> dict[str | None, list[str]]:
        """The labels of each stream whose topic has not named two classes yet."""
        streams, codes = batches.distinct(labels["stream"])
        found: dict[str | None, list[str]] = {}
        if unsure := [code for code, name in enumerate(streams) if self._models[name].positives]:
            at = np.flatnonzero(np.isin(codes, unsure))
            for code, name in zip(codes[at], labels["label"].take(at).to_pylist(), strict=True):
                found.setdefault(streams[code], []).append(name)
        return found

    def _is_rationed(self, model: Model, labels: list[str]) -> bool:
        if not (positives := model.positives) or not positives.hear_labels(labels):
            model.positives = None
            return False
        if not positives.rationed and positives.is_contradicted(model.mix):
            positives.rationed = True
            if model.active.classes == [positives.only]:  # it has learned that all is one class
                model.start_over()
        return positives.rationed
