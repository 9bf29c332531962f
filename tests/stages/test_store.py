"""Checkpoints that take many commits, and crashes between any two."""

from hypothesis import given
from hypothesis import strategies as st

from pipeline.stages import store as stores
from pipeline.stages.store import Store

NAMES = st.sampled_from(["a", "b", 'model/"c@2#1"'])
STEP = st.one_of(
    st.tuples(st.just("put"), NAMES, st.binary(max_size=9)),
    st.tuples(st.just("delete"), NAMES),
    st.tuples(st.just("commit"), st.integers(0, 30)),
    st.tuples(st.sampled_from(["seal", "crash", "note"])),
)


def recovered(topic, generation):
    store = Store()
    for key, value in topic.items():
        store.restore(key, value)
    assert store.shipped == sum(value is not None for value in topic.values())
    store.resume(generation)
    return store


def contents(store):
    return {name: store[name] for name in store.names("") if not name.startswith(stores.ASIDE)}


@given(st.lists(STEP, max_size=40))
def test_a_recovery_finds_the_last_whole_checkpoint_and_each_urgent_value(steps):
    stores.PART_BYTES, part_bytes = 4, stores.PART_BYTES
    try:
        store, topic, generation = Store(), {}, 0
        live, sealed, whole, notes = {}, {}, {}, {}
        for n, (step, *arguments) in enumerate([*steps, ("commit", 999)]):
            if step == "put":
                store.put(*arguments)
                live[arguments[0]] = arguments[1]
            elif step == "delete":
                store.delete(*arguments)
                live.pop(arguments[0], None)
            elif step == "note":
                store.put(f"note/{n}", b"urgent", urgent=True)
                live[f"note/{n}"] = b"urgent"
            elif step == "seal" and not store.saving:
                store.seal()
                sealed = dict(live)
            elif step == "commit":
                topic |= store.changes(*arguments)
                whole = sealed if store.generation > generation else whole
                generation, notes = store.generation, {k: v for k, v in live.items() if "note" in k}
                assert contents(recovered(topic, generation)) == whole | notes
                assert store.shipped == sum(value is not None for value in topic.values())
            elif step == "crash":
                store, live = recovered(topic, generation), whole | notes
            assert contents(store) == live
        needed = sum(-(-max(len(value), 1) // 4) for value in (whole | notes).values())
        assert store.shipped == needed  # nothing is left behind in the topic
    finally:
        stores.PART_BYTES = part_bytes


def test_a_commit_carries_about_its_room():
    store = Store()
    for n in range(100):
        store.put(f"model/{n}", bytes(1000))
    store.seal()
    sizes = []
    while store.saving:
        sizes.append(stores.size(store.changes(room=10_000)))
    assert len(sizes) == 10 and max(sizes) < 11_000
