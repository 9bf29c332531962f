"""A second learner for each stream, which meets the same samples, and is only ever scored."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from learners import Array, Learner
from pipeline.settings import Settings
from pipeline.stages import batch as batches
from pipeline.stages import initial_model
from pipeline.stages.controls import Stream
from pipeline.stages.learn import renames
from pipeline.stages.learn.cache import LearnerCache, Memory
from pipeline.stages.learn.models import Models
from pipeline.stages.learn.opinions import class_numbers, probability
from pipeline.stages.learn.predictions import Spread, Turn
from pipeline.stages.learn.published import Published
from pipeline.stages.learn.ranking import log_loss
from pipeline.stages.store import Folder, Store

SPAN = 5000  # labels that a comparison covers, so that a late start is soon outgrown
SECTION = "section"


class Challenger:
    def __init__(self, folder: Folder, settings: Settings, models: Models, memory: Memory) -> None:
        assert settings.challenger
        self._models, own = models, settings.as_challenger()
        self.kind = own.learner.kind
        make = partial(self._new, own, settings.challenger.ignore)
        self.learners, self.published = LearnerCache(folder, own, memory, make), Published(folder)

    @classmethod
    def of(
        cls, store: Store, settings: Settings, models: Models, memory: Memory
    ) -> Challenger | None:
        """The challengers start again if their section has changed."""
        folder = Folder(store, "challenger/")
        section = settings.challenger and settings.challenger.model_dump(mode="json")
        if folder.get_json(SECTION) != section:
            for stream in LearnerCache.stored_streams(folder):
                models[stream].life.comparison, models[stream].life.challenger = {}, None
            for name in folder.names(""):
                folder.delete(name)
            if section:
                folder.put_json(SECTION, section)
        return cls(folder, settings, models, memory) if section else None

    def note(self, rows: pa.RecordBatch, turns: Sequence[Turn], since: int) -> None:
        """Keeps what it would have published."""
        self.published.add(Spread.of(rows, turns).new_opinions, since)

    def compare(self, basis: str, labels: pa.RecordBatch, champions: Array, signs: Array) -> None:
        """Scores both on the labels of events on which both had an opinion.

        Each is judged by its likeliest class, since a threshold would suit only one of them.
        """
        ours = self.published.find(labels["serial"].to_numpy())
        renames.amend(ours, labels, self._models.renames(labels))
        names, codes = batches.distinct(labels["label"])
        truths, both = class_numbers(names)[codes], (champions, ours)
        signs = signs * (np.minimum(champions["known"], ours["known"]) > 1)
        rights = [1.0 * (own["classes"][:, 0] == truths) for own in both]
        losses = [np.nan_to_num(log_loss(probability(own, truths))) for own in both]
        terms = {"rows": np.ones(len(signs))}
        for name, (theirs, own) in {"right": rights, "loss": losses}.items():
            terms |= {name: theirs, f"{name}_gain": own - theirs}
            terms[f"{name}_square"] = (own - theirs) ** 2
        streams, owners = batches.distinct(labels["stream"])
        sums = {name: np.bincount(owners, signs * term).tolist() for name, term in terms.items()}
        for code, stream in enumerate(streams):
            held = self._models[stream].life.comparison
            kept = (1 - 1 / SPAN) ** max(sums["rows"][code], 0)
            for name, each in sums.items():
                held[f"{basis}/{name}"] = kept * held.get(f"{basis}/{name}", 0) + each[code]

    def checkpoint(self) -> None:
        self.learners.checkpoint()
        self.published.checkpoint()

    def _new(self, settings: Settings, ignore: list[str], stream: Stream) -> Learner:
        learner, life = initial_model.new_learner(settings, "challenger"), self._models[stream].life
        life.challenger = self.kind
        renames.rename_classes(learner, life.renames)
        if ignore:
            learner.ignore([*learner.ignored_, *ignore])
        return learner
