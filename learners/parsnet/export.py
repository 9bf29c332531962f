"""A ParsNet, frozen as a torch module."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from learners.features.scaling import CLIP, Scaler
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

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, **dict(self.named_buffers()))


class FrozenParsNet(nn.Module):
    """Raw rows in, logits out, in the order of `classes_`. The network is `heads[0]`."""

    offset: Tensor
    gain: Tensor
    columns: Tensor

    def __init__(self, scaler: Scaler, heads: Sequence[nn.Module], columns: Array) -> None:
        super().__init__()
        self.heads = nn.ModuleList(heads)
        self.register_buffer("offset", torch.tensor(scaler.offset))
        self.register_buffer("gain", torch.tensor(scaler.gain))
        self.register_buffer("columns", torch.tensor(columns))

    def forward(self, rows: Tensor) -> Tensor:
        x = ((rows.float() - self.offset) * self.gain).nan_to_num(0, 0, 0).clamp(-CLIP, CLIP)
        return self.logits(x)[:, self.columns]

    def logits(self, x: Tensor) -> Tensor:
        logits: Tensor = self.heads[0](x)
        return logits
