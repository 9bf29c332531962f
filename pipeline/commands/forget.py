from pathlib import Path
from typing import Any

import click

from pipeline.commands import _options as options


@click.command()
@click.option("--id", "ids", multiple=True, help="An event's id. It may be repeated.")
@click.option("--ids", "file", type=options.EXISTING_FILE, help="A file with an id on each line.")
@options.control
def command(ids: tuple[str, ...], file: Path | None, **given: Any) -> None:
    """Erase a stream, or some events, from the window, the queries, stored rows and snapshots.

    With ids and no --stream, it erases the events of any stream that have those ids.
    """
    lines = file.read_text(encoding="utf-8-sig").splitlines() if file else []
    wanted = list(dict.fromkeys(filter(None, [*ids, *map(str.strip, lines)])))
    if not wanted and (ids or file or given["stream"] is None):
        raise click.UsageError("say what to forget: a --stream, or some ids with --id or --ids")
    options.send_control("forget", {"ids": wanted or None}, **given)
