"""In a local session, on loopback."""

import os
import shutil

import narwhals as nw
import numpy as np
import pytest

from fourfold.data.files import ReadOptions
from fourfold.data.source import open_source
from fourfold.errors import InputError


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not shutil.which("java"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Spark needs Java")
    from pyspark.sql import SparkSession

    scratch = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.master": "local[1]",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": str(scratch),
        "spark.sql.warehouse.dir": str(scratch),
        # The rest only save time on a small table.
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        session = SparkSession.builder.config(map=settings).getOrCreate()
    yield session
    session.stop()


def opened(frame):
    return open_source(frame, ReadOptions())


def in_parts(spark, log):
    first, second = (spark.createDataFrame(part.to_arrow()).coalesce(1) for part in (log[:250], log[250:]))
    return first.union(first.where("debt < 0")).union(second)


def test_a_spark_frame_gives_the_rows_and_findings_of_polars(spark, log, same_rows, same_findings):
    same_rows(same_findings(in_parts(spark, log)))


def test_the_hash_follows_every_cell(spark, log):
    changed = log.with_columns(log["debt"].clone().scatter(777, 1234))
    first, again, other = (opened(in_parts(spark, table)).reading.sha256 for table in (log, log, changed))
    assert first == again != other


def test_odd_columns(spark):
    source = opened(spark.sql("select 1 as `a.b`, map('k', 1) as id"))
    assert source.take(np.arange(1), ["a.b"]).item() == 1
    with pytest.raises(InputError, match=r'"a\.b" for a path; rename it'):
        source.span(["a.b"], nw.col("a.b"))


def test_a_damaged_file_is_named(spark, log, tmp_path, damage):
    for n, part in enumerate(log.iter_slices(450)):
        part.write_parquet(tmp_path / f"{n}.parquet")
    damage(tmp_path / "1.parquet", "sex")
    with pytest.raises(InputError, match=r'Spark cannot read ".*/1\.parquet"; if it is damaged'):
        opened(spark.read.parquet(str(tmp_path)))
