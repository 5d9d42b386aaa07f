"""Types, decimal marks and missing values."""

import math

import polars as pl
import pytest


def column(*values, separator=";"):
    return f"id{separator}x\n" + "".join(f"{n}{separator}{value}\n" for n, value in enumerate(values, 1))


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        (["1", "-2", "+3", "", "?", "NA", "None"], pl.Int64, [1, -2, 3, None, None, None, None]),
        (["1", "2.5", "1e3", "NaN", "-inf", ".5"], pl.Float64, [1, 2.5, 1000, None, -math.inf, 0.5]),
        (["1,234.5", "1,234", "−2"], pl.Float64, [1234.5, 1234, -2]),
        (["1.234,5", "1.234", "1\u00a0234,5"], pl.Float64, [1234.5, 1234, 1234.5]),
        (["1.234.567", "1.234", "12"], pl.Int64, [1234567, 1234, 12]),
        (["1'234", "5"], pl.Int64, [1234, 5]),
        (["0,125", "1,234"], pl.Float64, [0.125, 1.234]),
        (["9223372036854775807", "-9223372036854775808"], pl.Int64, [2**63 - 1, -(2**63)]),
        (["TRUE", "false", "tRue", "", "N/A"], pl.Boolean, [True, False, True, None, None]),
        (["None", "Mild", "?", "NA", " Nan "], pl.String, ["None", "Mild", None, None, "Nan"]),
        (["US", "NA", "DE", "?"], pl.String, ["US", "NA", "DE", None]),
    ],
)
def test_types(read, values, dtype, expected):
    typed = read(column(*values)).frame.collect()["x"]
    assert (typed.dtype, typed.to_list()) == (dtype, expected)


@pytest.mark.parametrize(
    "values",
    [
        ["yes", "no"],
        ["true", "1"],
        ["2024-01-31", "2024-02-01"],
        ["31.01.2024", "01.02.2024"],
        ["02134", "10001"],
        ["003.1", "250.01"],
        ["9223372036854775808", "1"],
        ["1,5", "2.5"],
        ["$5", "$7"],
    ],
)
def test_what_stays_text(cells, values):
    assert cells(column(*values))["x"] == values


@pytest.mark.parametrize(
    ("usual", "last", "expected"),
    [
        ("1", "2.5", 2.5),
        ("1", "007", "007"),
        ("1", "9" * 20, "9" * 20),
        ("1", "many", "many"),
        ("1", "?", None),
        ("1.5", "1,000.5", 1000.5),
        ("1.5", "nan", None),
        ("1,5", "1,000", 1.0),
        ("true", "maybe", "maybe"),
        ("word", "NA", None),
        ("", "4", 4),
    ],
)
def test_the_last_row_counts(cells, usual, last, expected):
    assert cells(column(*[usual] * 3_000, last))["x"][-1] == expected


def test_stray_text_is_noted_but_not_quoted(read):
    (note,) = read(column(*range(50), "secret")).reading.notes
    assert '"x"' in note and "1 cell of text among 50 numbers" in note and "secret" not in note


def test_missing_words_are_counted(read):
    (note,) = read(column("?", "a", "?")).reading.notes
    assert note == '"?" was read as missing in "x" (2 cells); --missing changes that.'


def test_a_point_that_may_mark_thousands_is_noted(read):
    text = "town\tpay\nRome\t1.234\nOslo\t900\n"
    assert "--decimal" in read(text).reading.notes[0]
    assert not read(text + "Bern\t0.5\n").reading.notes
    assert read(text, decimal=",").frame.collect()["pay"].to_list() == [1234, 900]


def test_given_missing_words_replace_the_usual(cells):
    assert cells(column("NA", "?", "", "a"), missing=["?"])["x"] == ["NA", None, None, "a"]
    assert cells(column("NA", "", "a"), missing=[])["x"] == ["NA", None, "a"]
    assert cells(column(*["5"] * 2_000, "-999"), missing=["-999"])["x"][-2:] == [5, None]


@pytest.mark.parametrize(("value", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)])
def test_an_ambiguous_mark_is_asked_about(cells, refusal, value, point, comma):
    message = refusal(column(value, "7"))
    assert all(word in message for word in ('"x"', f'"{value}"', "--decimal"))
    assert cells(column(value, "7"), decimal=".")["x"] == [point, 7]
    assert cells(column(value, "7"), decimal=",")["x"] == [comma, 7]


def test_other_columns_settle_the_mark(cells):
    assert cells("a;b\n1.234;0,5\n")["a"] == [1234]
    assert cells("a;b\n1.234;0.5\n")["a"] == [1.234]


def test_comma_separated_files_use_a_point(cells):
    assert cells('a,b\n1.234,"1,234"\n') == {"a": [1.234], "b": [1234]}
    assert cells('a,b\n0.5,"1,2"\n') == {"a": [0.5], "b": ["1,2"]}
