"""The encoder that `weakstream fit-encoder` writes. Running it does not need torch."""

import math
import os
from dataclasses import dataclass
from typing import Self

import numpy as np

from learners.kernels.arrays import Array, Floats
from learners.kernels.compiler import compiled
from learners.storage import files
from learners.storage.parts import require

VERSION = 1  # of the file, whose hash is the encoder's identity
MAX_SPREADS = 10.0  # a wild value counts as this far out
BLOCK = 256  # rows whose activations are held at once


@dataclass(frozen=True, eq=False)
class Network:
    """Evens out the features, projects them on principal axes, and applies a ReLU network."""

    levels: Floats
    """float32[3, D]: each feature's low value, its median and 1 / spread."""
    layers: list[Floats]
    """float32[inputs + 1, outputs] each, with the biases last. The first is the projection."""

    @property
    def n_features(self) -> int:
        return int(self.levels.shape[1])

    def __call__(self, X: Floats) -> Floats:
        out = np.empty((len(X), self.layers[-1].shape[1]), np.float32)
        for start in range(0, len(X), BLOCK):
            values = even_out(X[start : start + BLOCK], self.levels)
            for index, layer in enumerate(self.layers):
                values = _apply(values, layer, index > 1)
            out[start : start + BLOCK] = values
        return out

    def to_bytes(self) -> bytes:
        layers = {f"layer{index}": layer for index, layer in enumerate(self.layers)}
        return files.pack({"layers": len(layers)}, {"levels": self.levels} | layers, VERSION)

    def save(self, path: str | os.PathLike[str]) -> None:
        files.write(path, self.to_bytes())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        _, meta, arrays = files.unpack(data)
        if "layers" not in meta:
            raise ValueError("this file holds a model, not an encoder")
        with files.refusing_faults():
            levels, layers = arrays["levels"], [arrays[f"layer{n}"] for n in range(meta["layers"])]
        chain = [levels, *layers]
        require(all(a.ndim == 2 and a.size and a.dtype == np.float32 for a in chain), "an array")
        heights = [3, *(array.shape[1] + 1 for array in chain[:-1])]
        require(layers and list(map(len, chain)) == heights, "the layers' shapes")
        return cls(levels, layers)


@compiled
def even_out(X: Floats, levels: Array) -> Floats:
    """The signed square root of each scaled value, so that no few features rule a distance."""
    low, median, scale = levels[0], levels[1], levels[2]
    out = np.empty_like(X)
    for row in range(len(X)):
        for feature in range(X.shape[1]):
            x = X[row, feature] if math.isfinite(X[row, feature]) else median[feature]
            scaled = (np.float64(x) - low[feature]) * scale[feature]
            out[row, feature] = math.copysign(math.sqrt(min(abs(scaled), MAX_SPREADS)), scaled)
    return out


@compiled
def _apply(inputs: Floats, layer: Floats, rectify: bool) -> Floats:
    """One dense layer, after a ReLU if `rectify`. Unlike BLAS, it sums each row in one order."""
    out = np.empty((len(inputs), layer.shape[1]), np.float32)
    for row in range(len(inputs)):
        sums = out[row]
        for unit in range(len(sums)):
            sums[unit] = layer[-1, unit]
        for index in range(inputs.shape[1]):
            x = inputs[row, index]
            if x > 0 or (x < 0 and not rectify):
                for unit in range(len(sums)):
                    sums[unit] += x * layer[index, unit]
    return out
