"""Each benchmark that the manual cites runs, on input too small to measure anything."""

import gzip
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from benchmarks.accuracy import PARSNET_TABLES
from benchmarks.parsnet_accuracy import HELD_OUT, IMAGES, MOVING, TABULAR
from benchmarks.streams import REGIMES
from tests.docs.pages import BENCHMARKS

# What a benchmark is given in place of its documented arguments, which `{}` stands for.
SMALL = {
    "accuracy": "{} --seeds 1 --table " + " --table ".join((*PARSNET_TABLES, "privacy_cost")),
    "asking": "{} --seeds 1 --stream orders --stream sea",
    "changes": "{}",
    "commands": "{} --size 0.001 --only 'evaluate CSV'",
    "evaluate_speed": "{} --rows 500 --learner parsnet",
    "events": "{} --share 0.2",
    "learner_speed": "{}",
    "mapping_speed": "{} --events 200",
    "mpart_accuracy": "{} --seeds 1 --steps 10",
    "privacy_cost": "{}",
    "query_gain": "{} --seeds 1",
    "serve_speed": "--requests 20",
    "web_speed": "{} --queries 20 --presses 3 --models 2 --seconds 2",
    "worker": "--size 0.001 --runs 1 --only 'two workers|classes' {}",
}
# These start a broker, so they get a process of their own. Each needs these programs.
ON_KAFKA = {"commands": ["kafka"], "web_speed": ["kafka", "chromium"], "worker": ["kafka"]}
PEERS = {"learner_speed": ["artlib", "vowpalwabbit"], "events": ["catboost", "vowpalwabbit"]}
ROWS = 1100  # one batch to learn, and a little to score
ONE_OF_EACH = {example.command: example for example in BENCHMARKS}


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    """Made-up rows under the public streams' names."""
    folder, random = tmp_path_factory.mktemp("streams"), np.random.default_rng(0)
    names = {*TABULAR, *IMAGES, *MOVING, *HELD_OUT}
    y = random.integers(2, size=ROWS, dtype=np.uint8)

    def rows(width):
        return random.integers(200, size=(ROWS, width), dtype=np.uint8) + 50 * y[:, None]

    for name in names:
        np.savez(folder / name, X=rows(8), y=y.astype(int))
    (fashion := folder / "fashion-mnist").mkdir()
    for kind, header, array in (("images-idx3", 16, rows(784)), ("labels-idx1", 8, y)):
        for split, part in zip(("train", "t10k"), np.split(array, [900]), strict=True):
            content = gzip.compress(bytes(header) + part.tobytes())
            (fashion / f"{split}-{kind}-ubyte.gz").write_bytes(content)
    events = [
        f"{n % 9},s{n % 7},2024-01-{n % 28 + 1:02},this is note {n} of {c},{c}\n"
        for n, c in enumerate(y)
    ]
    table = "size,shop,day,note,label\n" + "".join(events)
    (folder / "orders.csv.gz").write_bytes(gzip.compress(table.encode()))
    # One stream is left out, so that the peers run on it.
    recorded = [f"{name},{regime},peer,50\n" for name in names - {"outdoor"} for regime in REGIMES]
    (folder / "peers.csv").write_text("dataset,regime,peer,accuracy\n" + "".join(recorded))
    return folder


@pytest.mark.parametrize(
    "reader", [[example] for example in ONE_OF_EACH.values()], ids=list(ONE_OF_EACH), indirect=True
)
def test_a_benchmark_prints_figures(reader, streams, needs, monkeypatch):
    monkeypatch.delenv("WEAKSTREAM_KAFKA__BOOTSTRAP")  # each names the broker that it starts
    [example] = reader.left
    name, arguments = re.fullmatch(r"python -m benchmarks\.(\w+)(.*)", example.command).groups()
    needs(*ON_KAFKA.get(name, ()))
    missing = [peer for peer in PEERS.get(name, ()) if not find_spec(peer)]
    if missing and sys.version_info >= (3, 15):  # on 3.14, a missing peer is a failure
        pytest.skip(f"Python 3.15 has no build of {' or '.join(missing)}; 3.14 runs this test")
    Path("FOLDER").symlink_to(streams)
    reader.stand_ins[name + arguments] = f"{name} {SMALL[name].format(arguments)}"
    output = (reader.shell if name in ON_KAFKA else reader.call)(name)
    assert re.search(r"\d[.,]\d", output), output
    assert "Traceback" not in output and not re.search(r"\bnan\b", output), output
