"""Output files that appear whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from pipeline.errors import Refusal


@contextmanager
def replacing(path: Path, sparing: Path | None = None) -> Iterator[Path]:
    """A temporary file that becomes `path` if the block succeeds. `sparing` is left alone."""
    if path.exists() and not path.is_file():  # a pipe or a device is written to, not replaced
        yield path
        return
    if sparing and path.exists() and path.samefile(sparing):
        raise Refusal(f"{path} is the input; name another file for the output")
    path = path.resolve()
    if not path.parent.is_dir():
        raise Refusal(f"cannot write {path.name}: there is no folder {path.parent}")
    with TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        temporary = Path(folder, path.name)
        yield temporary
        temporary.replace(path)


@contextmanager
def writing(path: Path | None, sparing: Path) -> Iterator[IO[bytes] | None]:
    """An open temporary file, for an output that is optional."""
    if path is None:
        yield None
        return
    with replacing(path, sparing) as temporary, temporary.open("wb") as file:
        yield file
