"""MPART's state, as arrays that its kernels share. Node arrays have spare room past `nodes`."""

from typing import NamedTuple

import numpy as np

from learners.compiled import Array, compiler, zeros

# These kernels allocate nothing, so they need not count references to each array at each call.
# Inner ones are called only from other kernels, and compile faster with no Python entry point.
inner = compiler(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
entry = compiler(_nrt=False, no_cfunc_wrapper=True)

NO_NODE = -1
MAX_EDGES = 32

# A node's message: its wins, its unanswered queries, then two label counts for each class.
WINS, PENDING, LABELS = 0, 1, 2
LASTING, RECENT = 0, 1  # the two counts, which fade at different rates
VIEWS = 4  # each count, after all layers and after one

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
        ("debt", "i8"),  # rows' worth of time that refreshing has taken in advance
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


class Boxes(NamedTuple):
    """Fuzzy ART's nodes. Feature-major, so that matching runs across nodes in vector registers."""

    lo: Array  # float32[D, N]
    hi: Array  # float32[D, N]
    weight: Array  # float32[D]: what a unit of each feature adds to a distance
    size: Array  # float32[N]
    grown: Array  # float32[N], scratch: each box's size if it took in the current row
    active: Array  # int64[N], scratch: the nodes that the current row activates


class Graph(NamedTuple):
    messages: Array  # float32[L + 1, N, 2 + 2C]: layer 0 is each node's own
    degree: Array  # int64[N]
    neighbours: Array  # int16[N, MAX_EDGES]
    together: Array  # float32[N, MAX_EDGES]: how often both ends were active
    labelled: Array  # bool[N]
    awaited: Array  # int32[N]: open queries
    birth: Array  # int64[N]: how many nodes were made before this one
    seats: Array  # int64[max_pending + 1]: the node of each open query; the candidate's is last
    heard: Array  # float32[2, 2 + 2C], scratch: a node's message after all layers and after one


class Scaler(NamedTuple):
    centre: Array  # float32[D]: stands in for missing values; NaN until the feature has a value
    scale: Array  # float32[D]: 1 / spread; 0 while the feature has been constant
    evidence: Array  # int32[D]: how many values the scale rests on
    axes: Array  # float32[D, K] for wide rows after warm-up, else [0, 0]
    point: Array  # float32[K or D], scratch: the current row, as the boxes see it


class State(NamedTuple):
    scalars: Array  # SCALARS[1]
    scaler: Scaler
    boxes: Boxes
    graph: Graph


SCRATCH = {"grown", "active", "heard", "point"}


def make_boxes(weight: Array, room: int) -> Boxes:
    lo, hi = zeros((2, len(weight), room), np.float32)
    size, grown = zeros((2, room), np.float32)
    return Boxes(lo, hi, weight, size, grown, np.zeros(room, np.int64))


def make_graph(seats: Array, layers: int, room: int, classes: int) -> Graph:
    width = LABELS + 2 * classes
    return Graph(
        messages=np.zeros((layers + 1, room, width), np.float32),
        degree=np.zeros(room, np.int64),
        neighbours=np.zeros((room, MAX_EDGES), np.int16),
        together=np.zeros((room, MAX_EDGES), np.float32),
        labelled=np.zeros(room, np.bool_),
        awaited=np.zeros(room, np.int32),
        birth=np.zeros(room, np.int64),
        seats=seats,
        heard=np.zeros((2, width), np.float32),
    )


def enlarged(state: State, room: int, classes: int) -> State:
    """The same state with room for more nodes or classes."""
    boxes = make_boxes(state.boxes.weight, room)
    graph = make_graph(state.graph.seats, len(state.graph.messages) - 1, room, classes)
    for old, new in zip((*state.boxes, *state.graph), (*boxes, *graph), strict=True):
        new[tuple(map(slice, old.shape))] = old
    return state._replace(boxes=boxes, graph=graph)


def flatten(state: State) -> dict[str, Array]:
    arrays = state.scaler._asdict() | state.boxes._asdict() | state.graph._asdict()
    return {"scalars": state.scalars} | {n: a for n, a in arrays.items() if n not in SCRATCH}


def unflatten(arrays: dict[str, Array]) -> State:
    layers, room, width = arrays["messages"].shape
    blank = (
        make_boxes(arrays["weight"], room)._asdict()
        | make_graph(arrays["seats"], layers - 1, 0, (width - LABELS) // 2)._asdict()
        | {"point": np.zeros_like(arrays["weight"])}
    )
    found = blank | arrays
    return State(
        arrays["scalars"].view(SCALARS),
        Scaler(*(found[name] for name in Scaler._fields)),
        Boxes(*(found[name] for name in Boxes._fields)),
        Graph(*(found[name] for name in Graph._fields)),
    )
