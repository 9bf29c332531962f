"""Parquet, as a file or a folder of them, and Arrow's Feather."""

import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from learners import as_table
from pipeline.tables.source import BATCH_CELLS, Source


def _batch_rows(columns: int) -> int:
    return min(max(BATCH_CELLS // max(columns, 1), 256), 16_384)


class Parquet(Source):
    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        super().__init__(path)
        self._file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
        self.rows = self._file.metadata.num_rows

    def batches(self) -> Iterator[pa.RecordBatch]:
        size = _batch_rows(self._file.metadata.num_columns)
        for batch in self._file.iter_batches(size, use_threads=False):
            yield from as_table(batch).to_batches()


class ParquetFolder(Source):
    """Its files in the order of their names and numbers. A folder named KEY=VALUE is a column."""

    def __init__(self, path: Path) -> None:
        import pyarrow.dataset

        super().__init__(path)
        found = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
        # Spark and its kin leave marks such as _SUCCESS and .crc files.
        names = [str(f) for f in found if not any(part[0] in "._" for part in f.parts)]
        if not names or (stranger := next((n for n in names if not _is_parquet(path / n)), None)):
            cause = f"{stranger} is not one" if names else "it is empty"
            raise ValueError(f"a folder must hold only Parquet files, and {cause}")
        files = [str(path / name) for name in sorted(names, key=_counted)]
        layout = {"format": "parquet", "partitioning": "hive", "partition_base_dir": str(path)}
        first = pyarrow.dataset.dataset(files, **layout)
        schemas = [*(file.physical_schema for file in first.get_fragments()), first.schema]
        whole = pa.unify_schemas(schemas, promote_options="permissive")  # a column may come late
        self._files = pyarrow.dataset.dataset(files, whole, **layout)
        self.rows = self._files.count_rows()

    def batches(self) -> Iterator[pa.RecordBatch]:
        size = _batch_rows(len(self._files.schema))
        for batch in self._files.to_batches(batch_size=size, use_threads=False):
            yield from as_table(batch).to_batches()


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _counted(name: str) -> str:
    """
    >>> sorted(["day=10", "day=9"], key=_counted)
    ['day=9', 'day=10']
    """
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


class Feather(Source):
    def batches(self) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(str(self.path)) as file, pa.ipc.open_file(file) as reader:
            for number in range(reader.num_record_batches):
                yield from as_table(reader.get_batch(number)).to_batches(
                    _batch_rows(len(reader.schema))
                )
