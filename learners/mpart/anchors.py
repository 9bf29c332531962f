"""With many classes, a box holds several, so labels are also heard by plain distance.

A labelled node has an anchor: the mean of its labelled rows, drawn a little towards the middle of
its box, where the unlabelled rows are.
"""

import numpy as np

from learners.kernels.arrays import Array, Record
from learners.kernels.compiler import kernel
from learners.kernels.vectors import add_scaled, clear
from learners.mpart.inference import total
from learners.mpart.state import BY_DISTANCE, LABELS, LASTING, Boxes, Graph

PULL = np.float32(0.25)  # towards the middle
REACH = 2.0  # times the least squared distance
FALL = 6  # the power of the squared distance by which a voice falls


@kernel
def move(boxes: Boxes, graph: Graph, model: Record, node: int, point: Array) -> None:
    """Take in a row, before its label is counted."""
    labels = total(graph.messages[0, node], model, LASTING) / model.label_weight[LASTING]
    for feature in range(len(point)):
        before = boxes.anchor[feature, node] if labels else point[feature]
        boxes.anchor[feature, node] = before + (point[feature] - before) / (1 + labels)


@kernel
def listen(boxes: Boxes, graph: Graph, model: Record, point: Array) -> None:
    """Fill `graph.scratch[BY_DISTANCE]` with the class shares of the nearest anchors."""
    distances, heard = boxes.scratch.distance, graph.scratch[BY_DISTANCE]
    width = LABELS + 2 * model.classes
    clear(distances, model.nodes)
    for feature in range(len(point)):
        x, weight, anchor = point[feature], boxes.weight[feature], boxes.anchor[feature]
        lo, hi = boxes.lo[feature], boxes.hi[feature]
        for node in range(model.nodes):
            middle = np.float32(0.5) * lo[node] + np.float32(0.5) * hi[node]
            gap = weight * (anchor[node] + PULL * (middle - anchor[node]) - x)
            distances[node] += gap * gap
    least = np.inf
    for node in range(model.nodes):
        least = min(least, distances[node]) if graph.labelled[node] else least
    clear(heard, width)
    for node in range(model.nodes):
        if graph.labelled[node] and distances[node] <= REACH * least < np.inf:
            own, nearness = graph.messages[0, node], (least + 1e-12) / (distances[node] + 1e-12)
            add_scaled(heard, nearness**FALL / total(own, model, LASTING), own, width)
