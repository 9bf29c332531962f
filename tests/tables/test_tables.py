import gzip
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.tables import Chunk, formats, open_table, selection, table
from pipeline.tables.formats import delimited

CLEAN = "temp,load,colour,class\n1200.5,0.25,red,-1\n-3,,blue,1\n7.75,0.5,red,\n"
X = [[1200.5, 0.25], [-3, np.nan], [7.75, 0.5]]
Y = ["-1", "1", None]
ROWS = [
    {"temp": 1200.5, "load": 0.25, "colour": "red", "class": -1},
    {"temp": -3, "load": None, "colour": "blue", "class": 1},
    {"temp": 7.75, "load": 0.5, "colour": "red", "class": None},
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def read(path, target="class", **options):
    chunks = list(open_table(path, target, **options))
    labels = [label for chunk in chunks for label in chunk.labels.to_pylist()]
    return np.concatenate([chunk.X for chunk in chunks]), labels


def named(path, target="class", **options):
    """Each row's named values, of whatever kind."""
    return values_of(Chunk.joined(list(open_table(path, target, **options))))


def values_of(chunk):
    rows = chunk.named.to_pylist()
    return [dict(pair for pairs in row.values() for pair in pairs or ()) for row in rows]


def assert_clean(path, **options):
    features, labels = read(path, **options)
    np.testing.assert_array_equal(features, np.float32(X))
    assert labels == Y
    assert [row["colour"] for row in named(path, **options)] == ["red", "blue", "red"]


def with_column(name, values):
    cells = [name, *values]
    return "".join(f"{cell},{row}\n" for cell, row in zip(cells, CLEAN.split(), strict=True))


AS_SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "title": "Line 4, by class\n\n" + CLEAN,
    "padded title": "Export;;;\nTarget;class;;\n;;;\n" + EUROPEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("-1\n", "-1\n\n  \n,,,\n") + "\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "upper-case header": CLEAN.replace("class", "CLASS"),
    "missing words": CLEAN.replace(",,", ",n/a,").replace("red,\n", "red,NA\n"),
    "classes with a point": CLEAN.replace("1\n", "1.0\n"),
    "text ids": with_column("order_id", ["a1", "a2", "a3"]),
    "number ids": with_column("ID", [1, 2, 3]),
    "a data frame's index": with_column("", [0, 1, 2]),
    "notes of two lines": with_column("notes", ['"fine,\nthanks"'] * 3),
    "iso dates": with_column("when", ["2024-01-31", "2024-02-01 10:00", "2024-02-02"]),
    "local dates": with_column("when", ["31.01.2024", "01.02.2024", "02.02.2024"]),
    "epoch times": with_column("timestamp", [1700000000, 1700000001, 1700000002]),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_users_save_it_gives_the_clean_result(saved, form):
    assert_clean(saved(AS_SAVED[form]))


@pytest.mark.parametrize("form", ["clean", "title", "padded title", "separator hint"])
def test_the_header_is_found_without_a_target(saved, form):
    assert open_table(saved(AS_SAVED[form])).features[:2] == ["temp", "load"]


def test_every_format_gives_the_same_rows(saved, tmp_path):
    lines = "".join(json.dumps(row) + "\n" for row in ROWS)
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "table.parquet")
    assert_clean(tmp_path / "table.parquet")
    assert_clean(saved(lines + "\n", "table.jsonl"))
    assert_clean(saved(gzip.compress(lines.encode()), "table.jsonl.gz"))
    assert_clean(saved(gzip.compress(CLEAN.encode()), "table.csv.gz"))
    assert_clean(saved(CLEAN.encode("utf-16")), encoding="utf-16")


@pytest.mark.parametrize("order", "CF")
def test_an_archive_is_flattened_row_by_row(tmp_path, order):
    images = np.random.default_rng(0).integers(0, 255, (3000, 10, 20), np.uint8)
    np.savez_compressed(tmp_path / "a.npz", X=images.copy(order), y=np.arange(3000) % 3)
    features, labels = read(tmp_path / "a.npz", "y")
    np.testing.assert_array_equal(features, images.reshape(3000, -1))
    assert labels == [str(i % 3) for i in range(3000)]


def test_an_archive_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.zeros((2, 2)), y=np.array(["a", None]))
    with pytest.raises(ValueError, match=r"y\.npy must hold numbers or text"):
        open_table(tmp_path / "a.npz", "y")


