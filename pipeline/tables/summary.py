"""How each of a table's columns is read, for people and for programs."""

import re
from itertools import groupby
from typing import Any

from learners import Features
from pipeline.console import printable

NUMBERED = re.compile(r"(.*?)(\d{1,9})(\D*)", re.DOTALL)
SHORTEST_RUN = 5


def described(layout: Features) -> str:
    """A line for each way of reading, and for each reason to leave a column out.

    >>> print(described(Features.infer({"id": [1, 2], "heat": [3, 4], "shift": ["a", "b"]})))
    Read as number: heat
    Read as category: shift
    Left out (ids): id
    """
    heads = {name: f"Read as {reading}" for name, reading in layout.readings.items()}
    heads |= {name: f"Left out ({why})" for name, why in layout.left_out.items()}
    groups: dict[str, list[str]] = {}
    for name, head in heads.items():
        groups.setdefault(head, []).append(name)
    return "\n".join(printable(f"{head}: {_listed(names)}") for head, names in groups.items())


def as_figures(layout: Features) -> dict[str, Any]:
    columns = {c.name: {"kind": c.kind, "reading": c.reading} for c in layout.columns}
    return {"columns": columns, "left_out": layout.left_out}


def _listed(names: list[str]) -> str:
    """Names that count up are given by their first and last.

    >>> _listed(["age", *(f"p{n}" for n in range(784)), "p900"])
    'age, p0 to p783, p900'
    """

    def run_of(place: int) -> object:
        found = NUMBERED.fullmatch(names[place])
        return (found[1], int(found[2]) - place, found[3]) if found else place

    runs = ([names[place] for place in run] for _, run in groupby(range(len(names)), run_of))
    return ", ".join(
        ", ".join(run) if len(run) < SHORTEST_RUN else f"{run[0]} to {run[-1]}" for run in runs
    )
