"""ParsNet's constants."""

import math
from typing import NamedTuple

WIDE = 256  # past this many features, rows are treated like images


class Hyperparameters(NamedTuple):
    """The values are those of the authors' code."""

    # The network
    rectified: bool = False
    """ReLU units and a linear decoder, in place of sigmoids."""
    rate: float = 0.01
    generative_rate: float = 0.001

    # Evolution. The counts include the constant unit.
    evolves: bool = True
    least_units: int = 2
    most_units: int = 528
    most_added: int = 528
    input_variance: float = 2.0  # of a new unit's weights, times their fan-in
    output_variance: float = 2.0

    # The mixture
    components: int = 64
    first_variance: float = 0.01
    least_variance: float = 1e-12
    most_support: float = math.inf
    jitter: float = 0.001

    # SLASH
    slash: bool = True
    self_confidence: float = 0.6
    hedge: float = 0.01
    noise: float = 0.001


class Switches(NamedTuple):
    """The settings that each take a part away."""

    agmm: bool = True
    evolve: bool = True
    slash: bool = True
    keep_rows: bool = True

    def applied_to(self, values: Hyperparameters) -> Hyperparameters:
        return values._replace(
            components=values.components if self.agmm else 1,
            evolves=self.evolve,
            slash=self.slash,
            # A component starts at a row, so it must start well away from it.
            jitter=values.jitter if self.keep_rows else values.first_variance**0.5,
        )


def published(features: int) -> Hyperparameters:
    return Hyperparameters(noise=0.13) if features > WIDE else Hyperparameters()
