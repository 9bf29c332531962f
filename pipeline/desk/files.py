"""Open queries out to a file, and answers back in: CSV, or Label Studio's JSON."""

import csv
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
from pydantic_core import to_json

from pipeline.desk.board import ROLES, Board, Key, answer_to
from pipeline.desk.cards import feature_names, picture, reason
from pipeline.kafka.feed import Feed
from pipeline.settings import Features, Settings
from pipeline.tables import cells
from pipeline.tables.formats import open_source
from pipeline.tables.source import fold

OWN_COLUMNS = ("label", "annotator", "guess", "id", "stream", "query")
RISKY = re.compile(r"\s*[=+\-@＝＋－＠']|[\t\r\n]")  # noqa: RUF001
CHUNK = 500


class Row(NamedTuple):
    """One answer in a file."""

    where: str
    query: str
    label: str
    annotator: str


def open_queries(settings: Settings, now: int) -> Board:
    board = Board(settings)
    with closing(Feed(settings, ROLES)) as feed:
        for items in feed.drain():
            board.read(items)
    board.tidy(now)
    return board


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


def read_csv(path: Path, encoding: str) -> Iterator[Row]:
    source, index = open_source(path, "query", encoding), 0
    for batch in source.batches():
        found = dict(zip(map(fold, batch.schema.names), batch.columns, strict=True))
        if missing := [name for name in ("query", "label") if name not in found]:
            raise ValueError(f"no column is named {missing[0]!r}; fill in an exported file")
        columns = [
            cells.as_text(found[name]).to_pylist() if name in found else [None] * len(batch)
            for name in ("query", "label", "annotator")
        ]
        for query, label, annotator in zip(*columns, strict=True):
            if label:
                is_guarded = label.startswith("'") and RISKY.match(label[1:])
                label = label[1:] if is_guarded else label
                yield Row(source.locate(index), query or "", label, annotator or "")
            index += 1


def read_tasks(path: Path, encoding: str) -> Iterator[Row]:
    """Label Studio's JSON export. Its predictions are our own guesses, and never answers."""
    tasks = json.loads(path.read_text(encoding).lstrip("\ufeff"))
    for number, task in enumerate(tasks if isinstance(tasks, list) else [tasks], 1):
        try:
            query = str(task["data"]["query"])
            rows = [
                Row(f"task {number}", query, str(choice), _author(annotation))
                for annotation in task.get("annotations", ())
                if not annotation.get("was_cancelled")
                for result in annotation["result"]
                for choice in result.get("value", {}).get("choices", ())
            ]
        except (KeyError, TypeError, AttributeError):
            raise ValueError(
                f"task {number} is not in Label Studio's JSON export format with data.query"
            ) from None
        yield from rows


def answers(
    rows: Iterable[Row], board: Board, max_classes: int, annotator: str | None, now: int
) -> tuple[list[dict[str, Any]], int]:
    """The answers to open queries, and how many others there are. One bad row refuses all."""
    first: dict[Key, Row] = {}
    records = []
    for row in rows:
        try:
            key = _key(row.query)
            if (earlier := first.setdefault(key, row)).label != row.label:
                raise ValueError(f"its class is {row.label!r}, but {earlier.label!r} came first")
            if earlier is row and board.is_open(key, now):
                board.context.admit(key.stream, row.label, max_classes)
                board.context.add_class(key.stream, row.label)
                records.append(answer_to(key, row.label, row.annotator[:100] or annotator, now))
        except ValueError as error:
            raise ValueError(f"{row.where}: {error}; nothing was sent") from None
    return records, len(first) - len(records)


def _key(text: str) -> Key:
    try:
        match json.loads(text):
            case [None | str() as stream, str(id_), int(asked_at)]:
                return Key(stream, id_, asked_at)
    except ValueError:
        pass
    raise ValueError(f"its query, {text[:60]!r}, is not as it was exported")


def _author(annotation: dict[str, Any]) -> str:
    author = annotation.get("completed_by") or ""
    return str(author.get("email", "") if isinstance(author, dict) else author)


def _each(board: Board, keys: list[Key]) -> Iterator[tuple[Key, dict[str, Any]]]:
    for start in range(0, len(keys), CHUNK):
        some = keys[start : start + CHUNK]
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
