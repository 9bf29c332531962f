"""The compiled loop over a call's rows."""

from learners.compiled import Array, Floats
from learners.gate import offer, settle
from learners.parsnet import neighbours, online, queries
from learners.parsnet.arithmetic import clear, copy, inlined_kernel, kernel
from learners.parsnet.evolution import add_class
from learners.parsnet.standardise import measure, rescale
from learners.parsnet.state import BATCH_ROWS, Scratch, State
from learners.rows import EVENT, LABEL, PREDICT, UNLABELLED, Rows

# What the loop stops for, because it cannot allocate.
ROOM, BATCH, BASIS = 1, 2, 4

RECODE_INTERVAL = 1024
PLENTY = 4  # with a label in every so many rows, unlabelled rows are not worth a place


@kernel
def run(state: State, scratch: Scratch, rows: Rows, gate: Array, start: int) -> int:
    """Handle rows from `start` until one leaves a chore on the clock. Returns the next row."""
    recipe, clock, size = state.recipe[0], state.clock[0], state.net.tally[0]
    for i in range(start, len(rows.ops)):
        op, row, label = rows.ops[i], rows.X[i], rows.targets[i]
        if op == LABEL:
            queries.vacate(state.notes, settle(gate[0], rows.keys[i]))
        if label == size.classes:
            add_class(state.net, recipe, state.dice)
        # A late label's row is new too, if there have been more labels than rows.
        new = op != PREDICT and (op != LABEL or clock.labels >= clock.rows)
        answers = op == EVENT or op == PREDICT  # noqa: SIM109
        teaches = label != UNLABELLED and not recipe.published
        stores = recipe.keeps_rows and (teaches or (new and _wants_unlabelled(state)))

        distance = online.locate(state, scratch, row) if answers or teaches or stores else 0.0
        if (answers or teaches) and size.classes:
            online.consult(state, scratch)
        if answers:
            copy(scratch.proba, rows.proba[i], size.classes)
        if op == PREDICT:
            continue
        if op == EVENT:
            _offer(state, scratch, rows, gate, i)

        if new:
            clock.rows += 1
            measure(state.scaler, recipe, row)
        if stores:
            online.store(state, scratch, row, label, distance)
            if state.memory.tally[0].size == len(state.memory.rows) < recipe.stored_rows:
                clock.chore |= ROOM
        if teaches:
            online.learn_label(state, scratch, label)
        if label != UNLABELLED:
            clock.label_gap += (clock.rows - clock.last_label - clock.label_gap) / 32
            clock.labels, clock.last_label = clock.labels + 1, clock.rows

        if recipe.published:
            _collect(state, row, label, new)
        else:
            _keep_time(state, scratch, row, label, new)
        if clock.chore:
            return i + 1
    return len(rows.ops)


@inlined_kernel
def _wants_unlabelled(state: State) -> bool:
    clock = state.clock[0]
    scarce = max(clock.label_gap, (clock.rows - clock.last_label) / 8) > PLENTY
    return state.recipe[0].spreads and (scarce or clock.labels == 0)  # type: ignore[no-any-return]


@inlined_kernel
def _offer(state: State, scratch: Scratch, rows: Rows, gate: Array, i: int) -> None:
    classes, code = state.net.tally[0].classes, scratch.search.code[0]
    region = queries.region_of(code[: len(state.graph.codes) - 1], scratch.proba, classes)
    score = queries.usefulness(state.notes, region, scratch.proba, classes)
    hold, seat = offer(gate[0], rows.keys[i], score, rows.queries)
    if hold:
        state.notes.regions[queries.CANDIDATE_SEAT] = region
    if seat >= 0:
        queries.occupy(state.notes, seat)


@inlined_kernel
def _post(state: State, row: Floats, label: int, new: bool) -> None:
    clock = state.clock[0]
    copy(row, state.inbox.rows[clock.waiting], len(row))
    arrival = state.inbox.arrivals[clock.waiting]
    arrival.label, arrival.late = label, not new
    clock.waiting += 1


@inlined_kernel
def _collect(state: State, row: Floats, label: int, new: bool) -> None:
    """Add to the paper's batch. The first is learned in pieces, and late labels bring one on."""
    recipe, clock = state.recipe[0], state.clock[0]
    _post(state, row, label, new)
    ended = new and clock.rows % recipe.interval == 0
    early = clock.rows < recipe.interval and clock.waiting > clock.rows // 8
    flooded = clock.waiting > 2 * recipe.interval
    if ended or early or flooded or not recipe.keeps_rows:
        clock.chore |= BATCH
    elif clock.waiting == len(state.inbox.rows):
        clock.chore |= ROOM


@inlined_kernel
def _keep_time(state: State, scratch: Scratch, row: Floats, label: int, new: bool) -> None:
    """Do whatever the default schedule has due after this row."""
    recipe, clock = state.recipe[0], state.clock[0]
    while clock.credit >= BATCH_ROWS:
        online.rehearse(state, scratch)
    if not new:
        return
    if clock.next_digest - clock.rows < (BATCH_ROWS if recipe.keeps_rows else 1):
        _post(state, row, label, new)
    if clock.rows >= clock.next_digest:
        rescale(state.scaler, recipe)
        online.digest(state, scratch)
        for i in range(clock.waiting):
            clear(state.inbox.rows[i], len(row))
        clock.waiting = 0
        clock.next_digest = clock.rows + min(1 + clock.rows // 4, recipe.interval)
        if clock.rows >= clock.next_recode and recipe.keeps_rows:
            clock.next_recode = clock.rows + min(clock.rows // 4, RECODE_INTERVAL)
            if len(state.basis):
                clock.chore |= BASIS
            else:
                online.recode(state, scratch)
    if clock.rows % recipe.sweep_interval == 0 and _wants_unlabelled(state):
        neighbours.spread(state.graph, recipe, scratch.search, state.net.tally[0].classes)
