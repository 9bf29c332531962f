"""`weakstream evaluate` on a stream, with no option about its columns."""

import json
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.events.protocol import Run, Stream
from learners.kernels.arrays import Array
from pipeline.commands.evaluate import command


def evaluate(stream: Stream, shown: Array, *options: str) -> Run:
    """Only the `shown` rows have a label in the file that it is given."""
    with TemporaryDirectory() as folder:
        table, lines, out = f"{folder}/stream.csv", Path(folder, "predictions.jsonl"), StringIO()
        labels = np.where(shown, stream.classes[stream.y], "")
        stream.cells.assign(label=labels).to_csv(table, index=False)
        arguments = [table, "--target", "label", "--predictions", str(lines), "--json", *options]
        with redirect_stdout(out), redirect_stderr(StringIO()):
            command.main(arguments, standalone_mode=False)
        proba = np.zeros((len(shown), len(stream.classes)))
        place = {name: place for place, name in enumerate(stream.classes)}
        for record in map(json.loads, lines.read_text().splitlines()):
            for name, probability in record["probabilities"].items():
                proba[int(record["id"]), place[name]] = probability
    return Run(proba, json.loads(out.getvalue())["rows_per_second"])
