"""Wall time, CPU time and peak memory of every command but `run`, on a small and a large input.

    python -m benchmarks.commands [--size FRACTION] [--only TEXT]

Each is a new process on one thread, start-up included, with its kernels already compiled. A table
has 14 features and a quarter of its labels; a wide one has 503 features and a twentieth of the
rows. `demo`, `init` and `check` get a quarter of the rows, and there is one query for every 40.
It needs Java, for its own Kafka.
"""

import csv
import json
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache, cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.reporting import head, row
from benchmarks.timing import timed
from pipeline.clock import now_ms
from pipeline.web.monitor.observer import Observer
from tests.support.broker import Broker
from tests.support.deployment import WEAKSTREAM, Deployment, eventually
from tests.web.support import Client

SMALL, LARGE = 2000, 400_000  # rows
NARROW, WIDE = 11, 500  # numbers in a row
EVENTS_A_QUERY = 40


def measure(words: list[object]) -> tuple[str, str, str]:
    """Wall seconds, CPU seconds and megabytes. The desk is stopped once it has dealt a query."""
    visit = (lambda url: Client(url).card()) if words[0] == "annotate" else None
    run = timed([*WEAKSTREAM, *words], visit)
    return f"{run.wall:.2f}", f"{run.cpu:.2f}", f"{run.megabytes:,.0f}"


def made_up(rows: int, width: int) -> pa.Table:
    """Five classes whose centres wander, seen through unscaled numbers and a category."""
    random = np.random.default_rng(width)
    y = random.integers(5, size=rows)
    start, end = random.normal(size=(2, 5, width)) * 3 / width**0.5
    along = np.arange(rows)[:, None] / LARGE
    X = random.normal(start[y] * (1 - along) + end[y] * along) * 10 ** random.uniform(0, 3, width)
    columns = {"id": np.char.add("part-", np.arange(rows).astype(str))}
    columns |= {f"x{n}": X[:, n].round(3) for n in range(width)}
    line = random.choice(["north", "south", "west"], rows)
    return pa.table(columns | {"line": line, "grade": np.array(list("ABCDE"))[y]})


