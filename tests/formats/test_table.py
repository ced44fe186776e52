import csv
import gzip

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet
import pytest

import beliefmesh as bm
from beliefmesh.formats import text
from beliefmesh.formats.table import read_table, scan_table
from beliefmesh.formats.table_writer import write_table

CLEAN = "name,x,y\nZoë B,1.5,10\nNA,-0.25,2000\n01,3,30\n"
SPELLINGS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("2000", "2.000"),
    "thousands commas": CLEAN.replace("2000", '"2,000"'),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-0.25", '"−0,25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace("Zoë B", '"Zoë B"').replace(",", "  \t"),
    "stray spaces": CLEAN.replace("Zoë B", ' "Zoë B"').replace(",", " , "),
    "title": "Survey of 2024\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "notes": "Exported:,2024-01-05\nBy:,me, today\n\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# a, b, c\n" + CLEAN.replace("NA", "# it's \"odd\nNA"),
    "commented header": "# " + CLEAN,
    "empty rows": CLEAN.replace("NA", "\n,,\n  \nNA") + ",,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "empty first column": "".join("," + line for line in CLEAN.splitlines(True)),
    "letter case": CLEAN.replace("name,x,y", "NAME,X,Y"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_table(saved, spelling):
    table = read_table(saved(SPELLINGS[spelling]))
    assert len(table.names) == 3
    assert table.text("name").to_pylist() == ["Zoë B", "NA", "01"]
    assert table.numbers("x").tolist() == [1.5, -0.25, 3]
    assert table.numbers("y").tolist() == [10, 2000, 30]


@pytest.mark.parametrize(
    "content",
    [
        "1 2\n3 4\n",
        "# From To\n1\t2\n3\t4\n",
        "% sym\n 1  2 \n\n3\t4",
        "1, 2\n3, 4\n",
        "My own edge list\n1 2\n3 4\n",
    ],
)
def test_edge_lists_have_no_header(saved, content):
    table = read_table(saved(content, "graph.edges"))
    assert [table.integers(0).tolist(), table.integers(1).tolist()] == [[1, 3], [2, 4]]


def test_headers_of_text_tables(saved):
    assert len(read_table(saved("ann,bob\nbob,cy\n"), headings=["source"])) == 2
    assert read_table(saved("Source,to\nbob,cy\n"), headings=["source"]).names == ("Source", "to")
    cases = read_table(saved("Cases\nrain,wet\nyes,\n,\nNone,TRUE\n"), header=True, keep_empty_rows=True)
    assert cases.text("Rain").to_pylist() == ["yes", None, "None"]
    assert (
        read_table(saved("rain\nnot much\nnot at all\n"), header=True).text(0).to_pylist()[1] == "not at all"
    )
    assert read_table(saved("a,b\n#tag,x\n# note\n"), header=True).text(0).to_pylist() == ["#tag"]


def test_first_rows_that_look_like_comments_are_kept(saved):
    assert read_table(saved("#ai,#ml\nann,bob\n")).text(0).to_pylist() == ["#ai", "ann"]
    assert read_table(saved("#source,to\nann,bob\n"), headings=["source"]).names == ("source", "to")
    with pytest.raises(bm.FormatError, match=r"line 1: .*'#DIV/0!' is not a number"):
        read_table(saved("#DIV/0!,2,3\n4,5,6\n")).numbers(0)


def test_padded_numbers_are_names(saved):
    table = read_table(saved("007,0x10,1.0,0\n7,16,2,-3\n"))
    assert [table.integers(column) for column in range(3)] == [None] * 3
    assert table.integers(3).tolist() == [0, -3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n\n3,abc\n4,5\n", r"line 4: In column 'y': 'abc' is not a number"),
        ("1,abc\n3,4\n5,6\n", r"line 1: In column 2: 'abc' is not a number"),
        ("x,y\n1,2\n3,\n", r"line 3: In column 'y': The value is missing"),
        ("x,y\n1,2\n3,inf\n", r"line 3: .* is infinite"),
        ("x,y\n1,2\n3\n4,5\n", r"line 3: This row has 1 cell"),
        ("x,y\n1,2\n3,4,5\n6,7\n", r"line 3: This row has 3 cells"),
        ("1,2\n3,4,5\n6,7,8\n", r"line 2: This row has 3 cells"),
        ('x,y\n1,2\n3,"4\n5,6\n', r"line 3: A quotation mark is never closed"),
        ('x,y\n1,"1,234"\n2,7\n', r"line 2: .* is ambiguous"),
        ("x;y\n1,5;2,5\n2,5;0.5\n", r"line 3: .* decimal mark"),
        ("x\n1,5\n2,5\n", r"line 1: This could be one column with decimal commas"),
        ("x,y\n1,2\né,3\n".encode("latin-1"), r"line 3: This is not UTF-8"),
        ("#REF!,x\n1,2\n3,4\n5,6\n#N/A,y,z\n", r"line 5: This row has 3 cells"),
        ("", r"holds no rows"),
        (gzip.compress(b"1,2\n" * 100)[:-9], r"truncated"),
    ],
)
def test_faults_are_placed(saved, content, message):
    with pytest.raises(bm.FormatError, match=message):
        read_table(saved(content)).numbers(1)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y%m%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%Y",
    ],
)
def test_dates(saved, spelling):
    days = np.array(["2024-02-01", "2024-02-29"], dtype="datetime64[D]")
    table = read_table(saved("date;v\n" + "".join(f"{day:{spelling}};1\n" for day in days.tolist())))
    assert table.kind("date") == "date"
    assert (table.dates("date") == days).all()


