"""The feature layer, through the library."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from learners import Features

TABLE = {
    "line": ["a", "b", None, "a"],
    "heat": [1.5, None, 3.0, 4.0],
    "wave": [[1, 2], [3, 4], None, [5, 6]],
    "made": ["2026-01-05"] * 4,
}
NAN = np.nan
MATRIX = [[1, 0, 1.5, 1, 2], [0, 1, NAN, 3, 4], [NAN, NAN, 3, NAN, NAN], [1, 0, 4, 5, 6]]


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        pa.table(TABLE),
        pa.concat_tables([pa.table(TABLE)[:1], pa.table(TABLE)[1:]]),
        pd.DataFrame(TABLE),
        pd.DataFrame(TABLE).astype({"line": "category", "heat": "Float32"}),
        pd.DataFrame(TABLE, index=pd.Index([3, 3, 1, 1], name="shelf")),
    ],
    ids=["lists", "Arrow", "chunks", "pandas", "pandas types", "pandas index"],
)
def test_any_kind_of_table_gives_the_same_features(table):
    features = Features.infer(table)
    assert features.names == ["line=a", "line=b", "heat", "wave[0]", "wave[1]"]
    assert features.left_out == {"made": "dates"}
    np.testing.assert_array_equal(features.encode(table), MATRIX)


def test_columns_are_found_by_name_and_a_new_value_is_zero_in_all():
    later = {"wave": [[7, 8]], "extra": [1], "heat": ["2"], "line": ["c"]}
    assert Features.infer(TABLE).encode(later).tolist() == [[0, 0, 2, 7, 8]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"heat": [None, "1", "hot", "2"]}, "index 2, column 'heat': 'hot' is not a number"),
        ({"wave": [None, ["1", "2"], ["3", "x"], None]}, "index 2, column 'wave': 'x' is not a"),
        ({"wave": [None, None, None, [1]]}, "index 3, column 'wave': 1 is its length, not 2"),
        ({"line": [None, [1], None, None]}, "index 1, column 'line': it is not a single value"),
    ],
)
def test_a_bad_cell_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        Features.infer(TABLE).encode(TABLE | change)


def test_an_absent_column_is_named():
    with pytest.raises(ValueError, match="no column is named 'heat'"):
        Features.infer(TABLE).encode({"line": ["a"], "wave": [[1, 2]]})
    with pytest.raises(ValueError, match="no column is named 'shop'"):
        Features.infer(TABLE, categories=["shop"])


def test_a_table_with_no_feature_says_why():
    table = {"made": TABLE["made"]}
    with pytest.raises(ValueError, match=r"left out: .'made': 'dates'"):
        Features.infer(table).encode(table)


@given(st.lists(st.integers(0, 3), max_size=9))
def test_a_row_does_not_depend_on_the_rows_beside_it(rows):
    chosen = pa.table(TABLE).take(pa.array(rows, pa.int64()))
    np.testing.assert_array_equal(Features.infer(TABLE).encode(chosen), np.array(MATRIX)[rows])
