"""Tables that once crashed a reader, stalled it or were misread."""

import io
import json
import zipfile

import polars as pl
import pyarrow.parquet
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from planted import decisions, groups

import fourfold
from fourfold import InputError
from fourfold.data.files import ReadOptions, limits, read_table
from fourfold.errors import brief

quick = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
ROWS = [["a", "b"], [1, "x"], [2, "y"]]
WIDE = ",".join(f"c{n}" for n in range(300)) + "\n" + ("1," * 299 + "1\n") * 210


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        (path := tmp_path / "table").write_bytes(data.encode() if isinstance(data, str) else data)
        table = read_table(path, ReadOptions(**options))
        return table.frame.collect().to_dict(as_series=False), table.reading

    return read


def workbook(rows, *swaps):
    whole, spoilt = io.BytesIO(), io.BytesIO()
    with xlsxwriter.Workbook(whole, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row)
    with zipfile.ZipFile(whole) as before, zipfile.ZipFile(spoilt, "w") as after:
        for name in before.namelist():
            xml = before.read(name).decode()
            for old, new in swaps:
                xml = xml.replace(old, new)
            after.writestr(name, xml)
    return spoilt.getvalue()


@quick
@given(st.lists(st.text(max_size=4), min_size=1, max_size=3, unique=True), st.text(max_size=8), st.booleans())
def test_any_key_and_text_of_json_lines_reads_back(read, keys, text, escaped):
    row = dict.fromkeys(keys, f"<{text}>")
    assert read(json.dumps(row, ensure_ascii=escaped) + "\n", encoding="utf-8")[0] == {k: [v] for k, v in row.items()}


@quick
@given(st.lists(st.floats(-1e300, 1e300, allow_subnormal=False), min_size=1, max_size=4))
def test_any_number_in_a_workbook_reads_back(read, numbers):
    cells, _ = read(workbook([["id", "^x$"], *enumerate(numbers)]))
    assert cells["^x$"] == pytest.approx(numbers, rel=1e-15, abs=0)  # a workbook keeps 16 digits


def test_long_codes_in_a_workbook_stay_text_though_one_is_a_float_too(read):
    codes = [str(2**70), str(2**70 + 1)]
    assert read(workbook([["id", "code"], *enumerate(codes)]))[0]["code"] == codes


@pytest.mark.parametrize(
    ("swaps", "message"),
    [
        ([('r="B3"', 'r="XFD1048576"')], "stray cells"),
        ([('r="B2"', 's="0" r="xfd1048576"'), ('<dimension ref="A1:B3"/>', "")], "stray cells"),
        ([('r="B3"', 'r="Z1048576"'), ("A1:B3", "A1:Z1048576")], "stray cells"),
        ([('uniqueCount="4"', 'uniqueCount="4000000000"')], "is damaged, has a password"),
    ],
)
def test_a_workbook_cannot_ask_for_more_memory_than_it_fills(read, swaps, message):
    with pytest.raises(InputError, match=message):
        read(workbook(ROWS, *swaps))


def test_a_workbook_with_a_piece_cut_out_is_called_damaged(read):
    whole = workbook(ROWS)
    with pytest.raises(InputError, match="is damaged, has a password"):
        read(whole[:100] + whole[120:])


@pytest.mark.parametrize("nested", ["1", "[1]"])
def test_a_key_given_twice_is_refused(read, nested):
    with pytest.raises(InputError, match=r'line 2 .* "a" twice'):
        read(f'{{"a": 1, "b": null}}\n{{"a": 2, "a": 3, "b": {nested}}}\n')


@pytest.mark.parametrize("half", ["\ud83d", "\ude00"])
def test_half_an_emoji_is_marked_and_noted(read, half):
    cells, reading = read(json.dumps({"a": half, "b": "😀"}))
    assert cells == {"a": ["\ufffd"], "b": ["😀"]} and "emoji" in reading.notes[0]


def test_an_empty_key_is_a_column_like_any_other(read):
    assert read('{"": 1, "column_0": [2]}')[0] == {"": [1], "column_0": ["[2]"]}


def test_lines_that_share_no_keys_are_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_JSON_CELLS", 9_999)
    with pytest.raises(InputError, match="100 keys"):
        read("".join(f'{{"k{n}": 1}}\n' for n in range(100)))


