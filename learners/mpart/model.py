"""The MPART learner."""

from dataclasses import dataclass

import numpy as np

from learners.base import Learner
from learners.mpart.engine import NodeGraph, Nodes, Spec
from learners.queries.sampler import MAX_PENDING
from learners.rows import Shape


@dataclass(kw_only=True, eq=False)
class MPART(Learner[Nodes]):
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

    figures = ("nodes", "edges", "labelled_nodes")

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
        with self._lock:
            if self._started:
                return self._engine.graph(self._classes.heads)
        return NodeGraph(np.zeros((0, 0)), np.zeros(0), [], np.zeros((0, 2), int), np.zeros(0))

    def _new_engine(self, shape: Shape) -> Nodes:
        limits = self.layers, self.max_nodes, self.max_pending
        return Nodes(Spec(shape, self._seed, *limits, self.vigilance, self.keep_rows))
