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


def words(path, options):
    return ["evaluate", str(path), "--target=class", *options.split()]


@pytest.fixture
def run():
    return lambda path, options="": CliRunner().invoke(main, words(path, options))


@pytest.fixture
def evaluate(weakstream):
    return lambda path, options="": weakstream(*words(path, options))


@pytest.fixture
def predictions(weakstream):
    return lambda path, options="": weakstream.predictions(*words(path, options))
