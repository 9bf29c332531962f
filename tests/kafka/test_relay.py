"""A worker's own batches reach its next stage before Kafka has said where they are."""

from hypothesis import given
from hypothesis import strategies as st

from pipeline.runtime.relay import Entry, Relay
from pipeline.runtime.tasks import StageTask
from pipeline.settings import Settings
from pipeline.stages.batch import Batch, Output

ARRIVALS, LOG, OTHER = ("arrivals", 0), ("samples", 0), ("samples", 1)
TOPICS = ["samples", "arrivals"]


def test_a_log_is_relayed_only_once_all_that_kafka_holds_of_it_has_been_read():
    ours = Relay(TOPICS, {LOG: 5})
    ours.read_to(LOG, 4)
    ours.write(LOG, entry := Entry(b"through Kafka"))
    ours.read_to(LOG, 5)
    entry.offset = 7
    ours.read_to(LOG, 7)
    assert ours.catching_up and not ours.take()
    ours.read_to(LOG, 8)
    ours.read_to(OTHER, 99)
    for log in (LOG, OTHER):
        ours.write(log, Entry(b"new"))
    assert not ours.catching_up and ours.take() == {LOG: ([Entry(b"new")], 0, 0)}


def test_the_last_stage_comes_first_and_what_is_put_back_keeps_its_place():
    ours = Relay(TOPICS, {LOG: 0, ARRIVALS: 0})
    for log, letters in ((ARRIVALS, b"de"), (LOG, b"c")):
        ours.read_to(log, 0)
        for letter in letters:
            ours.write(log, Entry(bytes([letter])))
    ours.put_back(LOG, [Entry(b"a"), Entry(b"b")])
    ours.put_back(OTHER, [Entry(b"fetched")])
    hops = [
        [b"".join(e.value for e in f.records) for f in hop.values()] for hop in iter(ours.take, {})
    ]
    assert hops == [[b"abc", b"fetched"], [b"de"]] and not ours.has_more


class Diary:
    """A stage whose state is the steps that it took, each with what it decided there."""

    def __init__(self, store, settings):
        self.store, self.steps = store, store.get_json("steps", [])

    def process(self, batch, journal=None):
        decided = [f"asked at {batch.header['n']}"] if journal is None else journal
        self.steps.append([batch.header["n"], decided])
        return Output(journal=decided if journal is None else ())

    def checkpoint(self):
        self.store.put_json("steps", self.steps)


# Each cycle: batches written, how many of those waiting are taken, a checkpoint, the gap that
# markers and aborted records leave in the log, and the room for a checkpoint's bytes.
CYCLE = st.tuples(
    st.integers(0, 3), st.integers(0, 4), st.booleans(), st.integers(1, 3), st.integers(0, 1)
)


@given(st.lists(CYCLE, min_size=1, max_size=6))
def test_a_recovery_after_any_commit_reaches_the_state_that_was_relayed(cycles):
    def new_task():
        return StageTask("samples", 0, Diary)

    settings, live, state, log, taken, end = Settings.of(), new_task(), {}, [], 0, 0
    live.load(settings)
    for written, takes, checkpoints, gap, room in cycles:
        new = [Entry(Batch({"n": len(log) + n}).to_bytes()) for n in range(written)]
        log += new
        for entry in log[taken : taken + takes]:
            live.process(entry)
            taken += 1
        if checkpoints and not live.saving:
            live.checkpoint()
        for offset, entry in enumerate(new, end):
            entry.offset = offset
        end += written + gap
        live.settle()
        state |= dict(live.changes(room))

        again = new_task()
        for key in sorted(state, key=lambda key: key == "progress"):
            again.restore(key, state[key])
        again.load(settings)
        for entry in [e for e in log if again.checkpointed <= e.offset < again.offset]:
            again.process(entry, replaying=True)
        assert again.stage.steps == live.stage.steps
        assert [entry for entry in log if entry.offset >= again.offset] == log[taken:]
