"""The path that large files take, with its sizes made small."""

import gc
import gzip
import json
import tempfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fourfold.data.files import limits


@pytest.fixture(autouse=True)
def spool(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "BLOCK", 1_000)
    monkeypatch.setattr(limits, "HELD_BYTES", 3_000)
    folder = tmp_path / "spool"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def opened(monkeypatch):
    files, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: files.append(make()) or files[-1])
    return files


TEXT = "n,text\n" + "".join(f'{n},"line\n{n}, too"\n' for n in range(1_000))


def test_a_spooled_table_can_be_scanned_again(read, spool):
    table = read(gzip.compress(f'{TEXT}\nn,text\n0.5,5" disk\n\nSource: survey\n'.encode()))
    expected = [*((n, f"line\n{n}, too") for n in range(1_000)), (0.5, '5" disk')]
    for _ in range(2):
        assert table.frame.collect(engine="streaming").rows() == expected
    assert [item.where for item in table.reading.left_out] == [
        "lines 2002 and 2005",
        "line 2003",
        "line 2006",
    ]
    assert not list(spool.iterdir())


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_a_spooled_table_answers_queries_as_a_frame_does(read, engine):
    rows = [{"n": n, "*": f"g{n % 3}", "^a$": n / 4} for n in range(2_000)]
    frame = pl.DataFrame(rows)
    table = read(frame.write_csv()).frame
    for query in (
        lambda t: t.select(pl.len()),
        lambda t: t.head(0),
        lambda t: t.select(pl.nth(2, 0)).slice(700, 300),
        lambda t: t.filter(pl.col("n") % 7 == 0).head(100),
        lambda t: t.head(900).filter(pl.nth(1) == "g1").select("n"),
        lambda t: t.with_row_index().tail(3),
    ):
        assert_frame_equal(query(table).collect(engine=engine), query(frame.lazy()).collect())


def test_the_temporary_file_lasts_as_long_as_some_frame_needs_it(read, opened):
    total = read(TEXT).frame.select(pl.sum("n"))
    gc.collect()
    assert total.collect().item() == sum(range(1_000))
    del total
    gc.collect()
    assert [file.closed for file in opened] == [True]


@pytest.mark.parametrize("fault", ["1\n", "1,2,3\n", '1,"open\n'])
def test_a_late_fault_is_named_and_frees_the_file(refusal, opened, fault):
    assert "line 2002" in refusal(TEXT + fault + TEXT)
    assert [file.closed for file in opened] == [True]


def test_a_late_json_key(cells):
    rows = [*({"a": n} for n in range(2_000)), {"b": "x", "a": 0.5}]
    table = cells("".join(json.dumps(row) + "\n" for row in rows), "rows.jsonl")
    assert table == {"a": [*range(2_000), 0.5], "b": [None] * 2_000 + ["x"]}


def test_no_room_for_temporary_files(refusal, spool):
    spool.rmdir()
    assert "TMPDIR" in refusal(TEXT)
