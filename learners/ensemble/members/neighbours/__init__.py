"""The nearest stored rows vote, with their labels or with what has spread to them."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from learners.ensemble.context import (
    RECODED,
    REQUESTED,
    Context,
    Spec,
    encode,
    labels_are_scarce,
    pause_for,
    paused_for,
    scale,
)
from learners.ensemble.member import NOT_STORED, Lesson, Member
from learners.ensemble.members.neighbours import graph
from learners.ensemble.members.neighbours.graph import Graph, Search
from learners.features.subspace import CODE_SIZE
from learners.kernels.arrays import Array, Floats, record
from learners.kernels.compiler import inlined
from learners.rows import UNLABELLED, Choice
from learners.storage.parts import require, within
from learners.tokens import Tokens

if TYPE_CHECKING:
    from torch import Tensor, nn

NARROW_REACH = 256
SWEEP_INTERVAL = 48
DORMANT = 0.25  # a stored row sleeps while it fits the basis this poorly beside the latest


class _Neighbours(NamedTuple):
    graph: Graph
    clock: Array
    reach: int
    """How many of the latest stored rows are nodes."""
    scratch: Search


class Neighbours(_Neighbours, Member):
    grows_with_rows = True

    @classmethod
    def weight(cls, spec: Spec) -> float:
        return 1.0 if spec.wide else 0.15

    @classmethod
    def new(cls, spec: Spec) -> Self:
        reach = (NARROW_REACH if spec.narrow else spec.capacity) * spec.switches.keep_rows
        nodes = graph.new_graph(min(spec.features, CODE_SIZE), min(spec.slots, reach), spec.classes)
        search = graph.new_search(nodes, spreads=not spec.narrow)
        return cls(nodes, record(next_sweep=int), reach, search)

    def score(self, context: Context, x: Floats, tokens: Tokens, logits: Floats) -> None:
        graph.find(self.graph, self.scratch, context.scratch.code, True)
        graph.vote(self.graph, self.scratch, logits, len(logits))

    def learn(self, context: Context, lesson: Lesson) -> None:
        if lesson.slot != NOT_STORED:
            code, born = context.scratch.code, context.memory.entries[lesson.slot].born
            if not lesson.scored:
                graph.find(self.graph, self.scratch, code, lesson.among_unlabelled)
            node = lesson.slot % self.reach
            graph.link(self.graph, self.scratch, node, lesson.label, born)
            graph.set_code(self.graph, node, code[0])
        if lesson.new_era:
            graph.flatten_field(self.graph)
        if lesson.forget_before:
            graph.forget(self.graph, lesson.forget_before)
        if _sweep_is_due(self, context):
            pause_for(context, REQUESTED)

    def unlearn(self, context: Context, lesson: Lesson) -> None:
        memory = context.memory
        for slot in range(memory.tally[0].size):
            if context.keys[slot] == lesson.key and not context.weights[slot]:
                graph.drop(self.graph, slot % self.reach, memory.entries[slot].born)

    def forget_rows(self, context: Context, slots: Array, chosen: Choice | None) -> None:
        nodes, born = self.graph.nodes, context.memory.entries["born"]
        # A node that has been dropped, or has outlived its row, can no longer say whose it is.
        gone = np.isin(nodes["born"], born[slots]) | ~np.isin(nodes["born"], born)
        gone[self.graph.tally["size"][0] :] = False
        nodes["born"][gone], nodes["awake"][gone] = -1, False
        self.graph.codes[:-1, gone], self.graph.codes[-1, gone] = 0, graph.ABSENT

    def maintain(self, context: Context) -> None:
        clock = context.clock[0]
        if paused_for(context, RECODED):
            _recode(self, context)
        if _sweep_is_due(self, context):
            wait = min(8 + (clock.rows - clock.era) // 64, SWEEP_INTERVAL)
            self.clock[0].next_sweep = clock.rows + wait
            graph.spread(self.graph, self.scratch, clock.classes)

    def check(self, context: Context) -> None:
        nodes, size = self.graph.nodes, self.graph.tally["size"][0]
        require(within(size, 0, len(nodes)), "the count of neighbours")
        require(within(nodes["links"], 0, len(nodes) - 1), "a link between neighbours")
        labels = nodes["label"][:size]
        require(within(labels, UNLABELLED, len(context.shares) - 1), "a neighbour's label")

    def to_torch(self, context: Context) -> nn.Module:
        from learners.parsnet.export import Formula

        nodes, tally = self.graph.nodes, self.graph.tally[0]
        awake = nodes["awake"] > 0
        labels, field = nodes["label"][awake, None], self.graph.field[awake]
        spread = field * np.float32(graph.SHARPNESS / (tally["amplitude"] + 1e-12))
        certain = np.where(labels == np.arange(field.shape[1]), np.float32(0), -np.inf)
        return Formula(
            _vote,
            basis=context.basis,
            codes=self.graph.codes[:-1].T[awake],
            opinions=np.where(labels >= 0, certain, spread),
            slack=np.array(graph.SLACK * tally["spacing"] + 1e-6, np.float32),
        )


@inlined
def _sweep_is_due(member: Neighbours, context: Context) -> bool:
    return bool(
        context.hyperparameters[0].stores_unlabelled
        and context.clock[0].rows >= member.clock[0].next_sweep
        and labels_are_scarce(context)
    )


@inlined
def _recode(member: Neighbours, context: Context) -> None:
    """Bring the codes up to date with the scaling and the basis."""
    memory, least_fit = context.memory, DORMANT * context.scratch.pause[0].fit
    for slot in range(memory.tally[0].size):
        node = slot % member.reach
        is_node = node < member.graph.tally[0].size
        if is_node and member.graph.nodes[node].born == memory.entries[slot].born:
            scale(context, memory.rows[slot])
            context.dormant[slot] = encode(context) < least_fit
            if context.dormant[slot]:
                graph.put_to_sleep(member.graph, node)
            else:
                graph.set_code(member.graph, node, context.scratch.code[0])


def _vote(x: Tensor, basis: Tensor, codes: Tensor, opinions: Tensor, slack: Tensor) -> Tensor:
    """`graph.find` and `graph.vote` in torch."""
    import torch

    code = torch.nn.functional.normalize(x @ basis) if len(basis) else x
    distances = torch.cdist(code, codes).square() + slack
    nearest = distances.topk(min(graph.K, len(codes)), largest=False)
    strengths = (nearest.values[:, :1] / nearest.values).square()
    votes = (strengths[:, :, None] * opinions[nearest.indices].softmax(2)).sum(1)
    return (votes + graph.VOTE_FLOOR / opinions.shape[1]).log()
