"""Files that workers read."""

import narwhals as nw
import numpy as np
import polars as pl
import pytest

from fourfold.data.cuts import numeric_range
from fourfold.data.files import ReadOptions, limits
from fourfold.data.source import open_source
from fourfold.data.sources import base, partitioned
from fourfold.errors import InputError

BY_SEX = (["sex"], {"sex": nw.col("sex")}, {})


def opened(path, map_parts=None):
    return open_source(path, ReadOptions(), map_parts=map_parts)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_workers_give_the_rows_and_findings_of_one_frame(saved, workers, same_rows, same_findings, suffix):
    root = saved(suffix)
    source = same_findings(root, workers)
    same_rows(source)
    assert workers.most_pieces > 1
    assert source.reading == opened(root).reading


def test_one_large_file_is_shared_out(log, tmp_path, workers, same_rows, monkeypatch):
    monkeypatch.setattr(limits, "HELD_BYTES", 1_000)
    log.write_parquet(tmp_path / "log.parquet", row_group_size=150)
    same_rows(opened(tmp_path / "log.parquet", workers))
    assert workers.most_pieces == 5


def test_workers_need_not_see_one_small_file(log, tmp_path, workers):
    log.write_csv(tmp_path / "log.csv")
    assert opened(tmp_path / "log.csv", workers).count(*BY_SEX)["rows"].sum() == len(log)
    assert not workers.most_pieces


def test_only_counts_come_back_in_waves(log, saved, workers, monkeypatch):
    monkeypatch.setattr(partitioned, "_MIN_BATCHES", 1)
    counts = opened(saved("parquet"), workers).count(*BY_SEX)
    assert counts.rows() == log.group_by("sex").len().sort("sex").rows()
    assert workers.most_rows <= 2 * len(counts)


def test_counting_by_an_id_is_refused(saved, workers, monkeypatch):
    monkeypatch.setattr(base, "MAX_CELLS", 400)
    with pytest.raises(InputError, match='"score" take over 400 values'):
        opened(saved("parquet"), workers).count(["score"], {"score": nw.col("score")}, {})


def test_text_is_typed_by_all_its_parts(tmp_path, workers):
    texts = ["a;b;*\n1;NA;7\n\n2;true;8\n", "Report\n\nb;*;a\nfalse;x;2,5\nTotal;;5,5\n", "a;b;*\n"]
    for n, text in enumerate(texts):
        (tmp_path / f"{n}.csv").write_text(text)
    source, alone = opened(tmp_path, workers), opened(tmp_path)
    assert source.take(np.arange(3), source.columns).rows() == [(1, None, "7"), (2, True, "8"), (2.5, False, "x")]
    assert source.reading == alone.reading
    assert source.reading.left_out[0].where == 'lines 3 of "0.csv" and 2 of "1.csv"'
    with pytest.raises(InputError, match='holds "x"'):
        numeric_range(source, source.find("*", "--score"), "--score")


def test_a_key_may_be_absent_from_some_lines_of_json(tmp_path, workers, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK", 4)
    (tmp_path / "0.jsonl").write_text('{"a": 1}\n{"a": 2, "b": "x"}\n')
    (tmp_path / "1.jsonl").write_text('{"b": "y"}\n{"a": 3}\n')
    assert opened(tmp_path, workers).take(np.arange(4), ["a", "b"]).rows() == [
        (1, None),
        (2, "x"),
        (None, "y"),
        (3, None),
    ]


@pytest.mark.parametrize("map_parts", [False, True])
def test_damage_behind_a_sound_footer_is_named(saved, workers, damage, monkeypatch, map_parts):
    monkeypatch.setattr(limits, "CHECKED_PARQUET_BYTES", 0)
    root = saved("parquet")
    damage(root / "year=2024/part-0.parquet", "sex")
    source = opened(root, workers if map_parts else None)
    for read in (lambda: source.count(*BY_SEX), lambda: source.take(np.array([5, 609]), ["sex"])):
        with pytest.raises(InputError, match=r'"year=2024/part-0\.parquet" is damaged'):
            read()


@pytest.mark.parametrize(
    ("suffix", "spoil", "words"),
    [
        ("parquet", lambda data: data[:-20], "is damaged or incomplete Parquet"),
        ("parquet", lambda data: b"", "is empty"),
        ("csv.gz", lambda data: data[:-20], "is a damaged or incomplete gzip"),
        ("csv", lambda data: data + b"1,2\n", "has 2 fields"),
    ],
)
def test_a_part_cut_short_is_named(saved, workers, suffix, spoil, words):
    path = saved(suffix) / f"year=2024/part-0.{suffix}"
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=f'"year=2024/part-0.{suffix}" {words}'):
        opened(path.parents[1], workers)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_part_that_changes_or_goes_is_named(saved, workers, suffix):
    path = saved(suffix) / f"year=2024/part-0.{suffix}"
    source = opened(path.parents[1], workers)
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(InputError, match=r"year=2024.* changed"):
        source.count(*BY_SEX)
    path.unlink()
    with pytest.raises(InputError, match=r"year=2024.* is gone, or a worker cannot see it"):
        source.count(*BY_SEX)


def test_the_hash_follows_every_cell_and_folder(saved, workers):
    root = saved("parquet")
    hashes = [opened(root, workers).reading.sha256]
    path = root / "year=2025/part-0.parquet"
    pl.read_parquet(path).with_columns(pl.col("repaid").shift(1, fill_value=0)).write_parquet(path)
    hashes.append(opened(root, workers).reading.sha256)
    path.parent.rename(root / "year=2026")
    hashes.append(opened(root, workers).reading.sha256)
    assert len(set(hashes)) == 3
