"""Checks the guarantees from what a `read_committed` consumer sees."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa

from pipeline.runtime.export import committed_model
from pipeline.stages.batch import EVENT, LABEL, RETRACT, Batch
from pipeline.stages.learn import Learn
from pipeline.stages.store import Store
from tests.faults.traffic import STREAMS


def violations(deployment, traffic):
    """Each broken guarantee, in words."""
    codec, settings = deployment.codec("predictions"), deployment.settings
    predictions = codec.decode([m.value() for m in deployment.messages("predictions")]).batch
    times = np.bincount(predictions["id"].cast(pa.int64()).to_numpy(), minlength=traffic.total)
    if (times != 1).any():
        yield f"{(times == 0).sum()} events have no prediction, and {(times > 1).sum()} several"

    # The run with no faults: fresh stages over the same samples log.
    stages, expected = defaultdict(lambda: Learn(Store(), settings)), []
    joined, positions, seen = Counter(), {}, Counter()
    retracted, standing = Counter(), {}
    for message in deployment.messages("samples"):
        batch = Batch.from_bytes(message.value())
        output = stages[message.partition()].process(batch)
        expected += [records for role, records in output.records if role == "predictions"]
        columns = (batch.rows[name].to_pylist() for name in ("kind", "stream", "id", "label"))
        for kind, stream, id_, label in zip(*columns, strict=True):
            if kind in (LABEL, RETRACT):
                joined[int(id_)] += 1 if kind == LABEL else -1
                retracted[stream] += kind == RETRACT
                standing[int(id_)] = label
            elif kind == EVENT:
                positions[id_], seen[stream] = seen[stream], seen[stream] + 1
    if sorted(codec.encode(predictions)) != sorted(v for e in expected for v in codec.encode(e)):
        yield "the predictions differ from those of a run with no faults"
    labelled = set(np.flatnonzero(traffic.copies).tolist())
    if joined != Counter(labelled):
        yield f"{joined.total()} labels joined, of {len(labelled)} different ones"
    if wrong := [n for n, label in standing.items() if label != f"class {traffic.y[n]}"]:
        yield f"{len(wrong)} events kept a label that was corrected"

    budget, queries = settings.queries.budget, deployment.read("queries")
    spent = Counter((q["stream"], positions[q["id"]] // budget.period) for q in queries)
    if max(spent.values()) > budget.queries:
        yield f"one period has {max(spent.values())} queries, on a budget of {budget}"

    taught = Counter(traffic.streams[n] for n in labelled | traffic.answered)
    taught += retracted  # a correction that comes before its event needs no retraction
    for stream in STREAMS:
        live = committed_model(settings, stream)
        if (learned := live.model.describe()["labels"]) != taught[stream]:
            yield f"{stream} learned {learned} labels, of {taught[stream]} different ones"
        [models] = [stage.models for stage in stages.values() if stream in stage.models.streams()]
        if live.to_bytes() != models.peek(stream).active.to_bytes():
            yield f"the model of {stream} differs from that of a run with no faults"
