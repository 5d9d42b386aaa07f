import gc
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from distributed import Client

DASK = str(Path(sys.executable).with_name("dask"))
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class RealCluster:
    """`dask scheduler` and `dask worker`, as an operator would start them, in a folder with none of the tests' code."""

    def __init__(self, folder):
        self.folder, self.workers, file = folder, [], folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        # Dask deadlocks if an earlier client is collected while this one starts or stops.
        gc.collect()
        self.client = Client(self.address, set_as_default=False, timeout=120)

    def _start(self, *arguments):
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen([DASK, *arguments, *ON_LOOPBACK], cwd=self.folder, stdout=log, stderr=log)

    def staff(self, count):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < count:
            self.workers.append(self._start("worker", self.address, "--nthreads", "1", "--no-nanny"))
        wait_until(lambda: len(self.client.nthreads()) == count)

    def close(self):
        gc.collect()
        self.client.close()
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()


def wait_until(holds, seconds=180):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="session")
def _shared_cluster(tmp_path_factory):
    cluster = RealCluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(_shared_cluster):
    _shared_cluster.staff(2)
    return _shared_cluster


@pytest.fixture
def own_cluster(tmp_path):
    """With no workers yet, for a test that breaks it."""
    cluster = RealCluster(tmp_path)
    yield cluster
    cluster.close()


@pytest.fixture
def eventually():
    return wait_until
