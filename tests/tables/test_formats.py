"""One table, saved in each format, is read as the same events."""

import csv
import gzip
import json
import lzma
import zipfile
from datetime import date

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather

from pipeline.errors import Refusal
from pipeline.settings import Settings
from pipeline.tables import open_table
from pipeline.tables.chunk import Chunk

ROWS = [{"x1": n / 4 - 2, "x2": float(n % 3), "y": str(n % 2)} for n in range(30)]
TABLE = pa.Table.from_pylist(ROWS)


def lines(form, separator=","):
    return "".join(
        form.format(separator.join(map(str, row.values())), **row) + "\n" for row in ROWS
    )


def seen(path, target="y", **options):
    chunk = Chunk.joined(list(open_table(path, target, **options)))
    return chunk.X.tolist(), chunk.labels.to_pylist()


EXPECTED = [[row["x1"], row["x2"]] for row in ROWS], [row["y"] for row in ROWS]
CSV = "x1,x2,y\n" + lines("{}")
ARFF = "% A\n@RELATION t\n@attribute x1 numeric\n@attribute 'x2' real\n@attribute y {0,1}\n@data\n"
KEEL = (
    "@relation t\n@attribute x1 real[-2.0, 6]\n@attribute x2 integer [0, 2]\n@attribute y{0, 1}\n"
)
TEXTS = {
    "weka.arff": ARFF + lines("{}"),
    "moa.arff": ARFF + lines("{},"),
    "sparse.arff": ARFF + lines("{{0 {x1}, 1 {x2}, 2 {y}}}"),
    "keel.dat": KEEL + "@inputs x1, x2\n@outputs y\n@data\n" + lines("{}", ", "),
    "libsvm": lines("{y} 1:{x1} 2:{x2}").replace(" 2:0.0", ""),
    "spaces.txt": " x1   x2  y\n" + lines("  {} ", "   "),
    "array.json": json.dumps(ROWS, indent=2),
    "minus.csv": CSV.replace("-", "\N{MINUS SIGN}"),
    "pandas.csv": "level_0,Unnamed: 0.1,x1,x2,y\n" + lines("1,{y},{}"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_formats_plain_and_packed(name, tmp_path):
    data = TEXTS[name].encode()
    (tmp_path / name).write_bytes(data)
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(data))
    (tmp_path / f"{name}.xz").write_bytes(lzma.compress(data))
    with zipfile.ZipFile(tmp_path / "one.zip", "w") as archive:
        for member in (f"set/{name}", "set/t.names", f"__MACOSX/._{name}"):
            archive.writestr(member, data)
    assert [seen(path) for path in tmp_path.iterdir()] == [EXPECTED] * 4


def test_binary_formats(tmp_path):
    feather.write_feather(TABLE, tmp_path / "t.feather", chunksize=7)
    fields = [{"name": n, "type": "string" if n == "y" else "double"} for n in ROWS[0]]
    with (tmp_path / "t.avro").open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "R", "fields": fields}, ROWS, "deflate")
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "From the press")
        sheet = book.add_worksheet("Data")
        for number, row in enumerate([["Report"], [], ROWS[0], *(r.values() for r in ROWS)]):
            sheet.write_row(number, 1, row)
    (folder := tmp_path / "parts").mkdir()
    for number in range(15):
        pq.write_table(TABLE.slice(2 * number, 2), folder / f"part-{number}.parquet")
    (folder / "_SUCCESS").touch()
    assert [seen(path) for path in tmp_path.iterdir()] == [EXPECTED] * 4


def test_a_folders_keys_and_late_columns_are_columns(tmp_path):
    for shop, table in (("a", TABLE.drop_columns("x2")), ("b", TABLE)):
        (tmp_path / f"shop={shop}").mkdir()
        pq.write_table(table, tmp_path / f"shop={shop}" / "0.parquet")
    assert open_table(tmp_path, "y").layout.readings.keys() == {"x1", "x2", "shop"}


def test_arffs_nominal_numbers_are_categories_and_a_narrower_libsvm_file_goes_with_another(
    tmp_path,
):
    (path := tmp_path / "t.arff").write_text(ARFF.replace("real", "{0.0,1.0,2.0}") + lines("{}"))
    assert open_table(path, "y").layout.readings == {"x1": "number", "x2": "category"}
    (wide := tmp_path / "train").write_text(TEXTS["libsvm"])
    (narrow := tmp_path / "test").write_text("1 1:5\n")
    assert seen(narrow, like=open_table(wide, "y")) == ([[5, 0]], ["1"])


