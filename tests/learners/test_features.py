"""The feature layer, through the library."""

import json
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from learners import FIELDS, Features, column_of, named_values

DAY = 86_400_000
TABLE = {
    "line": ["a", "b", None, "a"],
    "heat": [1.5, None, 3.0, 4.0],
    "wave": [[1, 2], [3, 4], None, [5, 6]],
    "made": ["1970-01-02", None, "1970-01-03", None],
    "note": [None, "it rattles a bit", " ", None],
    "marks": [["x", " y"], [], None, [None, "z"]],
}
NAN = np.nan
MATRIX = [[1.5, 1, 2], [NAN, 3, 4], [3, NAN, NAN], [4, 5, 6]]
NAMED = [
    {"line": "a", "made": DAY, "marks": ["x", "y"]},
    {"line": "b", "note": "it rattles a bit"},
    {"made": 2 * DAY},
    {"line": "a", "marks": ["z"]},
]
JANUARY_31 = 1_706_659_200_000  # of 2024
HALF_PAST_TWO = JANUARY_31 + 52_200_000


def named(events):
    """Each row's named values, of whatever kind."""
    rows = events.named.to_pylist()
    return [dict(pair for pairs in row.values() for pair in pairs) for row in rows]


def read(cells, name="x"):
    """How a column is read or why it is not, and its first cell's value."""
    features = Features.infer({name: cells})
    if not features.columns:
        return features.left_out[name], None
    events = features.encode({name: cells})
    value = events.X[0].tolist() if features.names else named(events)[0][name]
    return features.readings[name], value


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        pa.table(TABLE).to_pylist(),
        pa.table(TABLE),
        pa.concat_tables([pa.table(TABLE)[:1], pa.table(TABLE)[1:]]),
        pd.DataFrame(TABLE),
        pd.DataFrame(TABLE).astype({"line": "category", "made": "category", "heat": "Float32"}),
        pd.DataFrame(TABLE, index=pd.Index([3, 3, 1, 1], name="shelf")),
        pl.DataFrame(TABLE),
        pl.DataFrame(TABLE).cast({"line": pl.Categorical}).with_columns(pl.col.made.str.to_date()),
    ],
    ids=lambda table: type(table).__module__,
)
def test_any_kind_of_table_gives_the_same_events(table):
    features = Features.infer(table)
    assert features.names == ["heat", "wave[0]", "wave[1]"]
    kinds = [column.kind for column in features.columns]
    assert kinds == ["category", "number", "vector", "time", "text", "tags"]
    np.testing.assert_array_equal(features.encode(table).X, MATRIX)
    assert named(features.encode(table)) == NAMED


@pytest.mark.parametrize(
    ("cells", "reading", "value"),
    [
        (["True", "false", ""], "number", [1]),
        ([Decimal("1.5")], "number", [1.5]),
        ([1, "2", None], "number", [1]),
        (["same"] * 50, "category", "same"),
        ([f"u{n}" for n in range(500)], "category", "u0"),
        (["01234", "98765"], "category", "01234"),
        (["12345678901234567", "5"], "category", "12345678901234567"),
        ([2**53 + 3, 5], "category", str(2**53 + 3)),
        ([2**70, 5], "category", str(2**70)),
        (["192.168.1.5", "10.0.0.1", "192.168.100.200"], "category", "192.168.1.5"),
        ([*"12345", "85123A", "C536", "7B"], "category", "1"),
        ([*"12345" * 50, "UNK", "UNK", "UNK"], "category", "1"),
        (["40", "unknown", "Unknown"], "number", [40]),
        (["1.2.10", "1.3.11"], "category", "1.2.10"),
        ([7, "x", "y"], "category", "7"),
        (pd.Series([7, 9], dtype="category"), "category", "7"),
        (pd.Series(pd.cut([1, 5], [0, 2, 9])), "category", "(0, 2]"),
        (["not at all happy", "happy"] * 30, "category", "not at all happy"),
        (["my card is lost", "hi"], "text", "my card is lost"),
        (["カードをなくしてしまいました"], "text", "カードをなくしてしまいました"),
        (["thanks; it is here now", "it is not; send it"], "text", "thanks; it is here now"),
        (["word " * 3000], "text", "word " * 2000),
        ([timedelta(minutes=1.5)], "duration", [90]),
        (["PT1M30S", "n/a", "P2W"], "duration", [90]),
        (["-1 days +23:58:30", "3 days"], "duration", [-90]),
        (["1 day, 0:00:01.5", "100:00:00"], "duration", [86_401.5]),
        ([["a"], ["b"]], "tags", ["a"]),
        ([[7, 8], [9]], "tags", ["7", "8"]),
        ([{"a"}, "b"], "tags", ["a"]),
        (['["a, b", "c"]', "[]"], "tags", ["a, b", "c"]),
        (["['a', \"b's\"]", "[7]"], "tags", ["a", "b's"]),
        (["[7, 8]", "[9]"], "tags", ["7", "8"]),
        (["Film Noir|Drama", "Drama"], "tags between |", ["Film Noir", "Drama"]),
        (["a; b;", "c"], "tags between ;", ["a", "b"]),
        (["[0.5, 2]", "[1, 3]"], "2 numbers", [0.5, 2]),
        ([None, "NA"], "empty", None),
        ([b"\x00"], "bytes", None),
        ([[{"a": 1}]], "not a list of numbers or of tags", None),
    ],
    ids=lambda given: str(given)[:24],
)
def test_a_column_is_read_as_what_it_holds(cells, reading, value):
    assert read(cells) == (reading, value)


