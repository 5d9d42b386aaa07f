"""Excel, JSON Lines, Parquet, and files that are none of them."""

import datetime
import gzip
import io
import json
import os
import random
import zipfile

import pandas as pd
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


def test_a_key_that_the_first_row_lacks_keeps_its_place(cells):
    rows = [{"a": 1, "c": 3}, {"a": 1, "b": 2, "c": 3}]
    assert list(cells("\n".join(map(json.dumps, rows)), "rows.jsonl")) == ["a", "b", "c"]
    assert list(cells(json.dumps(rows), "rows.json")) == ["a", "b", "c"]


def test_a_bad_json_line_is_named(refusal):
    assert "line 3" in refusal('{"a": 1}\n\n{"a": \n{"a": 2}\n', "rows.jsonl")


def test_parquet_keeps_its_types(read):
    frame = pl.DataFrame(
        {"a": pl.Series([1, None], dtype=pl.Int8), "b": [" NA ", ""], "c": [datetime.date(2024, 1, 1)] * 2}
    )
    table = read(parquet(frame), "rows[1].parquet", missing=["x"])
    assert_frame_equal(table.frame.collect(), frame)
    assert table.reading.notes == ["--missing does not apply to Parquet and was not used."]


def zipped(files, packing=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", packing) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_a_zip_of_one_table_is_read_whatever_clutter_it_has(read):
    text = "Export\n\nname;n\nZoë;1,5\nBo;2\n".encode("cp1252")
    table = read(zipped({"out/rows.csv": text, "README.txt": "Notes", "__MACOSX/out/._rows.csv": "x"}), "rows.zip")
    assert table.frame.collect().rows() == [("Zoë", 1.5), ("Bo", 2)]
    assert table.reading.how["compression"] == "zip"


RECORDS = [{"a": 1, "b": "x", "c": [1]}, {"a": None, "b": "007", "c": [2]}]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2).encode("utf-16"),
        json.dumps({"count": 2, "data": RECORDS}, indent=2),
        gzip.compress(json.dumps(RECORDS).encode()),
        zipped({"rows.json": json.dumps(RECORDS)}),
        *(pd.DataFrame(RECORDS).to_json(orient=orient) for orient in ("records", "columns", "index", "split")),
    ],
    ids=["array", "indented", "wrapped", "gzip", "zip", "records", "columns", "index", "split"],
)
def test_a_json_document(cells, content):
    assert cells(content, "rows.json") == {"a": [1, None], "b": ["x", "007"], "c": ["[1]", "[2]"]}


@pytest.mark.parametrize("orient", ["columns", "index"])
@pytest.mark.parametrize(("names", "index"), [(["a", "b"], ["p", "q", "r"]), ([0, 1], None)])
def test_rows_are_told_from_columns_by_their_types_or_refused(read, refusal, orient, names, index):
    mixed = pd.DataFrame([[1, "x"], [2, "y"], [3, "z"]], index, names)
    table = read(mixed.to_json(orient=orient), "rows.json")
    assert table.frame.collect().to_dict(as_series=False) == {str(names[0]): [1, 2, 3], str(names[1]): ["x", "y", "z"]}
    numbers = pd.DataFrame([[1, 2], [3, 4], [5, 6]], index, names)
    assert 'orient="records"' in refusal(numbers.to_json(orient=orient), "rows.json")


@pytest.mark.parametrize(
    "content", ['{"data": [{"a":1},\n{"a":2}]}', '{"n": 2,\n"data": [{"a":1},\n{"a":2}]}', '{"a":[1,2]}']
)
def test_other_layouts_of_a_json_document(cells, content):
    assert cells(content, "rows.json") == {"a": [1, 2]}


