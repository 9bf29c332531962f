"""A worker's memory under input that could make it grow without bound, on real Kafka."""

import numpy as np

from benchmarks.worker.load import peak_memory
from pipeline.limits import MAX_BATCH_BYTES
from tests.kafka.support import MPART, ids, patched
from tests.support.deployment import eventually
from tests.support.stages import event, label

MOST_BYTES = 1200e6  # an idle worker has about a third


def predicted(pipeline, count):
    eventually(lambda: pipeline.figures("learn").get("predictions") == count, 180)


def packed(pipeline, codec, batch_bytes):
    sizes = dict.fromkeys(("batch.size", "message.max.bytes"), batch_bytes)
    pipeline.reconnect(**sizes | {"compression.type": codec, "linger.ms": 1000})


def test_a_backlog_that_compresses_very_well_is_unpacked_a_little_at_a_time(deploy):
    pipeline = deploy(learner=MPART, topics={"format": "json"})
    pipeline.create("features", 4)
    packed(pipeline, "zstd", 8_000_000)
    padding = b" " * 200_000
    for start in range(0, 8000, 1000):  # 1.6 GB, which one fetch would hold
        lines = (
            b'{"id":"%d","timestamp":%d,"features":[1]}' % (n, n)
            for n in range(start, start + 1000)
        )
        pipeline.send_raw("features", (line + padding for line in lines))
    worker = pipeline.start()
    assert ids(pipeline.wait_for("predictions", 8000)) == list(range(8000))
    assert peak_memory(worker) < MOST_BYTES


def test_a_batch_past_the_limit_is_refused_by_its_position_and_the_rest_are_read(deploy):
    pipeline, codecs = deploy(learner=MPART), ("gzip", "lz4", "zstd", "snappy")
    pipeline.create("features", **{"max.message.bytes": str(10**7)})
    for n, codec in enumerate(codecs):
        packed(pipeline, codec, 2 * MAX_BATCH_BYTES)
        pipeline.send_raw("features", [bytes(MAX_BATCH_BYTES // 99)] * 100)
        pipeline.send("features", [event(n, n, [0.0] * 99)])
    pipeline.start()
    assert ids(pipeline.wait_for("predictions", len(codecs))) == list(range(len(codecs)))
    letters = pipeline.read("dead_letters")
    assert [letter["offset"] for letter in letters] == [0, 101, 202, 303]
    assert "offsets 101 to 200 unpacks to over the limit of 67,108,864" in letters[1]["cause"]


def test_a_backlog_of_many_classes_is_predicted_a_little_at_a_time(deploy):
    pipeline, numbers = deploy(learner=MPART), range(60_000)
    pipeline.send("labels", [label(n, n, f"a rather long name for class {n}") for n in range(256)])
    pipeline.send("features", [event(n, n, [n % 256, 1]) for n in numbers])
    worker = pipeline.start()
    predicted(pipeline, len(numbers))
    assert peak_memory(worker) < MOST_BYTES


def test_many_wide_models_take_turns_in_memory_and_their_checkpoint_many_commits(deploy, tmp_path):
    pipeline, streams = deploy(learner={"memory_mb": 100}), range(250)
    random, commits = np.random.default_rng(0), tmp_path / "commits"
    code = f"""
from pipeline.runtime.transactions import Transaction
write, commit, sizes = Transaction.write, Transaction.commit, []
def note(self, writes):
    writes = list(writes)
    sizes.extend(len(v or b"") for w in writes if w.topic.endswith("state") for v in w.values)
    write(self, writes)
def tell(self, *arguments):
    commit(self, *arguments)
    print(sum(sizes), file=open({str(commits)!r}, "a"))
    sizes.clear()
Transaction.write, Transaction.commit = note, tell"""

    def events(first):
        return [event(first + n, first + n, random.random(784), stream=f"s{n}") for n in streams]

    pipeline.send("labels", [label(n, n, f"of s{n}", stream=f"s{n}") for n in streams])
    pipeline.send("features", events(0))
    worker = pipeline.start(patched(code))
    pipeline.wait_for("predictions", len(streams))
    assert peak_memory(worker) < MOST_BYTES
    pipeline.stop(worker)
    sizes = list(map(int, commits.read_text().split()))
    assert max(sizes) < 40e6 < sum(sizes) / 4

    pipeline.send("features", events(1000))
    pipeline.start()
    later = [p for p in pipeline.wait_for("predictions", 2 * len(streams)) if int(p["id"]) >= 1000]
    assert all(list(p["probabilities"]) == [f"of {p['stream']}"] for p in later)
