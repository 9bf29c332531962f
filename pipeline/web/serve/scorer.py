"""Predicts the events of many requests at once, since most of the cost is for each call."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

import learners
from pipeline.kafka.clients import Raw
from pipeline.stages import batch as batches
from pipeline.stages import packing
from pipeline.stages.intake.checks import size_faults
from pipeline.stages.packing import Parts
from pipeline.web.serve.reading import Shape
from pipeline.web.serve.served import Prediction, Served

type Outcome = Prediction | str
"""Or why the event is refused."""


class Scorer:
    def __init__(
        self,
        shape_of: Callable[[Raw], Shape],
        model_of: Callable[[str | None], Served],
        text_model: str | os.PathLike[str] | None,
    ) -> None:
        self._shape_of, self._model_of = shape_of, model_of
        self._embed = learners.open_text_model(text_model) if text_model else None

    def __call__(self, events: Sequence[Raw], explain: int = 0) -> list[Outcome]:
        by_shape, outcomes = defaultdict[int, list[int]](list), dict[int, Outcome]()
        shapes = list(map(self._shape_of, events))
        for place, shape in enumerate(shapes):
            by_shape[id(shape)].append(place)
        for places in by_shape.values():
            found = self._of_shape(shapes[places[0]], [events[n] for n in places], explain)
            outcomes |= {places[index]: outcome for index, outcome in found.items()}
        return [outcomes[place] for place in range(len(events))]

    def _of_shape(self, shape: Shape, events: list[Raw], explain: int) -> dict[int, Outcome]:
        batch, errors = shape.read(events)
        places = [place for place in range(len(events)) if place not in errors]
        outcomes = dict[int, Outcome](errors)
        if broken := size_faults(batch):
            outcomes |= {places[index]: cause for index, cause in broken.items()}
            sound = [index for index in range(len(batch)) if index not in broken]
            batch, places = batch.take(pa.array(sound, pa.int64())), [places[n] for n in sound]
        if not places:
            return outcomes
        rows, (streams, codes) = packing.pack(batch, self._embed), batches.distinct(batch["stream"])
        keys = codes.astype(int) << 32 | np.diff(batch["features"].offsets.to_numpy())
        order = keys.argsort(kind="stable")
        parts = Parts.of(rows if keys.min() == keys.max() else rows.take(order))
        for key, start, stop in batches.groups(keys[order]):
            own = [places[index] for index in order[start:stop].tolist()]
            try:
                model = self._model_of(streams[key >> 32])
                predictions = model.predict(parts.packed(start, stop), shape.names, explain)
                outcomes |= zip(own, predictions, strict=True)
            except ValueError as error:
                outcomes |= dict.fromkeys(own, str(error))
        return outcomes
