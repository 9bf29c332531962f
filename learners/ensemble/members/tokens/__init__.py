"""Bayesian softmax regression on a row's tokens, which learns how far to trust each column.

For each class, a token keeps a pull b and a curvature h. Under a prior of precision λ its weight
has mean w = b / (h + λ) and variance v = 1 / (h + λ), so a new value learns fast and a known one
slowly. With κ = 1 / √(1 + CAUTION Σ v x²) and p = softmax(κ Σ w x), a label y gives

    w += v x κ (y - p)        h += x² κ² p (1 - p)

All tokens of one kind in one column share a λ, which follows the gradient of the log loss. A
column of noise, such as an id that never repeats, is thereby shrunk to nothing.
"""

import math
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from learners.ensemble.context import REQUESTED, Context, Spec, pause_for
from learners.ensemble.member import Lesson, Member, bounded
from learners.ensemble.members.tokens import table as tables
from learners.ensemble.members.tokens import terms
from learners.ensemble.members.tokens.table import CURVATURE, NONE, PULL, Table
from learners.features import scaling
from learners.kernels.arrays import Array, Floats, Record, floats, record
from learners.kernels.compiler import kernel, outlined, summing_kernel
from learners.kernels.vectors import clear, copy, dot, scale, softmax
from learners.rows import UNLABELLED, Change, Choice
from learners.storage.parts import Stored, grown
from learners.tokens import NUMBER, Tokens

if TYPE_CHECKING:
    from torch import nn

CAUTION = 0.2
FADING = 1e-5  # the variance that a weight regains with each label
PRIOR_RATE = 0.4  # of AdaGrad on log λ
PRIOR_MEMORY = 0.9995
PRIOR_DAMPING = 0.01
LEAST_PRECISION, MOST_PRECISION = 0.01, 2000.0

GROUP = record(precision=np.float32, slope=np.float32, slopes=np.float32).dtype


class Scratch(NamedTuple):
    """Of the row in hand."""

    logits: Floats
    variances: Floats
    errors: Floats
    curvatures: Floats
    row: Array


class _Regression(NamedTuple):
    table: Table
    groups: Array
    scales: Array
    """The statistics of each column's number."""
    most_room: int
    scratch: Scratch


class Regression(_Regression, Member):
    torch_inputs = ("given", "numbers", "evidence")

    @classmethod
    def weight(cls, spec: Spec) -> float:
        return (0.3 if spec.pictorial else 2.0) if spec.symbolic else 0.01

    @classmethod
    def trial(cls, spec: Spec) -> int:
        return 0 if spec.symbolic else 1000

    @classmethod
    def new(cls, spec: Spec) -> Self:
        return cls._around(Table.new(256 if spec.symbolic else 64, spec.classes), spec)

    @classmethod
    def restored(cls, spec: Spec, stored: Stored, name: str) -> Self:
        room = len(stored.arrays(name, cls)["table.entries"])
        member = stored.fill(name, cls._around(Table.new(room, spec.classes), spec))
        member.table.check()
        tables.link_all(member.table)
        return member

    @classmethod
    def _around(cls, table: Table, spec: Spec) -> Self:
        precisions = terms.first_precisions(spec.columns)
        groups = np.zeros(len(precisions), GROUP)
        groups["precision"] = precisions
        logits, variances, errors, curvatures = floats(4, spec.classes)
        scratch = Scratch(logits, variances, errors, curvatures, record(terms=int, kappa=float))
        scales = np.zeros(spec.columns, scaling.FEATURE)
        return cls(table, groups, scales, tables.most_room(spec.classes), scratch)

    def grown(self, spec: Spec) -> Self:
        room = min(len(self.table.entries), tables.most_room(spec.classes))
        fresh = self._around(self.table.resized(room, spec.classes), spec)
        larger = grown(self._replace(table=fresh.table), fresh)
        return larger._replace(most_room=fresh.most_room)

    def tend(self, context: Context, spec: Spec) -> Self:
        size, room = int(self.table.tally["size"][0]), len(self.table.entries)
        if (wanted := size + int(self.table.tally["wanted"][0])) <= room or room >= self.most_room:
            return self
        room = min(2 ** wanted.bit_length(), self.most_room)
        return self._replace(table=self.table.resized(room, spec.classes))

    def convert(self, change: Change) -> None:
        scaling.restart(self.scales[change.column], change.sample)

    def score(self, context: Context, x: Floats, tokens: Tokens, logits: Floats) -> None:
        _predict(self, tokens, context.scratch.evidence, len(logits))
        copy(self.scratch.logits, logits, len(logits))

    def learn(self, context: Context, lesson: Lesson) -> None:
        tokens, classes, tally = lesson.tokens, context.clock[0].classes, self.table.tally[0]
        if lesson.label != UNLABELLED and not lesson.rehearsed:
            if not lesson.scored:
                _predict(self, tokens, context.scratch.evidence, classes)
            _correct(self, tokens.spare, classes, lesson.label, lesson.weight)
        for token in tokens.items[: 0 if lesson.late else len(tokens.items)]:
            if token.kind == NUMBER:
                scaling.track(self.scales[token.column], token.value)
        tally.wanted = 4 * len(tokens.items) + 1
        if self.most_room > len(self.table.entries) < tally.size + tally.wanted:
            pause_for(context, REQUESTED)

    def unlearn(self, context: Context, lesson: Lesson) -> None:
        _correct(self, lesson.tokens.spare, context.clock[0].classes, lesson.label, lesson.weight)

    def forget_rows(self, context: Context, slots: Array, chosen: Choice | None) -> None:
        self.scales["last"] = 0

    def describe(self) -> dict[str, float]:
        return {"tokens": int(self.table.tally["size"][0])}

    def to_torch(self, context: Context) -> nn.Module:
        from learners.ensemble.members.tokens.export import FrozenRegression

        return FrozenRegression(self.table, self.groups, self.scales, CAUTION)