def test_short_lines_under_a_wide_header_are_never_padded_all_at_once(read, monkeypatch):
    frames, read_csv = [], pl.read_csv
    monkeypatch.setattr(
        pl, "read_csv", lambda *args, **options: frames.append(read_csv(*args, **options)) or frames[-1]
    )
    cells, reading = read(WIDE + "\n" * 5_000 + "2," * 299 + "2\n")
    assert cells["c299"] == [1] * 210 + [2]
    assert max(frame.height for frame in frames) < 250
    assert [(own.count, own.where) for own in reading.left_out] == [
        (5_000, "lines 212, 213, 214, 215, 216 and 4,995 more")
    ]


def test_long_runs_of_spaces_beside_a_quote(read):
    gap = " " * 300_000
    assert read(f'a b\n1 2\n"x"{gap}y{gap}\n')[0] == {"a": ["1", "x"], "b": ["2", "y"]}


@pytest.mark.parametrize("encoding", ["idna", "punycode", "unicode_escape", "utf-7"])
def test_codecs_that_are_not_for_files_are_refused(read, encoding):
    with pytest.raises(InputError, match="is unknown; try utf-8"):
        read("a,b\n\\ud800,+2AA-é\n", encoding=encoding)


def test_a_separator_that_is_no_character_is_refused(read):
    with pytest.raises(InputError, match=r"--separator .* cannot be used"):
        read("a,b\n1,2\n", separator="\udca7")


def parquet(values, **options):
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pyarrow.parquet.write_table(pyarrow.table({"a": values}), file := io.BytesIO(), **plain, **options)
    return file.getvalue()


def test_a_parquet_page_of_minus_one_values_does_not_end_the_process(read):
    whole = parquet([1, None, 3], data_page_version="1.0")
    assert read(whole)[0] == {"a": [1, None, 3]}
    with pytest.raises(InputError, match="damaged or incomplete Parquet"):
        read(whole.replace(b"\x2c\x15\x06", b"\x2c\x15\x01", 1))


def test_a_parquet_value_that_fails_its_checksum_is_not_read(read):
    whole = parquet(["first", "other"], write_page_checksum=True)
    assert read(whole)[0] == {"a": ["first", "other"]}
    with pytest.raises(InputError, match="damaged or incomplete Parquet"):
        read(whole.replace(b"other", b"otter"))


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([2**100, None], dtype=pl.Int128),
        pl.Series([[1, 2], None], dtype=pl.Array(pl.Int8, 2)),
        pl.Series([["x"], None], dtype=pl.List(pl.Categorical)),
    ],
)
def test_parquet_that_only_polars_reads_is_not_called_damaged(read, column):
    pl.DataFrame({"a": column}).write_parquet(file := io.BytesIO())
    assert read(file.getvalue())[0] == {"a": column.to_list()}


def test_a_score_too_large_to_work_with_is_named():
    table = decisions(20).assign(score=[-1.7e308, 1.7e308] * 10)
    with pytest.raises(InputError, match=r'"score".*too large'):
        groups(table, score="score", threshold=0)


@pytest.mark.parametrize("other", [0, 1])
def test_a_weight_whose_square_vanishes_is_named(other):
    table = decisions(20).assign(w=[1e-300, other, 1, 1] * 5)
    with pytest.raises(InputError, match=r'"w".*1e-300.*too small'):
        groups(table, weight="w")


def test_no_name_of_a_column_is_kept_for_the_reader(read):
    row = {"\0cell": 1, "\0column": 2, "cell": 3, "column": 4}
    assert read(json.dumps(row))[0] == {name: [value] for name, value in row.items()}


def test_another_librarys_error_cannot_steer_the_terminal():
    assert brief(ValueError("no\n\x1b[2J")) == r"ValueError: no \x1b[2J"


def test_a_protected_amount_whose_square_overflows_is_correlated_as_a_small_one_is():
    def correlation(scale):
        table = decisions(300).assign(wealth=lambda rows: (rows["score"] - 0.5) * scale)
        audit = fourfold.audit(table, decision="approved", protected="wealth", only="fairness.contexts")
        return [each["value"] for each in audit.to_dict()["findings"] if each["params"]["measure"] == "correlation"]

    assert correlation(1e300) == pytest.approx(correlation(1)) and correlation(1)
