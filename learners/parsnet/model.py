"""One network with its mixture and its control charts."""

from typing import NamedTuple, Self

from learners.kernels.arrays import Array, as_record
from learners.kernels.product import in_lanes
from learners.kernels.random import new_random
from learners.parsnet.charts import new_charts
from learners.parsnet.hyperparameters import Hyperparameters
from learners.parsnet.mixture import Mixture, new_mixture
from learners.parsnet.network import Batch, Network, new_batch, new_network
from learners.storage.parts import require, within

BATCH_ROWS = 32


class Model(NamedTuple):
    hyperparameters: Array
    random: Array
    net: Network
    mixture: Mixture
    charts: Array
    scratch: Batch

    @classmethod
    def new(cls, values: Hyperparameters, features: int, classes: int, seed: int) -> Self:
        net = new_network(features, classes, in_lanes(values.most_units), values.rectified)
        mixture = new_mixture(features, classes, values.components)
        batch = new_batch(net, BATCH_ROWS)
        return cls(as_record(values), new_random(seed), net, mixture, new_charts(), batch)

    def check(self) -> None:
        size, (components, features) = self.net.tally[0], self.mixture.centres.shape
        require(size["features"] == features, "the network's count of features")
        require(within(size["classes"], 0, self.mixture.counts.shape[1]), "its count of classes")
        require(within(size["units"], 1, self.hyperparameters["most_units"][0]), "its width")
        require(within(self.mixture.tally["size"], 0, components), "the mixture's size")

    def forget_rows(self) -> None:
        """A component that has won only one row is that row."""
        self.mixture.centres[self.mixture.components["support"] < 2] = 0

    def describe(self) -> dict[str, float]:
        return {
            "width": int(self.net.tally["units"][0]) - 1,
            "components": int(self.mixture.tally["size"][0]),
        }
