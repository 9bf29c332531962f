"""A ParsNet, frozen as a torch module."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from learners.features.scaling import CLIP, Scaler
from learners.inputs.state import Inputs
from learners.kernels.arrays import Array
from learners.parsnet.network import Network


def linear(weights: Array) -> nn.Linear:
    """From [output, input + 1], with the biases last."""
    layer = nn.Linear(weights.shape[1] - 1, len(weights))
    layer.load_state_dict(
        {"weight": torch.tensor(weights[:, :-1]), "bias": torch.tensor(weights[:, -1])}
    )
    return layer


def classifier(net: Network, plane: int) -> nn.Sequential:
    inputs, units = net.tally["features"][0] + 1, net.tally["units"][0]
    theta = net.planes[plane]
    return nn.Sequential(
        linear(theta[:inputs, 1:units].T),
        nn.ReLU() if net.rectified else nn.Sigmoid(),
        linear(theta[inputs:, [*range(1, units), 0]]),
    )


class Formula(nn.Module):
    """A function of the scaled rows and of some named arrays."""

    def __init__(self, function: Callable[..., Tensor], **arrays: Array) -> None:
        super().__init__()
        self.function = function
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array))

    def forward(self, *rows: Tensor) -> Tensor:
        return self.function(*rows, **dict(self.named_buffers()))


class FrozenParsNet(nn.Module):
    """Raw rows in, logits out, in the order of `classes_`. The network is `heads[0]`."""

    offset: Tensor
    gain: Tensor
    columns: Tensor

    def __init__(
        self, inputs: Inputs, scaler: Scaler, heads: Sequence[nn.Module], columns: Array
    ) -> None:
        super().__init__()
        self.heads = nn.ModuleList(heads)
        names = "low", "high", "low_stand_in", "high_stand_in", "origin", "knee"
        self.conditioned = Formula(_conditioned, **{n: inputs.conditions[n].copy() for n in names})
        self.register_buffer("offset", torch.tensor(scaler.offset))
        self.register_buffer("gain", torch.tensor(scaler.gain))
        self.register_buffer("columns", torch.tensor(columns))

    def forward(self, rows: Tensor) -> Tensor:
        numbers = self.conditioned(rows)
        x = ((numbers - self.offset) * self.gain).nan_to_num(0, 0, 0).clamp(-CLIP, CLIP)
        unseen = (0, 1), "constant", -math.inf  # a class that was only declared
        return nn.functional.pad(self.logits(rows, numbers, x), *unseen)[:, self.columns]

    def logits(self, given: Tensor, numbers: Tensor, x: Tensor) -> Tensor:
        logits: Tensor = self.heads[0](x)
        return logits


def _conditioned(rows: Tensor, origin: Tensor, knee: Tensor, **sentinels: Tensor) -> Tensor:
    """`conditioning.conditioned` in torch. The widest rows have no conditions."""
    if not len(origin):
        return rows.float()
    values = rows.double()
    for side in ("low", "high"):
        sentinel, stand_in = sentinels[side], sentinels[f"{side}_stand_in"]
        values = torch.where((rows.float() == sentinel) & (sentinel != stand_in), stand_in, values)
    values = values - origin
    return torch.where(knee > 0, (values / knee.clamp(min=1e-300)).asinh(), values).float()