@outlined
def _predict(member: Regression, tokens: Tokens, evidence: Floats, classes: int) -> None:
    """Leave the row's terms in `tokens.spare`, and its log-odds in the scratch space."""
    logits, variances, proba, _, (row,) = member.scratch
    row.terms = terms.expand(tokens, member.groups, member.scales)
    for term in tokens.spare[: row.terms]:  # apart, so that the cache misses overlap
        term.place = tables.find(member.table, term.key)
    clear(logits, classes)
    clear(variances, classes)
    unseen = np.float32(0)
    for term in tokens.spare[: row.terms]:
        precision, x = member.groups[term.group].precision, term.value
        if term.place == NONE:
            unseen += x * x / precision
            continue
        before, sums = logits[0], member.table.sums[term.place]
        for c in range(classes):
            spread = x / (sums[CURVATURE, c] + precision)
            logits[c] += spread * sums[PULL, c]
            variances[c] += spread * x
        if term.group >= terms.FIRST_COLUMN:
            column, kind = divmod(term.group - terms.FIRST_COLUMN, terms.KINDS)
            evidence[column] += logits[0] - before if kind < NUMBER else 0
    copy(logits, proba, classes)
    softmax(proba, classes)
    row.kappa = 1 / math.sqrt(1 + CAUTION * (unseen + dot(proba, variances, classes)))
    scale(logits, row.kappa, classes)


@outlined
def _correct(member: Regression, spare: Array, classes: int, label: int, weight: float) -> None:
    logits, _, errors, curvatures, (row,) = member.scratch
    table, groups = member.table, member.groups
    softmax(logits, classes)
    weight = bounded(weight, logits[label])
    # With two classes, each weight's step is mirrored by the other's.
    gain = max(weight, 0) * row.kappa**2 * (2 if classes == 2 else 1)
    for c in range(classes):
        errors[c] = weight * row.kappa * ((c == label) - logits[c])
        curvatures[c] = gain * logits[c] * (1 - logits[c])
    table.tally[0].labels += 1
    for term in spare[: row.terms]:
        place = tables.find(table, term.key) if term.place == NONE else term.place
        if place == NONE or table.entries[place].key != term.key:
            place = tables.claim(table, term.key)
        tables.renew(table, place)
        group, sums = groups[term.group], table.sums[place]
        slope = _step(sums[PULL], sums[CURVATURE], errors, curvatures, term.value, group.precision)
        group.slope += slope * term.value * group.precision
    for term in spare[: row.terms]:
        _adapt(groups[term.group])


@summing_kernel
def _step(
    pull: Floats, curvature: Floats, errors: Floats, more: Floats, x: float, precision: float
) -> float:
    """Update one token. Returns Σ error w v, from which follows how the loss depends on λ."""
    slope = np.float32(0)
    for c in range(len(pull)):
        variance = np.float32(1) / (curvature[c] + precision)
        weight = pull[c] * variance
        slope += errors[c] * weight * variance
        grown = curvature[c] + x * x * more[c]
        curvature[c] = grown - min(np.float32(FADING) * grown, np.float32(0.1)) * grown
        pull[c] = (weight + variance * x * errors[c]) * (curvature[c] + precision)
    return float(slope)


@kernel
def _adapt(group: Record) -> None:
    if group.slope:
        group.slopes = np.float32(PRIOR_MEMORY) * group.slopes + group.slope * group.slope
        usual = math.sqrt(group.slopes + np.float32(PRIOR_DAMPING))
        step = np.float32(PRIOR_RATE) * group.slope / usual
        factor = np.float32(1) - step + np.float32(0.5) * step * step  # exp(-step), nearly
        group.precision = min(max(group.precision * factor, LEAST_PRECISION), MOST_PRECISION)
        group.slope = 0
