"""Progress on standard error, and a closing count on standard output."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


@contextmanager
def counting(what: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A function that advances a bar, which shows only on a terminal."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(what, total=total)
        yield lambda count: bar.advance(task, count)


def print_counts(verb: str, counts: Mapping[str, int], as_json: bool) -> None:
    listed = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    click.echo(json.dumps(counts) if as_json else f"{verb} {listed}.")
