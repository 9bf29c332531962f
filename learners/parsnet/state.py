"""All that the paper's ParsNet holds."""

from typing import NamedTuple, Self

from learners.features.scaling import Scaler, new_scaler, with_repeats
from learners.features.subspace import new_basis, new_code
from learners.kernels.arrays import Array, Floats, floats, record
from learners.parsnet.buffer import Buffer
from learners.parsnet.hyperparameters import Switches, published
from learners.parsnet.memory import FIRST_ROOM, Memory
from learners.parsnet.model import BATCH_ROWS, Model
from learners.storage.parts import Part, require, within

BATCH = 1000  # rows


class Spec(NamedTuple):
    """What decides the shapes of the arrays, and their first values."""

    features: int
    seed: int
    switches: Switches
    classes: int = 0
    stored_rows: int = FIRST_ROOM
    waiting_rows: int = BATCH_ROWS


class Scratch(NamedTuple):
    x: Floats
    """[1, D + 1]: the scaled row in hand."""
    code: Floats


class _State(NamedTuple):
    model: Model
    scaler: Scaler
    buffer: Buffer
    """The batch so far."""
    memory: Memory
    """The latest batch's worth of labelled rows."""
    basis: Floats
    """Of the codes by which queries are compared."""
    clock: Array
    """With the range of the reconstruction error, which scales the hedge."""
    keeps_rows: bool
    scratch: Scratch


class State(_State, Part):
    migrations = (with_repeats,)

    @classmethod
    def new(cls, spec: Spec) -> Self:
        features, switches = spec.features, spec.switches
        require(within(spec.waiting_rows, 1, 8 * BATCH), "the room for a batch")
        return cls(
            Model.new(switches.applied_to(published(features)), features, spec.classes, spec.seed),
            new_scaler(features),
            Buffer.new(features, spec.waiting_rows),
            Memory.new(features, spec.stored_rows, BATCH, BATCH),
            new_basis(features, spec.seed),
            record(rows=int, labels=int, last_label=int, least_error=float, most_error=float),
            switches.keep_rows,
            Scratch(floats(1, features + 1), new_code(features)),
        )

    def check(self, classes: int) -> None:
        self.model.check()
        self.buffer.check(classes)
        self.memory.check(classes)
        kept = self.memory.entries["label"][: self.memory.tally["size"][0]]
        require(within(kept, 0, classes - 1), "a stored row's label")
        require(self.buffer.tally["waiting"][0] < len(self.buffer.rows), "the room for a batch")
        require(self.model.net.tally["classes"][0] == classes, "the count of classes")
