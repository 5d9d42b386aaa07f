"""The path that large files take, with its sizes made small."""

import gzip
import json
import tempfile

import pytest

from fourfold.data.files import limits


@pytest.fixture(autouse=True)
def spool(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "BLOCK", 1_000)
    monkeypatch.setattr(limits, "HELD_BYTES", 3_000)
    folder = tmp_path / "spool"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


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
    (private,) = spool.iterdir()
    assert private.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("fault", ["1\n", "1,2,3\n", '1,"open\n'])
def test_a_late_fault_is_named_and_leaves_no_files(refusal, spool, fault):
    assert "line 2002" in refusal(TEXT + fault + TEXT)
    assert not list(spool.iterdir())


def test_a_late_json_key(cells):
    rows = [*({"a": n} for n in range(2_000)), {"b": "x", "a": 0.5}]
    table = cells("".join(json.dumps(row) + "\n" for row in rows), "rows.jsonl")
    assert table == {"a": [*range(2_000), 0.5], "b": [None] * 2_000 + ["x"]}


def test_no_room_for_temporary_files(refusal, spool):
    spool.rmdir()
    assert "TMPDIR" in refusal(TEXT)
