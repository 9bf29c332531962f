"""MPART's engine: it runs the compiled loop, makes room, and ends the warm-up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from learners.engine import Engine
from learners.features.spread import WIDE
from learners.kernels.arrays import Array, Record
from learners.mpart import loop, scaling
from learners.mpart.state import (
    FEW_CLASSES,
    LABELS,
    MAX_EDGES,
    NO_NODE,
    SCALARS,
    VIEWS,
    WINS,
    State,
    make_boxes,
    make_graph,
    make_scaler,
)
from learners.rows import Change, Choice, Rows, Shape
from learners.spelling import Label
from learners.storage.parts import Part, Stored, grown, require, within

WARM_UP = 500  # distinct rows
FIRST_ROOM = 4
CROWDED = 0.8  # of the radius, where many classes share the space
WIDEST_VIEW = 640  # features. Words have no few principal axes, so up to here all are kept


class NodeGraph(NamedTuple):
    centres: Array
    """float32[nodes, D], in the rows' own units; encoded or projected if the rows are."""
    wins: Array
    classes: list[Label | None]
    """Each node's likeliest class after message passing, or None if no label reaches it."""
    edges: Array
    """int[edges, 2]: each pair of nodes once."""
    weights: Array


class Spec(NamedTuple):
    shape: Shape
    seed: int
    layers: int
    max_nodes: int
    max_pending: int
    vigilance: float | None
    keep_rows: bool


