"""The regression on tokens in torch, for a model whose columns are all numbers by position."""

import numpy as np
import torch
from torch import Tensor, nn

from learners import tokens
from learners.ensemble.members.tokens import terms
from learners.ensemble.members.tokens.table import CURVATURE, PULL, Table
from learners.features.scaling import CLIP
from learners.kernels.arrays import Array
from learners.tokens import mix

type Terms = tuple[Tensor, Tensor, Tensor]
"""Keys, values and groups, as [row, term]. A term that a row lacks has the value 0."""


class FrozenRegression(nn.Module):
    keys: Tensor
    sums: Tensor
    precisions: Tensor
    means: Tensor
    units: Tensor

    def __init__(self, table: Table, groups: Array, scales: Array, caution: float) -> None:
        super().__init__()
        order = table.entries["key"][: table.tally["size"][0]].argsort()
        unseen = np.zeros_like(table.sums[:1])
        arrays = {
            "keys": np.append(table.entries["key"][order], 2**63 - 1),
            "sums": np.concatenate((table.sums[order], unseen)),
            "precisions": groups["precision"].copy(),
            "means": scales["mean"].copy(),
            "units": np.sqrt(scales["variance"]),
        }
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array))
        self.caution = caution

    def forward(self, given: Tensor, numbers: Tensor, evidence: Tensor) -> Tensor:
        """As the member does, it adds to `evidence`."""
        columns = torch.arange(len(self.means))  # none, for the widest rows
        names, groups = columns + 1, terms.FIRST_COLUMN + columns * terms.KINDS
        given, numbers = given[:, columns].double(), numbers[:, columns]
        whole = (given == given.round()) & (given.abs() < 2.0**63)
        codes = mix(names, torch.where(whole, given, 0).long()), whole, groups + tokens.CODE
        one = torch.ones(len(given), 1, dtype=torch.long)
        others = (0 * one, one, terms.BIAS * one), self._crosses(*codes)
        scored = [
            self._score(*some) for some in (codes, *others, *self._bins(numbers, names, groups))
        ]
        evidence[:, columns] += scored[0][0][:, :, 0].detach()
        logits, variances = (torch.cat(half, 1).sum(1) for half in zip(*scored, strict=True))
        spread = (torch.softmax(logits, 1) * variances).sum(1, keepdim=True)
        tempered: Tensor = logits / (1 + self.caution * spread).sqrt()
        return tempered

    def _score(self, keys: Tensor, values: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
        places = torch.searchsorted(self.keys, keys.contiguous())
        sums, x = self.sums[torch.where(self.keys[places] == keys, places, -1)], values[..., None]
        spread = x.float() / (sums[:, :, CURVATURE] + self.precisions[groups][..., None])
        return spread * sums[:, :, PULL], spread * x.float()

    def _crosses(self, keys: Tensor, present: Tensor, groups: Tensor) -> Terms:
        order = self.precisions[groups].argsort(stable=True)
        chosen = order[(~present[:, order]).long().argsort(dim=1, stable=True)[:, : terms.CROSSED]]
        keys, present, groups = keys.gather(1, chosen), present.gather(1, chosen), groups[chosen]
        a, b = torch.tril_indices(chosen.shape[1], chosen.shape[1], -1)
        pairs = mix(groups[:, a] * groups[:, b], groups[:, a] + groups[:, b]) % terms.CROSSES
        both = present[:, a] & present[:, b]
        return mix(keys[:, a] + keys[:, b], 1), both, terms.FIRST_CROSS + pairs

    def _bins(self, numbers: Tensor, names: Tensor, groups: Tensor) -> list[Terms]:
        missing = ~numbers.isfinite()
        known = ~missing & (self.units > 0)
        z = torch.where(known, (numbers - self.means) / self.units, 0).clamp(-CLIP, CLIP)
        parts = {
            terms.SLOPE: (z > 0, z.abs()),
            terms.TAIL: (z > 0, (z.abs() - terms.TAIL_START).relu()),
            terms.COARSE: (torch.where(missing, terms.MISSING, z.floor()), known | missing),
            terms.FINE: ((z * terms.FINE_BINS).floor(), known),
        }
        return [
            (mix(names + kind, part.long()), values, groups + kind)
            for kind, (part, values) in parts.items()
        ]
