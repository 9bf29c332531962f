"""Answers in from an exported file that has been filled in."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from learners import cells, class_key, is_blank
from pipeline.tables.formats import open_source
from pipeline.tables.source import Dialect, fold
from pipeline.web.desk.board import Board, Key, answer_to
from pipeline.web.desk.exporting import CONTROL, RISKY


class Row(NamedTuple):
    """One answer in a file."""

    where: str
    query: str
    label: str
    annotator: str


def read_csv(path: Path, encoding: str) -> Iterator[Row]:
    source, index = open_source(path, Dialect("query", encoding, header=True)), 0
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


def read_tasks(path: Path, encoding: str, report: Callable[[str], None]) -> Iterator[Row]:
    """Label Studio's JSON export. Its predictions are our own guesses, and never answers.

    A task's answer is that of most of its annotations. `report` hears of each that is passed over.
    """
    tasks = json.loads(path.read_text(encoding).lstrip("\ufeff"))
    for number, task in enumerate(tasks if isinstance(tasks, list) else [tasks], 1):
        try:
            query, votes = str(task["data"]["query"]), list(_votes(task))
        except KeyError, TypeError, AttributeError:
            raise ValueError(
                f"task {number} is not in Label Studio's JSON export format with data.query"
            ) from None
        ranked = Counter(class_key(label) for label, _ in votes).most_common()
        leaders = [key for key, count in ranked if count == ranked[0][1]]
        won = {label: who for label, who in reversed(votes) if class_key(label) in leaders}
        if len(leaders) > 1:
            report(f"task {number} is passed over: it is a tie between {' and '.join(sorted(won))}")
        elif won:
            yield Row(f"task {number}", query, *won.popitem())
        elif any(annotation.get("result") for annotation in _done(task)):
            report(f"task {number} is passed over: no choice is from a control named {CONTROL}")


def _done(task: dict[str, Any]) -> Iterator[dict[str, Any]]:
    return (each for each in task.get("annotations", ()) if not each.get("was_cancelled"))


def _votes(task: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each choice with its author. An export may give only a user's number, which names nobody."""
    for annotation in _done(task):
        author = annotation.get("completed_by")
        name = author.get("email") if isinstance(author, dict) else author
        for result in annotation["result"]:
            if result.get("from_name", CONTROL) == CONTROL:
                for choice in result.get("value", {}).get("choices", ()):
                    yield str(choice), name if isinstance(name, str) else ""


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
                board.context.add_class(key.stream, label, now)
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
