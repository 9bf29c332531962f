"""How the ensemble's network differs from the paper's. Each value follows from the row width."""

from typing import NamedTuple

from learners.ensemble.context import Spec
from learners.parsnet.hyperparameters import Hyperparameters


class Training(NamedTuple):
    """The values are those for narrow rows."""

    decay: float = 1.0
    masking: float = 0.0
    self_masking: float = 0.0
    replay: float = 2.0  # stored rows replayed for each row that arrives,
    early_replay: float = 300.0  # or for each label this / √labels stored, if that is more,
    most_replay: float = 64.0  # but at most this


def choose(spec: Spec) -> tuple[Hyperparameters, Training]:
    keeps_rows = spec.switches.keep_rows  # if not, each step is on one row
    values = Hyperparameters(
        rectified=True,
        rate=0.05 if keeps_rows else 0.01,
        least_units=32,
        most_units=64,
        most_added=4,
        input_variance=1.0,
        output_variance=0.0,  # so a new unit changes no prediction
        components=16,
        first_variance=1.0,
        least_variance=0.1,
        most_support=1000.0,
        self_confidence=0.95,
        hedge=0.5,
        noise=0.03,
    )
    training = Training()
    if spec.wide:
        rate = 0.04 if keeps_rows else 0.035
        values = values._replace(rate=rate, least_units=112, most_units=144, input_variance=0.3)
        training = Training(
            decay=3.0, masking=0.1, self_masking=0.5, replay=1.0, early_replay=150.0
        )
    elif not spec.narrow:
        values = values._replace(least_units=64, most_units=128, input_variance=2.0)
        training = Training(replay=6.0, early_replay=1000.0, most_replay=128.0)
    if spec.embedded:  # beside the cost of an embedding, replay is free
        training = training._replace(replay=6.0, early_replay=1000.0, most_replay=128.0)
    return spec.switches.applied_to(values), training
