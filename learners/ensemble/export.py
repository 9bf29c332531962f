"""An ensemble, frozen as a torch module."""

from collections.abc import Sequence

import torch
from torch import Tensor

from learners.ensemble.blend import DOUBT, IN_USE, OFFSET, Blend
from learners.ensemble.context import Context
from learners.ensemble.member import Member
from learners.inputs.state import Inputs
from learners.kernels.arrays import Array
from learners.parsnet.export import FrozenParsNet


class FrozenEnsemble(FrozenParsNet):
    weights: Tensor
    priors: Tensor
    offsets: Tensor

    def __init__(
        self,
        inputs: Inputs,
        context: Context,
        members: Sequence[Member],
        blend: Blend,
        columns: Array,
    ) -> None:
        heads = [member.to_torch(context) for member in members]
        super().__init__(inputs, context.scaler, heads, columns)
        self.takes = [member.torch_inputs for member in members]
        self.at_work = [head for head, duty in enumerate(blend.duties) if not duty["resting"]]
        self.overruling = [head for head in self.at_work if members[head].overrules()]
        self.register_buffer("weights", torch.tensor(blend.weights[IN_USE, self.at_work]))
        self.register_buffer("priors", torch.tensor(context.priors))
        self.register_buffer("offsets", torch.tensor(blend.offsets[OFFSET]))

    def logits(self, given: Tensor, numbers: Tensor, x: Tensor) -> Tensor:
        opinions = self.opinions(given, numbers, x)
        if self.overruling:
            return opinions[self.overruling[-1]]
        logits = torch.stack(list(opinions.values()), 2)
        peak, favourite = logits.max(1, keepdim=True)
        rarer = self.priors[favourite] - self.priors[:, None]
        centred = torch.maximum(logits - peak + rarer, rarer.clamp(max=0) - DOUBT)
        return self.priors + self.offsets + centred @ self.weights

    def opinions(self, given: Tensor, numbers: Tensor, x: Tensor) -> dict[int, Tensor]:
        """The log-odds of each head whose member is at work."""
        row = {"given": given, "numbers": numbers, "scaled": x, "evidence": torch.zeros_like(x)}
        return {n: self.heads[n](*(row[name] for name in self.takes[n])) for n in self.at_work}
