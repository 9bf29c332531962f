"""The compiled loop over a call's rows: the members score each, and then learn it."""

import math

from learners import runs
from learners.engine import is_new
from learners.ensemble import blend, dispatch, drift, rehearsal
from learners.ensemble.context import (
    RECODED,
    RESCALED,
    ROOM,
    Context,
    encode,
    labels_are_scarce,
    pause_for,
    scale,
)
from learners.ensemble.member import NOT_STORED, Lesson, bounded, retraction
from learners.ensemble.state import ABSENT, State
from learners.features.scaling import hasten, measure, rescale
from learners.kernels.arrays import Array, Floats
from learners.kernels.compiler import entry, inlined, pinned
from learners.kernels.vectors import clear, copy, largest, softmax
from learners.parsnet.memory import labelled_slot, remember
from learners.queries import uncertainty
from learners.queries.sampler import settle
from learners.rows import EVENT, LABEL, PREDICT, RETRACT, UNLABELLED, Rows
from learners.tokens import NUMBER, Tokens

UPDATE_INTERVAL = 256  # rows between changes of the scaling
RECODE_INTERVAL = 1024
SETTLED = 1000  # rows after which a scaling is good enough to hold
SETTLING = 64  # rows of a new era before the first update
JUDGED = 1000  # after this many plentiful labels, every second one judges the members
SHARES_KNOWN = 50  # labels, before which any class may seem rare
OVERWHELMING = 0.9  # a class with this share of the labels


@pinned
@entry
def run(state: State, rows: Rows, sampler: Array, start: int) -> tuple[int, int]:
    """Handle rows from `start`. Returns the next row, and the reasons if it stopped before it."""
    context, mixer, x = state.context, state.blend, state.context.scratch.x[0]
    values, clock, pause = context.hyperparameters[0], context.clock[0], context.scratch.pause[0]
    pause.reasons = 0
    for i in range(start, len(rows.ops)):
        op, raw, label, key = rows.ops[i], rows.X[i], rows.targets[i], rows.keys[i]
        weight = rows.weights[i]
        tokens = Tokens(rows.tokens.items[rows.edges[i] : rows.edges[i + 1]], rows.tokens.spare)
        clock.classes += label == clock.classes
        proba, recalled = mixer.scratch.proba[: clock.classes], False
        if op == LABEL:
            uncertainty.release(state.pending, settle(sampler[0], key))
            recalled = blend.recall(mixer, key, clock.classes)

        new, answers, teaches = is_new(op, clock), op in (EVENT, PREDICT), label != UNLABELLED
        rehearsed = op == rehearsal.REHEARSE
        new, counts = new and not rehearsed, teaches and not rehearsed
        scarce = (teaches or values.stores_unlabelled) and labels_are_scarce(context)
        judged = counts and (recalled or scarce or clock.labels < JUDGED or clock.labels % 2 == 0)
        suspect = counts and op != RETRACT and runs.is_suspect(rows.runs, label)
        consulted = (judged or suspect or op == RETRACT) and not recalled
        scored = clock.classes > 0 and (answers or consulted)
        among_unlabelled = values.stores_unlabelled and scarce

        scale(context, raw)
        fit = encode(context) if answers or teaches or among_unlabelled else 0.0
        clear(context.scratch.evidence, len(context.scratch.evidence))
        if scored:
            dispatch.score_each(state, tokens)
            _combine(state, proba)
        if answers:
            copy(proba, rows.proba[i], len(proba))
        if op == PREDICT:
            continue
        if op == EVENT:
            blend.file(mixer, key, clock.classes)
            uncertainty.offer(state.pending, sampler[0], rows, i, context.scratch.code, proba)
        if op == RETRACT:
            runs.note_retraction(rows.runs)
            _retract(state, retraction(raw, x, tokens, int(label), key), proba)
            continue
        if suspect:
            blend.mix(mixer, blend.IN_USE, context.priors, proba)
            if runs.doubts(rows.runs, proba[label]):
                continue

        if new:
            clock.rows += 1
            if not measure(context.scaler, raw) and not (teaches or _has_symbols(tokens)):
                continue  # a sensor that is stuck, or silent, has nothing to teach
        slot, new_era, wrong, forget_before = NOT_STORED, False, False, 0
        if values.keeps_rows and (teaches or among_unlabelled):
            slot = _store(context, raw, label, weight, key)
            new_era = len(context.basis) > 0 and not rehearsed
            new_era = new_era and drift.fit_has_fallen(context.detector[0], fit)
        if new_era:
            _begin_era(state)
        if judged:
            suspicion = 0.0 if recalled else min(3 * drift.persistence(context.detector[0]), 1.0)
            blend.mix(mixer, blend.LEARNED, context.priors, proba)
            wrong = largest(proba, len(proba)) != label
            blend.reweigh(mixer, proba, label, weight, suspicion, context.scratch.work)
            if clock.labels > SHARES_KNOWN:
                blend.calibrate(mixer, proba, context.shares, label, weight * (1 - suspicion))
            forget_before = _watch_error(context, wrong)
        gap = 0 if rehearsed else clock.rows - clock.last_label
        if counts:
            _count_label(context, label, gap)

        lesson = Lesson(
            raw, x, tokens, int(label), weight, key, not new, gap, slot, among_unlabelled,
            scored, judged, wrong, new_era, forget_before, rehearsed,
        )  # fmt: skip
        dispatch.teach_each(state, lesson)
        if judged:
            _review_duties(state, context.shares[label] < OVERWHELMING)
        _keep_time(context)
        if pause.reasons:
            return i + 1, pause.reasons
    return len(rows.ops), 0


