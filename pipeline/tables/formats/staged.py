"""Files that are first unpacked, or written out as CSV, in a folder of their own."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import IO, Any

from pipeline.tables.source import Dialect, fold, open_text

MAX_GROWTH, ANY_SIZE = 200, 100 << 20  # unpacked, a file may be so many times larger, or this large
NOTES = {".names", ".md", ".pdf", ".html", ".doc", ".docx"}
NOTE_NAMES = {"index", "readme", "license", "licence"}
HEAD_ROWS = 50


def unpacked(path: Path, folder: Path) -> Path:
    """What an .xz file holds, or the one table in a .zip."""
    try:
        if path.suffix.lower() == ".xz":
            with lzma.open(path) as packed:
                return _copy(packed, folder / path.stem, path)
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if _may_be_table(name)]
            if len(names) != 1:
                found = f"{len(names)} tables ({', '.join(names):.300})" if names else "no table"
                raise ValueError(f"it holds {found}: unpack it, and name one")
            with archive.open(names[0]) as member:
                return _copy(member, folder / PurePosixPath(names[0]).name, path)
    except (zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"cannot unpack it: {error}") from error


def _may_be_table(name: str) -> bool:
    path = PurePosixPath(name.lower())
    is_note = path.suffix in NOTES or path.stem in NOTE_NAMES
    return not (name.endswith("/") or is_note or any(part[0] in "._" for part in path.parts))


def _copy(source: IO[bytes] | BufferedIOBase, target: Path, packed: Path) -> Path:
    most = max(MAX_GROWTH * packed.stat().st_size, ANY_SIZE)
    with target.open("wb") as out:
        while block := source.read(1 << 20):
            if out.tell() + out.write(block) > most:
                raise ValueError(f"it grows over {MAX_GROWTH} times: unpack it yourself")
    return target


def from_spaces(path: Path, encoding: str, folder: Path) -> Path:
    with open_text(path, encoding) as text:
        return _written(map(words, text), folder)


def words(line: str) -> list[str]:
    """
    >>> words('  1.5   "New York"\\tyes ')
    ['1.5', 'New York', 'yes']
    """
    if '"' not in line:
        return line.lstrip("\ufeff").split()
    spaced = line.lstrip("\ufeff").replace("\t", " ").strip()
    return next(csv.reader([spaced], delimiter=" ", skipinitialspace=True))


def from_workbook(path: Path, dialect: Dialect, folder: Path) -> Path:
    """Its one sheet with any cells, or else the one that names the target."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [s for name in book.sheet_names if (s := book.get_sheet_by_name(name)).height]
    except CalamineError as error:
        raise ValueError(f"not a whole spreadsheet: {error}") from error
    wanted = fold(dialect.target or "")
    heads = ((sheet, sheet.to_python(nrows=HEAD_ROWS)) for sheet in sheets)
    naming = [
        s for s, rows in heads if wanted in {fold(str(c)) for row in rows for c in row} - {""}
    ]
    if len(found := naming or sheets) != 1:
        names = ", ".join(sheet.name for sheet in found) or "none"
        raise ValueError(f"it must have one sheet with a table, and has {names}: save one alone")
    rows = found[0].to_python(skip_empty_area=False)  # so that rows keep their numbers
    return _written(([*map(_cell, row)] for row in rows), folder)


def _cell(value: Any) -> Any:
    """A spreadsheet has only floats."""
    return int(value) if type(value) is float and value % 1 == 0 and abs(value) < 1e18 else value


def _written(rows: Iterable[Sequence[Any]], folder: Path) -> Path:
    with (path := folder / "table.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path
