"""Fixed, label-free encoders that turn wide rows into a few features."""

import os
from typing import Protocol

from learners.compiled import Floats


class Encoder(Protocol):
    identity: str
    """A digest of the encoder's file."""

    def __call__(self, X: Floats) -> Floats: ...


def open_encoder(path: str | os.PathLike[str]) -> Encoder:
    raise ValueError(f"{path} is not an encoder file")
