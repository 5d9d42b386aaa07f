"""Paths, folders and globs."""

import polars as pl
import pytest

from fourfold.data.files import read_table
from fourfold.errors import InputError


@pytest.fixture
def folder(tmp_path):
    def folder(files):
        root = tmp_path / "data [1]"
        for name, content in files.items():
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content) if isinstance(content, str) else pl.DataFrame(content).write_parquet(path)
        return root

    return folder


def rows(path):
    return read_table(path).frame.collect(engine="streaming").rows()


def test_parts_are_typed_together_in_natural_order(folder):
    parts = {"part-10.csv": "b;a\ny;2,5\n", "part-2.csv": "a,b\n1,x\n", "part-3.csv": "a,b\n"}
    root = folder(parts | {"_SUCCESS": "", ".part-2.csv.crc": "?", "README.md": "About"})
    assert rows(root) == rows(root / "part-*") == [(1.0, "x"), (2.5, "y")]
    reading = read_table(root).reading
    assert (reading.name, reading.how["files"]) == ("data [1]", "3")
    assert '"README.md"' in reading.notes[0]
    assert reading.sha256 == read_table(root / "*.csv").reading.sha256


def test_a_name_with_wildcards_is_first_taken_literally(folder):
    root = folder({"a[1].csv": "x\n1\n", "a1.csv": "x\n2\n"})
    assert rows(root / "a[1].csv") == [(1,)]


@pytest.mark.parametrize(("suffix", "content"), [("csv", "a\n7\n"), ("parquet", {"a": [7]})])
def test_partition_folders_give_columns(folder, suffix, content):
    places = ["year=2023/town=San%20Jos%C3%A9", "year=2024/town=__HIVE_DEFAULT_PARTITION__"]
    root = folder({f"{place}/0.{suffix}": content for place in places})
    assert rows(root) == rows(root / f"**/*.{suffix}") == [(7, 2023, "San José"), (7, 2024, None)]


def test_a_partition_key_may_start_with_an_underscore(folder):
    assert rows(folder({"_batch=1/0.csv": "a\n7\n", "_batch=2/0.csv": "a\n8\n"})) == [(7, 1), (8, 2)]


def test_links_neither_repeat_nor_lose_rows(folder):
    root = folder({"1.csv": "a\n7\n"})
    (root / "loop").symlink_to(root)
    assert rows(root) == [(7,)]
    (root / "2.csv").symlink_to(root / "gone")
    with pytest.raises(InputError, match=r'"2\.csv" is a broken link'):
        read_table(root)


def test_parquet_parts_may_differ_in_order_and_width(folder):
    root = folder({"1.parquet": {"a": [1], "b": [None]}, "2.parquet": {"b": ["x"], "a": [2.5]}})
    assert rows(root) == [(1.0, None), (2.5, "x")]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"1.csv": "a,b\n1,2\n", "2.csv": "a,c\n1,2\n"}, '"2.csv" has other columns.*lacks "b" and adds "c"'),
        ({"1.csv": "a,b\n1,2\n", "2.csv": ""}, '"2.csv" is empty'),
        ({"1.csv": "a,b\n1,2\n", "2.csv": "a,b\n1,2\n3\n"}, 'line 3 of "2.csv"'),
        ({"1.parquet": {"a": [1]}, "2.parquet": {"b": [1]}}, '"2.parquet" has other columns'),
        ({"1.parquet": {"a": [1]}, "2.parquet": {"a": ["x"]}}, 'String in "2.parquet"'),
        ({"1.parquet": {"a": [1]}, "2.parquet": "PAR1\x15 cut"}, '"2.parquet" is damaged'),
        ({"1.parquet": {"a": [1]}, "2.csv": "a\n1\n"}, "one format"),
        ({"1.parquet": {"a": [1]}, "_delta_log/0.json": "{}"}, "Delta table"),
        ({"photo.png": "", "_SUCCESS": ""}, "holds no CSV"),
    ],
)
def test_a_bad_part_is_named(folder, files, words):
    with pytest.raises(InputError, match=words):
        read_table(folder(files))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("peple.csv", 'not found; did you mean "people.csv"'),
        ("*.parquet", "no file matches"),
        ("nowhere/people.csv", "check the folder"),
        ("a\0b", "not found"),
        ("x" * 5_000, "cannot be read"),
    ],
    ids=["near", "glob", "folder", "nul", "long"],
)
def test_missing_files(folder, name, words):
    with pytest.raises(InputError, match=words):
        read_table(folder({"people.csv": "a\n1\n"}) / name)


def test_urls_are_refused():
    with pytest.raises(InputError, match="is a URL"):
        read_table("https://example.invalid/people.csv")


def test_a_frame_outlives_a_change_of_directory(folder, monkeypatch):
    monkeypatch.chdir(folder({"1.parquet": {"a": [1]}}))
    frame = read_table("1.parquet").frame
    monkeypatch.chdir("..")
    assert frame.collect().rows() == [(1,)]
