import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from planted import groups, lender, values

from fourfold.data.files import ReadOptions
from fourfold.data.source import open_source
from fourfold.errors import InputError


@pytest.fixture(autouse=True)
def in_this_process():
    with dask.config.set(scheduler="synchronous"):
        yield


def opened(frame):
    return open_source(frame, ReadOptions())


def in_parts(log):
    """Filtered, so that one partition is empty and the index has gaps."""
    table = log.to_pandas()
    padded = pd.concat([table[:300].assign(debt=-1), table])
    frame = dd.from_pandas(padded, npartitions=5, sort=False)
    return frame[frame["debt"] >= 0]


def test_a_dask_frame_gives_the_rows_and_findings_of_one_frame(log, same_rows, same_findings):
    same_rows(same_findings(in_parts(log)))


def test_files_that_dask_would_join_keep_their_row_numbers(log, tmp_path, same_rows):
    for n, part in enumerate(log.iter_slices(100)):
        part.write_parquet(tmp_path / f"{n}.parquet")
    same_rows(opened(dd.read_parquet(tmp_path)))


def test_a_model_gets_the_frame_s_own_types(log):
    seen = set()

    def model(frame):
        seen.add(str(frame["city"].dtype))
        return lender(frame.fillna({"income": 50}))

    options = {"model": model, "features": ["income", "debt", "city"]}
    found = groups(in_parts(log).astype({"city": "category"}), **options)
    assert seen == {"category"}
    assert values(found) == pytest.approx(values(groups(log.to_pandas(), **options)))


def test_a_damaged_partition_is_named(log, tmp_path, damage):
    for n, part in enumerate(log.iter_slices(180)):
        part.write_parquet(tmp_path / f"{n}.parquet")
    damage(tmp_path / "3.parquet", "sex")
    with pytest.raises(InputError, match=r"partition 3 \(from 0 to 4\) of the Dask frame"):
        opened(dd.read_parquet(tmp_path))


def test_rows_that_move_between_passes_are_refused(log):
    rng = np.random.default_rng(0)
    frame = in_parts(log)
    moving = frame.map_partitions(lambda part: part.iloc[rng.permutation(len(part))], meta=frame._meta)
    with pytest.raises(InputError, match="persist"):
        opened(moving).head("debt")
    assert len(opened(moving.persist()).head("debt")) == len(log)


def test_the_hash_follows_every_cell(log):
    changed = log.with_columns(log["debt"].clone().scatter(777, 1234))
    first, again, other = (opened(in_parts(table)).reading.sha256 for table in (log, log, changed))
    assert first == again != other
