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
from pipeline.web.desk.cards import feature_names, picture, reason

OWN_COLUMNS = ("label", "annotator", "guess", "id", "stream", "query")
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
    fields: dict[str, None] = {}
    width = 0
    for _, query in _each(board, keys):
        fields |= dict.fromkeys(query["fields"] or ())
        width = max(width, len(query["features"]))
    names = [*fields, *feature_names(features, width)] if keys else []
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*OWN_COLUMNS, *map(as_text, _apart(names))])
    for key, query in _each(board, keys):
        shown = map((query["fields"] or {}).get, fields)
        texts = None, None, query["guess"], key.id, key.stream, reference(key), *shown
        numbers = [*map(_short, query["features"]), *[None] * (width - len(query["features"]))]
        writer.writerow([*(as_text(text or "") for text in texts), *numbers])


def write_tasks(file: TextIO, board: Board, keys: list[Key], features: Features) -> None:
    """Label Studio's tasks, for a `Choices` named label on a `Text` named event."""
    file.write("[")
    for number, (key, query) in enumerate(_each(board, keys)):
        values, fields = query["features"], query["fields"] or {}
        named = dict(zip(feature_names(features, len(values)), map(_short, values), strict=True))
        shape = features.image
        image = shape and picture(board.context.sample(key.stream, np.array(values)), shape)
        lines = [*fields.items(), *(() if image else named.items())]
        data: dict[str, Any] = {
            "query": reference(key),
            "id": key.id,
            "stream": key.stream,
            "fields": fields,
        }
        data |= {"text": "\n".join(f"{name}: {value}" for name, value in lines) or key.id}
        data |= {"features": named, "reason": reason(query)} | ({"image": image} if image else {})
        choice = {"from_name": "label", "to_name": "event", "type": "choices"}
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


def _short(value: float | None) -> float | None:
    """Without the digits that widening a 32-bit float adds."""
    return float(f"{value:.7g}") if value is not None and math.isfinite(value) else None


def _apart(names: list[str]) -> Iterator[str]:
    """An event's own field called label must not be read back as an answer."""
    seen = Counter(OWN_COLUMNS)
    for name in names:
        seen[fold(name)] += 1
        yield name if (count := seen[fold(name)]) == 1 else f"{name} ({count})"
