"""What the learners' benchmarks share: the data option, and tables in Markdown."""

from pathlib import Path

import click

data_option = click.option("--data", required=True, type=click.Path(exists=True, path_type=Path))


def row(*cells: object) -> str:
    return "| " + " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells) + " |"


def head(title: str, *columns: str) -> str:
    return f"{title}\n\n{row(*columns)}\n{'|---' * len(columns)}|"
