"""Open queries out to a file: CSV, or Label Studio's JSON."""

import csv
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import batched
from typing import Any, TextIO

import numpy as np
from pydantic_core import to_json

from pipeline.settings import Features
from pipeline.tables.source import fold
from pipeline.web.desk.board import Board, Key
from pipeline.web.desk.cards import as_sent, feature_names, picture, reason
from pipeline.web.desk.named import named_values

OWN_COLUMNS = ("label", "annotator", "guess", "id", "stream", "query")
CONTROL = "label"  # the name of Label Studio's Choices that gives the class
RISKY = re.compile(r"\s*[=+\-@＝＋－＠']|[\t\r\n]")  # noqa: RUF001
CHUNK = 500


def reference(key: Key) -> str:
    """A query's identity in a form that a spreadsheet leaves alone, as it would not id 007.

    >>> reference(Key(None, "007", 5))
    '[null, "007", 5]'
    """
    return json.dumps(key)


def as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula.

    >>> as_text("=1+1"), as_text("fine")
    ("'=1+1", 'fine')
    """
    return f"'{cell}" if RISKY.match(cell) else cell


def write_csv(file: TextIO, board: Board, keys: list[Key], features: Features) -> None:
    found: dict[tuple[str, str], Any] = {}
    width = 0
    for _, query in _each(board, keys):
        found |= _details(query)
        width = max(width, len(query["features"]))
    details = sorted(found, key=lambda detail: detail[0] != "texts")
    names = [*(name for _, name in details), *feature_names(features, width)] if keys else []
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*OWN_COLUMNS, *map(as_text, _apart(names))])
    for key, query in _each(board, keys):
        own = None, None, query["guess"], key.id, key.stream, reference(key)
        numbers = [*map(_short, query["features"]), *[None] * (width - len(query["features"]))]
        cells = *own, *map(_details(query).get, details), *numbers
        writer.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in cells])


def write_tasks(file: TextIO, board: Board, keys: list[Key], features: Features) -> None:
    """Label Studio's tasks, for a `Choices` named label on a `Text` named event."""
    file.write("[")
    for number, (key, query) in enumerate(_each(board, keys)):
        values, fields = query["features"], query["fields"] or {}
        named = dict(zip(feature_names(features, len(values)), map(_short, values), strict=True))
        shape = features.image
        image = shape and picture(board.context.sample(key.stream, np.array(values)), shape)
        details = _details(query)
        lines = [(name, value) for (_, name), value in details.items()]
        lines += () if image else named.items()
        data: dict[str, Any] = {
            "query": reference(key),
            "id": key.id,
            "stream": key.stream,
            "fields": fields,
        }
        data |= {"text": "\n".join(f"{name}: {value}" for name, value in lines) or key.id}
        data |= {"features": named, "reason": reason(query)} | ({"image": image} if image else {})
        for (field, name), value in details.items():
            data.setdefault(field, {})[name] = value
        choice = {"from_name": CONTROL, "to_name": "event", "type": "choices"}
        guess = {
            "score": query["probabilities"].get(query["guess"]),
            "result": [choice | {"value": {"choices": [query["guess"]]}}],
        }
        task = {"data": data, "predictions": [] if query["guess"] is None else [guess]}
        file.write(",\n" * (number > 0) + to_json(task, inf_nan_mode="null").decode())
    file.write("]\n")


def _each(board: Board, keys: list[Key]) -> Iterator[tuple[Key, dict[str, Any]]]:
    for some in batched(keys, CHUNK, strict=False):
        yield from zip(some, board.queries(some), strict=True)


def _details(query: dict[str, Any]) -> dict[tuple[str, str], Any]:
    """Its named values and then its `fields`, each by its map and its name."""
    named = {key: v for key, v in named_values(query).items() if type(v) is str or math.isfinite(v)}
    return named | {("fields", name): text for name, text in (query["fields"] or {}).items()}


def _short(value: float | None) -> float | None:
    return None if value is None or not math.isfinite(value) else as_sent(value)


def _apart(names: list[str]) -> Iterator[str]:
    """An event's own field called label must not be read back as an answer."""
    seen = Counter(OWN_COLUMNS)
    for name in names:
        seen[fold(name)] += 1
        yield name if (count := seen[fold(name)]) == 1 else f"{name} ({count})"
