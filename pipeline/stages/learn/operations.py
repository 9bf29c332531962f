"""What each control does to a model."""

from collections.abc import Collection
from functools import partial

import numpy as np

from learners import Array, Learner, Spellings
from pipeline.stages import controls, serials
from pipeline.stages.controls import AnyControl, Piece, Stream
from pipeline.stages.learn import renames
from pipeline.stages.learn.cache import LearnerCache
from pipeline.stages.learn.challenger import Challenger
from pipeline.stages.learn.models import Model, Models
from pipeline.stages.learn.querying import Querying
from pipeline.stages.learn.scoring import Scoring
from pipeline.stages.learn.snapshots import NAMED, UNDO, Snapshots


class Operations:
    def __init__(
        self,
        models: Models,
        snapshots: Snapshots,
        challenger: Challenger | None,
        querying: Querying,
        scoring: Scoring,
    ) -> None:
        self._models, self._snapshots, self._challenger = models, snapshots, challenger
        self._querying, self._scoring = querying, scoring

    def touches(self, control: AnyControl, model: Model) -> bool:
        """Whether it has anything to do there. Commands ask this too, to say what they will do."""
        match control:
            case controls.Snapshot():
                return not self._snapshots.named(model.stream, control.name)
            case controls.Delete():
                return bool(self._snapshots.named(model.stream, control.name))
            case controls.Rollback():
                return bool(self._snapshots.find(model, control.name))
            case controls.Pause():
                return model.life.paused != (control.action == "pause")
            case controls.Promote():
                return bool(self._challenger and model.life.challenger)
            case controls.Rename():
                return Spellings(model.active.classes).find(control.old) is not None
        return True

    def apply(self, control: AnyControl, offset: int, piece: Piece, wall: int) -> int:
        """`offset` is the control's in its topic. Returns how many models it changed."""
        if control.streams is None:
            self._for_newcomers(control)
        changed = 0
        for stream in filter(self._models.__contains__, piece.streams):
            model = self._models[stream]
            if self.touches(control, model):
                changed += 1
                self._change(control, model, offset, piece, wall)
            elif isinstance(control, controls.Rename):  # the class may yet come
                self._rename(model, control.old, control.new)
        return changed

    def _for_newcomers(self, control: AnyControl) -> None:
        defaults = self._models.defaults
        match control:
            case controls.Pause():
                defaults.paused = control.action == "pause"
            case controls.Rename():
                defaults.renames = renames.with_rename(defaults.renames, control.old, control.new)
                self._scoring.rename(control.old, control.new)
            case controls.ChangeFeatures():
                defaults.ignored = _ignored(defaults.ignored, control.ignore, control.use)

    def _change(
        self, control: AnyControl, model: Model, offset: int, piece: Piece, wall: int
    ) -> None:
        stream, snapshots = model.stream, self._snapshots
        found = snapshots.find(model, control.name) if hasattr(control, "name") else None
        if undo := controls.undo_name(control, offset):
            snapshots.take(model, undo, UNDO, wall)
        match control:
            case controls.Snapshot():
                snapshots.take(model, control.name, NAMED, wall)
            case controls.Delete() if found:
                snapshots.delete(stream, found)
            case controls.Rollback() if found:
                model.go_on_with(snapshots.content(stream, found), found.kind)
                model.life.snapshot, model.life.taught_at = found.name, wall
                model.life.times["rollback"] = wall
                model.life.renames, model.thresholds = dict(found.renames), dict(found.thresholds)
            case controls.Pause():
                model.life.paused = control.action == "pause"
            case controls.Promote():
                self._promote(model)
                snapshots.take(model, f"after-promote-{offset}", UNDO, wall)
            case controls.Rename():
                self._rename(model, control.old, control.new)
            case controls.ChangeFeatures():
                self._change_features(model, control)
            case controls.Forget(ids=None):
                self._forget_stream(stream)
            case controls.Forget(ids=list(ids)):
                self._forget_events(model, ids, piece.serials)

    def _caches(self, model: Model) -> list[LearnerCache]:
        if self._challenger and model.life.challenger:
            return [model.learners, self._challenger.learners]
        return [model.learners]

    def _promote(self, model: Model) -> None:
        champions, challengers = self._caches(model)
        stream, life, demoted = model.stream, model.life, champions.copy(model.stream)
        kind, life.challenger = life.challenger or life.kind, life.kind
        model.go_on_with(challengers.copy(stream), kind)
        challengers.replace(stream, demoted)

    def _rename(self, model: Model, old: str, new: str) -> None:
        life, known = model.life, Spellings(model.active.classes)
        for name in filter(None, (known.find(old) or old, known.find(new))):
            life.renames = renames.with_rename(life.renames, name, new)
        for cache in self._caches(model):
            renames.rename_classes(cache[model.stream].model, life.renames)
        for name in [name for name in model.mix if renames.current(life.renames, name) != name]:
            model.mix[new] += model.mix.pop(name)

    def _change_features(self, model: Model, control: controls.ChangeFeatures) -> None:
        """A challenger has its own features, but it too loses one that events no longer have."""
        before, after = map(set, control.layouts or ((), ()))
        changes = (control.ignore, control.use), (before - after, after - before)
        for cache, (ignore, use) in zip(self._caches(model), changes, strict=False):
            learner = cache[model.stream].model
            learner.ignore(_ignored(learner.ignored_, ignore, use))

    def _forget_stream(self, stream: Stream) -> None:
        self._querying.withdraw(stream)
        for snapshot in self._snapshots.of(stream):
            self._snapshots.delete(stream, snapshot)
        if self._challenger:
            self._challenger.learners.drop(stream)
        self._models.drop(stream)

    def _forget_events(self, model: Model, ids: list[str], untagged: list[int]) -> None:
        tags = serials.tags(serials.id_hashes([id_.encode() for id_ in ids]))
        forget = partial(_forget_rows, tags=tags, untagged=untagged)
        self._querying.withdraw(model.stream, set(ids))
        if model.candidate and model.candidate.id in ids:
            model.active.release(model.candidate.serial)
            model.candidate = None
        for cache in self._caches(model):
            forget(cache[model.stream].model)
        for snapshot in self._snapshots.of(model.stream):
            content = self._snapshots.content(model.stream, snapshot)
            self._snapshots.rewrite(model.stream, snapshot, model.learners.edited(content, forget))


def _forget_rows(learner: Learner, tags: Array, untagged: list[int]) -> None:
    learner.forget_rows(
        lambda keys: np.isin(keys - serials.untagged(keys), tags) | np.isin(keys, untagged)
    )


def _ignored(before: Collection[str], ignore: Collection[str], use: Collection[str]) -> list[str]:
    return sorted({*before, *ignore}.difference(use))
