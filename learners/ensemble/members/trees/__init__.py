"""Boosted trees, refitted at label counts on a window of rows. Each label also moves their leaves.

A column gives two features: its number, or for a category a code from its hash; and what its
tokens said of the row before it was learned, which leaks no label.

A row that the trees already get right is stored only now and then, with a weight to match. So the
window reaches far back for a rare class, and refits come when there is something to learn.
"""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from learners import tokens as kinds
from learners.ensemble.context import REQUESTED, Context, Spec, pause_for
from learners.ensemble.member import Lesson, Member, bounded
from learners.ensemble.members.trees import boosting, forest
from learners.ensemble.members.trees.forest import DEPTH, LEAVES, ROOT, TREES, Forest
from learners.ensemble.members.trees.grower import RIDGE
from learners.kernels.arrays import Array, Floats, floats, record
from learners.kernels.compiler import kernel, outlined
from learners.kernels.random import new_random, uniform
from learners.kernels.vectors import copy, softmax
from learners.rows import NO_KEY, UNLABELLED, Change, Choice
from learners.storage.files import Arrays
from learners.storage.parts import Stored, grown, require, within
from learners.tokens import Tokens

if TYPE_CHECKING:
    from torch import Tensor, nn

PLAIN, EVIDENCE = range(2)
MISSING = np.float32(-1e30)  # under every value
FEW_VALUES = 32  # a column with no more needs no evidence; a category with more, no code

FIRST_ROOM, MOST_ROWS = 16, 16_384
MOST_CELLS = 2**19  # rows times features and classes, which bounds a refit's time and memory
LEAST_WAIT = 56  # stored rows from one refit to the next
YOUNG = 1000  # a window of fewer rows is refitted when a quarter is new; a larger one, when all is
ALL_KEPT = 400  # rows. Later ones are kept with probability
SURPRISE, LEAST_KEPT = 4.0, 1 / 8  # SURPRISE (1 - p), or at least this
LEAF_RATE = 0.1
LEAF_MEMORY = 200.0  # the most curvature that holds a leaf still

ENTRY = record(label=np.int32, weight=np.float32).dtype


class Scratch(NamedTuple):
    """Of the row in hand."""

    row: Floats
    leaves: Array
    logits: Floats


class _Trees(NamedTuple):
    forest: Forest
    rows: Floats
    """[slot, 2 column + PLAIN or EVIDENCE], as a ring."""
    entries: Array
    keys: Array
    coded: Array
    """Of each column: whether its plain feature is a category's code."""
    tally: Array
    random: Array
    scratch: Scratch


def _with_keys(arrays: Arrays) -> Arrays:
    return arrays | {"keys": np.full(len(arrays["entries"]), NO_KEY)}


