"""Everything that a ParsNet holds, and how Python makes it, enlarges it and stores it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from learners.compiled import Array, Floats, zeros
from learners.parsnet.arithmetic import LANES, floats, in_lanes, record
from learners.parsnet.blend import Blend, new_blend
from learners.parsnet.chance import new_dice
from learners.parsnet.clusters import Clusters, new_clusters
from learners.parsnet.drift import new_watch
from learners.parsnet.evolution import new_charts
from learners.parsnet.linear import Linear, new_linear
from learners.parsnet.memory import Memory, new_memory
from learners.parsnet.mixture import Mixture, new_mixture
from learners.parsnet.neighbours import Graph, Search, new_graph, new_search
from learners.parsnet.network import Batch, Network, new_batch, new_network
from learners.parsnet.queries import BITS, Notes, new_notes
from learners.parsnet.recipe import Recipe, as_record
from learners.parsnet.standardise import Scaler, new_scaler
from learners.parsnet.subspace import CODE_SIZE, new_basis

BATCH_ROWS = 32

CLOCK = record(
    rows=int,
    labels=int,
    last_label=int,  # the row count when it came
    label_gap=float,  # the usual rows from one label to the next
    untrained=int,  # labels that the network has yet to see
    credit=float,  # stored rows that are due to be replayed
    waiting=int,  # rows in the inbox
    era=int,  # the row count at which the inputs last changed wholesale
    era_born=int,  # and the rows stored by then
    next_digest=int,
    next_recode=int,
    next_sweep=int,
    chore=int,
    least_error=float,
    most_error=float,
).dtype

ARRIVAL = record(label=int, late=bool).dtype


class Inbox(NamedTuple):
    """Raw rows that wait for the next digest, or for the end of one of the paper's batches."""

    rows: Floats
    arrivals: Array


class State(NamedTuple):
    recipe: Array
    clock: Array
    dice: Array
    scaler: Scaler
    net: Network
    mixture: Mixture
    charts: Array
    inbox: Inbox
    memory: Memory
    basis: Floats
    graph: Graph
    linear: Linear
    blend: Blend
    clusters: Clusters
    watch: Array
    shares: Floats
    """Of each class, among recent labels."""
    notes: Notes


class Scratch(NamedTuple):
    """Working space. No result depends on what it held before a row."""

    batch: Batch
    search: Search
    x: Floats
    """[1, D + 1]: the scaled row in hand."""
    opinions: Floats
    """[head, class]: each head's log-odds for it."""
    proba: Floats
    excess: Array
    """How many times too often replay would draw each class."""
    work: Floats


def new_state(recipe: Recipe, features: int, seed: int) -> State:
    trust = [recipe.trust_network, recipe.trust_neighbours]
    trust += [recipe.trust_slow, recipe.trust_fast][: recipe.lines]
    trust += [recipe.trust_clusters] * recipe.tracks
    code_size = min(features, CODE_SIZE)
    return State(
        recipe=as_record(recipe),
        clock=np.zeros(1, CLOCK),
        dice=new_dice(seed),
        scaler=new_scaler(features),
        net=new_network(features, in_lanes(recipe.most_units)),
        mixture=new_mixture(features, recipe.components),
        charts=new_charts(),
        inbox=Inbox(floats(BATCH_ROWS, features), np.zeros(BATCH_ROWS, ARRIVAL)),
        memory=new_memory(features, LANES),
        basis=new_basis(features, seed),
        graph=new_graph(code_size, min(LANES, recipe.reach)),
        linear=new_linear(recipe.lines, features, recipe.line_prior),
        blend=new_blend(trust, recipe.blend_variance),
        clusters=new_clusters(features if recipe.tracks else 0),
        watch=new_watch(),
        shares=floats(0),
        notes=new_notes(code_size, float(features == code_size), seed),
    )


def new_scratch(state: State) -> Scratch:
    inputs, classes = len(state.scaler.gain) + 1, state.graph.field.shape[1]
    return Scratch(
        batch=new_batch(state.net, BATCH_ROWS),
        search=new_search(state.graph, state.recipe["spreads"][0]),
        x=floats(1, inputs),
        opinions=floats(len(state.blend.covariance), classes),
        proba=floats(classes),
        excess=np.zeros(classes),
        work=floats(2, max(inputs, classes, BITS)),
    )


def with_classes(state: State, classes: int) -> State:
    net, mixture, graph, linear = state.net, state.mixture, state.graph, state.linear
    clusters = state.clusters
    return state._replace(
        net=net._replace(planes=_padded(net.planes, len(state.scaler.gain) + 1 + classes, 1)),
        mixture=mixture._replace(counts=_padded(mixture.counts, classes, 1)),
        graph=graph._replace(field=_padded(graph.field, classes, 1)),
        linear=linear._replace(weights=_padded(linear.weights, classes, 1)),
        blend=state.blend._replace(filed=_padded(state.blend.filed, classes, 2)),
        clusters=clusters._replace(
            shapes=_padded(clusters.shapes, classes, 1), classes=_padded(clusters.classes, classes)
        ),
        shares=_padded(state.shares, classes),
    )


def with_room(state: State) -> State:
    """Double the buffers that are full, within the recipe's limits."""
    recipe, inbox, memory, graph = state.recipe[0], state.inbox, state.memory, state.graph
    if recipe["published"] and state.clock["waiting"][0] == len(inbox.rows):
        inbox = Inbox(*(_padded(array, 2 * len(array)) for array in inbox))
    needed = memory.tally["size"][0] + (state.clock["waiting"][0] if recipe["published"] else 0)
    if needed >= len(memory.rows):
        slots = min(2 * needed, recipe["stored_rows"])
        nodes = min(slots, recipe["reach"])
        memory = Memory._make([*(_padded(array, slots) for array in memory[:-1]), memory.tally])
        codes, field = _padded(graph.codes, nodes, 1), _padded(graph.field, nodes)
        graph = Graph(codes, _padded(graph.nodes, nodes), field, graph.tally)
    return state._replace(inbox=inbox, memory=memory, graph=graph)


def _padded(array: Array, length: int, axis: int = 0) -> Array:
    if length <= array.shape[axis]:
        return array
    larger = zeros((*array.shape[:axis], length, *array.shape[axis + 1 :]), array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def flatten(part: Any, prefix: str = "") -> dict[str, Array]:
    """Each array of a state, by a dotted name."""
    arrays: dict[str, Array] = {}
    for name, value in zip(part._fields, part, strict=True):
        nested = isinstance(value, tuple)
        arrays |= flatten(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return arrays


def layout(arrays: Mapping[str, Array]) -> dict[str, tuple[Any, int]]:
    return {name: (array.dtype, array.ndim) for name, array in arrays.items()}


def rebuild(arrays: Mapping[str, Array], kind: Any = State, prefix: str = "") -> Any:
    """The inverse of `flatten`."""
    return kind._make(
        arrays[prefix + name]
        if prefix + name in arrays
        else rebuild(arrays, kind.__annotations__[name], f"{prefix}{name}.")
        for name in kind._fields
    )
