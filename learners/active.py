"""A learner that asks for labels within a hard budget."""

import os
from bisect import insort
from typing import Any, NamedTuple, Self

import numpy as np

from learners.base import Learner, constant_columns
from learners.features.matrix import as_plain
from learners.inputs.feed import Call
from learners.kernels.arrays import Array, Floats, Record
from learners.kernels.compiler import compiled, pinned
from learners.loading import restore
from learners.queries import sampler
from learners.queries.budget import STRATEGIES, Budget
from learners.queries.opening import Opening
from learners.queries.sampler import CANDIDATE, NOT_PENDING, QUERY, SAMPLER, settle
from learners.rows import EVENT, LABEL, PREDICT, RETRACT, UNLABELLED
from learners.storage import files, migrations, parts

DEFAULT_BUDGET = Budget(1, 500)


class Query(NamedTuple):
    key: int
    score: float
    position: int
    """The index, among the model's events, of the event at which it was asked."""
    opening: bool = False
    """Whether the opening allowance paid for it, and not the budget."""


class Step(NamedTuple):
    proba: Floats
    """float32[n, C], in the order of `ActiveLearner.classes`. LABEL rows are unspecified."""
    known: Array
    """int32[n]: how many classes were known at that row. 0 means that the model abstains."""
    version: Array
    """int64[n]: how many labels were learned before that row."""
    queries: list[Query]


