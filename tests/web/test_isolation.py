import os
import socket
import subprocess
import sys

import psutil
import pytest
from serving import until

from fourfold.web import isolation
from fourfold.web.isolation import Sandbox, WorkerStopped, run_in_subprocess
from fourfold.web.refusal import Refusal


def run(folder, task, minutes=5, megabytes=1000, arguments=None, **more):
    return run_in_subprocess(f"worker_tasks:{task}", arguments or {}, Sandbox(folder, minutes, megabytes, **more))


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_task_runs_elsewhere_and_tells_its_progress(tmp_path):
    told = []
    result = run(tmp_path, "count", arguments={"to": 3}, on_progress=told.append)
    assert result["pid"] != os.getpid() and not psutil.pid_exists(result["pid"])
    assert [(step["stage"], step["done"], step["total"]) for step in told] == [("Counting", 0, 3), ("Counting", 3, 3)]


@pytest.mark.parametrize("named", [False, True])
def test_only_an_audit_of_a_named_model_gets_the_keys(tmp_path, monkeypatch, named):
    monkeypatch.setenv("FOURFOLD_SERVE_TOKEN", "of the service")
    monkeypatch.setenv("FOURFOLD_TOKEN", "of the endpoint")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    environment = run(tmp_path, "count", arguments={"to": 1}, named_model=named)["environment"]
    assert "FOURFOLD_SERVE_TOKEN" not in environment and environment["FOURFOLD_CACHE"] == "off"
    assert ("FOURFOLD_TOKEN" in environment, "HF_HUB_OFFLINE" in environment) == (named, not named)


def test_only_an_audit_of_a_named_model_can_connect(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as own:
        port = {"port": own.getsockname()[1]}
        with pytest.raises(Refusal, match="may not use the network"):
            run(tmp_path, "call", arguments=port)
        assert run(tmp_path, "call", arguments=port, named_model=True) == "connected"


@pytest.mark.parametrize(
    ("task", "limits", "message"),
    [
        ("linger", {"minutes": 0.005}, "limit of 0.005 minutes"),
        ("hoard", {"megabytes": 150}, "limit of 150 MB of memory"),
        ("die", {}, "its worker died"),
    ],
)
def test_a_limit_or_a_death_is_a_refusal(tmp_path, task, limits, message):
    with pytest.raises(Refusal, match=message):
        run(tmp_path, task, **limits)


def test_stopping_ends_the_worker_and_its_own_processes(tmp_path):
    pids = []

    def stop(progress):
        pids.extend(map(int, progress["stage"].split()))
        sandbox.stop.set()

    sandbox = Sandbox(tmp_path, 5, 1000, on_progress=stop)
    with pytest.raises(WorkerStopped):
        run_in_subprocess("worker_tasks:linger", {}, sandbox)
    assert len(pids) == 2 and until(lambda: all(map(gone, pids)), 30)


def test_as_on_windows_no_thread_reads_standard_input_while_a_task_imports(tmp_path, monkeypatch):
    monkeypatch.setattr(isolation, "_HAS_WATCHDOG", False)
    assert run(tmp_path, "threads_reading_input") == {"threads": 2, "reading": []}


def test_as_on_windows_a_worker_ends_with_its_server(tmp_path):
    code = """
from pathlib import Path
from fourfold.web import isolation
isolation._HAS_WATCHDOG = False
sandbox = isolation.Sandbox(Path.cwd(), 5, 1000, on_progress=lambda progress: print(progress["stage"], flush=True))
isolation.run_in_subprocess("worker_tasks:wait", {}, sandbox)
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, cwd=tmp_path, env=environment
    ) as server:
        worker = int(server.stdout.readline())
        assert not gone(worker)
        server.kill()
    assert until(lambda: gone(worker), 30)
