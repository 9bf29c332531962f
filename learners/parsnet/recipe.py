"""ParsNet's constants: the defaults and the paper's, each following from the row width alone."""

from typing import NamedTuple

import numpy as np

from learners.compiled import Array
from learners.parsnet.arithmetic import record

NARROW = 16  # up to this many features, neighbours are the latest labelled rows only
WIDE = 256  # past this many, rows are treated like images
CODE_SIZE = 32
STORED_FLOATS = 5_000_000
KNOBS = {}


class Recipe(NamedTuple):
    published: bool = False
    evolves: bool = True
    slash: bool = True
    uses_unlabelled: bool = True
    keeps_rows: bool = True

    sparse: bool = False
    scaling_span: int = 20_000

    least_units: int = 32
    most_units: int = 64
    most_added: int = 4
    first_weights: float = 1.0
    """The variance of a new unit's input weights, times its fan-in."""

    components: int = 16
    first_variance: float = 1.0
    least_variance: float = 0.1
    most_support: float = 1000.0
    jitter: float = 0.001

    interval: int = 256
    """Rows between generative steps, or in one of the paper's batches."""
    generative_rate: float = 0.001
    self_confidence: float = 0.95
    self_masking: float = 0.0
    self_rate: float = 0.5
    hedge: float = 0.5

    rate: float = 0.04
    decay: float = 0.5
    """Weight decay a step, times the labelled rows replayed."""
    noise: float = 0.03
    masking: float = 0.0
    average_span: float = 30.0
    replay: float = 2.0
    """Stored rows replayed for each row that arrives."""
    early_replay: float = 300.0
    most_replay: float = 64.0
    recency: float = 0.3
    labelled_rows: int = 2048
    stored_rows: int = 2048

    reach: int = 256
    """How many of the latest stored rows are searched for neighbours."""
    spreads: bool = False
    sweep_interval: int = 64
    leak: float = 0.01
    sharpness: float = 3.0
    vote_floor: float = 0.5

    lines: int = 2
    line_prior: float = 1.0
    slow_drift: float = 1e-6
    fast_drift: float = 1e-4

    trust_network: float = 0.4
    trust_neighbours: float = 0.2
    trust_slow: float = 0.3
    trust_fast: float = 0.1
    blend_variance: float = 0.05
    blend_drift: float = 1e-6
    drift_span: int = 100
    drift_alarm: float = 4.0


def default_recipe(features: int) -> Recipe:
    recipe = Recipe(line_prior=8 / features)
    if features > NARROW:
        stored = min(max(STORED_FLOATS // features // 16 * 16, 256), 6160)
        recipe = recipe._replace(
            spreads=True, stored_rows=stored, labelled_rows=stored * 2 // 3, reach=stored,
            least_units=64, most_units=128, trust_neighbours=0.4,
        )  # fmt: skip
    if features > WIDE:
        recipe = recipe._replace(
            sparse=True, lines=0, least_units=112, most_units=144, masking=0.2, self_masking=0.5,
            replay=1.0, trust_network=0.5, trust_neighbours=0.7, scaling_span=4000, first_weights=0.3,
        )  # fmt: skip
    return recipe


def published_recipe(features: int) -> Recipe:
    return Recipe(
        published=True,
        least_units=2,
        most_units=512,
        most_added=512,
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
    )


RECIPE = record(**Recipe.__annotations__).dtype


def as_record(recipe: Recipe) -> Array:
    return np.array([tuple(recipe._replace(**KNOBS))], RECIPE)
