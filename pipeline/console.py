"""What commands share at the terminal: a progress bar, a closing count, and safe text."""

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


def printable(text: str, stand_in: str | None = None) -> str:
    r"""Users' text must not steer the terminal. What cannot be printed is replaced, or escaped.

    >>> print(printable("a\x1bb"), printable("a\x1bb", "?"))
    a\x1bb a?b
    """
    return "".join(c if c.isprintable() else stand_in or repr(c)[1:-1] for c in text)
