"""MPART's compiled loop."""

from learners import runs
from learners.kernels.arrays import Array, Record
from learners.kernels.compiler import entry, kernel, pinned
from learners.mpart import anchors, art, graph, inference, scaling
from learners.mpart.state import (
    FEW_CLASSES,
    LABELS,
    LASTING,
    NO_NODE,
    PENDING,
    RECENT,
    WINS,
    Boxes,
    Graph,
    State,
)
from learners.queries.sampler import CANDIDATE, NOT_PENDING, offer, settle
from learners.rows import EVENT, LABEL, PREDICT, RETRACT, UNLABELLED, Rows

LASTING_HALF_LIFE = 2000  # labels
RECENT_HALF_LIFE = 20
WINS_HALF_LIFE = 4000  # rows
AGEING_PERIOD = 256
REFRESH_COST = 256  # rows that pay for one refresh
MAX_OVERDRAFT = 32 * REFRESH_COST
TRACE = 0.01  # less than this is what remains of labels that were taken back
UNHEARD = 1e-20  # labels fainter than this are out of reach


@pinned
@entry
def run(state: State, rows: Rows, sampler: Array, start: int) -> tuple[int, bool]:
    """Handle rows from `start`. Returns where it stopped, and whether that is for lack of room."""
    model, scaler, boxes, net = state.scalars[0], state.scaler, state.boxes, state.graph
    point = scaler.scratch
    for i in range(start, len(rows.ops)):
        op, target = rows.ops[i], rows.targets[i]
        if op != PREDICT:
            scaling.observe(scaler, boxes, rows.X[i])
        scaling.transform(scaler, model, boxes.weight, rows.X[i])
        winner, active = art.match(boxes, model, point)

        if op == RETRACT:
            runs.note_retraction(rows.runs)
            _retract(boxes, net, model, winner, target, point)
            continue
        suspect = target != UNLABELLED and runs.is_suspect(rows.runs, target)
        if model.labelled and (op in (EVENT, PREDICT) or target != UNLABELLED):
            nearest = art.nearest(boxes, model) if winner == NO_NODE else winner
            _consult(boxes, net, model, nearest, point)
            if target == UNLABELLED:
                inference.vote(net, model, rows.proba[i])
            elif suspect and runs.doubts(rows.runs, inference.lasting_share(net, model, target)):
                vacate(net, settle(sampler[0], rows.keys[i]) if op == LABEL else NOT_PENDING)
                continue
            else:
                inference.judge(net, model, target, 1)
                if winner == NO_NODE:
                    graph.doubt(net, model, nearest, target)
        if op == PREDICT:
            continue

        if op == LABEL:
            asked_at = vacate(net, settle(sampler[0], rows.keys[i]))
            winner = winner if asked_at == NO_NODE else asked_at
        if target != UNLABELLED and winner != NO_NODE and _is_taken(net, model, winner, target):
            winner = NO_NODE
        distance = 0.0
        if op == EVENT:
            distance = art.distance_to_known(boxes, model, net.labelled, net.awaited)
        if op != LABEL or winner == NO_NODE:
            winner = _cluster(boxes, net, model, point, winner, active)
        if target != UNLABELLED:
            anchors.move(boxes, net, model, winner, point)
            _teach(net, model, winner, target, rows.weights[i])
        graph.update(net, model, winner)

        news = target != UNLABELLED
        if op == EVENT:
            score = inference.score(net.messages[model.layers, winner], model, distance)
            hold, index = offer(sampler[0], rows.keys[i], score, rows.queries)
            if hold:
                net.pending[-1] = winner
            if index != NOT_PENDING:
                _await_answer(net, index)
                news = True
        _keep_house(net, model, op != LABEL, news)
        if model.nodes == len(boxes.size) and (model.warming or model.nodes < model.max_nodes):
            return i + 1, True
    return len(rows.ops), False


@entry
def absorb(state: State, rows: Array, messages: Array, homes: Array) -> None:
    """Cluster the warm-up's rows, each bringing its own message, and note where each one went."""
    model, scaler, boxes, net = state.scalars[0], state.scaler, state.boxes, state.graph
    point = scaler.scratch
    for i in range(len(rows)):
        scaling.transform(scaler, model, boxes.weight, rows[i])
        winner, active = art.match(boxes, model, point)
        home = homes[i] = _cluster(boxes, net, model, point, winner, active)
        if inference.total(messages[i], model, LASTING) > 0:
            anchors.move(boxes, net, model, home, point)
        net.messages[0, home, WINS] -= 1  # its message holds this win
        for column in range(LABELS + 2 * model.classes):
            net.messages[0, home, column] += messages[i, column]
        net.awaited[home] = net.messages[0, home, PENDING]
        if inference.total(messages[i], model, LASTING) > 0:
            _mark_labelled(net, model, home)
    graph.refresh(net, model)
    model.births_at_ageing = model.births


