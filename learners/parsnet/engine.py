"""Runs the paper's ParsNet on a stream: it predicts row by row, and learns batch by batch."""

from typing import TYPE_CHECKING

from learners.engine import Engine, is_new
from learners.features.scaling import convert, measure, standardise
from learners.features.subspace import project
from learners.inputs.state import Inputs
from learners.kernels.arrays import Array, Floats
from learners.kernels.compiler import entry, inlined, pinned
from learners.kernels.vectors import softmax
from learners.parsnet import evolution, network, schedule
from learners.parsnet.buffer import append
from learners.parsnet.state import BATCH, Spec, State
from learners.queries import uncertainty
from learners.queries.sampler import settle
from learners.queries.uncertainty import Pending
from learners.rows import EVENT, LABEL, PREDICT, RETRACT, UNLABELLED, Change, Choice, Rows
from learners.storage.parts import Part, Stored, grown

if TYPE_CHECKING:
    from torch import nn


class Paper(Engine):
    def __init__(self, spec: Spec) -> None:
        self._spec, self.state = spec, State.new(spec)
        self._pending = Pending.new(spec.features, spec.seed)

    def make_room(self, classes: int) -> None:
        self._grow(self._spec._replace(classes=classes))

    def convert(self, change: Change) -> None:
        convert(self.state.scaler, change, self.state.memory.rows, self.state.buffer.rows)

    def run(self, rows: Rows, sampler: Array) -> None:
        done = 0
        while done < len(rows.ops):
            done, stopped, batch_is_due = _run(self.state, self._pending, rows, sampler, done)
            if stopped:
                self._grow(self._with_room_for_rows())
            if batch_is_due:
                schedule.learn_batch(self.state)

    def release(self, index: int) -> None:
        uncertainty.release(self._pending, index)

    def recent_rows(self) -> Array:
        return self.state.memory.held

    def forget_rows(self, chosen: Choice | None) -> None:
        self.state = self.state._replace(memory=State.new(self._spec).memory)
        self.state.buffer.erase()
        self.state.model.forget_rows()
        self.state.scaler.features["last"] = 0

    def parts(self) -> dict[str, Part]:
        return {"parsnet": self.state, "queries": self._pending}

    def restore(self, stored: Stored, classes: int) -> None:
        arrays = stored.arrays("parsnet", State)
        self._spec = self._spec._replace(
            classes=classes,
            stored_rows=len(arrays["memory.rows"]),
            waiting_rows=len(arrays["buffer.rows"]),
        )
        self.state = stored.fill("parsnet", State.new(self._spec))
        self._pending = stored.fill("queries", self._pending)
        self.state.check(classes)
        self._pending.check()

    def describe(self) -> dict[str, float]:
        return self.state.model.describe() | {"drifts": 0, "tokens": 0, "trees": 0}

    def to_torch(self, inputs: Inputs, columns: Array) -> "nn.Module":  # noqa: UP037
        from learners.parsnet.export import FrozenParsNet, classifier

        head = classifier(self.state.model.net, network.WEIGHTS)
        return FrozenParsNet(inputs, self.state.scaler, [head], columns)

    def _with_room_for_rows(self) -> Spec:
        spec, waiting = self._spec, int(self.state.buffer.tally["waiting"][0])
        if waiting == spec.waiting_rows:
            spec = spec._replace(waiting_rows=2 * waiting)
        if (needed := int(self.state.memory.tally["size"][0]) + waiting) >= spec.stored_rows:
            spec = spec._replace(stored_rows=min(2 * needed, BATCH))
        return spec

    def _grow(self, spec: Spec) -> None:
        if spec != self._spec:
            self._spec, self.state = spec, grown(self.state, State.new(spec))


@pinned
@entry
def _run(
    state: State, pending: Pending, rows: Rows, sampler: Array, start: int
) -> tuple[int, bool, bool]:
    """Handle rows from `start`. Returns the next row, whether it stopped, and whether to learn."""
    model, clock = state.model, state.clock[0]
    evolution.start(model)
    for i in range(start, len(rows.ops)):
        op, row, label = rows.ops[i], rows.X[i], rows.targets[i]
        if label == model.net.tally[0].classes:
            evolution.add_class(model)
        if op == RETRACT:
            _retract(state, row, label)
            continue
        if op == LABEL:
            uncertainty.release(pending, settle(sampler[0], rows.keys[i]))
        if op in (EVENT, PREDICT):
            proba = rows.proba[i, : model.net.tally[0].classes]
            _predict(state, row, proba)
            if op == PREDICT:
                continue
            project(state.basis, state.scratch.x, state.scratch.code)
            uncertainty.offer(pending, sampler[0], rows, i, state.scratch.code, proba)

        new = is_new(op, clock)
        if new:
            clock.rows += 1
            measure(state.scaler, row)
        if label != UNLABELLED:
            clock.labels += 1
            clock.last_label = clock.rows
        append(state.buffer, row, label, not new)
        due = _batch_is_due(state, new)
        if due or state.buffer.tally[0].waiting == len(state.buffer.rows):
            return i + 1, True, due
    return len(rows.ops), False, False


@inlined
def _predict(state: State, row: Floats, proba: Floats) -> None:
    net, x, hidden = state.model.net, state.scratch.x, state.model.scratch.hidden
    standardise(state.scaler, row, x[0])
    if len(proba):
        network.encode(net, network.WEIGHTS, x, hidden)
        network.classify(net, network.WEIGHTS, hidden[0], proba)
        softmax(proba, len(proba))


@inlined
def _retract(state: State, row: Floats, label: int) -> None:
    """The paper's steps cannot be taken back, but a label that waits for its batch can."""
    buffer = state.buffer
    for i in range(buffer.tally[0].waiting - 1, -1, -1):
        same = buffer.arrivals[i].label == label
        for j in range(len(row) * same):
            same &= not abs(buffer.rows[i, j] - row[j]) > 0
        if same:
            buffer.arrivals[i].label = UNLABELLED
            return


@inlined
def _batch_is_due(state: State, new: bool) -> bool:
    """A batch ends at each multiple of its length, but the first is learned in pieces."""
    rows, waiting = state.clock[0].rows, state.buffer.tally[0].waiting
    ended = new and rows % BATCH == 0
    early = rows < BATCH and waiting > rows // 8
    flooded = waiting > 2 * BATCH  # with late labels
    return bool(ended or early or flooded or not state.keeps_rows)
