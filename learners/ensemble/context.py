"""What the members share: the clock, the scaling, the stored rows and the signs of drift."""

from typing import NamedTuple, Self

import numpy as np

from learners.ensemble.drift import new_detector
from learners.features.scaling import Scaler, new_scaler, standardise, with_repeats
from learners.features.subspace import new_basis, new_code, project
from learners.kernels.arrays import Array, Floats, as_record, floats, record
from learners.kernels.compiler import kernel
from learners.kernels.product import LANES
from learners.parsnet.hyperparameters import WIDE, Switches
from learners.parsnet.memory import FIRST_ROOM, Memory
from learners.rows import NO_KEY, Shape
from learners.storage.files import Arrays
from learners.storage.parts import Part, require

NARROW = 16  # up to this many features, a row must cost about two microseconds
MOST_STORED_ROWS = 4112  # an odd number of cache lines, so the rows of the codes do not collide
MOST_STORED_FLOATS = 2**22
PLENTY = 3  # labels are plentiful with one in every so many rows
MOST_MEMBERS = 32

# Why the loop stops between two rows: to make room for stored rows, to rehearse an absent class,
# or for `Member.maintain` when the scaling has changed, the codes have, or a member has asked.
ROOM, RESCALED, RECODED, REQUESTED, ABSENCE = 1, 2, 4, 8, 16


class Spec(NamedTuple):
    """What decides the shapes of the arrays, and their first values."""

    features: int
    seed: int = 0
    switches: Switches = Switches()
    use_unlabelled: bool = True
    classes: int = 0
    slots: int = FIRST_ROOM
    """The room for stored rows, which doubles up to `capacity`."""
    columns: int = 0
    symbolic: bool = False
    embedded: bool = False
    prose: bool = False
    """These four come from a `Shape`."""

    def shaped(self, shape: Shape) -> Spec:
        features, columns, symbolic, embedded, coded, prose = shape
        sized = self._replace(features=features, columns=columns)
        return sized._replace(symbolic=symbolic or coded, embedded=embedded, prose=prose)

    @property
    def narrow(self) -> bool:
        return self.features <= NARROW

    @property
    def wide(self) -> bool:
        return self.features > WIDE

    @property
    def pictorial(self) -> bool:
        """Wide as an image is, where no one feature means much."""
        return self.wide and not self.embedded

    @property
    def capacity(self) -> int:
        fitting = MOST_STORED_FLOATS // self.features // LANES * LANES
        return 2048 if self.narrow else min(max(fitting, 256), MOST_STORED_ROWS)


class Hyperparameters(NamedTuple):
    keeps_rows: bool
    uses_unlabelled: bool
    stores_unlabelled: bool
    """While labels are scarce."""
    sparse: bool
    always_rescales: bool
    """Even when labels have stopped, which only a model that follows moving classes can bear."""
    drift_alarm: float
    """Nats of evidence."""


class Scratch(NamedTuple):
    """Working space. No result depends on what it held before a row."""

    x: Floats
    """[1, D + 1]: the row in hand, scaled, and ending in 1."""
    code: Floats
    """[1, E + 1]: its short code, ending in 1."""
    evidence: Floats
    """Of each column: what its tokens say of the row in hand, for any member to add to or use."""
    work: Floats
    """Two vectors that any member may use, each longer than `x` and than the classes."""
    pause: Array
    """Why the loop stops, and how well the latest stored rows fit a new basis."""


class _Context(NamedTuple):
    hyperparameters: Array
    clock: Array
    scaler: Scaler
    basis: Floats
    memory: Memory
    dormant: Array
    """Of each stored row: whether it is too unlike today's rows to learn from."""
    weights: Floats
    """Of each stored row's label; 0 once it has been taken back."""
    keys: Array
    """Of each stored row."""
    detector: Array
    shares: Floats
    """Of each class, among recent labels."""
    priors: Floats
    """The log-odds of a member that knows only those shares."""
    overdue: Floats
    """Of each class: how many of its labels were to be expected since its last."""
    scratch: Scratch


def _with_weights_and_class_records(arrays: Arrays) -> Arrays:
    weights, priors = np.ones_like(arrays["dormant"], np.float32), np.zeros_like(arrays["shares"])
    return with_repeats(arrays) | {"weights": weights, "priors": priors, "overdue": priors}


def _with_keys(arrays: Arrays) -> Arrays:
    return arrays | {"keys": np.full(len(arrays["dormant"]), NO_KEY)}


class Context(_Context, Part):
    migrations = (_with_weights_and_class_records, _with_keys)

    @classmethod
    def new(cls, spec: Spec) -> Self:
        features, capacity, keeps_rows = spec.features, spec.capacity, spec.switches.keep_rows
        require(spec.slots % LANES == 0, "the room for rows")
        values = Hyperparameters(
            keeps_rows=keeps_rows,
            uses_unlabelled=spec.use_unlabelled,
            stores_unlabelled=not spec.narrow and spec.use_unlabelled and keeps_rows,
            sparse=spec.wide,
            always_rescales=spec.narrow,
            drift_alarm=7.0 if spec.narrow else 12.0,
        )
        clock = record(
            rows=int,
            labels=int,
            last_label=int,  # the row count when it came
            label_gap=float,  # the usual rows from one label to the next
            era=int,  # the row count at which the inputs last changed wholesale
            era_born=int,  # and the rows stored by then
            next_update=int,
            next_recode=int,
            classes=int,
        )
        most_labelled = capacity if spec.narrow else capacity * 3 // 4
        work = floats(2, max(features + 1, spec.classes, MOST_MEMBERS))
        pause = record(reasons=int, fit=float)
        return cls(
            hyperparameters=as_record(values),
            clock=clock,
            scaler=new_scaler(features),
            basis=new_basis(features, spec.seed),
            memory=Memory.new(features, spec.slots, capacity, most_labelled),
            dormant=np.zeros(spec.slots, bool),
            weights=floats(spec.slots),
            keys=np.full(spec.slots, NO_KEY),
            detector=new_detector(),
            shares=floats(spec.classes),
            priors=floats(spec.classes),
            overdue=floats(spec.classes),
            scratch=Scratch(
                floats(1, features + 1), new_code(features), floats(spec.columns), work, pause
            ),
        )

    def check(self) -> None:
        clock, classes = self.clock[0], len(self.shares)
        require(clock["classes"] == classes, "the count of classes")
        require(0 <= clock["last_label"] <= clock["rows"] < 2**62, "the count of rows")
        self.memory.check(classes)


@kernel
def scale(context: Context, row: Floats) -> None:
    """Put a raw row in hand."""
    standardise(context.scaler, row, context.scratch.x[0])


@kernel
def encode(context: Context) -> float:
    """Code the row in hand. Returns the share of its energy that the code holds."""
    return project(context.basis, context.scratch.x, context.scratch.code)


@kernel
def labels_are_scarce(context: Context) -> bool:
    clock = context.clock[0]
    gap = max(clock.label_gap, (clock.rows - clock.last_label) / 16)
    return bool(gap > PLENTY or clock.labels == 0)


@kernel
def pause_for(context: Context, reason: int) -> None:
    context.scratch.pause[0].reasons |= reason


@kernel
def paused_for(context: Context, reason: int) -> bool:
    return bool(context.scratch.pause[0].reasons & reason)
