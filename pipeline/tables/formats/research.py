"""The formats of machine learning's own tools: Weka's ARFF, and LIBSVM."""

import io
import re
from collections.abc import Iterator
from itertools import batched, count
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline.limits import MAX_FEATURES
from pipeline.tables.source import BATCH_CELLS, Source, open_text

ATTRIBUTE = re.compile(r"""@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(\{.*\}|\w+)""", re.IGNORECASE)
TYPES = {"integer": "real", "date": "string"}  # the library would cut one off, and lacks the other


class Arff(Source):
    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path)
        self._encoding = encoding
        attributes = next(self._decoded())
        self._names = [name for name, _ in attributes]
        self._types = [
            pa.float64() if k in ("REAL", "NUMERIC") else pa.string() for _, k in attributes
        ]
        self.categories = [name for name, kind in attributes if isinstance(kind, list)]

    def batches(self) -> Iterator[pa.RecordBatch]:
        next(rows := self._decoded())
        for some in batched(rows, max(BATCH_CELLS // 4 // len(self._names), 256), strict=False):
            columns = map(pa.array, zip(*some, strict=True), self._types, strict=True)
            yield pa.record_batch(list(columns), self._names)

    def _decoded(self) -> Iterator[Any]:
        """The attributes, then each row."""
        from sklearn.externals import _arff as arff  # liac-arff, which has no wheel of its own

        with open_text(self.path, self._encoding) as text:
            numbers = count(1)
            lines = (line for line, _ in zip(text, numbers, strict=False))
            try:
                whole = arff.load(_standard(lines), return_type=arff.DENSE_GEN)
                yield whole["attributes"]
                yield from whole["data"]
            except arff.ArffException as error:
                error.line = next(numbers) - 1  # which the library loses when it streams
                raise ValueError(f"not sound ARFF: {error}") from None


def _standard(lines: Iterator[str]) -> Iterator[str]:
    """Weka's own dialect, from KEEL's, with its ranges and roles, and MOA's, with its last commas.

    >>> list(_standard(["@attribute a integer [1, 5]", "@attribute y{0,1}", "@outputs y", "2,0,"]))
    ['@attribute a real', '@attribute y {0,1}', '%', '2,0']
    """
    for line in lines:
        line = line.strip().lstrip("\ufeff")
        if not line.startswith("@"):
            yield line.removesuffix(",").replace("<null>", "?")
        elif found := ATTRIBUTE.match(line):
            yield f"@attribute {found[1]} {TYPES.get(found[2].lower(), found[2])}"
        else:
            yield "%" if line.lower().startswith(("@input", "@output")) else line


class Libsvm(Source):
    """Its columns are x1, x2 and so on, and last the class, y. It is held in memory, sparse."""

    def __init__(self, path: Path, at_least: int = 0) -> None:
        """A file does not say how wide it is, so one that goes with another needs telling."""
        from sklearn.datasets import load_svmlight_file

        super().__init__(path)
        with io.BufferedReader(pa.input_stream(path)) as file:
            self._X, self._y = load_svmlight_file(file, zero_based=True)
        self._X.resize((len(self._y), max(self._X.shape[1], at_least + 1)))
        self._first = int(0 not in self._X.indices)  # most files count from 1
        self.rows, width = self._X.shape
        if width - self._first > MAX_FEATURES:
            raise ValueError(f"it has {width - 1:,} features, and the limit is {MAX_FEATURES:,}")

    def batches(self) -> Iterator[pa.RecordBatch]:
        rows, width = self._X.shape
        names = [*(f"x{n}" for n in range(self._first, width)), "y"]
        for start in range(0, rows, size := max(BATCH_CELLS // len(names), 256)):
            block = self._X[start : start + size].toarray("F")[:, self._first :]
            yield pa.record_batch([*block.T, self._y[start : start + size]], names)
