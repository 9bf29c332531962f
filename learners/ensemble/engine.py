"""The ensemble's engine: it runs the compiled loop, and does what that leaves to Python."""

from typing import TYPE_CHECKING

import numpy as np

from learners.engine import Engine
from learners.ensemble import loop, rehearsal
from learners.ensemble.blend import Blend
from learners.ensemble.context import ABSENCE, RECODED, REQUESTED, ROOM, Context, Spec
from learners.ensemble.members import MEMBERS
from learners.ensemble.state import State
from learners.features import scaling, subspace
from learners.inputs.state import Inputs
from learners.kernels.arrays import Array, floats
from learners.queries import uncertainty
from learners.queries.uncertainty import Pending
from learners.rows import NO_KEY, Change, Choice, Rows, Shape
from learners.storage.parts import Part, Stored, grown

if TYPE_CHECKING:
    from torch import nn

BASIS_ROWS = 1024  # the latest stored rows, on which the basis of the codes is refined
YOUNG = 100  # labels, up to which the blend has learned little that is worth keeping


class Ensemble(Engine):
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.members = {name: kind.new(spec) for name, kind in MEMBERS.items() if kind.weight(spec)}
        blend = self._new_blend()
        pending = Pending.new(spec.features, spec.seed)
        self.state = State.of(spec, Context.new(spec), self.members, blend, pending)

    def make_room(self, classes: int) -> None:
        self._grow(self._spec._replace(classes=classes))

    def reshape(self, shape: Shape) -> None:
        before = self._spec
        self._grow(before.shaped(shape))
        self._recruit()
        young = self.state.context.clock["labels"][0] < YOUNG
        if young and (self._spec.symbolic, self._spec.prose) != (before.symbolic, before.prose):
            self.state = self.state._replace(blend=self._new_blend())

    def convert(self, change: Change) -> None:
        scaling.convert(self.state.context.scaler, change, self.state.context.memory.rows)
        for member in self.members.values():
            member.convert(change)

    def run(self, rows: Rows, sampler: Array) -> None:
        done, reasons = loop.run(self.state, rows, sampler, 0)
        while reasons:
            if reasons & ROOM:
                spec = self._spec
                self._grow(spec._replace(slots=min(2 * spec.slots, spec.capacity)))
            if reasons & REQUESTED:
                self._tend()
            fit = _refine_basis(self.state.context) if reasons & RECODED else 0.0
            loop.maintain(self.state, reasons, fit)
            if reasons & ABSENCE:
                self.run(rehearsal.rows_of_absent_classes(self.state.context, rows.runs), sampler)
            done, reasons = loop.run(self.state, rows, sampler, done)

    def release(self, index: int) -> None:
        uncertainty.release(self.state.pending, index)

    def recent_rows(self) -> Array:
        return self.state.context.memory.held

    def forget_rows(self, chosen: Choice | None) -> None:
        context = self.state.context
        size = context.memory.tally["size"][0]
        slots = np.flatnonzero(chosen(context.keys[:size])) if chosen else np.arange(size)
        for member in self.members.values():
            member.forget_rows(context, slots, chosen)
        context.memory.rows[slots], context.weights[slots], context.keys[slots] = np.nan, 0, NO_KEY
        context.scaler.features["last"] = 0

    def parts(self) -> dict[str, Part]:
        context, _, _, blend, pending = self.state
        return {"context": context, "blend": blend, "queries": pending, **self.members}

    def restore(self, stored: Stored, classes: int) -> None:
        """A member that the file lacks starts fresh, with no weight in the blend."""
        slots = len(stored.arrays("context", Context)["memory.rows"])
        spec = self._spec = self._spec._replace(classes=classes, slots=slots)
        context = stored.fill("context", Context.new(spec))
        context.check()
        for name in self.members:
            kind, is_stored = MEMBERS[name], name in stored.versions
            self.members[name] = kind.restored(spec, stored, name) if is_stored else kind.new(spec)
            self.members[name].check(context)

        before = [name for name in stored.versions if name in self.members]
        blend = stored.fill("blend", Blend.new([0.0] * len(before), classes))
        blend.check()
        pending = stored.fill("queries", self.state.pending)
        pending.check()
        blend = blend.of(before, list(self.members), int(context.clock["labels"][0]))
        self.state = State.of(spec, context, self.members, blend, pending)

    def describe(self) -> dict[str, float]:
        figures = [member.describe() for member in self.members.values()]
        figures.append({"drifts": int(self.state.context.detector["drifts"][0])})
        return {"trees": 0} | {name: value for some in figures for name, value in some.items()}

    def to_torch(self, inputs: Inputs, columns: Array) -> "nn.Module":  # noqa: UP037
        from learners.ensemble.export import FrozenEnsemble

        members = list(self.members.values())
        return FrozenEnsemble(inputs, self.state.context, members, self.state.blend, columns)

    def _new_blend(self) -> Blend:
        weights = [member.weight(self._spec) for member in self.members.values()]
        return (Blend.wary if self._spec.symbolic else Blend.new)(weights, self._spec.classes)

    def _recruit(self) -> None:
        """Members that only a new column gives work to."""
        spec, (context, _, _, blend, pending) = self._spec, self.state
        before, wanted = self.members, [n for n, kind in MEMBERS.items() if kind.weight(spec)]
        if wanted != list(before):
            self.members = {name: before.get(name) or MEMBERS[name].new(spec) for name in wanted}
            blend = blend.of(list(before), wanted, int(context.clock["labels"][0]))
            self.state = State.of(spec, context, self.members, blend, pending)

    def _tend(self) -> None:
        context, _, _, blend, pending = self.state
        tended = {name: member.tend(context, self._spec) for name, member in self.members.items()}
        if any(member is not self.members[name] for name, member in tended.items()):
            self.members = tended
            self.state = State.of(self._spec, context, tended, blend, pending)

    def _grow(self, spec: Spec) -> None:
        context, _, _, blend, pending = self.state
        only_slots, self._spec = spec.slots > self._spec.slots, spec
        for name, member in self.members.items():
            if member.grows_with_rows or not only_slots:
                self.members[name] = member.grown(spec)
        if not only_slots:
            blend = grown(blend, Blend.new([0.0] * len(self.members), spec.classes))
        self.state = State.of(spec, grown(context, Context.new(spec)), self.members, blend, pending)


def _refine_basis(context: Context) -> float:
    """Turn the basis towards the latest stored rows. Returns the share of their energy in it."""
    memory = context.memory
    if not (len(context.basis) and (size := memory.tally["size"][0])):
        return 0.0
    born = memory.entries["born"][:size]
    latest = np.argsort(born)[-BASIS_ROWS:]
    of_this_era = born[latest] >= context.clock["era_born"][0]
    rows = memory.rows[latest[of_this_era] if of_this_era.any() else latest]
    scaled = floats(len(rows), len(context.basis) + 1)
    scaling.standardise_all(context.scaler, rows, scaled)
    return subspace.refine(context.basis, np.ascontiguousarray(scaled[:, :-1]))