@pinned
@entry
def maintain(state: State, reasons: int, fit: float) -> None:
    pause = state.context.scratch.pause[0]
    pause.reasons, pause.fit = reasons, fit
    dispatch.maintain_each(state, state.context)


@inlined
def _combine(state: State, proba: Floats) -> None:
    alone = ABSENT
    for n in range(len(state.roles)):
        alone = state.roles[n].head if state.roles[n].overrules else alone
    if alone != ABSENT:
        copy(state.blend.scratch.opinions[alone], proba, len(proba))
        softmax(proba, len(proba))
    blend.centre(state.blend, state.context.priors, len(proba))
    if alone == ABSENT:
        blend.mix(state.blend, blend.IN_USE, state.context.priors, proba)


@inlined
def _has_symbols(tokens: Tokens) -> bool:
    """Numbers and their codes come last among a row's tokens."""
    return len(tokens.items) > 0 and tokens.items[0].kind != NUMBER


@inlined
def _review_duties(state: State, telling: bool) -> None:
    labels = state.context.clock[0].labels
    for role in state.roles:
        if role.head != ABSENT:
            blend.review(state.blend, role.head, role.trial, labels, telling)
            role.overrules = False  # it may now rest, and else says so anew at each row


@inlined
def _store(context: Context, raw: Floats, label: int, weight: float, key: int) -> int:
    memory = context.memory
    slot = remember(memory, raw, label)
    context.dormant[slot], context.weights[slot], context.keys[slot] = False, weight, key
    if memory.tally[0].size == len(memory.rows) < memory.capacity:
        pause_for(context, ROOM)
    return slot


@inlined
def _retract(state: State, lesson: Lesson, proba: Floats) -> None:
    """Whatever has learned by a step takes one back, and whatever has stored the row drops it."""
    context, memory, clock = state.context, state.context.memory, state.context.clock[0]
    for slot in range(memory.tally[0].size):
        if context.keys[slot] == lesson.key and memory.entries[slot].label == lesson.label:
            context.weights[slot] = 0
    blend.mix(state.blend, blend.LEARNED, context.priors, proba)
    weight = bounded(lesson.weight, proba[lesson.label] / 4)  # sooner than any member's
    blend.reweigh(state.blend, proba, lesson.label, weight, 0.0, context.scratch.work)
    blend.distrust_offsets(state.blend)
    drift.forget_label(context.detector[0], context.shares[: clock.classes], lesson.label)
    dispatch.unteach_each(state, lesson)
    clock.labels = max(clock.labels - 1, 0)


@inlined
def _begin_era(state: State) -> None:
    """The inputs have changed wholesale: update as often as at the start, but discard nothing."""
    context, clock = state.context, state.context.clock[0]
    clock.era, clock.era_born = clock.rows, context.memory.tally[0].stored
    clock.next_update = clock.next_recode = clock.rows + SETTLING
    hasten(context.scaler)
    for n in range(len(state.roles)):
        if state.roles[n].slow_to_adapt and state.roles[n].head != ABSENT:
            blend.mute(state.blend, state.roles[n].head)


@inlined
def _watch_error(context: Context, wrong: bool) -> int:
    """On a drift, stop replaying the labels from before it, and say when it began. Otherwise 0."""
    memory, alarm = context.memory, context.hyperparameters[0].drift_alarm
    since = drift.labels_since_drift(context.detector[0], alarm, wrong)
    if not 0 < since < memory.tally[0].span:
        return 0
    memory.tally[0].span = since
    return int(memory.entries[labelled_slot(memory, since - 1)].born)


@inlined
def _count_label(context: Context, label: int, gap: int) -> None:
    clock = context.clock[0]
    drift.note_label(context.detector[0], context.shares[: clock.classes], label)
    clock.labels += 1
    rehearsal.note_label(context, label)
    floor = 0.5 / min(clock.labels, 4 * drift.LABEL_SPAN)
    for c in range(clock.classes if clock.labels < JUDGED or clock.labels % 8 == 0 else 0):
        context.priors[c] = math.log(context.shares[c] + floor)
    clock.label_gap += (gap - clock.label_gap) / min(clock.labels, 100)
    clock.last_label = clock.rows


@inlined
def _keep_time(context: Context) -> None:
    """The scaling and the codes are renewed often at first, and then at fixed intervals."""
    values, clock = context.hyperparameters[0], context.clock[0]
    if clock.rows < clock.next_update:
        return
    age = clock.rows - clock.era
    clock.next_update = clock.rows + min(1 + age // 4, UPDATE_INTERVAL)
    # A new scaling changes every prediction, and without labels nothing would correct that.
    if values.always_rescales or clock.rows < SETTLED or not drift.labels_have_stopped(clock):
        rescale(context.scaler, values.sparse)
    pause_for(context, RESCALED)
    if clock.rows >= clock.next_recode and values.keeps_rows:
        clock.next_recode = clock.rows + min(age // 3, RECODE_INTERVAL)
        pause_for(context, RECODED)
