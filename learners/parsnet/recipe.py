"""ParsNet's constants: the defaults and the paper's, each following from the row width alone."""

from typing import NamedTuple

import numpy as np

from learners.compiled import Array
from learners.parsnet.arithmetic import LANES, record

NARROW = 16  # up to this many features, a row must cost about two microseconds
WIDE = 256  # past this many, rows are treated like images
MOST_STORED_ROWS = 4112  # an odd number of cache lines, so the rows of the codes do not collide
MOST_STORED_FLOATS = 2**22


class Recipe(NamedTuple):
    """The values here are the defaults for narrow rows."""

    published: bool = False
    evolves: bool = True
    slash: bool = True
    uses_unlabelled: bool = True
    keeps_rows: bool = True

    # Scaling
    sparse: bool = False
    scaling_span: int = 4000

    # Evolution. The counts include the constant unit.
    least_units: int = 32
    most_units: int = 64
    most_added: int = 4
    first_weights: float = 1.0  # the variance of a new unit's input weights, times its fan-in

    # The mixture
    components: int = 16
    first_variance: float = 1.0
    least_variance: float = 0.1
    most_support: float = 1000.0
    jitter: float = 0.001

    # Unlabelled rows
    interval: int = 256  # rows between digests, or in one of the paper's batches
    generative_rate: float = 0.001
    self_confidence: float = 0.95
    self_masking: float = 0.0
    hedge: float = 0.5

    # Labelled rows
    rate: float = 0.05
    lone_rate: float = 0.01  # for a step on one row, when none are kept
    decay: float = 1.0
    noise: float = 0.03
    masking: float = 0.0
    labelled_rows: int = 2048
    stored_rows: int = 2048
    replay: float = 2.0  # stored rows replayed for each row that arrives,
    early_replay: float = 300.0  # or for each label this / √labels stored, if that is more,
    most_replay: float = 64.0  # but at most this
    drift_alarm: float = 7.0  # nats of evidence

    # The other heads
    reach: int = 256  # how many of the latest stored rows are searched for neighbours
    spreads: bool = False
    lines: int = 2
    line_prior: float = 1.0
    slow_drift: float = 1e-6  # a row, as a share of the prior variance
    fast_drift: float = 1e-4
    tracks: bool = True

    # The blend's starting weights, and their variance
    trust_network: float = 0.35
    trust_neighbours: float = 0.15
    trust_slow: float = 0.4
    trust_fast: float = 0.1
    trust_clusters: float = 0.05
    blend_variance: float = 0.05


def default_recipe(features: int) -> Recipe:
    recipe = Recipe(line_prior=3 / features**0.5)
    if features <= NARROW:
        return recipe
    stored = min(max(MOST_STORED_FLOATS // features // LANES * LANES, 256), MOST_STORED_ROWS)
    recipe = recipe._replace(
        least_units=64,
        most_units=128,
        labelled_rows=stored * 3 // 4,
        stored_rows=stored,
        reach=stored,
        spreads=True,
        tracks=False,
        drift_alarm=12.0,
    )
    if features <= WIDE:
        return recipe._replace(
            first_weights=2.0,
            replay=6.0,
            early_replay=1000.0,
            most_replay=128.0,
            fast_drift=5e-4,
            trust_slow=0.35,
            trust_fast=0.25,
        )
    return recipe._replace(
        sparse=True,
        least_units=112,
        most_units=144,
        first_weights=0.3,
        self_masking=0.5,
        rate=0.04,
        lone_rate=0.035,
        decay=3.0,
        masking=0.1,
        replay=1.0,
        early_replay=150.0,
        lines=0,
        trust_network=0.2,
        trust_neighbours=1.0,
    )


def published_recipe(features: int) -> Recipe:
    return Recipe(
        published=True,
        least_units=2,
        most_units=528,
        most_added=528,
        first_weights=2.0,
        components=64,
        first_variance=0.01,
        least_variance=1e-12,
        most_support=np.inf,
        interval=1000,
        self_confidence=0.6,
        hedge=0.01,
        rate=0.01,
        noise=0.13 if features > WIDE else 0.001,
        labelled_rows=1000,
        stored_rows=1000,
        reach=0,
        lines=0,
        tracks=False,
    )


RECIPE = record(**Recipe.__annotations__).dtype


def as_record(recipe: Recipe) -> Array:
    return np.array([tuple(recipe)], RECIPE)
