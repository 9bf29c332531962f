"""Predicts the events of many requests at once, since much of the cost is for each call."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from pydantic_core import from_json

import learners
from learners import Packed
from pipeline.kafka.clients import Raw
from pipeline.stages import packing
from pipeline.stages.intake.checks import size_faults
from pipeline.web.serve.reading import Shape
from pipeline.web.serve.served import Prediction, Served
from pipeline.web.serve.shortcut import MOST_BYTES, Event, Row

type Outcome = Prediction | str
"""Or why the event is refused."""


class Scorer:
    def __init__(
        self,
        shape_of: Callable[[Event], Shape],
        model_of: Callable[[str | None], Served],
        text_model: str | os.PathLike[str] | None,
    ) -> None:
        self._shape_of, self._model_of = shape_of, model_of
        self._embed = learners.open_text_model(text_model) if text_model else None

    def __call__(self, events: Sequence[Raw], explain: int = 0) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        groups = defaultdict[tuple[Shape, str | None, int], dict[int, Row]](dict)
        for place, shape, row in self.rows(events):
            if isinstance(row, str):
                outcomes[place] = row
            else:
                groups[shape, row.stream, len(row.features) // 4][place] = row
        for (shape, stream, width), rows in groups.items():
            _, features, named = zip(*rows.values(), strict=True)
            X = np.frombuffer(bytearray().join(features), np.float32).reshape(len(rows), width)
            found: Sequence[Outcome]
            try:
                found = self._model_of(stream).predict(Packed.of(X, named), shape, explain)
            except ValueError as error:
                found = [str(error) for _ in rows]
            outcomes |= zip(rows, found, strict=True)
        return [outcomes[place] for place in range(len(events))]

    def rows(self, events: Sequence[Raw]) -> Iterator[tuple[int, Shape, Row | str]]:
        """Each event's place and shape, and its row or why it has none."""
        unread = defaultdict[Shape, list[int]](list)
        for place, record in enumerate(events):
            event: Event = {}
            with suppress(ValueError):  # the reader will say what is wrong
                event = parsed if type(parsed := from_json(record.value)) is dict else {}
            shape = self._shape_of(event)
            is_small = len(record.value) <= MOST_BYTES
            if shape.shortcut and is_small and (row := shape.shortcut(event, self._embed)):
                yield place, shape, row
            else:
                unread[shape].append(place)
        for shape, places in unread.items():
            for index, found in self._read(shape, [events[place] for place in places]):
                yield places[index], shape, found

    def _read(self, shape: Shape, events: list[Raw]) -> Iterator[tuple[int, Row | str]]:
        batch, errors = shape.read(events)
        yield from errors.items()
        places = [place for place in range(len(events)) if place not in errors]
        broken = size_faults(batch)
        yield from ((places[index], cause) for index, cause in broken.items())
        sound = np.delete(np.arange(len(batch)), list(broken))
        rows = packing.pack(batch := batch.take(sound), self._embed).to_pylist()
        for index, stream, row in zip(sound, batch["stream"].to_pylist(), rows, strict=True):
            yield places[index], Row(stream, *packing.split(row))
