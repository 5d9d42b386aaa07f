"""How long a draft's files and answers last, with work that starts no process."""

import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from serving import GROUPS, TABLE, files_in, post, served, until

from fourfold.web.drafts import ANSWER_DAYS
from fourfold.web.isolation import WorkerStopped
from fourfold.web.operator import Operator
from fourfold.web.refusal import Refusal
from fourfold.web.service import Service


@pytest.fixture(autouse=True)
def endless(monkeypatch):
    def work(self, state, scratch, stop, show):
        stop.wait()
        raise WorkerStopped

    monkeypatch.setattr(Service, "_audit", work)


def answered(service):
    draft = service.new_draft()
    service.save_upload(draft, "data", "loans.csv", io.BytesIO(TABLE))
    draft.answers["label"] = "repaid"
    draft.transient["preview"] = "rows"
    service.save_draft(draft)
    return draft


def test_files_go_after_an_hour_and_answers_after_a_week(tmp_path):
    with closing(Service(tmp_path, Operator())) as service:
        draft = answered(service)
        draft.touched -= 61 * 60
        service._drafts.erase_abandoned()
        assert "loans.csv" not in files_in(tmp_path) and not draft.transient
        assert (draft.answers, draft.awaited) == ({"label": "repaid"}, {"data": "loans.csv"})
        service.save_upload(draft, "data", "mended.csv", io.BytesIO(TABLE))
        assert draft.filenames == {"data": "mended.csv"} and not draft.awaited
        draft.touched -= (ANSWER_DAYS + 1) * 24 * 3600
        service._drafts.erase_abandoned()
        assert files_in(tmp_path) == ["form-secret", "lock", "workspace.json"]


@pytest.mark.parametrize("keep", [True, False])
def test_an_audit_that_a_restart_interrupts_leads_back_to_its_answers(tmp_path, keep):
    with closing(Service(tmp_path, Operator())) as service:
        audit = service.submit(answered(service), {}, keep=keep, reopen=True).id
        assert service.reopened(audit) is None
    (tmp_path / "drafts" / f"{'0' * 24}.json").write_text("{")
    with closing(Service(tmp_path, Operator())) as service:
        draft = service.reopened(audit)
        assert draft.answers == service.answers_of(audit) == {"label": "repaid"}
        assert ("data" in draft.uploads, "loans.csv" in files_in(tmp_path), not draft.awaited) == (keep,) * 3
        service.delete(audit)
        with pytest.raises(Refusal, match="deleted"):
            service.draft(draft.id)


def test_requests_at_the_same_moment_start_one_audit(tmp_path):
    with served(tmp_path) as client:
        address = client.post("/drafts", data={"csrf": client.app.state.csrf, "demo": "heart"}, follow_redirects=False)
        settings = address.headers["location"].replace("/data", "/settings")

        def start(_):
            return client.post(settings, data={"csrf": client.app.state.csrf}, follow_redirects=False)

        with ThreadPoolExecutor(4) as pool:
            [audit] = {answer.headers["location"] for answer in pool.map(start, range(4))}
        assert [f"/audits/{state.id}" for state in client.app.state.service.states()] == [audit]
        assert client.post(settings, data={"csrf": "0" * 24}).status_code == 403
        assert client.post(settings, data={"csrf": settings.split("/")[2]}).status_code == 403


def test_a_program_uploads_an_options_file_and_cannot_name_one(tmp_path):
    with served(tmp_path) as client:
        files = {"area_table": ("areas.csv", TABLE), "data.population.file": ("census.csv", TABLE)}
        state = post(client, **files).json()
        assert until(lambda: {"areas.csv", "census.csv"} <= set(files_in(tmp_path / "audits" / state["id"])))
        assert post(client, area_table=(None, "areas.csv")).json()["field"] == "area_table"
        assert post(client, GROUPS | {"area_table": "areas.csv"}).json()["field"] == "area_table"
        assert post(client, trainer=("train.py", b"pass")).status_code == 422
