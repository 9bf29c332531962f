"""Answers in from an exported file that has been filled in."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from learners import cells, class_key, is_blank
from pipeline.tables.formats import open_source
from pipeline.tables.source import fold
from pipeline.web.desk.board import Board, Key, answer_to
from pipeline.web.desk.exporting import RISKY


class Row(NamedTuple):
    """One answer in a file."""

    where: str
    query: str
    label: str
    annotator: str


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
        except KeyError, TypeError, AttributeError:
            raise ValueError(
                f"task {number} is not in Label Studio's JSON export format with data.query"
            ) from None
        yield from rows


def answers(
    rows: Iterable[Row], board: Board, max_classes: int, annotator: str | None, now: int
) -> tuple[list[dict[str, Any]], int]:
    """The answers and corrections that count, and how many do not. One bad row refuses all."""
    first: dict[Key, Row] = {}
    records = []
    for row in rows:
        try:
            key = _key(row.query)
            if is_blank(row.label) and not board.context.knows(key.stream, row.label):
                continue
            if class_key((earlier := first.setdefault(key, row)).label) != class_key(row.label):
                raise ValueError(f"its class is {row.label!r}, but {earlier.label!r} came first")
            counts = board.is_open(key, now) or board.would_correct(key, row.label, now)
            if earlier is row and counts:
                label = board.context.admit(key.stream, row.label, max_classes)
                board.context.add_class(key.stream, label)
                records.append(answer_to(key, label, row.annotator[:100] or annotator, now))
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
