"""Tables in Markdown."""

from collections.abc import Iterable


def row(*cells: object) -> str:
    return "| " + " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells) + " |"


def head(title: str, *columns: str) -> str:
    return f"{title}\n\n{row(*columns)}\n{'|---' * len(columns)}|"


def show(lines: Iterable[str]) -> None:
    """Each line as soon as it is measured."""
    for line in lines:
        print(line, flush=True)