class Nodes(Engine):
    widens = True

    def __init__(self, spec: Spec) -> None:
        self._spec, self._classes = spec, 0
        self.state = self._fresh(FIRST_ROOM, projects=False)

    def make_room(self, classes: int) -> None:
        self._classes = classes
        if classes == FEW_CLASSES + 1 and self._scalars["self_tuning"]:
            self._scalars["radius"] *= CROWDED
        self._enlarge(len(self.state.boxes.size))

    def reshape(self, shape: Shape) -> None:
        self._spec, (_, scaler, boxes, _) = self._spec._replace(shape=shape), self.state
        wider = grown(scaler, make_scaler(shape.features, scaler.axes.shape[1]))
        if len(scaler.axes):
            fresh = scaling.random_axes(shape.features, self._spec.seed).T
            wider.axes[len(scaler.axes) :] = fresh[len(scaler.axes) :]
        else:
            boxes = grown(boxes, make_boxes(np.zeros_like(wider.scratch), len(boxes.size)))
        self.state = self.state._replace(scaler=wider, boxes=boxes)

    def convert(self, change: Change) -> None:
        if change.feature is not None:
            scaling.convert(self.state.scaler, self.state.boxes, change.feature, change)

    def run(self, rows: Rows, sampler: Array) -> None:
        done, full = 0, True
        while full:
            done, full = loop.run(self.state, rows, sampler, done)
            if full:
                self._grow()

    def release(self, index: int) -> None:
        loop.vacate(self.state.graph, index)

    def recent_rows(self) -> Array:
        return super().recent_rows() if len(self.state.scaler.axes) else self._centres

    def forget_rows(self, chosen: Choice | None) -> None:
        """A box that is one point is a row, and so may an anchor be. They move to a grid."""
        boxes, nodes, radius = self.state.boxes, self._scalars["nodes"], self._scalars["radius"]
        lo, hi, anchor = (plane[:, :nodes] for plane in (boxes.lo, boxes.hi, boxes.anchor))
        if self._scalars["warming"]:
            radius = scaling.choose_radius(lo, boxes.weight) if nodes > 1 else 0
        if radius and not self._scalars["grid"]:
            points, varied = (lo == hi).all(0), boxes.weight > 0
            step = radius / (boxes.weight[varied, None] * len(varied))
            for plane, own in ((lo, points), (hi, points), (anchor, np.ones(nodes, bool))):
                cells = np.ix_(varied, own)
                plane[cells] = (np.floor(plane[cells] / step) + 0.5) * step

    def parts(self) -> dict[str, Part]:
        return {"mpart": self.state}

    def restore(self, stored: Stored, classes: int) -> None:
        spec, arrays, self._classes = self._spec, stored.arrays("mpart", State), classes
        room = len(arrays["boxes.size"])
        require(within(room, FIRST_ROOM, spec.max_nodes), "the room for nodes")
        self.state = stored.fill("mpart", self._fresh(room, len(arrays["scaler.axes"]) > 0))
        settings = self._scalars[["layers", "max_nodes"]].item()
        require(settings == (spec.layers, spec.max_nodes), "a setting")
        require(not (self._scalars["warming"] and len(self.state.scaler.axes)), "the axes")
        self.state.check(classes)

    def describe(self) -> dict[str, float]:
        return {
            "nodes": int(self._scalars["nodes"]),
            "edges": int(self.state.graph.degree.sum()) // 2,
            "labelled_nodes": int(self._scalars["labelled"]),
        }

    def graph(self, names: Sequence[Label]) -> NodeGraph:
        net, n = self.state.graph, self._scalars["nodes"]
        wins = net.messages[0, :n, WINS].copy()
        heard = net.messages[-1, :n, LABELS::2]
        node, edge = np.nonzero(np.arange(MAX_EDGES) < net.degree[:n, None])
        other = net.neighbours[node, edge]
        once = node < other
        return NodeGraph(
            centres=self._centres,
            wins=wins,
            classes=[names[counts.argmax()] if counts.any() else None for counts in heard],
            edges=np.column_stack([node, other])[once],
            weights=(net.together[node, edge] / (wins[node] + wins[other]))[once],
        )

    @property
    def _centres(self) -> Array:
        boxes, nodes = self.state.boxes, self._scalars["nodes"]
        return (boxes.lo[:, :nodes] / 2 + boxes.hi[:, :nodes] / 2).T

    @property
    def _scalars(self) -> Record:
        return self.state.scalars[0]

    def _fresh(self, room: int, projects: bool) -> State:
        spec, scalars = self._spec, np.zeros(1, SCALARS)
        scalars["max_nodes"], scalars["layers"], scalars["warming"] = spec.max_nodes, spec.layers, 1
        scalars["label_weight"], scalars["trust"][0, :-1] = 1, 1 / (VIEWS - 1)
        scalars["self_tuning"] = spec.vigilance is None
        scaler = make_scaler(spec.shape.features, scaling.AXES if projects else 0)
        boxes = make_boxes(np.zeros_like(scaler.scratch), room)
        pending = np.full(spec.max_pending + 1, NO_NODE, np.int64)
        return State(scalars, scaler, boxes, make_graph(pending, spec.layers, room, self._classes))

    def _enlarge(self, room: int) -> None:
        _, _, boxes, net = self.state
        graph = make_graph(net.pending, self._spec.layers, room, self._classes)
        boxes = grown(boxes, make_boxes(boxes.weight, room))
        self.state = self.state._replace(boxes=boxes, graph=grown(net, graph))

    def _grow(self) -> None:
        """Make room for more nodes. In warm-up, each node is one distinct row: rescale on them."""
        _, scaler, boxes, _ = self.state
        room, limit = len(boxes.size), self._spec.max_nodes
        if self._scalars["warming"]:
            scaling.calibrate(scaler, boxes.lo)
            boxes.weight[:] = scaler.scale / len(scaler.scale)
            limit = min(limit, WARM_UP)
        if room < limit:
            self._enlarge(min(2 * room, limit))
        else:
            self._end_warm_up()

    def _end_warm_up(self) -> None:
        """Choose the vigilance, then cluster the warm-up's rows afresh and let go of them."""
        scalars, scaler, boxes, old = self.state
        model, rows = self._scalars, np.ascontiguousarray(boxes.lo.T)
        points, weight = boxes.lo, boxes.weight
        shape, vigilance = self._spec.shape, self._spec.vigilance
        if len(weight) > (WIDEST_VIEW if shape.symbolic else WIDE) and not shape.embedded:
            scaler, points, weight = scaling.narrow(scaler, points, self._spec.seed)
        radius = 1 - vigilance if vigilance else scaling.choose_radius(points, weight)
        if self._classes > FEW_CLASSES and not (vigilance or shape.symbolic):
            radius *= CROWDED
        if shape.symbolic and not vigilance:
            # All values of a category are about as far apart, so a box of the usual size would
            # take in unrelated ones; and new ones keep coming without the rows spreading out.
            radius, model["self_tuning"] = radius / 2, False
        model["radius"], model["grid"] = radius, 0 if self._spec.keep_rows else radius
        model["warming"] = model["nodes"] = model["labelled"] = 0

        room = min(len(rows) + 1, self._spec.max_nodes)
        net = make_graph(old.pending, self._spec.layers, room, self._classes)
        self.state = State(scalars, scaler, make_boxes(weight, room), net)
        homes = np.zeros(len(rows), np.int32)
        loop.absorb(self.state, rows, old.messages[0], homes)
        net.pending[net.pending != NO_NODE] = homes[net.pending[net.pending != NO_NODE]]
