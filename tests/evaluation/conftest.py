import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from click.testing import CliRunner

from pipeline.cli import main


@pytest.fixture
def blobs(tmp_path):
    """Writes a CSV of well-parted classes, with any more columns, and returns its path."""

    def write(rows=2000, classes=("cat", "dog", "eel"), name="blobs.csv", **columns):
        random = np.random.default_rng(0)
        y = random.integers(len(classes), size=rows)
        X = random.normal(4 * np.column_stack((y, y % 2)))
        table = {"x": X[:, 0], "y": X[:, 1], "class": np.array(classes)[y]} | columns
        pa.csv.write_csv(pa.table(table), tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def run():
    def run(path, options=""):
        return CliRunner().invoke(main, ["evaluate", str(path), "--target=class", *options.split()])

    return run


@pytest.fixture
def evaluate(run):
    def evaluate(path, options=""):
        result = run(path, f"{options} --json")
        assert result.exit_code == 0, result.stderr or result.exception
        return json.loads(result.stdout)

    return evaluate


@pytest.fixture
def predictions(evaluate, tmp_path):
    def predictions(path, options=""):
        evaluate(path, f"{options} --predictions {tmp_path / 'out.jsonl'}")
        return list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))

    return predictions
