"""What a node's messages say: the class probabilities, and how much a label there would help.

There are four views of the classes: lasting or recent labels, heard through all layers or one.
With many classes, the `anchors` give a fifth.
"""

import math

from learners.kernels.arrays import Array, Record
from learners.kernels.compiler import kernel
from learners.mpart.graph import gather
from learners.mpart.state import FEW_CLASSES, LABELS, LASTING, PENDING, RECENT, VIEWS, WINS, Graph

FAINT = 0.01  # recent labels
LOSS_MEMORY = 0.99
PATIENCE = 0.3  # with many classes, most queries are surprises, and a few say little of a view
NOVELTY_GAIN = 10  # k_e
NOVELTY_SHARE = 0.9  # tau
USUAL_SPAN = 100  # events


@kernel
def listen(graph: Graph, model: Record, node: int) -> None:
    """Fill `graph.scratch` with the node's message after all layers, and after one."""
    if model.layers == 0:
        for column in range(LABELS + 2 * model.classes):
            graph.scratch[0, column] = graph.scratch[1, column] = graph.messages[0, node, column]
    else:
        for depth in range(2):
            gather(graph, model, node, 0 if depth else model.layers - 1, graph.scratch[depth])


@kernel
def total(message: Array, model: Record, count: int) -> float:
    labels = 0.0
    for label in range(model.classes):
        labels += message[LABELS + 2 * label + count]
    return labels


@kernel
def _views(model: Record) -> int:
    return VIEWS if model.classes > FEW_CLASSES else VIEWS - 1


@kernel
def _view(graph: Graph, model: Record, view: int) -> tuple[int, int, float]:
    """A view's depth, its count and its total. One that hears no label looks further."""
    depth, count = view // 2, view % 2
    labels = total(graph.scratch[depth], model, count)
    if labels > 0:
        return depth, count, labels
    return 0, count, total(graph.scratch[0], model, count)


@kernel
def vote(graph: Graph, model: Record, proba: Array) -> None:
    """Mix the views' class shares by the trust that each has earned.

    Where recent labels are faint, their view falls back on the lasting ones. Otherwise any
    neighbour's later label would drown a rare class's.
    """
    for view in range(_views(model)):
        depth, count, labels = _view(graph, model, view)
        heard, faint = graph.scratch[depth], FAINT * model.label_weight[RECENT] * (count == RECENT)
        weight = model.trust[view] / (labels + faint)
        fallback = weight * faint / total(heard, model, LASTING)
        for label in range(model.classes):
            counts = heard[LABELS + 2 * label :]
            proba[label] += weight * counts[count] + fallback * counts[LASTING]


@kernel
def lasting_share(graph: Graph, model: Record, label: int) -> float:
    """Of a class, among the lasting labels that are heard through all layers."""
    heard = graph.scratch[0]
    return float(heard[LABELS + 2 * label + LASTING] / total(heard, model, LASTING))


@kernel
def judge(graph: Graph, model: Record, target: int, sign: int) -> None:
    """Charge each view its Brier loss on a label; trust is the softmax of minus recent loss."""
    least, views = math.inf, _views(model)
    for view in range(views):
        depth, count, labels = _view(graph, model, view)
        loss = 0.0
        for label in range(model.classes):
            share = graph.scratch[depth, LABELS + 2 * label + count] / labels
            loss += (share - (label == target)) ** 2
        model.loss[view] = LOSS_MEMORY * model.loss[view] + sign * loss
        least = min(least, model.loss[view])
    if views < VIEWS:
        model.loss[views] = least  # so that it starts level with the best
    trusted, haste = 0.0, 1.0 if views < VIEWS else PATIENCE
    for view in range(views):
        model.trust[view] = math.exp(haste * (least - model.loss[view]))
        trusted += model.trust[view]
    for view in range(views):
        model.trust[view] /= trusted


@kernel
def score(message: Array, model: Record, distance: float) -> float:
    """How much a label would help here: density * (tau * novelty + (1 - tau) * confusion).

    With Q recent labels, P open queries and d wins in the message, r the `distance` to the nearest
    node that has a label or awaits one, and primes for running means:

        density   = tanh(d / d')
        novelty   = (1 - tanh(k_e (Q + P))) * 3r / (r + 2r')
        confusion = entropy(class shares) / log(classes) * Q / (Q + P)
    """
    model.usual_density += (message[WINS] - model.usual_density) / USUAL_SPAN
    model.usual_distance += (distance - model.usual_distance) / USUAL_SPAN
    counted = total(message, model, RECENT)
    labels, pending = counted / model.label_weight[RECENT], message[PENDING]
    novelty = 1 - math.tanh(NOVELTY_GAIN * (labels + pending))
    novelty *= 3 * distance / (distance + 2 * model.usual_distance + 1e-9)
    confusion = 0.0
    if counted > 0 and model.classes > 1:
        for label in range(model.classes):
            share = message[LABELS + 2 * label + RECENT] / counted
            if share > 0:
                confusion -= share * math.log(share)
        confusion *= labels / (labels + pending) / math.log(model.classes)
    density = math.tanh(message[WINS] / model.usual_density)
    return float(density * (NOVELTY_SHARE * novelty + (1 - NOVELTY_SHARE) * confusion))
