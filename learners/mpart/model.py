"""The MPART learner."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from learners.base import Learner
from learners.compiled import Array, Record
from learners.gate import MAX_PENDING
from learners.inputs import Label
from learners.mpart import loop, scaling
from learners.mpart.state import (
    LABELS,
    MAX_EDGES,
    NO_NODE,
    SCALARS,
    VIEWS,
    WINS,
    Scaler,
    State,
    enlarged,
    flatten,
    make_boxes,
    make_graph,
    unflatten,
)
from learners.rows import Rows
from learners.spread import WIDE

WARM_UP = 500  # distinct rows
FIRST_ROOM = 4


class NodeGraph(NamedTuple):
    centres: Array
    """float32[nodes, D], in the rows' own units; encoded or projected if the rows are."""
    wins: Array
    classes: list[Label | None]
    """Each node's likeliest class after message passing, or None if no label reaches it."""
    edges: Array
    """int[edges, 2]: each pair of nodes once."""
    weights: Array


@dataclass(kw_only=True, eq=False)
class MPART(Learner):
    """Clusters rows into linked nodes, and spreads the few labels along the links.

    >>> model = MPART().partial_fit([[0.0], [0.1], [5.0], [5.2]], ["low", None, None, "high"])
    >>> model.predict([[0.3], [4.0]]).tolist()
    ['low', 'high']
    """

    layers: int = 3
    """How many edges a label travels along."""
    max_nodes: int = 1000
    vigilance: float | None = None
    """Fuzzy ART's rho, on scaled features. None derives it from the warm-up's rows."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.layers <= 8:
            raise ValueError(f"layers is {self.layers}; it must be from 0 to 8")
        if not 8 <= self.max_nodes <= 32_000:
            raise ValueError(f"max_nodes is {self.max_nodes}; it must be from 8 to 32,000")
        if self.vigilance is not None and not 0 < self.vigilance < 1:
            raise ValueError(f"vigilance is {self.vigilance}; it must lie between 0 and 1")

    @property
    def max_pending(self) -> int:
        # With the candidate and the labelled half, this still leaves a node to evict.
        return min(MAX_PENDING, self.max_nodes // 2 - 2)

    def graph(self) -> NodeGraph:
        """The nodes and their weighted edges, to draw."""
        if not self._started:
            return NodeGraph(np.zeros((0, 0)), np.zeros(0), [], np.zeros((0, 2), int), np.zeros(0))
        _, _, boxes, net = self._state
        n = self._scalars["nodes"]
        wins = net.messages[0, :n, WINS].copy()
        names = list(self._classes)
        heard = net.messages[-1, :n, LABELS::2]
        node, edge = np.nonzero(np.arange(MAX_EDGES) < net.degree[:n, None])
        other = net.neighbours[node, edge]
        once = node < other
        return NodeGraph(
            centres=(boxes.lo[:, :n] / 2 + boxes.hi[:, :n] / 2).T,
            wins=wins,
            classes=[names[counts.argmax()] if counts.any() else None for counts in heard],
            edges=np.column_stack([node, other])[once],
            weights=(net.together[node, edge] / (wins[node] + wins[other]))[once],
        )

    @property
    def _scalars(self) -> Record:
        return self._state.scalars[0]

    def _start(self, n_features: int) -> None:
        scalars = np.zeros(1, SCALARS)
        scalars["max_nodes"], scalars["layers"], scalars["warming"] = self.max_nodes, self.layers, 1
        scalars["label_weight"], scalars["trust"] = 1, 1 / VIEWS
        scalars["self_tuning"] = self.vigilance is None
        scale, weight, point = np.zeros((3, n_features), np.float32)
        centre = np.full(n_features, np.nan, np.float32)
        no_axes = np.zeros((0, 0), np.float32)
        seats = np.full(self.max_pending + 1, NO_NODE, np.int64)
        self._state = State(
            scalars,
            Scaler(centre, scale, np.zeros(n_features, np.int32), no_axes, point),
            make_boxes(weight, FIRST_ROOM),
            make_graph(seats, self.layers, FIRST_ROOM, 0),
        )

    def _make_room(self, n_classes: int) -> None:
        self._state = enlarged(self._state, len(self._state.boxes.size), n_classes)

    def _run(self, rows: Rows, gate: Array) -> None:
        done, full = 0, True
        while full:
            done, full = loop.run(self._state, rows, gate, done)
            if full:
                self._grow()

    def _grow(self) -> None:
        """Make room for more nodes. In warm-up, each node is one distinct row: rescale on them."""
        _, scaler, boxes, _ = self._state
        room, limit = len(boxes.size), self.max_nodes
        if self._scalars["warming"]:
            scaling.calibrate(scaler, boxes.lo)
            boxes.weight[:] = scaler.scale / len(scaler.scale)
            limit = min(limit, WARM_UP)
        if room < limit:
            self._state = enlarged(self._state, min(2 * room, limit), len(self._classes))
        else:
            self._end_warm_up()

    def _end_warm_up(self) -> None:
        """Choose the vigilance, then cluster the warm-up's rows afresh and let go of them."""
        scalars, scaler, boxes, old = self._state
        model, rows = self._scalars, np.ascontiguousarray(boxes.lo.T)
        points, weight = boxes.lo, boxes.weight
        if len(weight) > WIDE:
            scaler, points, weight = scaling.narrow(scaler, points, self._seed)
        radius = 1 - self.vigilance if self.vigilance else scaling.choose_radius(points, weight)
        model["radius"], model["grid"] = radius, 0 if self.keep_rows else radius
        model["warming"] = model["nodes"] = model["labelled"] = 0

        room = min(len(rows) + 1, self.max_nodes)
        net = make_graph(old.seats, self.layers, room, len(self._classes))
        self._state = State(scalars, scaler, make_boxes(weight, room), net)
        homes = np.zeros(len(rows), np.int32)
        loop.absorb(self._state, rows, old.messages[0], homes)
        net.seats[net.seats != NO_NODE] = homes[net.seats[net.seats != NO_NODE]]

    def _release(self, seat: int) -> None:
        loop.vacate(self._state.graph, seat)

    def _dump(self) -> dict[str, Array]:
        return flatten(self._state)

    def _restore(self, arrays: dict[str, Array]) -> None:
        self._state = unflatten(arrays)

    def _describe(self) -> dict[str, float]:
        if not self._started:
            return {"nodes": 0, "edges": 0, "labelled_nodes": 0}
        return {
            "nodes": int(self._scalars["nodes"]),
            "edges": int(self._state.graph.degree.sum()) // 2,
            "labelled_nodes": int(self._scalars["labelled"]),
        }
