import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from planted import check, decisions, lender, measured, people
from sklearn.ensemble import RandomForestClassifier

import fourfold
from fourfold.demos import demo_options
from fourfold.errors import InputError
from fourfold.runner.cluster import client, connect

ROLES = {"label": "repaid", "protected": "sex", "effort": "quick"}
LIGHT = ROLES | {"only": ["robustness.corruption", "privacy.attribute"]}
NUMBERS = ["income", "debt"]


class Witness:
    """A model that notes each process that it arrives in, and may kill the first worker that asks it for long."""

    def __init__(self, folder, kills=False):
        self.folder, self.kills, self.home, self.calls = str(folder), kills, os.getpid(), 0

    def __setstate__(self, state):
        vars(self).update(state, calls=0)
        with Path(self.folder, "arrivals").open("a") as file:
            print(os.getpid(), file=file)

    def __call__(self, frame):
        self.calls += 1
        if self.kills and os.getpid() != self.home and self.calls == 10:
            try:
                Path(self.folder, "killed").touch(exist_ok=False)
            except FileExistsError:
                return lender(frame)
            os.kill(os.getpid(), signal.SIGKILL)
        return lender(frame)


def test_a_whole_audit_is_the_same_on_a_cluster(cluster):
    train = people(400, seed=1)
    forest = RandomForestClassifier(8, min_samples_leaf=3, random_state=0).fit(train[NUMBERS], train["repaid"])
    few = {"robustness.attack": {"rows": 60, "rounds": 2, "comparison_rows": 5}, "robustness.certify": {"rows": 60}}
    here, there = (
        fourfold.audit(people(300), model=forest, train=train, **ROLES, options=few, **where)
        for where in ({}, {"scheduler": cluster.address})
    )
    assert check(there, "privacy.membership")["status"] == check(there, "robustness.certify")["status"] == "done"
    assert measured(there) == measured(here)


def test_a_worker_killed_midway_changes_no_finding(cluster, tmp_path):
    options = ROLES | {
        "only": ["robustness", "explainability.influence"],
        "options": {"robustness.attack": {"rows": 700, "rounds": 2, "comparison_rows": 10, "epsilon": 0.05}},
    }
    here = fourfold.audit(people(900), model=Witness(tmp_path), **options)
    there = fourfold.audit(people(900), model=Witness(tmp_path, kills=True), scheduler=cluster.address, **options)
    assert sorted(worker.poll() or 0 for worker in cluster.workers) == [-signal.SIGKILL, 0]
    assert measured(there) == measured(here)


def test_the_model_reaches_each_worker_once_and_leaves_with_the_audit(cluster, tmp_path, eventually):
    only = ["robustness.corruption", "explainability.influence"]
    fourfold.audit(people(), model=Witness(tmp_path), scheduler=cluster.address, **ROLES, only=only)
    arrivals = sorted(map(int, (tmp_path / "arrivals").read_text().split()))
    assert arrivals == sorted(worker.pid for worker in cluster.workers)

    def left_behind():
        held = cluster.client.run(lambda dask_worker: list(dask_worker.plugins)).values()
        own = cluster.client.run_on_scheduler(lambda dask_scheduler: [*dask_scheduler.plugins, *dask_scheduler.tasks])
        return [name for names in (*held, own) for name in names if "fourfold" in str(name)]

    eventually(lambda: not left_behind())


@pytest.mark.parametrize("name", ["digits", "segmentation", "reviews", "questions"])
def test_every_modality_is_the_same_on_a_cluster(cluster, name):
    few = {"rows": 12}
    own = {"robustness.corruption": few}
    if name in ("digits", "reviews"):
        own |= {"robustness.attack": few | {"queries": 60}, "explainability.local": {"rows": 2}}
    options = demo_options(name) | {"effort": "quick", "only": list(own), "options": own, "train": None}
    here, there = (fourfold.audit(**options, **where) for where in ({}, {"scheduler": cluster.address}))
    assert check(there, "robustness.corruption")["status"] == "done"
    assert measured(there) == measured(here)


