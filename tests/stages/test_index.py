import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.stages.join import index, matching
from pipeline.stages.join.expired import Expired
from pipeline.stages.join.ledger import PAGE, Ledger
from pipeline.stages.store import Store


@settings(max_examples=20)
@given(st.integers(1, 6 * PAGE), st.integers(0, 6 * PAGE))
def test_a_resized_index_finds_what_the_ledger_holds_and_nothing_else(count, before):
    entries = np.zeros(count, matching.ENTRY)
    entries["key"] = np.random.default_rng(count).integers(2**64, size=count, dtype=np.uint64)
    entries["since"] = numbers = np.arange(count)
    ledger = Ledger(Store(), matching.ENTRY)
    ledger.append(entries, pa.array([b""] * count))
    resized = index.Index(ledger, 1, expired := Expired(Store()))
    ledger.expire(before, expired.add)
    resized.make_room(index.MIN_SLOTS)

    held = numbers >= min(before, count) // PAGE * PAGE
    found = matching.find(resized.slots, entries["key"].copy())
    assert found.tolist() == np.where(held, numbers, matching.ABSENT).tolist()
    assert resized.used == held.sum() and len(resized.slots) > index.MIN_SLOTS
