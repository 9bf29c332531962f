"""Which columns drove a guess, as the stream's model of its last checkpoint has it."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa

import learners
from learners import column_name, position_name
from pipeline.errors import ERRORS
from pipeline.kafka.refusals import trying_to
from pipeline.runtime.committed import Committed
from pipeline.settings import Settings
from pipeline.stages import initial_model, packing
from pipeline.web.desk.cards import feature_names
from pipeline.web.serve.following import Follower

MOST, LEAST_EFFECT = 3, 0.02
RETRY_SECONDS = 30

log = logging.getLogger("weakstream")


class Drivers:
    """It is slow at first, so it has a thread of its own. The desk works without it."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._thread = settings, ThreadPoolExecutor(1)
        self._models: Follower | None = None
        self._retry_at = 0.0

    async def of(self, query: pa.RecordBatch) -> list[str]:
        """By their names on its card."""
        return await asyncio.wrap_future(self._thread.submit(self._of, query))

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        if self._models:
            self._models.close()

    def _of(self, query: pa.RecordBatch) -> list[str]:
        if time.monotonic() < self._retry_at:
            return []
        try:
            with trying_to("read the pipeline's state"):
                self._models = self._models or Follower(Committed(self._settings))
            return self._explained(query, self._models(query["stream"][0].as_py()).active.model)
        except ERRORS as error:
            if not self._retry_at:
                log.warning("The columns that drove a guess are not marked: %s", error)
            self._retry_at = time.monotonic() + RETRY_SECONDS
            return []

    def _explained(self, query: pa.RecordBatch, model: Any) -> list[str]:
        features, guess = self._settings.features, query["guess"][0].as_py()
        if guess not in [str(name) for name in getattr(model, "classes_", ())]:
            return []
        embed = learners.open_text_model(features.text_model) if features.text_model else None
        rows = packing.Parts.of(packing.pack(query, embed)).packed(0, 1)
        shown = feature_names(features, rows.X.shape[1])
        align = initial_model.alignment(model, features.names)
        [effects] = model.explain(align(rows) if align else rows, MOST, [guess])
        drove = [name for name, effect in effects.items() if effect >= LEAST_EFFECT]
        return drove + [
            name
            for place, name in enumerate(shown)
            if position_name(place) in drove or ("=" in name and column_name(name) in drove)
        ]
