"""A ParsNet, frozen as a torch module."""

import torch
from torch import Tensor, nn

from learners.compiled import Array
from learners.parsnet import blend, clusters, neighbours, network
from learners.parsnet.standardise import CLIP
from learners.parsnet.state import State


def _linear(weight: Array, bias: Array) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight))
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return layer


class Neighbours(nn.Module):
    """`neighbours.find` and `neighbours.vote`. Its buffers describe the stored rows."""

    basis: Tensor
    codes: Tensor
    votes: Tensor

    def __init__(self, state: State) -> None:
        super().__init__()
        graph, tally = state.graph, state.graph.tally[0]
        awake = graph.nodes["awake"] > 0
        labels = torch.tensor(graph.nodes["label"][awake]).long()
        sharpness = neighbours.SHARPNESS / (float(tally["amplitude"]) + 1e-12)
        votes = (torch.tensor(graph.field[awake]) * sharpness).softmax(1)
        votes[labels >= 0] = torch.eye(votes.shape[1])[labels[labels >= 0]]
        self.register_buffer("basis", torch.tensor(state.basis))
        self.register_buffer("codes", torch.tensor(graph.codes[:-1].T[awake]))
        self.register_buffer("votes", votes)
        self.slack = neighbours.SLACK * float(tally["spacing"]) + 1e-6

    def forward(self, x: Tensor) -> Tensor:
        if len(self.basis):
            x = nn.functional.normalize(x @ self.basis)
        distances = torch.cdist(x, self.codes).square() + self.slack
        nearest = distances.topk(min(neighbours.K, len(self.codes)), largest=False)
        strengths = (nearest.values[:, :1] / nearest.values).square()
        votes = (strengths[:, :, None] * self.votes[nearest.indices]).sum(1)
        return (votes + neighbours.VOTE_FLOOR / self.votes.shape[1]).log()


class Clusters(nn.Module):
    """`clusters.log_density`."""

    means: Tensor
    variances: Tensor
    log_heights: Tensor

    def __init__(self, state: State) -> None:
        super().__init__()
        shapes = torch.tensor(state.clusters.shapes)
        self.register_buffer("means", shapes[clusters.MEAN])
        self.register_buffer("variances", shapes[clusters.VARIANCE] + clusters.LEAST_VARIANCE)
        self.register_buffer(
            "log_heights", torch.tensor(state.clusters.classes["log_height"].tolist())
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.log_heights - 0.5 * ((x[:, None] - self.means).square() / self.variances).sum(2)


class FrozenParsNet(nn.Module):
    """Raw rows in, logits out, in the order of `classes_`. The network is `heads[0]`."""

    offset: Tensor
    gain: Tensor
    weights: Tensor
    columns: Tensor

    def __init__(self, state: State, columns: Array) -> None:
        super().__init__()
        recipe, size = state.recipe[0], state.net.tally[0]
        published, features = bool(recipe["published"]), size["features"]
        theta = state.net.planes[
            network.WEIGHTS if published else network.AVERAGE, :, : size["units"]
        ]
        layers = (
            _linear(theta[:features, 1:].T, theta[features, 1:]),
            nn.Sigmoid() if published else nn.ReLU(),
            _linear(theta[features + 1 :, 1:], theta[features + 1 :, 0]),
        )
        heads: list[nn.Module] = [nn.Sequential(*layers)]
        if not published:
            heads.append(Neighbours(state))
            heads += [_linear(line[:, :-1], line[:, -1]) for line in state.linear.weights]
            heads += [Clusters(state)] if recipe["tracks"] else []
        self.heads = nn.ModuleList(heads)
        self.last_head_alone = published or bool(state.clusters.tally["alone"][0])
        self.register_buffer("offset", torch.tensor(state.scaler.offset))
        self.register_buffer("gain", torch.tensor(state.scaler.gain))
        self.register_buffer("weights", torch.tensor(state.blend.weights[blend.IN_USE]))
        self.register_buffer("columns", torch.tensor(columns))

    def forward(self, rows: Tensor) -> Tensor:
        x = ((rows.float() - self.offset) * self.gain).nan_to_num(0, 0, 0).clamp(-CLIP, CLIP)
        if self.last_head_alone:
            logits: Tensor = self.heads[-1](x)
        else:
            opinions = torch.stack([head(x) for head in self.heads], 2)
            opinions = (opinions - opinions.amax(1, keepdim=True)).clamp(min=-blend.DOUBT)
            logits = opinions @ self.weights
        return logits[:, self.columns]