class Inputs:
    """What the commands work on at one size. Each part is made when it is first needed."""

    def __init__(self, rows: int, folder: Path, broker: Callable[[], Broker]) -> None:
        self.rows, self.folder, self._broker = rows, folder, broker
        folder.mkdir()

    def table(self, name: str) -> list[object]:
        """A file such as wide.csv, and its target."""
        if not (path := self.folder / name).exists():
            is_wide = path.stem == "wide"
            table = made_up(*((max(self.rows // 20, 50), WIDE) if is_wide else (self.rows, NARROW)))
            if path.suffix == ".jsonl":
                path.write_text("".join(json.dumps(each) + "\n" for each in table.to_pylist()))
            else:
                (pa.csv.write_csv if path.suffix == ".csv" else pa.parquet.write_table)(table, path)
        return [path, "--target", "grade"]

    def out(self, name: str) -> Path:
        return self.folder / name

    def new_pipeline(self, **sections: object) -> Deployment:
        return Deployment(self._broker(), self.folder, **sections)

    def sending(self, name: str, pipeline: Deployment | None = None) -> list[object]:
        config = (pipeline or self.new_pipeline()).config
        return ["send", *self.table(name), "--labelled", 0.25, "--delay", 50, "--config", config]

    @cached_property
    def pipeline(self) -> Deployment:
        """One that has predicted the narrow table, left its queries open, and stopped."""
        pipeline = self.new_pipeline(queries={"budget": f"1/{EVENTS_A_QUERY}"})
        measure(self.sending("narrow.parquet", pipeline))
        with closing(pipeline), closing(Observer(pipeline.settings)) as observer:
            worker = pipeline.start()
            eventually(lambda: observer.look()["predictions"] == self.rows, 600)
            pipeline.stop(worker)
        return pipeline

    def on_pipeline(self, *words: object) -> list[object]:
        return [*words, "--config", self.pipeline.config]

    @cached_property
    def recording(self) -> Path:
        measure(self.on_pipeline("record", path := self.out("recording.parquet")))
        return path

    @cached_property
    def answers(self) -> Path:
        """The exported queries, filled in."""
        measure(self.on_pipeline("queries", "export", path := self.out("answers.csv")))
        header, *queries = csv.reader(path.read_text("utf-8-sig").splitlines())
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([header, *(["A", *query[1:]] for query in queries)])
        return path

    @cached_property
    def own_topics(self) -> Path:
        """Settings that name a team's own JSON topics."""
        team, now = self.new_pipeline(), now_ms()
        parts = made_up(self.rows // 4, NARROW).to_pylist()
        grades = [{"id": part["id"], "grade": part.pop("grade")} for part in parts][::4]
        for role, records in (("features", parts), ("labels", grades)):
            team.create(role, partitions=4)
            team.send_raw(role, (json.dumps(record | {"at": now}) for record in records))
        return team.config

    @cached_property
    def mapped(self) -> Path:
        """The settings that `init` writes for them."""
        measure(["init", "--config", self.own_topics, "--output", path := self.out("mapped.toml")])
        return path


def evaluating(name: str, *options: object) -> Callable[[Inputs], list[object]]:
    return lambda at: ["evaluate", *at.table(name), "--labelled", 0.25, *options]


# In this order: `queries import` closes the queries, and `reset` deletes the model.
CASES: dict[str, Callable[[Inputs], list[object]]] = {
    "--help": lambda at: ["--help"],
    "evaluate CSV": evaluating("narrow.csv"),
    "evaluate Parquet": evaluating("narrow.parquet"),
    "evaluate JSON Lines": evaluating("narrow.jsonl"),
    "evaluate wide CSV": evaluating("wide.csv"),
    "evaluate wide Parquet": evaluating("wide.parquet"),
    "evaluate --budget 1/100": evaluating("narrow.parquet", "--budget", "1/100"),
    "evaluate --report": lambda at: [*evaluating("narrow.parquet")(at), "--report", at.out("page")],
    "demo": lambda at: ["demo", "--events", at.rows // 4],
    "fit-encoder --steps 20": lambda at: [
        *("fit-encoder", *at.table("wide.parquet"), "--steps", 20, "--out", at.out("encoder"))
    ],
    "send CSV": lambda at: at.sending("narrow.csv"),
    "send wide Parquet": lambda at: at.sending("wide.parquet"),
    "init": lambda at: ["init", "--config", at.own_topics, "--output", "-"],
    "check": lambda at: ["check", "--config", at.mapped],
    "status": lambda at: at.on_pipeline("status"),
    "tail": lambda at: at.on_pipeline("tail", "predictions"),
    "record": lambda at: at.on_pipeline("record", at.out("again.parquet")),
    "replay": lambda at: ["replay", at.recording],
    "replay --publish": lambda at: [
        *("replay", at.recording, "--publish", "--speed=max", "--config", at.new_pipeline().config)
    ],
    "model export": lambda at: at.on_pipeline("model", "export", at.out("model")),
    "annotate, to its first query": lambda at: at.on_pipeline("annotate", "--port", 0),
    "queries export": lambda at: at.on_pipeline("queries", "export", at.out("queries.csv")),
    "queries import": lambda at: at.on_pipeline("queries", "import", at.answers),
    "reset": lambda at: at.on_pipeline("reset", "--yes"),
}


@click.command(help=__doc__)
@click.option("--size", default=1.0, metavar="FRACTION", help="Scales the large input.")
@click.option("--only", multiple=True, metavar="TEXT", help="The commands whose names hold this.")
def main(size: float, only: tuple[str, ...]) -> None:
    names = [name for name in CASES if any(text in name for text in only or [""])]
    if not find_spec("torch"):
        names = [name for name in names if not name.startswith("fit-encoder")]
    sizes = sorted({SMALL, max(round(LARGE * size), SMALL)})
    columns = [f"{rows:,} rows: {unit}" for rows in sizes for unit in ("wall s", "CPU s", "MB")]
    with TemporaryDirectory() as folder, ExitStack() as stack:
        broker = cache(partial(stack.enter_context, Broker(Path(folder, "kafka"))))
        inputs = [Inputs(rows, Path(folder, str(rows)), broker) for rows in sizes]
        measure(evaluating("wide.csv")(inputs[0]))  # a first run compiles the kernels
        print(head("Commands", "Command", *columns))
        for name in names:
            cells = (cell for at in inputs for cell in measure(CASES[name](at)))
            print(row(name, *cells), flush=True)


if __name__ == "__main__":
    main()
