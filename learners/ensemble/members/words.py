"""Naive Bayes on free text, which unlabelled rows teach by expectation maximisation.

A few labels meet few words. An unlabelled row is counted towards the classes that it seems to be
of, so the words that keep company with those few come to count as well. With n a class's count of
a word, N its count of all words, and b the word's share in all classes together, each word adds

    log((n + PRIOR b) / ((N + PRIOR) b))

to the class's log-odds. Words are far from independent, so the sum is divided by √words. Runs of
letters count as words.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from learners.ensemble.context import Context, Spec
from learners.ensemble.member import Lesson, Member
from learners.kernels.arrays import Array, Floats, floats, record
from learners.kernels.compiler import kernel, outlined, summing_kernel
from learners.kernels.vectors import add_scaled, clear, scale, softmax
from learners.rows import UNLABELLED
from learners.tokens import LETTERS, WORD, Tokens

BUCKETS = 2**14  # that words are hashed into
PRIOR = 600.0  # words
SHARPNESS = 1.8
AMPLE = 25  # labels a class, past which the regression on tokens knows better
UNLABELLED_WEIGHT = 5.0  # of all the rows from one label to the next, beside one label
GUIDED = 80  # labels, past which that weight fades
BALANCE = 3.0  # how hard the unlabelled rows' classes are held to the labels' shares
MEMORY = 20_000.0  # rows' worth of counts, at which all are halved
MULTIPLIED = 32  # words to one logarithm, which would else take most of the time

WORDS, LABELS, GUESSES = range(3)


class _Words(NamedTuple):
    counts: Floats
    """[bucket, class]"""
    totals: Floats
    """[WORDS, LABELS or GUESSES, class]"""
    tally: Array
    scratch: Array
    """A product for each class, which is 1 between rows."""


class Words(_Words, Member):
    @classmethod
    def weight(cls, spec: Spec) -> float:
        return 1.0 if spec.prose and not spec.embedded else 0.0

    @classmethod
    def new(cls, spec: Spec) -> Self:
        counts, totals = floats(BUCKETS, spec.classes), floats(3, spec.classes)
        return cls(counts, totals, record(rows=float), np.ones(spec.classes))

    def score(self, context: Context, x: Floats, tokens: Tokens, logits: Floats) -> None:
        _evidence(self, tokens, logits)
        ample = context.clock[0].labels / (AMPLE * len(logits))
        scale(logits, 1 / math.sqrt(1 + ample), len(logits))
        add_scaled(logits, 1, context.priors, len(logits))

    def learn(self, context: Context, lesson: Lesson) -> None:
        clock = context.clock[0]
        shares = context.scratch.work[0, : clock.classes]
        if lesson.label != UNLABELLED:
            _count_label(self, lesson, shares)
        elif context.hyperparameters[0].uses_unlabelled and clock.classes > 1:
            gap = max(clock.label_gap, (clock.rows - clock.last_label) / 4, UNLABELLED_WEIGHT)
            if _guess(self, lesson.tokens, shares):
                weight = UNLABELLED_WEIGHT / gap / (1 + clock.labels / GUIDED)
                _count(self, lesson.tokens, shares, weight, GUESSES)

    def unlearn(self, context: Context, lesson: Lesson) -> None:
        _count_label(self, lesson, context.scratch.work[0, : context.clock[0].classes])


@outlined
def _evidence(member: Words, tokens: Tokens, logits: Floats) -> int:
    """Fill in the sum over the row's known words, and return how many those are."""
    classes, totals, words = len(logits), member.totals[WORDS], 0
    clear(logits, classes)
    products, everything = member.scratch, _sum(totals)
    for token in tokens.items:
        counts = member.counts[token.key % BUCKETS]
        seen = _sum(counts) if token.kind in (WORD, LETTERS) else 0.0
        if seen > 1e-3:
            words, rarity = words + 1, everything / (seen * PRIOR)
            for c in range(classes):
                products[c] *= 1 + counts[c] * rarity
            if words % MULTIPLIED == 0:
                _add_logs(logits, products)
    _add_logs(logits, products)
    for c in range(classes):
        logits[c] -= words * math.log1p(totals[c] / PRIOR)
    scale(logits, SHARPNESS / math.sqrt(max(words, 1)), classes)
    return words


@kernel
def _add_logs(logits: Floats, products: Array) -> None:
    for c in range(len(logits)):
        logits[c] += math.log(products[c])
        products[c] = 1


@summing_kernel
def _sum(counts: Floats) -> float:
    total = np.float32(0)
    for c in range(len(counts)):
        total += counts[c]
    return float(total)


@kernel
def _guess(member: Words, tokens: Tokens, shares: Floats) -> bool:
    """The E step. A class that has had more than its share of guesses is held back."""
    words = _evidence(member, tokens, shares)
    for c in range(len(shares)):
        labels = member.totals[LABELS, c] + 1e-6
        shares[c] += math.log(labels) - BALANCE * math.log(1 + member.totals[GUESSES, c] / labels)
    softmax(shares, len(shares))
    return words > 0


@kernel
def _count_label(member: Words, lesson: Lesson, shares: Floats) -> None:
    if not lesson.rehearsed:
        clear(shares, len(shares))
        shares[lesson.label] = 1
        _count(member, lesson.tokens, shares, lesson.weight, LABELS)


@outlined
def _count(member: Words, tokens: Tokens, shares: Floats, weight: float, kind: int) -> None:
    """A negative weight takes no count below 0."""
    classes, totals, tally = len(shares), member.totals, member.tally[0]
    for token in tokens.items:
        if token.kind in (WORD, LETTERS):
            counts = member.counts[token.key % BUCKETS]
            for c in range(classes):
                added = max(np.float32(weight) * shares[c], -counts[c])
                counts[c] += added
                totals[WORDS, c] = max(totals[WORDS, c] + added, np.float32(0))
    for c in range(classes):
        totals[kind, c] = max(totals[kind, c] + weight * shares[c], 0)
    tally.rows += weight
    if tally.rows > MEMORY:
        tally.rows /= 2
        for bucket in range(BUCKETS):
            scale(member.counts[bucket], 0.5, classes)
        for total in range(len(totals)):
            scale(totals[total], 0.5, classes)
