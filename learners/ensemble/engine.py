"""The ensemble's engine: it runs the compiled loop, and does what that leaves to Python."""

from typing import TYPE_CHECKING

import numpy as np

from learners.engine import Engine
from learners.ensemble import loop
from learners.ensemble.blend import Blend
from learners.ensemble.context import RECODED, ROOM, Context, Spec
from learners.ensemble.members import MEMBERS
from learners.ensemble.state import State
from learners.features import subspace
from learners.features.scaling import standardise_all
from learners.kernels.arrays import Array, floats
from learners.queries import uncertainty
from learners.queries.uncertainty import Pending
from learners.rows import Rows
from learners.storage.parts import Part, Stored, grown

if TYPE_CHECKING:
    from torch import nn

BASIS_ROWS = 1024  # the latest stored rows, on which the basis of the codes is refined


class Ensemble(Engine):
    def __init__(self, spec: Spec) -> None:
        weights = {name: weight for name, kind in MEMBERS.items() if (weight := kind.weight(spec))}
        self._spec = spec
        self.members = {name: MEMBERS[name].new(spec) for name in weights}
        blend = Blend.new(list(weights.values()), spec.classes)
        pending = Pending.new(spec.features, spec.seed)
        self.state = State.of(Context.new(spec), self.members, blend, pending)

    def make_room(self, classes: int) -> None:
        self._grow(self._spec._replace(classes=classes))

    def run(self, rows: Rows, sampler: Array) -> None:
        done, reasons = loop.run(self.state, rows, sampler, 0)
        while reasons:
            if reasons & ROOM:
                spec = self._spec
                self._grow(spec._replace(slots=min(2 * spec.slots, spec.capacity)))
            fit = _refine_basis(self.state.context) if reasons & RECODED else 0.0
            loop.maintain(self.state, reasons, fit)
            done, reasons = loop.run(self.state, rows, sampler, done)

    def release(self, index: int) -> None:
        uncertainty.release(self.state.pending, index)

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
            fresh = MEMBERS[name].new(spec)
            self.members[name] = stored.fill(name, fresh) if name in stored.versions else fresh
            self.members[name].check(context)

        before = [name for name in stored.versions if name in self.members]
        blend = stored.fill("blend", Blend.new([0.0] * len(before), classes))
        blend.check()
        pending = stored.fill("queries", self.state.pending)
        pending.check()
        self.state = State.of(context, self.members, blend.of(before, list(self.members)), pending)

    def describe(self) -> dict[str, float]:
        figures = [member.describe() for member in self.members.values()]
        figures.append({"drifts": int(self.state.context.detector["drifts"][0])})
        return {name: value for some in figures for name, value in some.items()}

    def to_torch(self, columns: Array) -> "nn.Module":  # noqa: UP037
        from learners.ensemble.export import FrozenEnsemble

        members = list(self.members.values())
        return FrozenEnsemble(self.state.context, members, self.state.blend, columns)

    def _grow(self, spec: Spec) -> None:
        context, _, _, blend, pending = self.state
        more_classes, self._spec = spec.classes > self._spec.classes, spec
        for name, member in self.members.items():
            if more_classes or member.grows_with_rows:
                self.members[name] = grown(member, member.new(spec))
        if more_classes:
            blend = grown(blend, Blend.new([0.0] * len(self.members), spec.classes))
        self.state = State.of(grown(context, Context.new(spec)), self.members, blend, pending)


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
    standardise_all(context.scaler, rows, scaled)
    return subspace.refine(context.basis, np.ascontiguousarray(scaled[:, :-1]))
