from hypothesis import given
from hypothesis import strategies as st

from pipeline.runtime.fetching import Fetched
from pipeline.runtime.ration import Ration
from tests.support.records import Raw


@given(st.lists(st.tuples(st.integers(0, 500), st.integers(0, 5000)), min_size=1, max_size=3))
def test_every_event_is_served_once_in_order_and_no_offset_runs_ahead(partitions):
    logs = {
        ("events", n): [Raw(bytes(size), offset=2 * offset) for offset in range(count)]
        for n, (count, size) in enumerate(partitions)
    }
    ration, served = Ration(["events"]), {partition: [] for partition in logs}
    fetch = {partition: Fetched(log, 2 * len(log), 0) for partition, log in logs.items()}
    labels = {("labels", 0): Fetched([Raw(b"")] * 999, 999, 0)}
    while served != logs:
        cycle = ration.serve(fetch | labels)
        assert cycle.pop(("labels", 0)) == labels["labels", 0]
        assert 0 < sum(len(fetched.records) for fetched in cycle.values()) <= 203
        for partition, (records, offset, lag) in cycle.items():
            served[partition] += records
            assert offset == 2 * len(served[partition])
            assert lag == len(logs[partition]) - len(served[partition])
            assert (partition in ration.waiting) == bool(lag)
        fetch = {partition: fetched._replace(records=[]) for partition, fetched in fetch.items()}
