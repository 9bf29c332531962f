"""Categories, text, times and tags in a team's own records, listed or not."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from learners import FIELDS
from pipeline.errors import Refusal
from pipeline.records import formats
from pipeline.settings import Settings
from schemas import Record, as_dicts
from tests.estate.support import as_json, avro, logical, read, record
from tests.support.records import NOW, Raw
from tests.support.stages import restarted

KINDS = {"shop": "category", "body": "text", "at": "time", "seen": "tags", "wait": "duration"}
COLUMNS = [{"name": name, "kind": kind} for name, kind in KINDS.items()]
TICKET = {"id": "a", "shop": 7, "body": " hi ", "at": NOW, "seen": ["x", "y"], "wait": "PT1M"}
PHRASE = "it has not come yet"


def named(rows):
    return [{field: row[field] for field in FIELDS if row[field] is not None} for row in rows]


@pytest.mark.parametrize("form", ["json", "avro"])
def test_each_kind_of_column(form, tmp_path):
    tags, at = {"type": "array", "items": "string"}, logical("long", "timestamp-millis")
    schema = record("T", id="string", shop="int", body="string", at=at, seen=tags, wait="string")
    (path := tmp_path / "t.avsc").write_text(json.dumps(schema))
    records = as_json(TICKET) if form == "json" else [Raw(avro(schema, TICKET), timestamp=1)]
    rows, _ = read(records, format=form, schema_file=path, timestamp="at", columns=COLUMNS)
    assert (rows[0]["timestamp"], rows[0]["features"]) == (NOW, [60])
    assert named(rows) == [
        {
            "categories": {"shop": "7"},
            "texts": {"body": "hi"},
            "times": {"at": NOW},
            "tags": {"seen": ["x", "y"]},
        }
    ]


def test_mixed_types_are_read_and_a_bad_cell_costs_only_its_record():
    objects = [
        {"shop": "7", "seen": [1, 2], "at": "1970-01-02T00:00:00Z"},
        {"shop": True, "seen": [1, "b", None, 2**60]},
        {"at": "soon"},
        {"seen": [{"a": 1}]},
        {"shop": {"a": 1}},
        {"seen": []},
    ]
    rows, errors = read(as_json(*({"id": 1} | each for each in objects)), columns=COLUMNS[:4])
    assert named(rows) == [
        {"categories": {"shop": "7"}, "times": {"at": 86_400_000}, "tags": {"seen": ["1", "2"]}},
        {"categories": {"shop": "true"}, "tags": {"seen": ["1", "b", str(2**60)]}},
        {},
    ]
    assert {n: cause.split("'")[1] for n, cause in errors.items()} == {
        2: "at",
        3: "seen",
        4: "shop",
    }


def test_unlisted_keys_are_learned_except_those_with_another_role():
    roles = {"id": "a", "plant": "p", "at": NOW, "who": "me", "secret": {"pin": 1}}
    late = {"oven": {"heat": 1, "make": "acme"}, "cpu.load": 0.5, "why": PHRASE, "shop": "s"}
    late |= {"day": "1970-01-02", "seen": ["x"], "items": [{"sku": 1}]}
    mapping = {"stream": "plant", "timestamp": "at", "fields": ["who"], "ignore": ["secret"]}
    mapping |= {"columns": ["oven.heat", COLUMNS[0]]}
    records = as_json(roles, roles | late)
    assert named(read(records, **mapping)[0]) == [{}, {"categories": {"shop": "s"}}]
    assert named(read(records, learn_unlisted=True, **mapping)[0]) == [
        {},
        {
            "numbers": {'"cpu.load"': 0.5},
            "categories": {"shop": "s", "oven.make": "acme"},
            "texts": {"why": PHRASE},
            "times": {"day": 86_400_000},
            "tags": {"seen": ["x"]},
        },
    ]


def test_a_field_that_a_later_avro_schema_adds_is_learned(registry):
    first = record("T", id="string", x="float")
    later = record(
        "T",
        **{"id": "string", "x": "float", "blob": "bytes", "either": ["null", "int", "string"]},
        at=logical("long", "timestamp-micros"),
        cost=logical("bytes", "decimal", precision=5, scale=2),
        inner=["null", record("Inner", pin="int", why="string")],
        extra={"type": "map", "values": "string"},
        items={"type": "array", "items": record("Item", sku="int")},
    )
    old = {"id": "a", "x": 1}
    new = old | {"blob": b"\xff", "either": 3, "at": 5000, "cost": Decimal("1.25")}
    new |= {"inner": {"pin": 1, "why": PHRASE}, "extra": {"os": "bsd", "pin": "1"}}
    new |= {"items": [{"sku": 1}]}
    odd = new | {"either": "x", "at": 2**62, "inner": None, "extra": {}}
    sent = [(first, old), (later, new), (later, odd)]
    records = [Raw(avro(schema, datum, registry.add("t", schema))) for schema, datum in sent]
    mapping = {"columns": ["x"], "learn_unlisted": True, "ignore": ["inner.pin", "extra.pin"]}
    rows, errors = read(records, url=registry.url, format="avro", **mapping)
    assert not errors
    assert named(rows) == [
        {},
        {
            "numbers": {"either": 3, "cost": 1.25},
            "categories": {"extra.os": "bsd"},
            "texts": {"inner.why": PHRASE},
            "times": {"at": 5},
        },
        {"numbers": {"cost": 1.25}, "categories": {"either": "x"}},
    ]


leaves = st.none() | st.booleans() | st.integers() | st.sampled_from([0.5, "a", "", PHRASE])
keys = st.sampled_from(["shop", "seen", "a", "b.c", ""])
values = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner), max_leaves=5
)


@given(st.lists(st.dictionaries(keys, values), max_size=4))
def test_a_record_reads_the_same_alone_and_in_any_batch(objects):
    mapping = {"columns": [COLUMNS[0], COLUMNS[3], "a.a"], "learn_unlisted": True}
    records = as_json(*({"id": 1} | each for each in objects))
    alone = [row for each in records for row in read([each], **mapping)[0]]
    assert repr(read(records, **mapping)[0]) == repr(alone)


def test_named_columns_may_come_and_go_on_a_running_pipeline():
    def settings(*columns):
        return Settings.of(mapping={"features": {"format": "json", "columns": ["x", *columns]}})

    task = restarted(settings(COLUMNS[0]), settings(*COLUMNS[1:4]))
    assert task.store.get_json("settings")["model"]["features.names"] == ["x"]
    with pytest.raises(Refusal, match=r"features\.names was"):
        restarted(settings(COLUMNS[0]), settings("shop"))


def test_our_records_in_a_registry_may_be_of_either_schema_or_have_only_some_maps(registry):
    base = {"id": "a", "timestamp": 1}
    maps = {"categories": {"shop": "7"}, "tags": {"seen": ["x"]}}
    floats, strings = ({"type": "array", "items": kind} for kind in ("float", "string"))
    codes = {"type": "map", "values": "int"}
    first, second = (json.loads(version.avsc) for version in Record.FEATURE.versions)
    sent = [
        (first, base | {"features": [1]}),
        (second, base | maps),
        (
            record("A", id="string", timestamp="long", categories=codes),
            base | {"categories": {"n": 7}},
        ),
        (
            record("B", id="string", timestamp="long", features=floats, tags=strings),
            base | {"features": [1], "tags": ["prod"]},
        ),
    ]
    records = [Raw(avro(schema, datum, registry.add("f", schema))) for schema, datum in sent]
    batch, errors = formats.reader(Settings.of(registry={"url": registry.url}), "features")(records)
    assert (named(as_dicts(batch)), errors) == ([{}, maps, {"categories": {"n": "7"}}, {}], {})
    assert batch["features"].to_pylist() == [[1], [], [], [1]]
