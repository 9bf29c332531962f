"""The learners by name, and the way back from a model file."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import learners
from learners import storage
from learners.base import Learner
from learners.compiled import Array

# Each imports its learner when called, so a worker loads only the kernels that it uses.
KINDS: dict[str, Callable[..., Learner]] = {
    "parsnet": lambda **settings: learners.ParsNet(**settings),
    "mpart": lambda **settings: learners.MPART(**settings),
    "parsnet-published": lambda **settings: learners.ParsNet.published(**settings),
}


def load(path: str | os.PathLike[str], encoder: str | os.PathLike[str] | None = None) -> Learner:
    """Read a file that `model.save` wrote. Name the `encoder` if its file has moved."""
    meta, arrays = storage.unpack(Path(path).read_bytes())
    if "learner" not in meta:
        raise ValueError(f"{path} holds no learner")
    return restore(meta, arrays, encoder or meta["settings"]["encoder"])


def restore(
    meta: Mapping[str, Any], arrays: dict[str, Array], encoder: str | os.PathLike[str] | None
) -> Learner:
    kind: type[Learner] = learners.MPART if meta["learner"] == "MPART" else learners.ParsNet
    return kind._from_snapshot(meta, arrays, encoder)