def test_a_json_array_may_be_one_long_line(cells, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE", limits.MB)
    assert len(cells(json.dumps([{"a": "x" * limits.MB}] * 3), "rows.json")["a"]) == 3


PEOPLE = [["name", "dept", "age", "hired"], *([f"P{n}", "AB"[n % 2], 20 + n, n % 2] for n in range(12))]
PREAMBLES = {
    "captions": [["Hiring report"], ["Run by:", "J Smith", "Run on:", "2024-01-31"], []],
    "captions in cells": [["Hiring report"], ["Run by: J Smith", None, "Run on: 31 Jan", "Page: 1"], []],
    "no blank row": [["Hiring report"], ["Run by:", "J Smith", "Run on:", "31 Jan"]],
    "no title": [["Run by:", "J Smith", "Run on:", datetime.date(2024, 1, 31)], []],
    "no colons": [["Hiring report"], ["Run by", "J Smith", "Run on", "2024-01-31"], []],
    "two rows": [["Run by:", "J Smith", "Run on:", "May"], ["Site:", "Oslo", "Year:", 2024], [], ["Applicants"]],
}


def as_csv(rows):
    return "".join(",".join("" if cell is None else str(cell) for cell in row) + "\n" for row in rows)


@pytest.mark.parametrize("name", PREAMBLES)
def test_details_of_an_export_are_no_header(read, cells, name):
    rows = [*PREAMBLES[name], *PEOPLE]
    assert cells(workbook(data=rows), "book.xlsx") == cells(as_csv(rows)) == cells(as_csv(PEOPLE))
    assert read(workbook(data=rows), "book.xlsx").reading.how["header"] == f"row {len(PREAMBLES[name]) + 1}"


def test_a_header_with_colons_stays_the_header(cells):
    names = ["Q1: name", "Q2: dept", "Q3: age", "Q4: hired"]
    assert list(cells(as_csv([names, [], *PEOPLE[1:]]))) == names


@pytest.mark.parametrize("save", [as_csv, lambda rows: workbook(data=rows)], ids=["csv", "workbook"])
def test_the_header_row_can_be_given(cells, refusal, save):
    expected = cells(as_csv(PEOPLE))
    grouped = save([["Who", "Where", "Years", "Outcome"], *PEOPLE])
    assert "give --header-row 2" in refusal(grouped)
    assert cells(grouped, header_row=2) == expected
    far_down = save([*[['a "note', 1]] * 300, [], *PEOPLE])
    assert cells(far_down, header_row=302) == expected
    assert "301 of" in refusal(far_down, header_row=301)
    assert "is empty" in refusal(far_down, header_row=10**30)
    assert list(cells(save([[1, 5], [2, 3]]), header_row=1)) == ["1", "5"]


FIRMS = [["firm", "staff", "margin", "approved"], *([f"F{n}", 10 * n + 5, n / 4, n % 2] for n in range(12))]


@pytest.mark.parametrize(
    ("last", "is_kept"),
    [
        (["Total", 100_000, 0.07, 1], True),
        (["TOTAL", 45, 0.5, 0], True),
        (["Total", 720, 16.5, 6], False),
        (["Total", 720, 1.4, 1], False),
        (["Total", 999, 1.4, 0.5], False),
        (["Total", 999, None, 1], False),
        (["Grand Total", 45, 0.5, 0], False),
    ],
)
def test_a_last_row_named_total_is_left_out_only_if_it_is_one(cells, last, is_kept):
    for content in (as_csv([*FIRMS, last]), workbook(data=[*FIRMS, last])):
        assert len(cells(content)["firm"]) == 12 + is_kept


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
    "two.zip": (zipped({"a.csv": "a\n1\n", "b.csv": "a\n2\n"}), "not one table; unpack it"),
    "parquet.zip": (zipped({"a.parquet": NUMBERS}), "zipped Parquet"),
    "bzip.zip": (zipped({"a.csv": "a\n1\n"}, zipfile.ZIP_BZIP2), "unusual way"),
    "spoilt.zip": (zipped({"a.csv": "a\n1\n"}, zipfile.ZIP_STORED).replace(b"a\n1", b"a\n2"), "damaged"),
    "cut.json": (b'[{"a": 1},\n{"a": ', "line 2"),
    "lists.json": (b"[[1, 2], [3, 4]]", "item 1"),
    "twice.json": (b'[{"a": 1, "a": 2}]', "twice"),
    "none.json": (b"[]", "no rows"),
    "tables.json": (b'{"train": [{"a": 1}], "test": [{"a": 2}]}', "several arrays"),
    "ragged.json": (b'{"a": [1, 2], "b": [3]}', "differ in length"),
    "first.jsonl": (b'{"a": 1\n{"a": 2}\n', "line 1"),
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
        ("GZIP_ALLOWANCE", 1_000, zipped({"a.csv": b"1,2\n" * 500_000}), "unpacks to over"),
        ("MAX_JSON_DOCUMENT", 10, json.dumps(RECORDS, indent=1), "save it as JSON Lines"),
        ("MAX_WORKBOOK_BYTES", 1_000, workbook(data=ROWS), "unpacks to over"),
    ],
    ids=["columns", "keys", "line", "gzip", "zip", "array", "workbook"],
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
