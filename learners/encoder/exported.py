"""A user's own torch model as an encoder."""

import io
import json
import re
import zipfile

import numpy as np

from learners.features.matrix import as_floats
from learners.kernels.arrays import Floats

PLAIN = re.compile(r"\.json$|/(weight_\d+|tensor_\d+|archive_\w+|byteorder|\.data/\w+)$")


class ExportedEncoder:
    """A `torch.export` program from float32[1, D] to float32[1, K]. Missing values go in as 0."""

    def __init__(self, data: bytes) -> None:
        archive = _without_pickles(data)
        try:
            import torch
        except ImportError:
            raise ValueError("a torch model needs: pip install 'weakstream[torch]'") from None
        try:
            program = torch.export.load(archive)
            (name,) = program.graph_signature.user_inputs
            (source,) = (node for node in program.graph.nodes if node.name == name)
            (self.n_features,) = map(int, source.meta["val"].shape[1:])
            self._module = program.module()
            self._outputs = self._module(torch.zeros(1, self.n_features)).numel()
        except Exception as error:  # torch raises many kinds
            raise ValueError(f"it must map one float32[1, D] tensor to another: {error}") from error

    def __call__(self, X: Floats) -> Floats:
        import torch

        rows = torch.from_numpy(np.nan_to_num(X, posinf=0, neginf=0))
        out = torch.empty(len(X), self._outputs)
        # One row at a time, each freshly aligned: a batch's last bits depend on its size.
        with torch.no_grad():
            for index in range(len(X)):
                out[index] = self._module(rows[index : index + 1].clone()).ravel()
        return as_floats(out.numpy())


def _without_pickles(data: bytes) -> io.BytesIO:
    """The archive's graph and plain tensors alone, since torch would unpickle the rest."""
    copy = io.BytesIO()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(copy, "w") as target:
            if not any(name.endswith("/archive_format") for name in source.namelist()):
                raise zipfile.BadZipFile
            for name in source.namelist():
                content = b"" if "/sample_inputs/" in name else source.read(name)
                if content and (not PLAIN.search(name) or _lists_pickles(name, content)):
                    raise ValueError(f"{name} is not a graph or plain tensors, and is not loaded")
                target.writestr(name, content)
    except zipfile.BadZipFile:
        raise ValueError("not a file from `weakstream fit-encoder` or torch.export.save") from None
    copy.seek(0)
    return copy


def _lists_pickles(name: str, content: bytes) -> bool:
    if not name.endswith("_config.json"):
        return False
    return any(entry["use_pickle"] for entry in json.loads(content)["config"].values())