def test_times_and_ambiguous_dates(saved):
    table = read_table(saved("a,b,c,d\n2024-03-01T01:30:00+02:00,2/29/2024 11:30 PM,01/02/2024,31/01/24\n"))
    assert table.dates("a") == table.dates("b") == np.datetime64("2024-02-29T23:30")
    with pytest.raises(bm.FormatError, match=r"line 2: .*day or the month"):
        table.dates("c")
    with pytest.raises(bm.FormatError, match="two digits"):
        table.dates("d")


def test_batches_keep_rows_and_lines_across_block_ends(saved, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 61)
    notes = [f"two\nlines {row}" if row % 7 == 6 else f"n{row}" for row in range(200)]
    path = saved(gzip.compress("".join(f'{n},"{note}"\r\n' for n, note in enumerate(notes)).encode()), "t.gz")
    batches = list(scan_table(path, filesystem=pyarrow.fs.LocalFileSystem()))
    assert len(batches) > 20
    assert [note for batch in batches for note in batch.text(1).to_pylist()] == notes
    assert read_table(path).line(199) == 200 + 199 // 7


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.parquet"])
def test_what_is_written_is_read_back(tmp_path, name):
    names = ["=1+1", "@x", "-a", "-1", "'=q", 'say "hi", ok', "# no comment", "a\nb", "é;", None]
    values = np.random.default_rng(0).normal(size=len(names))
    write_table(tmp_path / name, [{"=name": names, "v": values}] * 2)
    table = read_table(tmp_path / name)
    assert table.text("=name").to_pylist() == names * 2
    assert table.numbers("v").tolist() == values.tolist() * 2


def test_written_names_are_not_formulas(tmp_path):
    write_table(tmp_path / "t.csv", {"+h": pa.array(["=cmd()", "-2+3", "-2", "ok"]).dictionary_encode()})
    with open(tmp_path / "t.csv", newline="") as file:
        assert [cell for (cell,) in csv.reader(file)] == ["'+h", "'=cmd()", "'-2+3", "-2", "ok"]


def test_parquet_faults_name_the_row(tmp_path, saved):
    pyarrow.parquet.write_table(pa.table({"x": [1.0, None], "l": [[1], [2]]}), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    with pytest.raises(bm.FormatError, match="row 2, column 'x'"):
        table.numbers("x")
    with pytest.raises(bm.FormatError, match="holds list"):
        table.numbers("l")
    with pytest.raises(bm.FormatError, match="not a readable Parquet"):
        read_table(saved("x,y\n1,2\n", "bad.parquet"))


def test_a_first_row_with_a_gap_is_no_title(saved):
    assert read_table(saved(",1005\n1,2\n2,3\n")).numbers(1).tolist() == [1005, 2, 3]
    assert read_table(saved(",x\n0,2.5\n1,3.5\n")).numbers("x").tolist() == [2.5, 3.5]


def test_a_workbook_is_named_as_one(saved):
    with pytest.raises(bm.FormatError, match="Save the sheet as CSV"):
        read_table(saved(b"PK\x03\x04\xff", "cases.xlsx"))


def test_nanoseconds_become_microseconds(tmp_path):
    moments = pa.array([10**18 + 1001], pa.timestamp("ns"))
    pyarrow.parquet.write_table(pa.table({"when": moments}), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").columns[0].cast(pa.int64()).to_pylist() == [10**15 + 1]