def test_a_damaged_archive_is_named(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", X=np.arange(9000.0), y=np.arange(9000))
    data = (tmp_path / "a.npz").read_bytes()
    (tmp_path / "a.npz").write_bytes(data[:3000] + bytes(100) + data[3100:])
    with pytest.raises(ValueError, match="not a whole NumPy archive"):
        read(tmp_path / "a.npz", "y")


def test_lists_and_nested_objects_become_features(saved):
    rows = ['{"v": [1, 2], "at": {"x": 3}, "class": "a"}', '{"at": {"x": 4.5}, "class": "NA"}']
    features, labels = read(saved("\n".join(rows), "t.jsonl"))
    np.testing.assert_array_equal(features, [[1, 2, 3], [np.nan, np.nan, 4.5]])
    assert labels == ["a", None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("a,class\n", "the table has no rows"),
        ("a,b\n1,2\n", "no column is named 'class'; there are a, b"),
        ("1.5,2\n2.5,3\n", "row 1 looks like data"),
        ("a,a,class\n1,2,3\n", "two columns are named 'a'"),
        ("id,class\n1,a\n2,b\n", "no column can be a feature; left out: id (ids)"),
        ("Title\n\na,b,class\n1,2,x\n  \n\n3,4,y\noops,5,x\n", "row 8, column 'a': 'oops' is not"),
        ("a,class\n$5,x\n$6,y\n", "row 2, column 'a': '$5' is not a number"),
        ("a,b,class\n1,2,x\n3,4\n5,6,y\n", "row 3 has 2 cells, but the header has 3"),
        ('a,class\n"1,234",x\n"2,345",y\n', "'1,234' may have a decimal mark or a thousands mark"),
        ("a,class", "the table has no rows"),
        ('a,class,notes\n1,x,"5 inch\n2,y,\n', "row 2, column 'notes': a quote opens"),
        ("shop,a,class\nn,1,x\nn,2,y\nTotal,3,\n", "row 4 holds totals"),
        ("a,class\n1,gr\xfcn\n".encode("latin-1"), "name its --encoding"),
    ],
)
def test_a_fault_is_named(saved, content, message):
    with pytest.raises(ValueError, match=rf"table\.csv: .*{re.escape(message)}"):
        read(saved(content))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("{oops", "row 2 is not one JSON object"),
        ('{"v": [1.5, 2, 3], "class": 1}', "row 2, column 'v': 3 is its length, not 2"),
        ('{"v": [1, "red"], "class": 1}', "row 2, column 'v': 'red' is not a number"),
        ('{"v": 5, "class": 1}', "row 2, column 'v'"),
    ],
)
def test_a_fault_in_json_lines_is_named(saved, second, message):
    good = '{"v": [1.5, 2], "class": 0}\n'
    with pytest.raises(ValueError, match=re.escape(message)):
        read(saved(f"{good}{second}\n{good * 9}", "t.jsonl"))


def test_options_settle_what_a_file_cannot(saved):
    path = saved('a,zone,noise,class\n"1,234",7,1,x\n"2,345",9,2,y\n')
    options = {"decimal": ",", "categories": ["Zone"], "ignore": ["noise"]}
    np.testing.assert_allclose(read(path, **options)[0], [[1.234], [2.345]])
    assert named(path, **options) == [{"zone": "7"}, {"zone": "9"}]


def test_the_summary_says_what_became_of_each_column(saved):
    rows = "".join(
        f"{i},13/01/2024,{i / 2},{'ab'[i % 2]},this is note {i},a|b,1,x\n" for i in range(30)
    )
    path = saved("id,day,size,kind,notes,marks,\x1b[2J,class\n" + rows)
    assert open_table(path, "class").summary.splitlines() == [
        "Read as time with the day first: day",
        r"Read as number: size, \x1b[2J",
        "Read as category: kind",
        "Read as text: notes",
        "Read as tags between |: marks",
        "Left out (ids): id",
    ]


def test_the_summary_of_a_wide_table_is_short_but_whole(saved):
    words = [a + b for a in "abcdef" for b in "uvwxyz"]
    names = [*(f"pixel{n}" for n in range(300)), *words]
    path = saved(",".join(names) + "\n" + ",".join("1" * len(names)))
    assert open_table(path).summary == f"Read as number: pixel0 to pixel299, {', '.join(words)}"


def test_named_columns_fill_the_other_fields(saved):
    path = saved(
        "n,at,site,wait,a\n007,2024-01-01T01:00:00+01:00,s,2,1\n008,2024-01-01 00:00:01.5,,,2\n"
    )
    [chunk] = open_table(path, id="n", time="at", stream="site", delay="wait")
    assert chunk.X.tolist() == [[1], [2]]
    assert (chunk.ids.to_pylist(), chunk.streams.to_pylist()) == (["007", "008"], ["s", None])
    assert chunk.times.tolist() == [1704067200000, 1704067201500]
    assert values_of(chunk) == [{"at": 1704067200000}, {"at": 1704067201500}]
    np.testing.assert_array_equal(chunk.delays, [2, np.nan])


