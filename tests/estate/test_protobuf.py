"""Messages as Confluent's serializer writes them, through a real registry."""

import tomllib
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry.common.serde import SchemaId
from google.protobuf import message_factory

from pipeline.errors import Refusal
from pipeline.onboarding.draft import Draft
from pipeline.records.protobuf import Messages
from pipeline.settings import Settings
from tests.estate.support import read
from tests.support.records import NOW, Raw

SHOP = 'syntax = "proto3"; package shop; message Shop { string town = 1; }'
ORDER = """syntax = "proto3";
package shop;
import "shop.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
message Order {
  enum Way { CARD = 0; CASH = 1; }
  message Refund { int64 id = 1; }
  int64 id = 1;
  double total = 2;
  optional int32 items = 3;
  Way way = 4;
  Shop shop = 5;
  repeated string tags = 6;
  map<string, float> extras = 7;
  google.protobuf.Timestamp at = 8;
  google.protobuf.DoubleValue tip = 9;
}
"""
COLUMNS = [
    *("total", "items", "extras.box", "tip"),
    *({"name": name, "kind": "category"} for name in ("way", "shop.town")),
    {"name": "tags", "kind": "tags"},
]


@pytest.fixture(scope="module")
def order():
    pool = Messages(ORDER, {"shop.proto": SHOP})._pool
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))


@pytest.fixture
def frame(registry):
    registry.add("shop", SHOP, schemaType="PROTOBUF")
    references = [{"name": "shop.proto", "subject": "shop", "version": 1}]
    number = registry.add("features-value", ORDER, schemaType="PROTOBUF", references=references)
    return lambda message, indexes=(0,): (
        SchemaId("PROTOBUF", number, None, list(indexes)).id_to_bytes()
        + message.SerializeToString()
    )


def test_fields_are_mapped_and_a_zero_is_not_missing(registry, order, frame):
    at = datetime.fromtimestamp(NOW / 1000, UTC)
    full = order(id=2**60, total=2.5, items=0, way=1, shop={"town": "Bern"}, tags=["a"], at=at)
    full.extras["box"], full.tip.value = 4, 1
    values = [frame(full), frame(order(id=2, at=at)), frame(full)[:-1], frame(full, [0, 9]), b"{}"]
    mapping = {"format": "protobuf", "timestamp": "at", "columns": COLUMNS}
    rows, errors = read(list(map(Raw, values)), url=registry.url, **mapping)
    assert str([row["features"] for row in rows]) == "[[2.5, 0.0, 4.0, 1.0], [0.0, nan, nan, nan]]"
    assert [row["categories"] for row in rows] == [
        {"way": "CASH", "shop.town": "Bern"},
        {"way": "CARD"},
    ]
    assert (rows[0]["id"], rows[0]["timestamp"], rows[0]["tags"]) == (
        str(2**60),
        NOW,
        {"tags": ["a"]},
    )
    causes = "damaged Protobuf", "no message type at [0, 9]", "not framed"
    assert all(cause in error for cause, error in zip(causes, errors.values(), strict=True))


def test_a_nested_type_is_found_by_its_indexes(registry, order, frame):
    records = [Raw(frame(order.Refund(id=7), [0, 0]))]
    rows, _ = read(records, "labels", registry.url, format="protobuf", constant="refunded")
    assert rows[0]["id"] == "7"


def test_init_recognises_it(registry, order, frame):
    events = [Raw(frame(order(id=n, total=n % 7 / 2, way=n % 2))) for n in range(100)]
    base = Settings.of(registry={"url": registry.url})
    text = Draft(base, {"features": events, "labels": []}, {"features": None}).text()
    mapping = tomllib.loads(text)["mapping"]["features"]
    assert (mapping["format"], mapping["id"]) == ("protobuf", "id") and "total" in mapping[
        "columns"
    ]


def test_bare_messages_need_only_their_file(order, tmp_path):
    (tmp_path / "shop.proto").write_text(SHOP)
    (file := tmp_path / "order.proto").write_text(ORDER)
    mapping = {"format": "protobuf", "schema_file": file, "learn_unlisted": True}
    rows, _ = read([Raw(order(id=1, total=2).SerializeToString())], **mapping)
    assert (rows[0]["numbers"], rows[0]["categories"]) == ({"total": 2}, {"way": "CARD"})
    file.write_text("message {")
    with pytest.raises(Refusal, match=r"order\.proto: cannot use the Protobuf schema"):
        read([], **mapping)


def test_the_usual_imports_need_no_reference_and_none_leaves_its_folder(stand_in):
    text = """syntax = "proto3";
    import "confluent/meta.proto"; import "confluent/type/decimal.proto";
    import "google/type/date.proto";
    message A { confluent.type.Decimal x = 1; google.type.Date on = 2; int32 id = 3; }"""
    number = stand_in.add("a", text, schemaType="PROTOBUF")
    value = b"\0" + number.to_bytes(4) + b"\0" + b"\x0a\x05\x0a\x01\x19\x18\x01"
    rows, errors = read([Raw(value)], url=stand_in.url, format="protobuf", numbers=["x"])
    assert (errors, rows[0]["features"]) == ({}, [2.5])
    with pytest.raises(ValueError, match="it imports"):
        Messages(SHOP, {"../shop.proto": SHOP})