def test_an_onnx_file_travels_with_its_weights(cluster, tmp_path):
    from skl2onnx import to_onnx
    from sklearn.linear_model import LogisticRegression

    table = people()
    x = table[NUMBERS].to_numpy(np.float32)
    (tmp_path / "m.onnx").write_bytes(to_onnx(LogisticRegression().fit(x, table["repaid"]), x).SerializeToString())
    here, there = (
        fourfold.audit(table, model=tmp_path / "m.onnx", features=NUMBERS, **LIGHT, **where)
        for where in ({}, {"scheduler": cluster.address})
    )
    assert check(there, "privacy.attribute")["status"] == "done"
    assert measured(there) == measured(here)


def test_a_model_that_cannot_travel_is_loaded_there_or_refused(cluster, cli, tmp_path):
    people().to_csv(tmp_path / "people.csv", index=False)
    (tmp_path / "rooted.py").write_text(
        "import sqlite3\n"
        "class Model:\n"
        "    def __init__(self):\n"
        "        self.store = sqlite3.connect(':memory:')\n"
        "    def __call__(self, frame):\n"
        "        return (frame['income'] > 50).astype(int)\n"
        "model = Model()\n"
    )
    flags = ["--label", "repaid", "--only", "robustness.corruption", "--scheduler", cluster.address]
    ran = cli("audit", "people.csv", "--model", "python:rooted:model", *flags)
    assert ran.status == 0, ran.err
    assert check(fourfold.load("fourfold-audit"), "robustness.corruption")["status"] == "done"
    with pytest.raises(InputError, match=r"cannot be sent to the workers .*sqlite3.* python:MODULE:ATTRIBUTE"):
        fourfold.audit(people(), model=sys.modules.pop("rooted").model, scheduler=cluster.address, **LIGHT)


def test_a_model_that_answers_differently_there_is_refused(cluster):
    home = os.getpid()
    with pytest.raises(InputError, match="answers differently on the worker at tcp://127"):
        fourfold.audit(
            people(), model=lambda rows: lender(rows) / (1 + (os.getpid() != home)), scheduler=cluster.address, **LIGHT
        )


@pytest.mark.check_error
def test_faults_on_workers_read_as_they_do_here(cluster):
    def brittle(frame):
        if frame[NUMBERS].isna().any(axis=None):
            raise ValueError("no gaps, please")
        if not frame["income"].round(2).equals(frame["income"]):
            raise KeyError(threading.Lock)
        return lender(frame)

    options = ROLES | {"model": brittle, "only": ["robustness.corruption", "robustness.attack", "robustness.certify"]}
    options["options"] = {"robustness.corruption": {"methods": "missing"}}
    here, there = (fourfold.audit(people(), **options, **where) for where in ({}, {"scheduler": cluster.address}))
    assert [check(there, name)["status"] for name in options["only"]] == ["done", "error", "skipped"]
    assert [check(there, name)["reason"] for name in options["only"]] == [
        check(here, name)["reason"] for name in options["only"]
    ]
    assert there.to_dict()["findings"] == here.to_dict()["findings"]
    wrong = {"privacy.attribute": {"columns": "nope"}}
    with pytest.raises(InputError, match='column "nope"'):
        fourfold.audit(people(), model=lender, scheduler=cluster.address, **LIGHT, options=wrong)


def test_parts_are_counted_on_the_workers_and_a_damaged_one_is_named(cluster, tmp_path):
    table = decisions(3000)
    for part in range(6):
        table[part * 500 : (part + 1) * 500].to_parquet(tmp_path / f"part-{part}.parquet")
    options = {"label": "repaid", "score": "score", "threshold": 0.5, "protected": ["sex", "city"], "effort": "quick"}
    done = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
    here, there = (fourfold.audit(tmp_path, **options, **where) for where in ({}, {"scheduler": cluster.address}))
    assert cluster.client.run(lambda dask_worker: dask_worker.state.executed_count) != done
    assert there.to_dict()["findings"] == here.to_dict()["findings"]
    whole = (tmp_path / "part-4.parquet").read_bytes()
    (tmp_path / "part-4.parquet").write_bytes(whole[:4] + bytes(2000) + whole[2004:])
    with pytest.raises(InputError, match=r"part-4\.parquet"):
        fourfold.audit(tmp_path, **options, scheduler=cluster.address)


