"""The compiled loop over a call's rows, and the clock that says what is due after each."""

from learners.compiled import Array, Floats, pinned
from learners.gate import offer, settle
from learners.parsnet import blend, clusters, drift, heads, neighbours, queries
from learners.parsnet.arithmetic import copy, entry, inlined_kernel
from learners.parsnet.evolution import add_class, add_units
from learners.parsnet.replay import rehearse
from learners.parsnet.standardise import hasten, measure, standardise
from learners.parsnet.state import BATCH_ROWS, Scratch, State
from learners.rows import EVENT, LABEL, PREDICT, UNLABELLED, Rows

# The chores for which the loop stops: they allocate, or are too rare to be compiled into it.
ROOM, BATCH, DIGEST, RECODE, SWEEP = 1, 2, 4, 8, 16

RECODE_INTERVAL = 1024
SWEEP_INTERVAL = 48
PLENTY = 3  # labels are plentiful with one in every so many rows
AUDITED = 1000  # after this many plentiful labels, every second one judges the heads
MOST_PERSISTENCE = 0.3  # where labels repeat more, the clusters' record cannot be believed


@pinned
@entry
def run(state: State, scratch: Scratch, rows: Rows, gate: Array, start: int) -> int:
    """Handle rows from `start` until one leaves a chore on the clock. Returns the next row."""
    recipe, clock, size = state.recipe[0], state.clock[0], state.net.tally[0]
    if size.units < recipe.least_units:
        add_units(state.net, recipe, state.dice, recipe.least_units - size.units)
    for i in range(start, len(rows.ops)):
        op, row, label, key = rows.ops[i], rows.X[i], rows.targets[i], rows.keys[i]
        if label == size.classes:
            add_class(state.net, recipe, state.dice)
        recalled = False
        if op == LABEL:
            seat = settle(gate[0], key)
            if seat >= 0:
                state.notes.occupied[seat] = False
            recalled = blend.recall(state.blend, key, scratch.opinions, size.classes)

        # A late label's row is new too, if there have been more labels than rows.
        new = op != PREDICT and (op != LABEL or clock.labels >= clock.rows)
        answers = op in (EVENT, PREDICT)
        teaches = label != UNLABELLED and not recipe.published
        audits = teaches and (recalled or clock.labels < AUDITED or clock.labels % 2 == 0)
        audits |= teaches and _labels_are_scarce(state)
        consults = answers or (audits and not recalled)
        spreads = recipe.spreads and _labels_are_scarce(state)
        stores = recipe.keeps_rows and (teaches or (new and spreads))

        fit = heads.place(state, scratch, row) if answers or teaches or stores else 0.0
        neighbours.find(state.graph, scratch.search, consults or (stores and spreads))
        if consults and size.classes:
            heads.consult(state, scratch)
        if answers:
            copy(scratch.proba, rows.proba[i], size.classes)
        if op == PREDICT:
            continue
        if op == EVENT:
            _offer(state, scratch, rows, gate, i)

        if stores:
            heads.store(state, scratch, row, label)
            if state.memory.tally[0].size == len(state.memory.rows) < recipe.stored_rows:
                clock.chore |= ROOM
            if len(state.basis) and drift.fit_has_fallen(state.watch[0], fit):
                _begin_era(state)
        if new:
            _see(state, scratch, row, label)
        if audits:
            heads.audit(state, scratch, label, recalled)
        if teaches:
            heads.teach(state, scratch, label)
        if label != UNLABELLED:
            clock.labels += 1
            gap = clock.rows - clock.last_label
            clock.label_gap += (gap - clock.label_gap) / min(clock.labels, 100)
            clock.last_label = clock.rows

        if recipe.published:
            _keep_paper_time(state, row, label, new)
        else:
            _keep_time(state, scratch, row, label, new)
        if clock.chore:
            return i + 1
    return len(rows.ops)


@inlined_kernel
def _labels_are_scarce(state: State) -> bool:
    clock = state.clock[0]
    gap = max(clock.label_gap, (clock.rows - clock.last_label) / 16)
    return bool(gap > PLENTY or clock.labels == 0)