class ActiveLearner:
    """Predicts, asks and learns, row by row. How rows are split into calls changes nothing.

    >>> from learners import MPART, Op
    >>> active = ActiveLearner(MPART(), Budget(1, 2), "memory")
    >>> step = active.step([[0.0], [1.0]], [Op.EVENT, Op.EVENT], [], keys=[7, 8])
    >>> len(step.queries), step.known.tolist()
    (1, [0, 0])
    """

    def __init__(
        self,
        model: Learner,
        budget: Budget = DEFAULT_BUDGET,
        strategy: str | None = None,
        random_state: int = 0,
        opening: int = 0,
    ) -> None:
        self.model, self._sampler = model, np.zeros(1, SAMPLER)
        self._spent_ahead: list[int] = []  # positions given to `spend`, in slots not yet reached
        self._opening: Opening | None = None
        self._state["seed"] = random_state % 2**64
        self._state["max_pending"] = model.max_pending
        self._state["last_asked"] = -1
        self._state["period"] = 1
        self.configure(budget, strategy, opening)
        self._forget_queries()  # those of the model's earlier life will never be answered

    @property
    def _state(self) -> Record:
        return self._sampler[0]

    @property
    def budget(self) -> Budget:
        return Budget(int(self._state["queries"]), int(self._state["period"]))

    @property
    def strategy(self) -> str:
        return STRATEGIES[int(self._state["strategy"])]

    @property
    def events(self) -> int:
        return int(self._state["events"])

    @property
    def version(self) -> int:
        """How many labels it has been taught."""
        return self.model._labels

    @property
    def classes(self) -> list[Any]:
        """In order of first appearance."""
        return list(self.model._classes.seen)

    @property
    def candidate(self) -> int | None:
        """The key of the row that Memory holds now, and may ask about in a later call."""
        state = self._state
        return int(state["held_key"]) if state["holding"] else None

    def step(self, X: Any, ops: Any, labels: Any, keys: Any, verbatim: bool = False) -> Step:
        """Handle raw rows in order, each as its `Op` says.

        `labels` has one entry for each LABEL or RETRACT op. `keys` identify the rows, and a label
        carries its event's key. With `verbatim`, each label is a class just as it is spelt.
        Refused input changes nothing.
        """
        with self.model._lock:
            return self._step(X, ops, labels, keys, verbatim)

    def _step(self, X: Any, ops: Any, labels: Any, keys: Any, verbatim: bool) -> Step:
        model = self.model
        packed, layout = model._read(X)
        n, ops, keys = len(packed.X), as_plain(ops, np.uint8), as_plain(keys, np.int64)
        if not ops.shape == keys.shape == (n,):
            raise ValueError(f"X has {n} rows, but there are {ops.size} ops and {keys.size} keys")
        events, wanted, retractions = _count(ops)
        labels = labels if verbatim else model._clean(labels, len(labels))
        if wanted != len(labels) or None in labels:
            raise ValueError(f"ops must be Op values, with one label for each LABEL op: {wanted}")
        if retractions:
            ops, labels, retractions = _without_untaught(model._classes.seen, ops, labels)
            wanted = len(labels)

        known, version = np.empty(n, np.int32), np.empty(n, np.int64)
        if not (events or wanted or model._started):  # predicting must not fix the model's width
            known[:], version[:] = 0, 0
            return Step(np.zeros((n, 0), np.float32), known, version, [])
        before = len(model._classes.heads), model._labels
        first = 0 if model._started else int(np.argmax(ops != PREDICT))
        packed, numbered = model._admit(packed, layout, model._classes, labels, first)
        model._labels -= retractions
        targets, weights = np.empty(n, np.int32), constant_columns(EVENT, n)[-1]
        _tally(ops, numbered, *before, targets, known, version)
        proba = np.zeros((n, len(model._classes.heads)), np.float32)
        call = Call(packed, ops, targets, keys, weights, proba, queries := np.empty(events, QUERY))
        self._run(self._run_to_spent_slots(call) if self._spent_ahead else call)
        if retired := model._classes.retired:
            proba, known = model._classes.folded(proba), known - len(retired)

        state = self._state
        if not (written := state["written"]):
            return Step(proba, known, version, [])
        state["written"] = 0
        return Step(proba, known, version, list(map(Query._make, queries[:written].tolist())))

    def release(self, key: int) -> None:
        """Stop waiting for a query that expired or was withdrawn. An unknown key is ignored."""
        with self.model._lock:
            if (index := settle(self._state, key)) != NOT_PENDING:
                self.model._release(index)

    def spend(self, position: int, opening: bool = False) -> None:
        """Mark the slot that holds this position, past or future, as having asked.

        With `opening`, count one query of the allowance instead.
        """
        state = self._state
        if opening:
            state["opened"] += 1
            return
        start, end = self.budget.slot(position)
        if start > state["events"]:
            if position not in self._spent_ahead:
                insort(self._spent_ahead, int(position))
            return
        state["last_asked"] = max(state["last_asked"], position)
        state["free_from"] = max(state["free_from"], end)
        if end > state["events"]:
            self._drop_candidate()

    def withdraw(self, query: Query) -> None:
        """Take back a query that nobody has seen. The opening allowance gets it back."""
        self.release(query.key)
        self._state["opened"] -= query.opening

    def skip(self, events: int) -> None:
        """Count events that the model did not learn, so that the budget's periods do not shift."""
        self._drop_candidate()
        self._state["events"] += events

    def start_over(self, model: Learner) -> None:
        """Go on with another model. What has been spent stays spent, and versions keep rising."""
        self._drop_candidate()
        model._labels, self.model = self.model._labels, model
        self._state["max_pending"] = model.max_pending
        self._state["pending_since"] = self._state["pending"] = 0
        self._forget_queries()

    def configure(self, budget: Budget, strategy: str | None = None, opening: int = 0) -> None:
        """Change settings. A new budget waits for its next period if this one has had a query."""
        strategy = self.model.default_strategy if strategy is None else strategy
        if strategy not in STRATEGIES:
            raise ValueError(f"strategy {strategy!r} is not one of {', '.join(STRATEGIES)}")
        if opening < 0:
            raise ValueError(f"opening is {opening}; it must be 0 or more queries")
        state = self._state
        state["opening"] = opening
        if (budget, strategy) != (self.budget, self.strategy):
            self._drop_candidate()
        state["strategy"] = STRATEGIES.index(strategy)
        if budget != self.budget:
            state["queries"], state["period"], state["slot_end"] = budget.queries, budget.period, 0
            asked_in = state["last_asked"] // budget.period
            state["free_from"] = (asked_in + 1) * budget.period

    def to_bytes(self) -> bytes:
        """A checkpoint. Equal state gives equal bytes."""
        with self.model._lock:
            model, arrays = self.model._snapshot()
            versions, own = parts.dump({"opening": self._opening} if self._opening else {})
            meta = {"model": model, "spent_ahead": self._spent_ahead, "parts": versions}
            return files.pack(meta, arrays | own | {"sampler": self._sampler})

    @classmethod
    def from_bytes(
        cls,
        data: bytes,
        encoder: str | os.PathLike[str] | None = None,
        text_model: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Continue from a checkpoint, given the encoder and text model that it had."""
        meta, arrays = migrations.read(data)
        if "sampler" not in arrays:
            raise ValueError("not a checkpoint of an ActiveLearner")
        active = cls.__new__(cls)
        with files.refusing_faults():
            active._sampler = sampler.migrated(arrays.pop("sampler"))
            active._spent_ahead = list(map(int, meta["spent_ahead"]))
            stored, active._opening = parts.Stored(dict(meta.get("parts", ())), arrays), None
            if stored.versions:
                active._opening = stored.fill("opening", Opening.new())
                active._opening.check()
            active.model = restore(meta["model"], arrays, encoder=encoder, text_model=text_model)
        sampler.check(active._sampler, active.model.max_pending)
        return active

    def _run(self, call: Call) -> None:
        """What the opening allowance needs is held only while some of that is left."""
        state = self._state
        if not self._opening and state["opened"] < state["opening"] and EVENT in call.ops:
            self._opening = Opening.new()
        self.model._feed.run(call, self._sampler, self._opening)
        if self._opening and state["opened"] >= state["opening"]:
            self._opening = None

    def _forget_queries(self) -> None:
        for index in (CANDIDATE, *range(self.model.max_pending)) if self.model._started else ():
            self.model._release(index)

    def _drop_candidate(self) -> None:
        if self.candidate is not None:
            self.release(self.candidate)

    def _run_to_spent_slots(self, rows: Call) -> Call:
        """Run up to each slot that was spent in advance, and close it. Returns the rest."""
        while self._spent_ahead:
            due = max(self.budget.slot(self._spent_ahead[0])[0] - self.events, 0)
            events = np.flatnonzero(rows.ops == EVENT)
            if due > len(events):
                break
            cut = events[due - 1] + 1 if due else 0
            self._run(rows.part(slice(cut)))
            self.spend(self._spent_ahead.pop(0))
            rows = rows.part(slice(cut, None))
        return rows


def _without_untaught(
    classes: list[Any], ops: Array, labels: list[Any]
) -> tuple[Array, list[Any], int]:
    """A class that was never taught has nothing to retract. Also counts the retractions left."""
    taught, ops, kept = set(classes), ops.copy(), []
    for row, label in zip(np.flatnonzero(np.isin(ops, (LABEL, RETRACT))), labels, strict=True):
        if ops[row] == LABEL or label in taught:
            taught.add(label)
            kept.append(label)
        else:
            ops[row] = PREDICT
    return ops, kept, int(np.count_nonzero(ops == RETRACT))


@pinned
@compiled
def _count(ops: Array) -> tuple[int, int, int]:
    """The events, the ops with a label (-1 if any op is unknown), and the retractions."""
    events = labels = retractions = 0
    for op in ops:
        if op > PREDICT and op != RETRACT:
            return 0, -1, 0
        events += op == EVENT
        labels += op == LABEL
        retractions += op == RETRACT
    return events, labels + retractions, retractions


@pinned
@compiled
def _tally(
    ops: Array,
    numbered: Array,
    classes: int,
    learned: int,
    targets: Array,
    known: Array,
    version: Array,
) -> None:
    """Give each label's row its class, and each row the counts of classes and labels before it."""
    taken = 0
    for i in range(len(ops)):
        targets[i], known[i], version[i] = UNLABELLED, classes, learned
        if ops[i] in (LABEL, RETRACT):
            targets[i] = numbered[taken]
            classes = max(classes, numbered[taken] + 1)
            taken += 1
            learned += ops[i] == LABEL
