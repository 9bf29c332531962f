"""Fixed, label-free encoders that turn wide rows into a few features."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path

from learners.encoder.exported import ExportedEncoder
from learners.encoder.network import Network
from learners.kernels.arrays import Floats
from learners.storage.files import MAGIC


class Encoder:
    """An encoder file, ready to run. A row's result does not depend on the rows beside it."""

    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        self.identity = hashlib.sha256(data).hexdigest()[:16]
        try:
            ours = data.startswith(MAGIC)
            self._function = Network.from_bytes(data) if ours else ExportedEncoder(data)
        except ValueError as error:
            raise ValueError(f"encoder {path}: {error}") from error
        self.n_features = self._function.n_features

    def __call__(self, X: Floats) -> Floats:
        if X.shape[1] != (width := self.n_features):
            raise ValueError(f"X has {X.shape[1]} features, but the encoder takes {width}")
        return self._function(X)


def open_encoder(path: str | os.PathLike[str]) -> Encoder:
    """All the models that name one file share one copy of it."""
    status = Path(path).stat()
    return _open(Path(path).absolute(), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=4)
def _open(path: Path, *_version: int) -> Encoder:
    return Encoder(path)
