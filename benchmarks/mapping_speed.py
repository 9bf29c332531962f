"""Compares a team's own records, mapped, with the same events in our schema.

    python -m benchmarks.mapping_speed [--features N] [--events N]

Each figure is the best of several rounds, in events per CPU-second: of reading alone, and of
the three stages from raw records to encoded predictions, with a label for a quarter of the events.
"""

import gc
import json
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import click
import fastavro
import numpy as np

from pipeline.records import formats
from pipeline.settings import Settings
from pipeline.stages.local import LocalPipeline, warm_up
from schemas import Record
from tests.estate.support import avro, record
from tests.support.records import NOW, Raw

FETCH, ROUNDS = 5000, 5
LINES = ["north", "south"]


def array_layout(rows):
    """The features as one array, under other names."""
    schema = record("Part", serial="string", at="long", wave={"type": "array", "items": "float"})
    data = [{"serial": str(n), "at": NOW + n, "wave": row} for n, row in enumerate(rows)]
    return schema, data, {"id": "serial", "timestamp": "at", "arrays": {"wave": len(rows[0])}}


def named_layout(rows):
    """The id in the key, ISO time, nested nullable numbers, a boolean and a category."""
    names = [f"x{n}" for n in range(len(rows[0]) - 3)]
    sensors = record("Sensors", **{name: ["null", "double"] for name in names})
    line = {"type": "enum", "name": "Line", "symbols": LINES}
    schema = record("Part", at="string", sensors=sensors, open="boolean", line=line)
    data = [
        {
            "at": datetime.fromtimestamp((NOW + n) / 1000, UTC).isoformat(),
            "sensors": dict(zip(names, row, strict=False)),
            "open": bool(row[-3]),
            "line": LINES[int(row[-1])],
        }
        for n, row in enumerate(rows)
    ]
    numbers = [*(f"sensors.{name}" for name in names), "open"]
    mapping = {"id": "$key", "timestamp": "at", "numbers": numbers, "categories": {"line": LINES}}
    return schema, data, mapping


def encode(form, schema, data):
    if form == "json":
        return [json.dumps(datum, separators=(",", ":")).encode() for datum in data]
    parsed = fastavro.parse_schema(schema)
    return [avro(parsed, datum) for datum in data]


def contenders(form, rows, folder):
    settings = Settings.of(topics={"format": form})
    ours = [{"id": str(n), "timestamp": NOW + n, "features": row} for n, row in enumerate(rows)]
    yield (
        "our schema",
        settings,
        formats.codec(settings, "features").encode(Record.FEATURE.batch(ours)),
    )
    for name, layout in (("mapped array", array_layout), ("mapped fields", named_layout)):
        schema, data, mapping = layout(rows)
        (path := folder / f"{name}.avsc").write_text(json.dumps(schema))
        mapping |= {"format": form, "schema_file": path}
        settings = Settings.of(topics={"format": form}, mapping={"features": mapping})
        yield name, settings, encode(form, schema, data)


def read_alone(settings, fetches, labels):
    read = formats.reader(settings, "features")
    for fetch in fetches:
        assert not read(fetch).errors


def all_stages(settings, fetches, labels):
    pipeline, codec, predicted = LocalPipeline(settings), formats.codec(settings, "predictions"), 0
    for fetch, some in zip(fetches, labels, strict=True):
        for role, records in pipeline.feed({"features": fetch, "labels": some}, NOW):
            if role == "predictions":
                predicted += len(codec.encode(records))
    assert predicted == sum(map(len, fetches))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--features", default=8)
@click.option("--events", default=30_000)
def main(features, events):
    matrix = np.random.default_rng(0).random((events, features), np.float32)
    matrix[:, -3:] = matrix[:, -3:].round()
    matrix[:, -2] = 1 - matrix[:, -1]
    starts = range(0, events, FETCH)
    labels = [
        Record.LABEL.batch(
            {"id": str(n), "timestamp": NOW + n, "label": str(matrix[n, 0] > matrix[n, 1])}
            for n in range(start, min(start + FETCH, events), 4)
        )
        for start in starts
    ]
    warm_up(Settings.of())
    gc.disable()  # as good as a worker's setting
    click.get_current_context().call_on_close(gc.enable)
    print(f"{'':20}{'reading alone':>24}{'all stages':>24}")
    for form in ("avro", "json"):
        with tempfile.TemporaryDirectory() as folder:
            runs = {}
            for name, settings, values in contenders(form, matrix.tolist(), Path(folder)):
                raw = [Raw(value, str(n).encode(), offset=n) for n, value in enumerate(values)]
                runs[name] = settings, [raw[start : start + FETCH] for start in starts]
            best = {}
            for job in (read_alone, all_stages) * ROUNDS:
                for name, run in runs.items():
                    began = time.process_time()
                    job(*run, labels)
                    rate = events / (time.process_time() - began)
                    best[name, job] = max(best.get((name, job), 0), rate)
        for name in runs:
            cells = (
                f"{best[name, job]:>16,.0f} ({best[name, job] / best['our schema', job]:>4.0%}) "
                for job in (read_alone, all_stages)
            )
            print(f"{form:5}{name:15}", *cells, sep="")


if __name__ == "__main__":
    main()
