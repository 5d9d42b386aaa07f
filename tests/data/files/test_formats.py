"""Excel, JSON Lines, Parquet, and files that are none of them."""

import datetime
import gzip
import io
import json
import os
import random
import zipfile

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from fourfold.data.files import limits, read_table
from fourfold.errors import InputError

ROWS = [["name", "n"], ["Ann", 1], ["Bo", 2]]


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def test_excel_cells(read):
    day = datetime.date(2024, 1, 31)
    rows = [
        [],
        [None, "Report"],
        [],
        [None, "zip", "score", "ok", "day", "n"],
        [None, "02134", 0.1234567890123, True, day, 1],
        [None, "10001", 1.234, False, day, "NA"],
        [None, "Total", 1.357],
    ]
    table = read(workbook(data=rows), "book.xlsx")
    assert table.frame.collect().to_dict(as_series=False) == {
        "zip": ["02134", "10001"],
        "score": [0.1234567890123, 1.234],
        "ok": [True, False],
        "day": ["2024-01-31"] * 2,
        "n": [1, None],
    }
    assert table.reading.how["header"] == "row 4"
    assert table.reading.left_out[-1].where == "row 7"


def test_sheets(read, cells, refusal):
    table = read(workbook(cover=[["About"], ["Made in May"]], data=ROWS, spare=[]), "book.xlsx")
    assert table.reading.how["sheet"] == "data"
    two = workbook(train=ROWS, test=ROWS[:2])
    assert '"train", "test"; choose one with --sheet' in refusal(two, "book.xlsx")
    assert cells(two, "book.xlsx", sheet="Test") == cells(two, "book.xlsx", sheet="2")
    assert cells(two, "book.xlsx", sheet="test") == {"name": ["Ann"], "n": [1]}
    assert 'did you mean "train"' in refusal(two, "book.xlsx", sheet="trian")


def test_a_far_stray_cell_is_refused_before_the_sheet_is_allocated(refusal):
    rows = [*ROWS, *[[]] * 100_000, [None] * 16_000 + ["x"]]
    assert "spans over" in refusal(workbook(data=rows), "book.xlsx")


def test_json_lines(cells):
    rows = [{"a": 1, "b": " x ", "c": True, "f": 1.0}, {"b": "007", "a": None, "d": 2.5, "f": 2.0}]
    table = cells("".join(json.dumps(row) + "\n" for row in rows), "rows.jsonl")
    assert table == {"a": [1, None], "b": ["x", "007"], "c": [True, None], "f": [1, 2], "d": [None, 2.5]}
    assert isinstance(table["f"][0], float)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, "x"], ["1", "x"]),
        ([True, 2], ["true", "2"]),
        ([True, 2.5], ["true", "2.5"]),
        ([10**20 + 1, 1], [str(10**20 + 1), "1"]),
        ([10**45 + 1, 1], [str(10**45 + 1), "1"]),
        ([['a"b'], {"k": 1}], ['["a\\"b"]', '{"k": 1}']),
        ([['a"b'], "x"], ['["a\\"b"]', "x"]),
        ([float("nan"), 1.234], [None, 1.234]),
    ],
)
def test_json_values_are_not_coerced(cells, values, expected):
    assert cells("".join(json.dumps({"a": value}) + "\n" for value in values), "rows.jsonl")["a"] == expected


def test_a_bad_json_line_is_named(refusal):
    assert "line 3" in refusal('{"a": 1}\n\n{"a": \n{"a": 2}\n', "rows.jsonl")


def test_parquet_keeps_its_types(read):
    frame = pl.DataFrame(
        {"a": pl.Series([1, None], dtype=pl.Int8), "b": [" NA ", ""], "c": [datetime.date(2024, 1, 1)] * 2}
    )
    table = read(parquet(frame), "rows[1].parquet", missing=["x"])
    assert_frame_equal(table.frame.collect(), frame)
    assert table.reading.notes == ["--missing does not apply to Parquet and was not used."]


def zipped():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("rows.csv", "a\n1\n")
    return buffer.getvalue()


NUMBERS = parquet(pl.DataFrame({"a": range(5_000)}))
PACKED = gzip.compress(b"a,b\n" + b"1,2\n" * 5_000)
BROKEN = {
    "empty.csv": (b"", "is empty"),
    "blank.csv": (b"\n \n", "is empty"),
    "mark.csv": (b"\xef\xbb\xbf", "is empty"),
    "commas.csv": (b",,\n,,\n", "only empty cells"),
    "header.csv": (b"a,b\n", "no rows"),
    "junk.csv": (random.Random(0).randbytes(5_000), "binary"),
    "page.csv": (b"<!DOCTYPE html><html>", "web page"),
    "cut.csv.gz": (PACKED[:-12], "gzip"),
    "checksum.csv.gz": (PACKED[:-8] + bytes(8), "gzip"),
    "cut.parquet": (NUMBERS[:-20], "damaged"),
    "page.parquet": (NUMBERS[:10] + bytes(200) + NUMBERS[210:], "damaged"),
    "text.parquet": (b"a,b\n1,2\n", "not Parquet"),
    "none.parquet": (parquet(pl.DataFrame(schema={"a": pl.Int64})), "no rows"),
    "cut.xlsx": (workbook(data=ROWS)[:-300], "damaged"),
    "blank.xlsx": (workbook(data=[]), "empty"),
    "header.xlsx": (workbook(data=ROWS[:1]), "no rows"),
    "rows.zip": (zipped(), "unpack it"),
    "nested.json": (b'{\n "a": 1\n}\n', "one object on each line"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_broken_files(refusal, name):
    content, words = BROKEN[name]
    message = refusal(content, name)
    assert name in message and words in message


@pytest.mark.parametrize(
    ("limit", "value", "content", "words"),
    [
        ("MAX_COLUMNS", 2, b"a,b,c\n1,2,3\n", "3 columns"),
        ("MAX_COLUMNS", 1, b'{"a": 1, "b": 2}\n', "2 columns"),
        ("MAX_LINE", limits.MB, b"a\n" + b"x" * 3 * limits.MB, "a line of over 1 MB"),
        ("GZIP_ALLOWANCE", 1_000, gzip.compress(b"1,2\n" * 500_000), "unpacks to over"),
        ("MAX_WORKBOOK_BYTES", 1_000, workbook(data=ROWS), "unpacks to over"),
    ],
    ids=["columns", "keys", "line", "gzip", "workbook"],
)
def test_limits(refusal, monkeypatch, limit, value, content, words):
    monkeypatch.setattr(limits, limit, value)
    assert words in refusal(content)


def test_no_permission(tmp_path):
    path = tmp_path / "locked.csv"
    path.write_text("a\n1\n")
    path.chmod(0)
    if os.access(path, os.R_OK):
        pytest.skip("this user can read any file")
    with pytest.raises(InputError, match=r'no permission to read "locked\.csv"'):
        read_table(path)
