"""Checks the guarantees from what a `read_committed` consumer sees."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa

from pipeline.runtime.committed import Committed
from pipeline.stages import controls
from pipeline.stages.batch import EVENT, LABEL, RETRACT, Batch
from pipeline.stages.learn import Learn
from pipeline.stages.store import Store
from tests.faults.traffic import STREAMS


def receipted(deployment):
    """For each control that has any, how often each of its pieces has been carried out."""
    found = defaultdict(Counter)
    for message in deployment.messages("control"):
        if isinstance(entry := controls.read(message.value()), controls.Receipt):
            found[entry.of, entry.pieces][entry.piece] += 1
    return found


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

    sent = [m for m in deployment.messages("control") if b'"receipt"' not in m.value()]
    done = [c for (c, n), times in receipted(deployment).items() if times == Counter(range(n))]
    if sorted(done) != [message.offset() for message in sent]:
        yield f"{len(done)} of {len(sent)} controls took effect exactly once"

    budget, queries = settings.queries.budget, deployment.read("queries")
    spent = Counter((q["stream"], positions[q["id"]] // budget.period) for q in queries)
    if max(spent.values()) > budget.queries:
        yield f"one period has {max(spent.values())} queries, on a budget of {budget}"

    closures = deployment.read("closures")
    withdrawn = {int(closure["id"]) for closure in closures if closure["reason"] == "withdrawn"}
    taught = Counter(traffic.streams[n] for n in labelled | traffic.answered - withdrawn)
    taught += retracted  # a correction that comes before its event needs no retraction
    fresh = {name: stage for stage in stages.values() for name in stage.models.streams()}
    committed = {model.stream: (stage, model) for stage, model in Committed(settings).models()}
    for stream in STREAMS:
        stage, model = committed[stream]
        learned = model.active.version + model.counts["labels_paused"]
        if learned != taught[stream]:
            yield f"{stream} learned or passed {learned} labels, of {taught[stream]} different ones"
        if state(stage, stream) != state(fresh[stream], stream):
            yield f"the models of {stream} differ from those of a run with no faults"


def state(stage, stream):
    """A stream's model, its snapshots, and how its challenger has scored."""
    model, snapshots = stage.models.peek(stream), stage.snapshots
    contents = [(own, snapshots.content(stream, own)) for own in snapshots.of(stream)]
    return model.active.to_bytes(), model.life, contents