@entry
def vacate(net: Graph, index: int) -> int:
    """Forget the query at `index`, or the CANDIDATE. Returns its node, or NO_NODE."""
    if index == NOT_PENDING:
        return NO_NODE
    place = -1 if index == CANDIDATE else index
    node = int(net.pending[place])
    net.pending[place] = NO_NODE
    if node != NO_NODE and index != CANDIDATE:
        _count_queries(net, node, -1)
    return node


@kernel
def _consult(boxes: Boxes, net: Graph, model: Record, nearest: int, point: Array) -> None:
    """Listen at the winner or the nearest node, else at the nearest one with a label."""
    inference.listen(net, model, nearest)
    if model.classes > FEW_CLASSES:
        anchors.listen(boxes, net, model, point)
    heard = net.scratch
    if inference.total(heard[0], model, LASTING) < UNHEARD:
        node = art.nearest_labelled(boxes, model, net.labelled)
        for column in range(LABELS + 2 * model.classes):
            heard[0, column] = heard[1, column] = net.messages[0, node, column]


@kernel
def _is_taken(net: Graph, model: Record, node: int, target: int) -> bool:
    """With many classes, a label that finds only other classes at a node starts its own."""
    if model.classes <= FEW_CLASSES or model.warming or not net.labelled[node]:
        return False
    return bool(net.messages[0, node, LABELS + 2 * target + LASTING] == 0)


@kernel
def _cluster(
    boxes: Boxes, net: Graph, model: Record, point: Array, winner: int, active: int
) -> int:
    if winner == NO_NODE:
        winner = graph.claim(net, model)
        art.place(boxes, winner, point)
    else:
        art.stretch(boxes, winner, point)
        for k in range(active):
            other = int(boxes.scratch.active[k])
            if other != winner:
                graph.link(net, winner, other)
    net.messages[0, winner, WINS] += 1
    return winner


@kernel
def _teach(net: Graph, model: Record, node: int, target: int, weight: float) -> None:
    model.classes = max(model.classes, target + 1)
    model.label_weight[LASTING] *= 2 ** (1 / LASTING_HALF_LIFE)
    model.label_weight[RECENT] *= 2 ** (1 / RECENT_HALF_LIFE)
    for count in range(2):
        net.messages[0, node, LABELS + 2 * target + count] += weight * model.label_weight[count]
    _mark_labelled(net, model, node)


@kernel
def _retract(
    boxes: Boxes, net: Graph, model: Record, winner: int, target: int, point: Array
) -> None:
    """Take a label from the nearest node that has it. A trace stays, so that no total is zero."""
    node, column = NO_NODE, LABELS + 2 * target
    for other in range(model.nodes):
        if net.messages[0, other, column + LASTING] > TRACE:
            nearer = node == NO_NODE or boxes.scratch.grown[other] < boxes.scratch.grown[node]
            node = other if nearer else node
    if winner != NO_NODE and net.messages[0, winner, column + LASTING] > TRACE:
        node = winner
    if node == NO_NODE:
        return
    counts = net.messages[0, node, column:]
    for count in range(2):
        counts[count] = max(counts[count] - model.label_weight[count], graph.FAINTEST)
    graph.update(net, model, node)
    _consult(boxes, net, model, node, point)
    inference.judge(net, model, target, -1)


@kernel
def _mark_labelled(net: Graph, model: Record, node: int) -> None:
    model.labelled += not net.labelled[node]
    net.labelled[node] = True


@kernel
def _await_answer(net: Graph, index: int) -> None:
    vacate(net, index)
    node = net.pending[index] = net.pending[-1]
    net.pending[-1] = NO_NODE
    _count_queries(net, node, 1)


@kernel
def _count_queries(net: Graph, node: int, change: int) -> None:
    net.awaited[node] += change
    net.messages[0, node, PENDING] = net.awaited[node]


@kernel
def _keep_house(net: Graph, model: Record, new_row: bool, news: bool) -> None:
    """Age the graph, and refresh it: at once on `news` of a label or query, while they are rare."""
    model.since_ageing += new_row and not model.warming
    model.since_refresh += 1
    if model.since_ageing == AGEING_PERIOD:
        graph.age(net, model, 0.5 ** (AGEING_PERIOD / WINS_HALF_LIFE))
        born = model.births - model.births_at_ageing
        if born > AGEING_PERIOD // 2 and model.self_tuning:  # the rows have spread out
            model.radius = min(model.radius * 1.1, scaling.MAX_RADIUS)
        model.since_ageing, model.births_at_ageing = 0, model.births
    model.overdraft = max(model.overdraft - 1, 0)
    if (news and model.overdraft < MAX_OVERDRAFT) or model.since_refresh >= graph.MAX_STALE:
        graph.refresh(net, model)
        model.overdraft += REFRESH_COST
