"""No wait for a cluster is endless, and a lost cluster is never taken for a fault of the data."""

import os
import signal
import time

import dask.dataframe as dd
import pytest
from distributed import Client, LocalCluster
from planted import decisions, groups, lender, people

import fourfold
from fourfold.data.files import ReadOptions
from fourfold.data.readable import where_readable
from fourfold.data.source import open_source
from fourfold.errors import ClusterError, InputError
from fourfold.runner.cluster import client
from fourfold.runner.pieces import PieceContext, ProgressMeter


@pytest.fixture
def inner(monkeypatch):
    """In this process, so cheap to break."""
    monkeypatch.setattr(client, "SECONDS_WITHOUT_WORKERS", 0.2)
    monkeypatch.setattr(client, "_POLL_SECONDS", 0.05)
    where = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **where) as local,
        Client(local.scheduler_address, timeout=60) as own,
    ):
        yield local, own, client.Cluster(own)


def test_a_result_that_is_lost_with_the_last_worker_ends_the_wait(inner, eventually):
    local, own, cluster = inner

    def finished(at, done):
        eventually(lambda: all(future.status == "finished" for future in own.futures.values()))
        local.sync(local.workers[0].close)
        eventually(lambda: not own.nthreads())

    with pytest.raises(ClusterError, match="has had no worker"):
        cluster.run_pieces(abs, [1, 2], PieceContext(None, ProgressMeter()), finished)


def test_a_dask_frame_is_not_blamed_for_a_lost_cluster(inner):
    local, own, cluster = inner
    with cluster.computing():
        source = open_source(dd.from_pandas(people(20), npartitions=2), ReadOptions())
        source.head("sex")
        local.sync(local.workers[0].close)
        with pytest.raises(ClusterError, match="has had no worker"):
            where_readable(lambda names: [source.head(name) for name in names], source, ["sex", "debt"], [])
        own.close()
        with pytest.raises(ClusterError, match="lost the Dask scheduler"):
            source.head("debt")


def test_a_frame_that_the_user_keeps_on_the_cluster_is_counted_there(cluster):
    def damaged(part, partition_info):
        if partition_info["number"] == 1:
            raise OSError("bad page")
        return part

    table = decisions(200)
    frame = dd.from_pandas(table, npartitions=2).persist(scheduler=cluster.client)
    assert groups(frame, scheduler=cluster.address).to_dict()["findings"] == groups(table).to_dict()["findings"]
    with pytest.raises(InputError, match=r"partition 1 .*bad page"):
        groups(frame.map_partitions(damaged, meta=frame._meta), scheduler=cluster.address)


def test_ctrl_c_does_not_wait_for_a_piece(cluster, tmp_path):
    home = os.getpid()

    def model(frame):
        if os.getpid() != home and len(frame) > 10 and not (tmp_path / "sent").exists():
            (tmp_path / "sent").touch()
            os.kill(home, signal.SIGUSR1)
            for _ in range(600):
                if (tmp_path / "stopped").exists():
                    return lender(frame)
                time.sleep(0.05)
            (tmp_path / "waited").touch()
        return lender(frame)

    # Polars has the system take up again what SIGINT breaks into.
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    signal.siginterrupt(signal.SIGUSR1, False)
    try:
        with pytest.raises(KeyboardInterrupt):
            options = {"label": "repaid", "protected": "sex", "only": "privacy.attribute", "effort": "quick"}
            fourfold.audit(people(100), model=model, scheduler=cluster.address, **options)
        assert not (tmp_path / "waited").exists()
    finally:
        (tmp_path / "stopped").touch()
        signal.signal(signal.SIGUSR1, before)