@pytest.mark.parametrize("joins_late", [False, True])
def test_workers_of_another_version_are_refused(cluster, monkeypatch, joins_late):
    def become(name):
        import fourfold.version

        fourfold.version.__version__ = name

    if joins_late:
        monkeypatch.setattr(connect, "_check_versions", lambda client: None)
    cluster.client.run(become, "0.0.0")
    try:
        with pytest.raises(InputError, match=rf"worker at tcp://\S+ has fourfold 0.0.0, .* {fourfold.__version__};"):
            fourfold.audit(people(), model=lender, scheduler=cluster.address, **LIGHT)
    finally:
        cluster.client.run(become, fourfold.__version__)


def test_an_unreachable_scheduler_is_a_short_error(cli, monkeypatch):
    monkeypatch.setattr(connect, "_SECONDS_TO_CONNECT", 0.3)
    decisions().to_csv("people.csv")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{silent.getsockname()[1]}", "nonsense://"):
            ran = cli("audit", "people.csv", "--decision", "approved", "--scheduler", address)
            assert ran.status == 2 and ran.err.count("\n") == 1
            assert f'cannot reach a Dask scheduler at "{address}"' in ran.err
    assert not Path("fourfold-audit").exists()
    assert "give one of them" in cli("audit", "people.csv", "--scheduler", "x", "--workers", "2").err


def test_an_audit_that_loses_its_cluster_is_resumed_without_one(own_cluster, tmp_path, monkeypatch):
    options = LIGHT | {"data": people(), "out": tmp_path / "out"}
    monkeypatch.setattr(connect, "_SECONDS_TO_CONNECT", 2)
    with monkeypatch.context() as impatient, pytest.raises(InputError, match="has had no worker"):
        impatient.setattr(client, "SECONDS_WITHOUT_WORKERS", 0.5)
        fourfold.audit(model=lender, scheduler=own_cluster.address, **options)

    own_cluster.staff(1)
    home, scheduler, asked = os.getpid(), own_cluster.scheduler.pid, []

    def model(frame):
        asked.append(len(frame))
        if os.getpid() != home and len(list((tmp_path / "out").glob(".unfinished/robustness.corruption-*"))) > 2:
            os.kill(scheduler, signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)
        return lender(frame)

    options["options"] = {"robustness.corruption": {"levels": {"noise": list(np.linspace(0.01, 0.9, 60))}}}
    with pytest.raises(InputError, match=r"lost the Dask scheduler.*--resume"):
        fourfold.audit(model=model, scheduler=own_cluster.address, **options)
    asked.clear()
    resumed, spent = fourfold.audit(model=model, resume=True, **options), sum(asked)
    asked.clear()
    assert measured(resumed) == measured(fourfold.audit(model=model, **options))
    assert spent < sum(asked)


SCRIPT = """
import os, psutil, signal, fourfold
from planted import lender, measured, people

print("started")
before, open_to = dict(os.environ), set()

def model(frame):
    if hasattr(fourfold, "is_home"):
        me = psutil.Process()
        ends = [end for process in (me, *me.children(True)) for end in process.net_connections()]
        open_to.update(end.laddr.ip for end in ends if end.status == "LISTEN")
    else:
        os.kill(os.getpid(), signal.SIGINT)
    return lender(frame)

signal.signal(signal.SIGINT, signal.default_int_handler)
fourfold.is_home = True
options = dict(model=model, label="repaid", only="robustness.corruption", effort="quick")
there = fourfold.audit(people(), workers=1, **options)
assert measured(there) == measured(fourfold.audit(people(), **options))
print(open_to, [name for name in ("MKL_NUM_THREADS", "PYTHONHASHSEED") if os.environ.get(name) != before.get(name)])
"""


def test_local_workers_stay_on_loopback_bear_ctrl_c_and_do_not_run_the_script_again(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    path = {"PYTHONPATH": str(Path(__file__).parents[2])}
    ran = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
    )
    assert (ran.stdout, ran.stderr) == ("started\n{'127.0.0.1'} []\n", "")