@pytest.mark.parametrize("cell", ["31.01.2024", "1/31/2024 12:00 AM", "1706659200"])
def test_a_time_may_be_spelled_as_in_any_column_and_need_not_be_learned(saved, cell):
    [chunk] = open_table(saved(f"at,a\n{cell},1\n"), time="at", ignore=["at"])
    assert (chunk.times.tolist(), chunk.named) == ([1706659200000], None)


def test_a_date_that_could_be_two_days_is_no_time(saved):
    with pytest.raises(ValueError, match="row 2, column 'at': '01/02/2024' is not a time"):
        list(open_table(saved("at,a\n01/02/2024,1\n"), time="at"))


def test_a_second_table_can_take_the_features_of_the_first(saved):
    first = open_table(saved(CLEAN), "class")
    second = saved("class;Colour;load;temp\n1;red;0,5;2\n1;green;1;3\n", "second.csv")
    assert read(second, like=first)[0].tolist() == [[2, 0.5], [3, 1]]
    assert named(second, like=first) == [{"Colour": "red"}, {"Colour": "green"}]


def test_what_first_shows_late_is_kept(saved, monkeypatch):
    monkeypatch.setattr(table, "HEAD_ROWS", 100)
    rows = "1,,early,,01/02/2024,x\n" * 200 + "1,2.5,late,red,01/31/2024,y\n"
    path = saved("a,b,kind,colour,day,class\n" + rows)
    assert read(path)[0][-1].tolist() == [1, 2.5]
    assert named(path)[-1] == {"kind": "late", "colour": "red", "day": 1706659200000}


def test_a_json_key_may_first_appear_anywhere(saved, monkeypatch):
    monkeypatch.setattr(table, "HEAD_ROWS", 100)
    monkeypatch.setattr(formats.JsonLines, "BATCH_ROWS", 64)
    last = '{"a": 1, "b": {"c": 2}, "shop": "s7", "marks": ["x"], "class": "y"}'
    path = saved('{"a": 1}\n' * 300 + last, "t.jsonl")
    features, labels = read(path)
    assert (features[-1].tolist(), labels[-2:]) == ([1, 2], [None, "y"])
    assert named(path)[-2:] == [{}, {"shop": "s7", "marks": ["x"]}]


def test_json_with_ever_new_keys_is_refused(saved, monkeypatch):
    monkeypatch.setattr(formats.objects, "MAX_FEATURES", 10)
    with pytest.raises(ValueError, match="it has over 10 keys"):
        open_table(saved("".join(f'{{"k{n}": 1}}\n' for n in range(11)), "t.jsonl"))


def test_free_text_with_lines_and_commas_is_not_taken_for_a_stray_quote(saved):
    letter = "Dear all,\nMarch 5, 2024\nit is late"
    path = saved(f'note,class\n"{letter}",1\n"It was\nMarch 5, 2024",0\n')
    assert named(path)[0] == {"note": letter}


def test_a_row_with_no_value_says_that_it_is_blank(saved):
    assert named(saved("shop,class\ns7,x\n,y\n")) == [{"shop": "s7"}, {"blank": 1}]


def test_a_sample_keeps_each_rows_named_values_with_it(saved, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1024)
    sizes = [n + 2**30 * (n > 400) for n in range(500)]  # only some chunks have large numbers
    path = saved("size,shop,class\n" + "".join(f"{n},s{n},{n}\n" for n in sizes))
    drawn = Chunk.joined(list(selection.sample(open_table(path, "class"), 100, seed=0)))
    labels = list(map(int, drawn.labels.to_pylist()))
    assert len(set(labels)) == 100 and labels != sorted(labels)
    assert values_of(drawn) == [
        {"shop": f"s{n}"} | ({"features[0]": n} if n > 400 else {}) for n in labels
    ]


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    values=st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=20),
    separator=st.sampled_from(";\t|"),
    decimal=st.sampled_from(".,"),
    block=st.sampled_from([4096, 1 << 20]),
)
def test_numbers_survive_any_spelling_and_any_chunking(
    saved, monkeypatch, values, separator, decimal, block
):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block)
    values = [0.5, *values] * 100
    rows = [f"{value!r}{separator}{i % 3}".replace(".", decimal) for i, value in enumerate(values)]
    features, labels = read(saved("\n".join([f"x{separator}class", *rows])))
    assert features[:, 0].tolist() == values
    assert labels == [str(i % 3) for i in range(len(values))]
