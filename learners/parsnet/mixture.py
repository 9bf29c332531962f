"""The autonomous Gaussian mixture (AGMM): where the inputs are, and which classes live there."""

import math
from typing import NamedTuple

import numpy as np

from learners.kernels.arrays import Array, Floats, Record, floats, record
from learners.kernels.compiler import kernel
from learners.kernels.random import normal
from learners.kernels.vectors import add_scaled, clear, copy

PRUNING_PERIOD = 1000
GRACE = 10  # rows before any insertion

COMPONENT = record(
    support=float, activity=float, age=float, match=float, volume=float, weight=float
).dtype


class Mixture(NamedTuple):
    centres: Floats
    variances: Floats
    counts: Floats
    """[component, class]: the true labels that it won."""
    components: Array
    """`match`, `volume` and `weight` are φ, U and ω for the last row matched."""
    tally: Array


def new_mixture(features: int, classes: int, capacity: int) -> Mixture:
    return Mixture(
        centres=floats(capacity, features),
        variances=floats(capacity, features),
        counts=floats(capacity, classes),
        components=np.zeros(capacity, COMPONENT),
        tally=record(size=int, rows=int),
    )


@kernel
def confidence_factor(value: float) -> float:
    """k(v), from 2 down to 0.8: the worse the model, the sooner it changes."""
    return 1.2 * math.exp(-value) + 0.8


@kernel
def match(mixture: Mixture, x: Floats) -> int:
    """φ = exp(-½ max_j (x_j - μ_j)² / v_j) and ω ∝ n φ / √U, U being v at that j. Who wins?"""
    total, winner, nearest, least = 0.0, 0, 0, np.inf
    for m in range(mixture.tally[0].size):
        component, distance, worst = mixture.components[m], np.float32(0), 0
        for j in range(mixture.centres.shape[1]):
            gap = x[j] - mixture.centres[m, j]
            if gap * gap > distance * mixture.variances[m, j]:
                distance, worst = gap * gap / mixture.variances[m, j], j
        component.match = math.exp(-0.5 * distance)
        component.volume = mixture.variances[m, worst]
        component.weight = component.support * component.match / math.sqrt(component.volume)
        total += component.weight
        if component.weight > mixture.components[winner].weight:
            winner = m
        if distance < least:
            nearest, least = m, float(distance)
    for m in range(mixture.tally[0].size):
        component = mixture.components[m]
        component.weight = component.weight / total if total > 0 else m == nearest
    return winner if total > 0 else nearest


@kernel
def posterior(mixture: Mixture, x: Floats, odds: Floats, classes: int) -> None:
    """odds[c] ∝ Σ_m N_mc φ_m / √U_m."""
    match(mixture, x)
    clear(odds, classes)
    for m in range(mixture.tally[0].size):
        component = mixture.components[m]
        add_scaled(odds, component.weight / component.support, mixture.counts[m], classes)


@kernel
def observe(
    mixture: Mixture, values: Record, random: Array, x: Floats, label: int, bias: float
) -> None:
    """Insert a component for a novel labelled row or a new class, or else tune the winner."""
    tally, features = mixture.tally[0], mixture.centres.shape[1]
    if tally.size == 0:
        _insert(mixture, values, random, x)
    tally.rows += 1
    winner = match(mixture, x)
    for m in range(tally.size):
        mixture.components[m].activity += mixture.components[m].match
        mixture.components[m].age += 1

    reach = features * confidence_factor(bias) / (4 - 2 * math.exp(-features / 20))
    novel = (
        label >= 0 and tally.rows > GRACE and mixture.components[winner].match < math.exp(-reach)
    )
    wanted = (novel and _is_crowded(mixture, winner)) or (label >= 0 and not _knows(mixture, label))
    if wanted and tally.size < len(mixture.components):
        winner = _insert(mixture, values, random, x)
        match(mixture, x)
    else:
        _tune(mixture, values, winner, x)
    if label >= 0:
        mixture.counts[winner, label] += 1
    if tally.rows % PRUNING_PERIOD == 0:
        _prune(mixture)
        match(mixture, x)


@kernel
def _insert(mixture: Mixture, values: Record, random: Array, x: Floats) -> int:
    m = mixture.tally[0].size
    mixture.tally[0].size += 1
    for j in range(mixture.centres.shape[1]):
        mixture.centres[m, j] = x[j] + values.jitter * normal(random)
        mixture.variances[m, j] = values.first_variance
    clear(mixture.counts[m], mixture.counts.shape[1])
    component = mixture.components[m]
    component.support = component.activity = component.age = 1
    return int(m)


@kernel
def _knows(mixture: Mixture, label: int) -> bool:
    counted = 0.0
    for m in range(mixture.tally[0].size):
        counted += mixture.counts[m, label]
    return counted > 0


@kernel
def _is_crowded(mixture: Mixture, winner: int) -> bool:
    """Vigilance: U_w ≥ r Σ U_m, r being the share of other centres' coordinates outside w."""
    size, features = mixture.tally[0].size, mixture.centres.shape[1]
    outside, volume = 0, 0.0
    for m in range(size):
        if m != winner:
            volume += mixture.components[m].volume
            for j in range(features):
                gap = mixture.centres[m, j] - mixture.centres[winner, j]
                outside += gap * gap > mixture.variances[winner, j]
    share = outside / ((size - 1) * features) if outside else 0.1
    return bool(mixture.components[winner].volume >= share * volume)


@kernel
def _tune(mixture: Mixture, values: Record, m: int, x: Floats) -> None:
    component, centre, variance = mixture.components[m], mixture.centres[m], mixture.variances[m]
    rate, floor = np.float32(1 / (component.support + 1)), np.float32(values.least_variance)
    for j in range(len(centre)):
        centre[j] += rate * (x[j] - centre[j])
        gap = x[j] - centre[j]
        variance[j] = max(variance[j] + rate * (gap * gap - variance[j]), floor)
    component.support = min(component.support + 1, values.most_support)


@kernel
def _prune(mixture: Mixture) -> None:
    """Drop components whose activity / age is under |mean - ½ sd|, but keep one for each class."""
    tally, components = mixture.tally[0], mixture.components
    mean = square = 0.0
    for m in range(tally.size):
        rate = components[m].activity / components[m].age
        mean += rate / tally.size
        square += rate * rate / tally.size
    threshold = abs(mean - 0.5 * math.sqrt(max(square - mean * mean, 0.0)))
    classes = 0
    for c in range(mixture.counts.shape[1]):
        classes += _knows(mixture, c)
    for m in range(tally.size - 1, -1, -1):
        if tally.size > max(classes, 1) and components[m].activity < threshold * components[m].age:
            tally.size -= 1
            components[m] = components[tally.size]
            copy(mixture.centres[tally.size], mixture.centres[m], mixture.centres.shape[1])
            copy(mixture.variances[tally.size], mixture.variances[m], mixture.centres.shape[1])
            copy(mixture.counts[tally.size], mixture.counts[m], mixture.counts.shape[1])