class Trees(_Trees, Member):
    migrations = (_with_keys,)
    slow_to_adapt = True
    torch_inputs = ("numbers", "evidence")

    @classmethod
    def weight(cls, spec: Spec) -> float:
        if not spec.switches.keep_rows or spec.pictorial:
            return 0.0
        return 1.5 if spec.symbolic else 0.01

    @classmethod
    def trial(cls, spec: Spec) -> int:
        return 0 if spec.symbolic else 2500

    @classmethod
    def new(cls, spec: Spec, room: int = FIRST_ROOM, trees: int = 0) -> Self:
        require(within(room, FIRST_ROOM, MOST_ROWS), "the trees' room for rows")
        width, classes = 2 * max(spec.columns, 1), spec.classes
        rows = np.zeros((room, width), np.float32)
        rows[:, PLAIN::2] = MISSING
        tally = record(size=int, cursor=int, due_in=int)
        tally["due_in"] = LEAST_WAIT if spec.symbolic else YOUNG
        return cls(
            Forest.new(trees, classes),
            rows,
            np.zeros(room, ENTRY),
            np.full(room, NO_KEY),
            np.zeros(width // 2, bool),
            tally,
            new_random(spec.seed + 1),
            Scratch(floats(width), np.zeros(TREES, np.uint8), floats(classes)),
        )

    @classmethod
    def restored(cls, spec: Spec, stored: Stored, name: str) -> Self:
        arrays = stored.arrays(name, cls)
        return stored.fill(name, cls.new(spec, len(arrays["rows"]), len(arrays["forest.nodes"])))

    def grown(self, spec: Spec) -> Self:
        """Until the next refit, a new class starts as the rarest."""
        larger = self.new(spec, len(self.rows), len(self.forest.nodes))
        larger.forest.base[:] = self.forest.base.min(initial=0)
        larger = grown(self, larger)
        if spec.symbolic and not len(self.forest.nodes):  # it may have begun as numeric
            larger.tally["due_in"] = min(self.tally["due_in"][0], LEAST_WAIT)
        return larger

    def tend(self, context: Context, spec: Spec) -> Self:
        member, tally, room = self, self.tally[0], len(self.rows)
        if tally["cursor"] == room:
            if room < MOST_ROWS and 2 * self.rows.size <= 2 * MOST_CELLS:
                member = grown(self, self.new(spec, 2 * room, len(self.forest.nodes)))
            else:
                tally["cursor"] = 0
        if tally["due_in"] <= 0:
            member = member._replace(forest=member._refitted(spec.classes))
        return member

    def _refitted(self, classes: int) -> Forest:
        tally, columns = self.tally[0], len(self.coded)
        count = min(tally["size"], MOST_CELLS // (columns + classes))
        latest = np.arange(tally["cursor"] - count, tally["cursor"]) % tally["size"]
        rows, entries = self.rows[latest], self.entries[latest]
        ordered = np.sort(rows[:: count // 512 + 1, PLAIN::2], axis=0)
        many = (ordered[1:] != ordered[:-1]).sum(axis=0) >= FEW_VALUES
        wanted = np.column_stack((~(self.coded & many), self.coded | many)).ravel()
        tally["due_in"] = count if count >= YOUNG else max(count // 4, LEAST_WAIT)
        labels, weights = entries["label"].copy(), entries["weight"].copy()
        seed = int(self.random[0] % 2**31)
        return boosting.fit(rows, np.flatnonzero(wanted), labels, weights, classes, seed)

    def convert(self, change: Change) -> None:
        feature, nodes = 2 * change.column + PLAIN, self.forest.nodes
        for values, own in (
            (self.rows[:, feature], True),
            (nodes["threshold"], nodes["feature"] == feature),
        ):
            known = own & (values > MISSING / 4)
            values[known] = change.convert(values[known])

    def score(self, context: Context, x: Floats, tokens: Tokens, logits: Floats) -> None:
        _predict(self, tokens, context, len(logits))
        copy(self.scratch.logits, logits, len(logits))

    def learn(self, context: Context, lesson: Lesson) -> None:
        if lesson.label == UNLABELLED or lesson.rehearsed:
            return
        classes, tally = context.clock[0].classes, self.tally[0]
        if not lesson.scored:
            _predict(self, lesson.tokens, context, classes)
        proba = self.scratch.logits[:classes]
        softmax(proba, classes)
        kept = min(max(SURPRISE * (1 - proba[lesson.label]), LEAST_KEPT), 1.0)
        kept = kept if len(self.forest.nodes) and tally.size >= ALL_KEPT else 1.0
        _move_leaves(self, proba, lesson.label, lesson.weight)
        if uniform(self.random) < kept:
            self.keys[tally.cursor] = lesson.key
            _store(self, lesson.tokens, lesson.label, lesson.weight / kept)
            if tally.cursor == len(self.rows) or tally.due_in <= 0:
                pause_for(context, REQUESTED)

    def unlearn(self, context: Context, lesson: Lesson) -> None:
        proba = self.scratch.logits[: context.clock[0].classes]
        softmax(proba, len(proba))
        _move_leaves(self, proba, lesson.label, bounded(lesson.weight, proba[lesson.label]))
        for slot in range(self.tally[0].size):
            if self.keys[slot] == lesson.key and self.entries[slot].label == lesson.label:
                self.entries[slot].weight = 0

    def forget_rows(self, context: Context, slots: Array, chosen: Choice | None) -> None:
        gone = chosen(self.keys) if chosen else slice(None)
        self.rows[gone, PLAIN::2], self.rows[gone, EVIDENCE::2] = MISSING, 0
        self.entries["weight"][gone], self.keys[gone] = 0, NO_KEY
        if not chosen:  # the trees stay until as many rows have come as grew them
            size, _, due_in = self.tally.item()
            self.tally[0] = 0, 0, max(size, due_in)

    def check(self, context: Context) -> None:
        size, cursor, _ = self.tally.item()
        require(0 <= cursor <= size <= len(self.rows) > cursor, "the count of the trees' rows")
        labels = self.entries["label"][:size]
        require(within(labels, 0, len(context.shares) - 1), "a label that the trees keep")
        self.forest.check(self.rows.shape[1])

    def describe(self) -> dict[str, float]:
        return {"trees": len(self.forest.nodes)}

    def to_torch(self, context: Context) -> nn.Module:
        from learners.parsnet.export import Formula

        nodes, base, values, _ = self.forest
        fields = {"feature": nodes["feature"].astype(int), "links": nodes["children"].astype(int)}
        base = base if len(nodes) else context.priors
        return Formula(
            _frozen, threshold=nodes["threshold"].copy(), base=base, values=values, **fields
        )


@outlined
def _predict(member: Trees, tokens: Tokens, context: Context, classes: int) -> None:
    row, leaves, logits = member.scratch
    evidence = context.scratch.evidence
    for column in range(len(evidence)):
        row[2 * column + PLAIN], row[2 * column + EVIDENCE] = MISSING, evidence[column]
    for token in tokens.items:
        if token.kind == kinds.VALUE:
            row[2 * token.column + PLAIN] = token.key & 0xFFFFFF
        elif token.kind == kinds.NUMBER and abs(token.value) < -MISSING:
            row[2 * token.column + PLAIN] = token.value
    forest.predict(member.forest, row, leaves, logits[:classes])
    if not len(member.forest.nodes):
        copy(context.priors, logits, classes)


@kernel
def _move_leaves(member: Trees, proba: Floats, label: int, weight: float) -> None:
    for tree in range(len(member.forest.nodes)):
        values = member.forest.values[tree, member.scratch.leaves[tree]]
        curvatures = member.forest.curvatures[tree, member.scratch.leaves[tree]]
        for c in range(len(proba)):
            p = proba[c]
            curvature = curvatures[c] + np.float32(max(weight, 0)) * p * (np.float32(1) - p)
            curvatures[c] = min(curvature, np.float32(LEAF_MEMORY))
            error = np.float32(LEAF_RATE * weight) * (np.float32(c == label) - p)
            values[c] += error / (curvatures[c] + np.float32(RIDGE))


@kernel
def _store(member: Trees, tokens: Tokens, label: int, weight: float) -> None:
    tally = member.tally[0]
    entry = member.entries[tally.cursor]
    entry.label, entry.weight = label, weight
    copy(member.scratch.row, member.rows[tally.cursor], len(member.scratch.row))
    for token in tokens.items:  # a column's number comes after its value
        if token.kind == kinds.VALUE or token.kind == kinds.NUMBER:
            member.coded[token.column] = token.kind == kinds.VALUE
    tally.cursor += 1
    tally.size = max(tally.size, tally.cursor)
    tally.due_in -= 1


def _frozen(
    numbers: Tensor,
    evidence: Tensor,
    threshold: Tensor,
    feature: Tensor,
    links: Tensor,
    base: Tensor,
    values: Tensor,
) -> Tensor:
    """`_predict` in torch."""
    import torch

    plain = torch.where(numbers.abs() < -float(MISSING), numbers, float(MISSING))
    rows, trees = torch.stack((plain, evidence), 2).flatten(1), torch.arange(len(values))
    at = torch.full((len(rows), len(values)), ROOT)
    for _ in range(DEPTH):
        at = links[trees, at, (rows.gather(1, feature[trees, at]) > threshold[trees, at]).long()]
    return base + values[trees, at % LEAVES].sum(1)
