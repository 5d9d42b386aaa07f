"""One log, kept in many ways, and the measure of them all: the same rows in one Polars frame."""

import pickle
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from planted import decisions, groups, values
from polars.testing import assert_frame_equal

from fourfold.data import cuts
from fourfold.data.files import ReadOptions, parquet
from fourfold.data.source import open_source

ROWS = 900
EDGES = [0, 1, 250, 250, 610, ROWS]
"""Of the parts: one has a single row, and one none."""
AUDITS = [
    {"score": "score", "threshold": 0.5, "top": "20%", "protected": ["sex", "income"]},
    {"label": "debt", "bins": {"debt": [100]}, "protected": ["city", "year"]},
    {"label": "income", "decision": "score", "task": "regression", "weight": "debt"},
]


class Workers:
    """Stands in for a cluster: everything is pickled both ways, and the pieces are done last to first."""

    def __init__(self):
        self.most_rows = self.most_pieces = 0

    def __call__(self, work, pieces):
        results = [copied(copied(work)(copied(piece))) for piece in reversed(pieces)][::-1]
        self.most_pieces = max(self.most_pieces, len(pieces))
        self.most_rows = max(self.most_rows, sum(len(r) for r in results if isinstance(r, pl.DataFrame)))
        return results


def numbers(audit):
    return {about: value for about, value in values(audit).items() if value is not None}


def copied(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture
def workers():
    return Workers()


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    """So that a file is split, and a rank is found by narrowing."""
    monkeypatch.setattr(parquet, "PARTITION_ROWS", 200)
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 70)
    monkeypatch.setattr(cuts, "_MAX_DIRECT_ROWS", 50)
    monkeypatch.setattr(cuts, "_BINS", 8)


@pytest.fixture(scope="session")
def log():
    table = decisions(ROWS)
    table.loc[::50, ["sex", "income", "score"]] = None
    return pl.from_pandas(table).with_columns(year=2020 + np.searchsorted(EDGES, np.arange(ROWS), "right"))


@pytest.fixture
def saved(log, tmp_path):
    def saved(suffix):
        """As Spark would leave it, but with the columns of each part in another order."""
        root = tmp_path / "log"
        for n, (start, stop) in enumerate(pairwise(EDGES), 1):
            (folder := root / f"year={2020 + n}").mkdir(parents=True)
            part = log[start:stop].drop("year")
            part = part.select(np.roll(part.columns, n - 1).tolist())
            path = folder / f"part-0.{suffix}"
            if suffix == "parquet":
                part.cast({"debt": pl.Int16} if n == 2 else {}).write_parquet(path, row_group_size=150)
            else:
                part.write_csv(path, compression="gzip" if suffix.endswith("gz") else "uncompressed")
        (root / "_SUCCESS").touch()
        return root

    return saved


@pytest.fixture
def same_rows(log):
    def same_rows(source):
        assert (source.height, source.columns) == (ROWS, log.columns)
        edges = [0, 1, 200, 201, 249, 250, 449, 450, 609, 610, ROWS - 1]
        for rows in (np.array(edges), np.arange(240, 620), np.arange(3, ROWS, 7), np.arange(0)):
            assert_frame_equal(source.take(rows, log.columns[::-1]), log[rows].select(log.columns[::-1]))
        assert source.take(np.array(edges), ["year"]).equals(log[edges].select("year"))
        assert source.head("score").equals(log["score"])

    return same_rows


@pytest.fixture
def same_findings(log, monkeypatch):
    def same_findings(data, map_parts=None, audits=AUDITS):
        source = open_source(data, ReadOptions(), map_parts=map_parts)
        for options in audits:
            expected = numbers(groups(log, **options))
            with monkeypatch.context() as patch:
                patch.setattr("fourfold.data.source._open_frame", lambda *_: source)
                assert numbers(groups(log, **options)) == pytest.approx(expected, rel=1e-9, abs=1e-10)
        return source

    return same_findings


@pytest.fixture
def damage():
    def damage(path, column):
        """Spoils one column's pages, and leaves the footer whole."""
        import pyarrow.parquet

        footer = pyarrow.parquet.read_metadata(path)
        chunk = footer.row_group(footer.num_row_groups - 1).column(footer.schema.names.index(column))
        with path.open("r+b") as file:
            file.seek(chunk.data_page_offset)
            file.write(b"\xff" * 12)

    return damage