CELLS = {
    "number": lambda n: str(n * 7 % 11 / 2),
    "word": lambda n: ["ham", "spam"][n % 2],
    "text": lambda n: f"call me back at desk {n}",
    "day": lambda n: f"2024-01-{n + 1:02}",
}


@given(
    st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=4),
    st.sampled_from(["", "A report\n\n"]),
    st.integers(0, 19),
    st.integers(0, 4),
)
def test_no_row_is_ever_lost_to_a_header(tmp_path_factory, kinds, title, row, column):
    rows = [[CELLS[kind](n) for kind in [*kinds, "word"]] for n in range(20)]
    header = [*(f"c{n}" for n in range(len(kinds))), "y"]
    path = tmp_path_factory.mktemp("t") / "t.csv"
    for names in ([header], []):
        with path.open("w", newline="") as file:
            file.write(title)
            csv.writer(file).writerows(names + rows)
        assert open_table(path, "last", header=None if names else False).count() == 20
        cause = "no column is named .* there are c0" if names else "looks like data.*--no-header"
        for target in (rows[row][column % len(header)], "typo" if names else "last"):
            with pytest.raises(ValueError, match=cause):
                open_table(path, target)


def test_a_header_that_looks_like_data_can_be_insisted_on(tmp_path):
    (path := tmp_path / "t.csv").write_text("400.5,410.5,1\n" + lines("{}"))
    assert seen(path, "last", header=True) == EXPECTED


def test_a_ragged_list_column_is_named_and_left_out(tmp_path):
    ragged = pa.array([[0.5] * (n % 4) for n in range(30)])
    pq.write_table(TABLE.append_column("wave", ragged), path := tmp_path / "t.parquet")
    assert open_table(path, "y").left_out == {"wave": "lists of different lengths"}
    assert seen(path) == EXPECTED


def test_day_numbers_are_read_as_dates_on_request(tmp_path):
    def events(spell, **options):
        rows = "".join(f"{spell(n)},{n % 2}\n" for n in range(1, 30))
        (path := tmp_path / "t.csv").write_text("day,y\n" + rows)
        return Chunk.joined(list(open_table(path, "y", **options))).named

    assert events(lambda n: 45_291 + n, dates=["Day"]) == events(lambda n: date(2024, 1, n))
    with pytest.raises(ValueError, match="row 2, column 'day': 'soon' is not a spreadsheet's day"):
        events(lambda n: "soon", dates=["day"])


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("t.pkl", b"\x80\x04\x95", "a pickle"),
        ("t.h5", b"\x89HDF\r\n", "an HDF5 file"),
        ("t.csv", b"<!DOCTYPE html>", "a web page"),
        ("t.csv", gzip.compress(b"x,y"), "compressed with gzip"),
        ("t.xlsx", b"x,y", "not a whole spreadsheet"),
        ("t.zip", b"x,y", "cannot unpack"),
        ("t.json", b"[1, 2]", "row 1 is not one JSON object"),
        ("t.arff", ARFF.encode() + b"1,2,7\n", "line 7"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_refused_is_named(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        open_table(tmp_path / name, "y")


def test_an_archive_of_two_tables_or_of_a_huge_one_is_refused(tmp_path):
    for members, cause in (
        ({"a.csv": CSV, "b.csv": CSV}, "2 tables"),
        ({"a": bytes(2**27)}, "grows"),
    ):
        with zipfile.ZipFile(path := tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        with pytest.raises(ValueError, match=cause):
            open_table(path, "y")


@pytest.mark.parametrize(
    ("sections", "example"),
    [
        ({"name": "my model"}, "'my model' is not a name such as card-payments.v2"),
        ({"topics": {"labels": ["a", "b c"]}}, "topics.labels: 'b c' is not a name such as"),
        ({"features": {"image": "28*28"}}, "such as 28x28"),
        ({"kafka": {"token_provider": "auth"}}, "such as auth.iam:token"),
    ],
)
def test_a_bad_setting_gets_an_example(sections, example):
    with pytest.raises(Refusal, match=example):
        Settings.of(**sections)
