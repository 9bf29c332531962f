"""What a node's messages say: the class probabilities, and how much a label there would help."""

import math

from learners.compiled import Array, Record
from learners.mpart.graph import gather
from learners.mpart.state import LABELS, PENDING, RECENT, LASTING, VIEWS, WINS, Graph, inner


@inner
def listen(graph: Graph, model: Record, node: int) -> None:
    """Fill `graph.heard` with the node's message after all layers, and after one."""
    if model.layers == 0:
        for column in range(LABELS + 2 * model.classes):
            graph.heard[0, column] = graph.heard[1, column] = graph.messages[0, node, column]
    else:
        for depth in range(2):
            gather(graph, model, node, 0 if depth else model.layers - 1, graph.heard[depth])


@inner
def total(message: Array, model: Record, count: int) -> float:
    labels = 0.0
    for label in range(model.classes):
        labels += message[LABELS + 2 * label + count]
    return labels


@inner
def _view(graph: Graph, model: Record, view: int) -> tuple[int, int, float]:
    """A view's row in `heard`, its count and its total. One that hears no label looks further."""
    depth, count = view // 2, view % 2
    labels = total(graph.heard[depth], model, count)
    if labels > 0:
        return depth, count, labels
    return 0, count, total(graph.heard[0], model, count)


@inner
def vote(graph: Graph, model: Record, proba: Array) -> None:
    """Mix the views' class shares by the trust that each has earned."""
    for view in range(VIEWS):
        depth, count, labels = _view(graph, model, view)
        weight = model.trust[view] / labels
        for label in range(model.classes):
            proba[label] += weight * graph.heard[depth, LABELS + 2 * label + count]


@inner
def judge(graph: Graph, model: Record, target: int) -> None:
    """Charge each view its Brier loss on a label; trust is the softmax of minus recent loss."""
    least = math.inf
    for view in range(VIEWS):
        depth, count, labels = _view(graph, model, view)
        loss = 0.0
        for label in range(model.classes):
            share = graph.heard[depth, LABELS + 2 * label + count] / labels
            loss += (share - (label == target)) ** 2
        model.loss[view] = model.tune[1] * model.loss[view] + loss
        least = min(least, model.loss[view])
    trusted = 0.0
    for view in range(VIEWS):
        model.trust[view] = math.exp(model.tune[2]*(least - model.loss[view])) * (model.tune[12] if view>=2 else 1)* (model.tune[13] if view%2 else 1)
        trusted += model.trust[view]
    for view in range(VIEWS):
        model.trust[view] /= trusted


@inner
def score(message: Array, model: Record, far: float) -> float:
    count = RECENT if model.tune[3] else LASTING
    counted = total(message, model, count)
    labels, pending = counted / model.label_weight[count], message[PENDING]
    novelty = 1 - math.tanh(model.tune[4] * (labels + pending))
    if model.tune[14] > 0:
        novelty = 1/(1+ model.tune[14]*(labels+pending)/message[WINS])
    if model.tune[15] > 0:
        novelty *= far**model.tune[15]
    confusion = 0.0
    if counted > 0 and model.classes > 1:
        for label in range(model.classes):
            share = message[LABELS + 2 * label + count] / counted
            if share > 0:
                confusion -= share * math.log(share)
        confusion *= labels / (labels + pending) / math.log(model.classes)
    return math.tanh(model.tune[5] * message[WINS]) * (model.tune[6] * novelty + (1 - model.tune[6]) * confusion)