@inlined_kernel
def _offer(state: State, scratch: Scratch, rows: Rows, gate: Array, i: int) -> None:
    classes, notes = state.net.tally[0].classes, state.notes
    blend.file(state.blend, rows.keys[i], scratch.opinions, classes)
    signature = queries.sign(notes, scratch.search.code, scratch.work)
    crowd = queries.crowding(notes, signature, gate[0].seats if gate[0].pending else 0)
    score = queries.usefulness(scratch.proba, classes, crowd)
    hold, seat = offer(gate[0], rows.keys[i], score, rows.queries)
    if hold:
        notes.signatures[queries.CANDIDATE_SEAT] = signature
    if seat >= 0:
        queries.occupy(notes, seat)


@inlined_kernel
def _see(state: State, scratch: Scratch, row: Floats, label: int) -> None:
    """Count a new row, and let it move the scaling and the clusters."""
    recipe, clock = state.recipe[0], state.clock[0]
    clock.rows += 1
    measure(state.scaler, recipe, row)
    if label == UNLABELLED and recipe.uses_unlabelled and state.clusters.tally[0].trusted:
        may_lead = (
            drift.labels_have_stopped(clock)
            and drift.persistence(state.watch[0]) < MOST_PERSISTENCE
        )
        standardise(state.scaler, row, scratch.x[0])
        work = scratch.proba[: state.net.tally[0].classes]
        clusters.follow(state.clusters, scratch.x[0], may_lead, work)


@inlined_kernel
def _begin_era(state: State) -> None:
    """The inputs have changed wholesale: update as often as at the start, but discard nothing."""
    clock = state.clock[0]
    clock.era, clock.era_born = clock.rows, state.memory.tally[0].stored
    clock.next_digest = clock.next_recode = clock.rows + 2 * BATCH_ROWS
    hasten(state.scaler)
    neighbours.flatten_field(state.graph)
    blend.mute(state.blend, state.recipe[0], blend.NETWORK)


@inlined_kernel
def _keep_time(state: State, scratch: Scratch, row: Floats, label: int, new: bool) -> None:
    recipe, clock = state.recipe[0], state.clock[0]
    age = clock.rows - clock.era
    while clock.credit >= BATCH_ROWS:
        rehearse(state, scratch)
    if recipe.spreads and clock.rows >= clock.next_sweep and _labels_are_scarce(state):
        clock.next_sweep = clock.rows + min(8 + age // 64, SWEEP_INTERVAL)
        clock.chore |= SWEEP
    has_room = clock.waiting < BATCH_ROWS  # a new era puts off a digest whose rows have come
    if (
        new
        and has_room
        and clock.next_digest - clock.rows < (BATCH_ROWS if recipe.keeps_rows else 1)
    ):
        _post(state, row, label, new)
    if clock.rows >= clock.next_digest:
        clock.next_digest = clock.rows + min(1 + age // 4, recipe.interval)
        clock.chore |= DIGEST
        if clock.rows >= clock.next_recode and recipe.keeps_rows:
            clock.next_recode = clock.rows + min(age // 3, RECODE_INTERVAL)
            clock.chore |= RECODE


@inlined_kernel
def _keep_paper_time(state: State, row: Floats, label: int, new: bool) -> None:
    """A batch ends at each multiple of the interval, but the first is learned in pieces."""
    recipe, clock = state.recipe[0], state.clock[0]
    _post(state, row, label, new)
    ended = new and clock.rows % recipe.interval == 0
    early = clock.rows < recipe.interval and clock.waiting > clock.rows // 8
    flooded = clock.waiting > 2 * recipe.interval  # with late labels
    if ended or early or flooded or not recipe.keeps_rows:
        clock.chore |= BATCH
    elif clock.waiting == len(state.inbox.rows):
        clock.chore |= ROOM


@inlined_kernel
def _post(state: State, row: Floats, label: int, new: bool) -> None:
    clock = state.clock[0]
    copy(row, state.inbox.rows[clock.waiting], len(row))
    arrival = state.inbox.arrivals[clock.waiting]
    arrival.label, arrival.late = label, not new
    clock.waiting += 1
