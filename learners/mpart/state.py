"""MPART's state, as arrays that its kernels share. Node arrays have spare room past `nodes`."""

from typing import NamedTuple

import numpy as np

from learners.kernels.arrays import Array, zeros
from learners.storage.files import Arrays
from learners.storage.parts import Part, require, within

NO_NODE = -1
MAX_EDGES = 32

# A node's message: its wins, its unanswered queries, then two label counts for each class.
WINS, PENDING, LABELS = 0, 1, 2
LASTING, RECENT = 0, 1  # the two counts, which fade at different rates
VIEWS = 5  # each count, after all layers and after one; and the lasting one by distance
BY_DISTANCE = 2  # where that last is heard
FEW_CLASSES = 10  # up to which it is not

SCALARS = np.dtype(
    [
        ("max_nodes", "i8"),
        ("layers", "i8"),
        ("self_tuning", "i8"),  # whether the radius may grow
        ("warming", "i8"),
        ("nodes", "i8"),
        ("labelled", "i8"),  # nodes with a label
        ("classes", "i8"),
        ("radius", "f8"),  # 1 - vigilance
        ("grid", "f8"),  # the step that rows are rounded to, or 0
        ("since_refresh", "i8"),  # rows and labels
        ("overdraft", "i8"),  # rows' worth of time that refreshing has taken in advance
        ("since_ageing", "i8"),  # rows
        ("births", "i8"),
        ("births_at_ageing", "i8"),
        ("label_weight", "f8", (2,)),  # grows with each label, in place of fading the others
        ("usual_density", "f8"),
        ("usual_distance", "f8"),
        ("loss", "f8", (VIEWS,)),
        ("trust", "f8", (VIEWS,)),
    ]
)


class Matching(NamedTuple):
    grown: Array  # float32[N]: each box's size if it took in the current row
    active: Array  # int64[N]: the nodes that the current row activates
    distance: Array  # float32[N]: squared, from the current row to each anchor


class Boxes(NamedTuple):
    """Fuzzy ART's nodes. Feature-major, so that matching runs across nodes in vector registers."""

    lo: Array  # float32[D, N]
    hi: Array  # float32[D, N]
    anchor: Array  # float32[D, N]: the mean of a node's labelled rows, if it has any
    weight: Array  # float32[D]: what a unit of each feature adds to a distance
    size: Array  # float32[N]
    scratch: Matching


class Graph(NamedTuple):
    messages: Array  # float32[L + 1, N, 2 + 2C]: layer 0 is each node's own
    degree: Array  # int64[N]
    neighbours: Array  # int16[N, MAX_EDGES]
    together: Array  # float32[N, MAX_EDGES]: how often both ends were active
    labelled: Array  # bool[N]
    awaited: Array  # int32[N]: open queries
    birth: Array  # int64[N]: how many nodes were made before this one
    pending: Array  # int64[max_pending + 1]: the node of each open query; the candidate's is last
    scratch: Array  # float32[3, 2 + 2C]: what is heard after all layers, after one, and BY_DISTANCE


class Scaler(NamedTuple):
    centre: Array  # float32[D]: stands in for missing values; NaN until the feature has a value
    scale: Array  # float32[D]: 1 / spread; 0 while the feature has been constant
    evidence: Array  # int32[D]: how many values the scale rests on
    axes: Array  # float32[D, K] for wide rows after warm-up, else [0, 0]
    scratch: Array  # float32[K or D]: the current row, as the boxes see it


class _State(NamedTuple):
    scalars: Array  # SCALARS[1]
    scaler: Scaler
    boxes: Boxes
    graph: Graph


def _with_anchors(arrays: Arrays) -> Arrays:
    old, scalars = arrays["scalars"], np.zeros(1, SCALARS)
    for name in set(old.dtype.names or ()) - {"loss", "trust"}:
        scalars[name] = old[name]
    scalars["loss"] = np.append(old["loss"], old["loss"].min())
    scalars["trust"] = np.append(old["trust"], 0)
    anchors = arrays["boxes.lo"] / 2 + arrays["boxes.hi"] / 2
    return arrays | {"scalars": scalars, "boxes.anchor": anchors}


class State(_State, Part):
    migrations = (_with_anchors,)

    def check(self, classes: int) -> None:
        model, graph, room = self.scalars[0], self.graph, len(self.boxes.size)
        nodes = model["nodes"]
        is_full = room == model["max_nodes"] and not model["warming"]
        require(within(nodes, 0, room if is_full else room - 1), "the count of nodes")
        require(model["classes"] == classes, "the count of classes")
        require(model["labelled"] == graph.labelled[:nodes].sum(), "the count of labelled nodes")
        require(within(graph.pending, NO_NODE, nodes - 1), "an open query's node")
        require(within(graph.degree, 0, MAX_EDGES) and not graph.degree[nodes:].any(), "a degree")
        node, edge = np.nonzero(np.arange(MAX_EDGES) < graph.degree[:, None])
        other = graph.neighbours[node, edge].astype(np.int64)
        require(within(other, 0, nodes - 1) and np.all(node != other), "an edge")
        there, back = np.sort(node * room + other), np.sort(other * room + node)
        require(np.diff(there).all() and np.array_equal(there, back), "an edge's other end")


def make_scaler(features: int, axes: int) -> Scaler:
    return Scaler(
        centre=np.full(features, np.nan, np.float32),
        scale=np.zeros(features, np.float32),
        evidence=np.zeros(features, np.int32),
        axes=np.zeros((features if axes else 0, axes), np.float32),
        scratch=np.zeros(axes or features, np.float32),
    )


def make_boxes(weight: Array, room: int) -> Boxes:
    lo, hi, anchor = zeros((3, len(weight), room), np.float32)
    size, grown, distance = zeros((3, room), np.float32)
    return Boxes(lo, hi, anchor, weight, size, Matching(grown, np.zeros(room, np.int64), distance))


def make_graph(pending: Array, layers: int, room: int, classes: int) -> Graph:
    width = LABELS + 2 * classes
    return Graph(
        messages=np.zeros((layers + 1, room, width), np.float32),
        degree=np.zeros(room, np.int64),
        neighbours=np.zeros((room, MAX_EDGES), np.int16),
        together=np.zeros((room, MAX_EDGES), np.float32),
        labelled=np.zeros(room, np.bool_),
        awaited=np.zeros(room, np.int32),
        birth=np.zeros(room, np.int64),
        pending=pending,
        scratch=np.zeros((3, width), np.float32),
    )
