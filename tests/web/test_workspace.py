"""The queue and the workspace, with work that starts no process."""

import io
import os
import tomllib
from contextlib import closing
from threading import Event

import pytest
import worker_tasks
from serving import GROUPS, TABLE, files_in, until

from fourfold.errors import InputError
from fourfold.web import outputs
from fourfold.web.isolation import WorkerStopped
from fourfold.web.operator import Operator
from fourfold.web.refusal import Refusal
from fourfold.web.service import Service
from fourfold.web.workspace import SAVED, Workspace

BARE = ["form-secret", "lock", "workspace.json"]


@pytest.fixture
def go(monkeypatch):
    """Audits wait for this, and then finish, unless their title is a fault."""
    event = Event()

    def work(self, state, scratch, stop, show):
        show({"stage": "Waiting"})
        until(lambda: event.is_set() or stop.is_set())
        if stop.is_set():
            raise WorkerStopped
        if state.title == "mistake":
            raise Refusal("no such column")
        for name in SAVED if state.title != "bug" else ():
            (scratch / name).write_text(name)
        return {"verdict": "pass"}

    monkeypatch.setattr(Service, "_audit", work)
    return event


@pytest.fixture
def service(tmp_path, go):
    with closing(Service(tmp_path, Operator(at_once=1, queue=2))) as own:
        yield own


def drafted(service):
    draft = service.new_draft()
    service.save_upload(draft, "data", "loans.csv", io.BytesIO(TABLE))
    return draft


def submit(service, title="Loans", **how):
    return service.submit(drafted(service), {"title": title}, **how).id


def end(service, audit):
    return until(lambda: (state := service.state(audit)).ended and state)


def test_a_full_queue_refuses_and_loses_nothing(service, go):
    first, second, third = (submit(service) for _ in range(3))
    until(lambda: (progress := service.state(first).progress) and progress.stage == "Waiting")
    draft = drafted(service)
    with pytest.raises(Refusal, match="queue is full") as refused:
        service.submit(draft, {})
    assert refused.value.status == 429
    service.cancel(second)
    fourth = service.submit(service.draft(draft.id), {}).id
    service.cancel(first)
    go.set()
    assert [end(service, audit).status for audit in (first, second, third, fourth)] == ["cancelled"] * 2 + ["done"] * 2


def test_uploads_stay_only_on_request(service, go, tmp_path):
    go.set()
    ends = [end(service, submit(service, title)) for title in ("Loans", "mistake", "bug")]
    assert [(state.status, state.kept) for state in ends] == [("done", False), ("failed", False), ("failed", False)]
    assert "loans.csv" not in files_in(tmp_path) and str(tmp_path) not in ends[2].error
    kept = end(service, submit(service, keep=True))
    assert kept.kept and "loans.csv" in files_in(tmp_path)
    assert end(service, service.submit(service.redraft(kept.id), {}).id).uploads == kept.uploads
    service.erase_uploads(kept.id)
    assert not service.state(kept.id).kept and "loans.csv" not in files_in(tmp_path)


def test_a_mistake_hands_the_draft_back_until_the_audit_is_deleted(service, go, tmp_path):
    go.set()
    (draft := drafted(service)).answers["label"] = "repayed"
    failed = end(service, service.submit(draft, {"title": "mistake"}, reopen=True).id)
    again = service.reopened(failed.id)
    assert again.answers == {"label": "repayed"} and (again.folder / "data" / "loans.csv").read_bytes() == TABLE
    service.delete(failed.id)
    assert files_in(tmp_path) == BARE


def test_deleting_a_running_audit_leaves_nothing(service, tmp_path):
    audit = submit(service, keep=True, reopen=True)
    until(lambda: service.state(audit).status == "running")
    service.delete(audit)
    assert service.states() == [] and files_in(tmp_path) == BARE


def test_an_abandoned_draft_is_erased(service, tmp_path):
    old, fresh = drafted(service), drafted(service)
    old.touched -= 61 * 60
    service._drafts.erase_abandoned()
    assert files_in(tmp_path).count("loans.csv") == 1 and service.draft(fresh.id)
    with pytest.raises(Refusal, match="erased"):
        service.draft(old.id)


def test_the_service_sweeps_by_itself(tmp_path):
    with closing(Service(tmp_path, Operator(draft_minutes=0.005))) as service:
        (service.new_draft().folder / "left").touch()
        assert until(lambda: files_in(tmp_path) == BARE, 60)


def test_stopping_the_server_interrupts_what_is_unfinished(service, tmp_path):
    audits = [submit(service, reopen=True), submit(service)]
    drafted(service)
    service.close()
    assert "loans.csv" not in files_in(tmp_path)
    with closing(Service(tmp_path, Operator())) as again:
        assert all("interrupted" in again.state(audit).error for audit in audits)


def test_a_damaged_audit_spoils_no_other(service, go, tmp_path):
    go.set()
    sound, damaged = (end(service, submit(service)).id for _ in range(2))
    service.close()
    (tmp_path / "audits" / damaged / "state.json").write_text("{")
    with closing(Service(tmp_path, Operator())) as again:
        assert [state.id for state in again.states()] == [sound]
        with pytest.raises(Refusal, match=r"^audit\.json is not JSON"):
            again.record(sound)
    assert "audit.json" in files_in(tmp_path / "audits" / damaged)


def test_a_preview_reads_the_upload_in_another_process(service):
    draft = drafted(service)
    header, label, pid = service.inspect(draft, worker_tasks.first_line, GROUPS, ending="!")
    assert (header, label) == (TABLE.decode().splitlines()[0] + "!", "repaid") and pid != os.getpid()
    with pytest.raises(Refusal, match=r"cannot map loans\.csv"):
        service.inspect(draft, worker_tasks.complain, {})


@pytest.mark.parametrize("uploaded", [False, True])
def test_an_uploaded_model_gets_no_network_by_naming_an_embedder(tmp_path, monkeypatch, uploaded):
    sandboxes = []
    monkeypatch.setattr(
        "fourfold.web.service.run_in_subprocess", lambda function, task, sandbox: sandboxes.append(sandbox) or {}
    )
    with closing(Service(tmp_path, Operator(models=("hf:own/embedder",)))) as service:
        draft = drafted(service)
        if uploaded:
            service.save_upload(draft, "model", "model.onnx", io.BytesIO(b"model"))
        end(service, service.submit(draft, {"embedder": "own/embedder"}).id)
    assert [sandbox.named_model for sandbox in sandboxes] == [not uploaded]


def test_the_config_keeps_two_uploads_of_one_name_apart(service):
    service.save_upload(draft := drafted(service), "train", "Loans.csv", io.BytesIO(TABLE))
    config = outputs.render("audit.toml", None, service.submit(draft, {}))
    assert tomllib.loads(config) == {"data": "loans.csv", "train": "train/Loans.csv"} and "folder named train" in config


def test_one_server_to_a_workspace(service, tmp_path):
    draft = drafted(service)
    with pytest.raises(InputError, match="another server"):
        Workspace(tmp_path)
    assert files_in(draft.folder) == ["loans.csv"]


@pytest.mark.parametrize(
    ("mark", "message"), [(None, "holds other files"), ('{"format": 2}', "upgrade it"), ("[", "is damaged")]
)
def test_a_folder_that_is_no_workspace_of_ours_is_left_alone(tmp_path, mark, message):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "tmp" / "thesis.txt").touch()
    if mark:
        (tmp_path / "workspace.json").write_text(mark)
    with pytest.raises(InputError, match=message):
        Workspace(tmp_path)
    assert "thesis.txt" in files_in(tmp_path)
