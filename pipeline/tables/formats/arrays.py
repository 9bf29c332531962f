"""NumPy's archives."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from pipeline.tables.source import BATCH_CELLS, Source


class Archive(Source):
    """An `.npz` whose arrays have one entry a row. They are streamed, and never unpickled."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._arrays() as arrays:
            lengths = {name: array.rows for name, array in arrays.items()}
        if len(set(lengths.values())) != 1:
            raise ValueError(f"its arrays must have the same number of rows, not {lengths}")
        self.rows = self._length = max(lengths.values())

    def batches(self) -> Iterator[pa.RecordBatch]:
        with self._arrays() as arrays:
            size = max(BATCH_CELLS // sum(array.width for array in arrays.values()), 256)
            for start in range(0, self._length, size):
                count = min(size, self._length - start)
                yield pa.record_batch({name: array.read(count) for name, array in arrays.items()})

    @contextmanager
    def _arrays(self) -> Iterator[dict[str, _StoredArray]]:
        try:
            with zipfile.ZipFile(self.path) as archive, ExitStack() as stack:
                files = {
                    name: stack.enter_context(archive.open(name)) for name in archive.namelist()
                }
                yield {n.removesuffix(".npy"): _StoredArray(n, file) for n, file in files.items()}
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(f"not a whole NumPy archive: {error}") from error


class _StoredArray:
    """One `.npy` member, read a few rows at a time."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        old = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        shape, by_column, self._dtype = read_header(file)
        if self._dtype.kind not in "biufUSM" or not shape:
            raise ValueError(f"{name} must hold numbers or text for each row, not {self._dtype}")
        if by_column:  # its rows are not contiguous, so it must be loaded whole
            whole = np.frombuffer(file.read(), self._dtype).reshape(shape, order="F")
            file = io.BytesIO(whole.tobytes())
        self._file = file
        self.rows, self.width = shape[0], math.prod(shape[1:])

    def read(self, count: int) -> pa.Array:
        data = self._file.read(count * self.width * self._dtype.itemsize)
        values = pa.array(np.frombuffer(data, self._dtype).astype(self._dtype.newbyteorder("=")))
        return values if self.width == 1 else pa.FixedSizeListArray.from_arrays(values, self.width)