@pytest.mark.parametrize(
    ("cell", "reading", "value"),
    [
        (date(2024, 1, 31), "time", JANUARY_31),
        (datetime(2024, 1, 31, 15, 30, tzinfo=timezone(timedelta(hours=1))), "time", HALF_PAST_TWO),
        (time(0, 0, 2), "time", 2000),
        ("2:30 pm", "time", 52_200_000),
        ("2024-01-31T14:30:00.250Z", "time", HALF_PAST_TWO + 250),
        ("2024-01-31T15:30+01:00[Europe/Paris]", "time", HALF_PAST_TWO),
        ("2024/1/31 14:30", "time", HALF_PAST_TWO),
        ("Wed, 31 Jan 2024 09:30:00 -0500", "time", HALF_PAST_TWO),
        ("31/Jan/2024:14:30:00 +0000", "time", HALF_PAST_TWO),
        ("January 31st, 2024", "time", JANUARY_31),
        ("31-Jan-24", "time", JANUARY_31),
        ("31/01/2024", "time with the day first", JANUARY_31),
        ("01.02.2024", "time with the day first", JANUARY_31 + DAY),
        ("1/31/24 2:30 PM", "time with the month first", HALF_PAST_TWO),
        (JANUARY_31 // 1000, "time in epoch s", JANUARY_31),
        (str(JANUARY_31), "time in epoch ms", JANUARY_31),
        (str(JANUARY_31 * 1000), "time in epoch us", JANUARY_31),
        (JANUARY_31 * 10**6, "time in epoch ns", JANUARY_31),
        (20240131, "time as yyyymmdd", JANUARY_31),
        (45322.5, "time in a spreadsheet's days", JANUARY_31 + DAY // 2),
    ],
)
def test_a_time_is_read_in_any_common_spelling(cell, reading, value):
    assert read([cell, None], "created_at") == (reading, value)


def test_a_number_is_a_time_only_by_both_its_name_and_its_size():
    assert read([1_706_659_200], "eventTime")[0] == "time in epoch s"
    assert read([1_706_659_200], "bytes")[0] == read([45_322], "response_time")[0] == "number"


def test_the_whole_column_decides_between_day_and_month():
    unclear = ["01/02/2024"] * 10_001
    assert "whether the day or the month is first" in read(unclear)[0]
    assert read([*unclear, "13/02/2024"]) == ("time with the day first", JANUARY_31 + DAY)


@pytest.mark.parametrize(
    ("name", "cells", "reading"),
    [
        ("id", [7], "ids"),
        ("order_id", ["a1", "a2"], "ids"),
        ("PassengerId", range(1000), "ids"),
        ("customer_id", ["a1", "a2"], "category"),
        ("customer_id", [f"c{n % 950}" for n in range(1000)], "category"),
        ("store_id", [n % 600 for n in range(1000)], "number"),
    ],
)
def test_only_a_rows_own_id_is_left_out(name, cells, reading):
    assert read(list(cells), name)[0] == reading


def test_one_row_is_read_as_a_dictionary_of_it_is():
    row = {7: "s7", "note": "it rattles a bit", "at": "2024-01-31 10:00", "marks": [3, 4]}
    row |= {"day": date(2024, 1, 31), "on": True, "wait": timedelta(2), "in": {"wave": [0.5, 2.0]}}
    features = Features.infer(pd.DataFrame([row]))
    events = features.encode(pd.DataFrame([row]))
    found = [(0, *pair) for pair in zip(features.names, events.X[0].tolist(), strict=True)]
    for field, pairs in events.named[0].as_py().items():
        kind = list(FIELDS).index(field)
        found += [(kind, n, v) for n, own in pairs for v in (own if field == "tags" else [own])]
    assert sorted(found) == sorted(named_values(row))


def test_a_code_is_the_same_whatever_type_its_column_takes():
    features = Features.infer({7: [12345678901]}, categories=[7])
    for cells in ([12345678901], [12345678901.0, NAN], [" 12345678901"]):
        assert named(features.encode(pd.DataFrame({7: cells})))[0] == {"7": "12345678901"}


def test_listed_values_are_features_and_any_other_is_zero_in_all():
    line = column_of({"name": "line", "kind": "category", "values": ["a", "b"]})
    events = Features([line]).encode({"extra": [1, 2, 3], "line": ["b", "c", None]})
    np.testing.assert_array_equal(events.X, [[0, 1], [0, 0], [NAN, NAN]])
    assert events.named is None


def test_a_layout_survives_as_json():
    table = TABLE | {"day": ["31/01/2024"] * 4, "ts": [JANUARY_31] * 4, "genres": ["a|b"] * 4}
    listed = column_of({"name": "on", "kind": "category", "values": [True, 7], "exact": True})
    columns = [*Features.infer(table).columns, listed]
    stored = json.loads(json.dumps([column.setting() for column in columns]))
    assert stored[:2] == [{"name": "line", "kind": "category"}, "heat"]
    assert stored[-1]["values"] == ["true", "7"]
    assert list(map(column_of, stored)) == columns


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"kind": "colour"}, "'x': kind is 'colour', not one of time, duration, number"),
        ({"kind": "text", "width": 2}, "a text has no setting 'width'"),
        ({"kind": "vector"}, "a vector needs the setting 'width'"),
        ({"kind": "vector", "width": True}, "width is True, not a whole number"),
        ({"kind": "time", "order": "ydm"}, "order is 'ydm', not one of ymd, dmy, mdy"),
        ({"kind": "category", "values": "ab"}, "values is 'ab', not a list of text"),
        ({"kind": "category", "values": []}, "needs values"),
        ({"kind": "tags", "separator": ""}, "has an empty separator"),
    ],
)
def test_a_wrong_setting_is_named(setting, message):
    with pytest.raises(ValueError, match=message):
        column_of({"name": "x"} | setting)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"heat": [None, "1", "hot", "2"]}, "index 2, column 'heat': 'hot' is not a number"),
        ({"wave": [None, ["1", "2"], ["3", "x"], None]}, "index 2, column 'wave': 'x' is not a"),
        ({"wave": [None, None, None, [1]]}, "index 3, column 'wave': 1 is its length, not 2"),
        ({"line": [None, [1], None, None]}, "index 1, column 'line': it is not a single value"),
        ({"made": ["NaT", "2024-02-30", None, None]}, "index 1, .*'2024-02-30' is not a time"),
        ({"made": ["0000-00-00", "01/02/2024", None, None]}, "index 1, .* is not a time"),
        ({"marks": [None, [["a"]], None, None]}, "index 1, .* is not a list of tags"),
    ],
)
def test_a_bad_cell_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        Features.infer(TABLE).encode(TABLE | change)


