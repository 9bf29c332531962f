"""An ensemble, frozen as a torch module."""

from collections.abc import Sequence

import torch
from torch import Tensor

from learners.ensemble.blend import DOUBT, IN_USE, Blend
from learners.ensemble.context import Context
from learners.ensemble.member import Member
from learners.kernels.arrays import Array
from learners.parsnet.export import FrozenParsNet


class FrozenEnsemble(FrozenParsNet):
    weights: Tensor

    def __init__(
        self, context: Context, members: Sequence[Member], blend: Blend, columns: Array
    ) -> None:
        super().__init__(context.scaler, [member.to_torch(context) for member in members], columns)
        self.overruling = [head for head, member in enumerate(members) if member.overrules()]
        self.register_buffer("weights", torch.tensor(blend.weights[IN_USE]))

    def logits(self, x: Tensor) -> Tensor:
        if self.overruling:
            logits: Tensor = self.heads[self.overruling[-1]](x)
            return logits
        opinions = torch.stack([head(x) for head in self.heads], 2)
        return (opinions - opinions.amax(1, keepdim=True)).clamp(min=-DOUBT) @ self.weights
