"""The choice of a reader, by a file's first bytes or else its name."""

import re
import weakref
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from pipeline.tables.formats import staged
from pipeline.tables.formats.arrays import Archive
from pipeline.tables.formats.columnar import Feather, Parquet, ParquetFolder
from pipeline.tables.formats.delimited import Delimited, head_lines
from pipeline.tables.formats.header import is_spaced
from pipeline.tables.formats.objects import AvroContainer, JsonArray, JsonLines
from pipeline.tables.formats.objects import json_objects as json_objects
from pipeline.tables.formats.research import Arff, Libsvm
from pipeline.tables.source import Dialect, Source

COMPRESSED = {".gz", ".bz2", ".zst", ".lz4"}
JSON_LINES = {".jsonl", ".ndjson", ".json"}
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
BY_NAME: dict[str, Callable[[Path], Source]] = {
    ".parquet": Parquet,
    ".pq": Parquet,
    ".npz": Archive,
}
BY_START: dict[bytes, Callable[[Path], Source]] = {
    b"PAR1": Parquet,
    b"ARROW1": Feather,
    b"Obj\x01": AvroContainer,
}
NOT_READ = {  # by the pattern of their first bytes
    rb"\x80[\x02-\x05]": "a pickle, which could run any code",
    rb"\x89HDF": "an HDF5 file",
    rb"SQLite format": "an SQLite database",
    rb"MATLAB \d": "a MATLAB file",
    rb"\x93NUMPY": "one NumPy array, and not an .npz with its classes",
    rb"ORC[\x00-\x1f]": "an ORC file",
    rb"FEA1": "a Feather file of version 1",
    rb"\xff{4}": "an Arrow stream",
    rb"RD[AXB]\d\n|X\n\x00": "an R data file",
    rb"<stata_dta>": "a Stata file",
    rb"\$FL[23]": "an SPSS file",
    rb"\x00{12}\xc2\xea\x81": "a SAS file",
    rb"%PDF": "a PDF",
    rb"\s*<(\?xml|!(?i:doctype)|(?i:html))": "XML or a web page",
    rb".{257}ustar": "a tar archive",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive",
    rb"\x1f\x9d": "compressed as .Z",
    rb"\x1f\x8b": "compressed with gzip, though its name does not end in .gz",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a spreadsheet or a zip archive, though not named as one",
    rb"version https://git-lfs": "a Git LFS pointer, and not the file that it stands for",
}
LIBSVM_LINE = re.compile(r"\s*[-+]?[\d.]+(\s+(\d+|qid):[-+\w.]+)*\s*(#.*)?", re.DOTALL)


def format_of(path: Path) -> str:
    """The suffix that names the format, behind any compression.

    >>> format_of(Path("week.1.JSONL.gz"))
    '.jsonl'
    """
    return (path.with_suffix("") if path.suffix in COMPRESSED else path).suffix.lower()


def open_source(path: Path, dialect: Dialect) -> Source:
    if path.is_dir():
        return ParquetFolder(path)
    if path.exists() and not path.is_file():
        raise ValueError("not a regular file; a table is read more than once")
    folder = TemporaryDirectory(prefix="weakstream-")
    is_packed = format_of(path) in (".zip", ".xz")
    file = staged.unpacked(path, Path(folder.name)) if is_packed else path
    source = _open(file, dialect, Path(folder.name))
    weakref.finalize(source, folder.cleanup)
    return source


def _open(path: Path, dialect: Dialect, folder: Path) -> Source:
    suffix, as_written = format_of(path), dialect._replace(encoding="utf-8")
    with pa.input_stream(path) as file:
        start = file.read(512)
    if reader := BY_NAME.get(suffix) or BY_START.get(start[:4]) or BY_START.get(start[:6]):
        return reader(path)
    if suffix in WORKBOOKS:
        return Delimited(staged.from_workbook(path, dialect, folder), as_written, ",")
    for pattern, what in NOT_READ.items():
        if re.match(pattern, start, re.DOTALL):
            raise ValueError(f"it is {what}: give a table as CSV or Parquet, for example")
    lines = head_lines(path, dialect.encoding)
    filled = [line.strip() for line in lines if line.strip()]
    if suffix in JSON_LINES:
        return (JsonArray if filled and filled[0].startswith("[") else JsonLines)(path)
    if suffix == ".arff" or any(line.lower().startswith("@relation") for line in filled):
        return Arff(path, dialect.encoding)
    data = [line for line in filled if not line.startswith("#")]
    if all(map(LIBSVM_LINE.fullmatch, data)) and any(":" in line for line in data):
        return Libsvm(path, dialect.features)
    if is_spaced(filled):
        return Delimited(staged.from_spaces(path, dialect.encoding, folder), as_written, ",")
    return Delimited(path, dialect)