def test_a_column_that_is_absent_or_repeated_is_named():
    with pytest.raises(ValueError, match="no column is named 'heat'"):
        Features.infer(TABLE).encode({"line": ["a"], "wave": [[1, 2]]})
    with pytest.raises(ValueError, match="no column is named 'shop'"):
        Features.infer(TABLE, categories=["shop"])
    with pytest.raises(ValueError, match="column '1' appears twice"):
        Features.infer(pd.DataFrame({1: [1], "1": [2]}))


def test_a_table_with_no_feature_says_why():
    with pytest.raises(ValueError, match=r"left out: .'id': 'ids'"):
        Features.infer({"id": [1, 2]}).encode({"id": [1, 2]})


@given(st.lists(st.integers(0, 3), max_size=9))
def test_a_row_does_not_depend_on_the_rows_beside_it(rows):
    events = Features.infer(TABLE).encode(pa.table(TABLE).take(pa.array(rows, pa.int64())))
    np.testing.assert_array_equal(events.X, np.array(MATRIX)[rows])
    assert named(events) == [NAMED[row] for row in rows]


@settings(max_examples=40, derandomize=True)
@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m-%d-%y", "%a %d %b %Y", "%B %d, %Y"]),
    st.sampled_from([" %H:%M:%S", " %I:%M:%S %p", "T%H:%M:%SZ"]),
)
def test_times_survive_any_spelling(moments, day, clock):
    moments = [m.replace(microsecond=0, tzinfo=UTC) for m in (datetime(2055, 1, 31), *moments)]
    table = {"x": [moment.strftime(day + clock) for moment in moments]}
    events = Features.infer(table).encode(table)
    assert named(events) == [{"x": moment.timestamp() * 1000} for moment in moments]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.none() | st.text("0123456789 .:/-|[],'aPTe", max_size=12), min_size=1))
def test_any_text_is_read_or_else_a_cell_is_named(cells):
    table = {"date": cells, "heat": [1.0] * len(cells)}
    try:
        assert len(Features.infer(table).encode(table)) == len(cells)
    except ValueError as error:
        assert str(error).startswith("index ")
