"""What a reader with no terminal needs after an audit: forms that outlast a restart, a narrative, and plain words."""

import re

import pytest
from browsing import one_warm_worker
from chatting import chat_server
from decision_logs import log
from serving import GROUPS, TABLE, ended, files_in, post, served

from fourfold.web.isolation import Sandbox, _environment

LOG = log([1, 1], 100).write_csv().encode()
OF_LOG = {"decision": "approved", "protected": ["sex"], "only": ["fairness.groups"]}


@pytest.fixture(autouse=True)
def warm():
    with one_warm_worker():
        yield


def audited(client, *arguments, **files):
    return f"/audits/{ended(client, post(client, *arguments, **files))['id']}"


def send(client, address, files=None, **answers):
    return client.post(address, data={"csrf": client.app.state.csrf} | answers, files=files)


def chosen(response):
    return set(re.findall(r'value="(\w+)" selected', response.text))


@pytest.mark.parametrize("own", [None, {"data": ("log.csv", LOG)}], ids=["kept file", "another of its name"])
def test_an_unsent_monitor_outlasts_a_restart(tmp_path, own):
    with served(tmp_path) as client:
        audit = audited(client, OF_LOG, True, data=("log.csv", LOG))
        options = send(client, f"{audit}/monitor", own).url
        assert send(client, options, go="save", at="2", period="week").status_code == 204
        send(client, options, go="save", at="1", period="quarter")
        secret = client.app.state.csrf
    with served(tmp_path) as client:
        assert client.app.state.csrf == secret
        files = client.get(options)
        assert ("Choose log.csv again" in files.text) == bool(own)
        assert send(client, files.url).status_code == (422 if own else 200)
        assert "week" in chosen(send(client, files.url, own))
        assert "week" in chosen(send(client, f"{audit}/monitor", own))
        send(client, audit, do="delete")
        assert files_in(tmp_path) == ["form-secret", "lock", "workspace.json"]


def test_a_narrative_is_written_only_by_a_listed_model(tmp_path):
    with chat_server(lambda prompt: prompt.partition("Facts: ")[2]) as server:
        with served(tmp_path) as client:
            downloads = f"{audited(client)}/downloads"
            assert "Write and download" not in client.get(downloads).text
            assert send(client, downloads, narrator=server.url).status_code == 422 and not server.bodies
        with served(tmp_path, models=(server.url,)) as client:
            assert "Write and download" in client.get(downloads).text
            assert send(client, downloads, narrator=f"{server.url}/other").status_code == 422 and not server.bodies
            report = send(client, downloads, narrator=server.url, narrator_name="scribe", report="executive.html")
            assert "scribe" in report.text and "Written by the language model" in report.text
            server.answer = lambda prompt: 401
            refused = send(client, downloads, narrator=server.url, narrator_name="scribe")
            assert refused.status_code == 422 and "ask whoever runs this server to check its key" in refused.text


def test_only_a_worker_with_a_listed_model_has_the_narrators_key(tmp_path, monkeypatch):
    monkeypatch.setenv("FOURFOLD_NARRATOR_TOKEN", "key")
    for is_listed in (False, True):
        assert ("FOURFOLD_NARRATOR_TOKEN" in _environment(Sandbox(tmp_path, 1, 1, is_listed))) == is_listed


def test_compare_and_the_data_tab_name_no_flag_and_no_id(tmp_path):
    with served(tmp_path) as client:
        changes = [{"effort": "quick"}, {}, {"only": ["performance"], "protected": []}]
        audits = [audited(client, GROUPS | change, data=("loans.csv", TABLE)) for change in changes]
        ids = [audit.split("/")[2] for audit in audits]
        assert "Not compared" not in client.get("/compare", params={"audit": ids[:2]}).text
        compared = client.get("/compare", params={"audit": ids[1:]}).text.partition("Side by side")[2]
        assert "Not compared" in compared
        for text in (compared, client.get(f"{audits[0]}/data").text):
            assert not re.search(r"--[a-z]|(fairness|performance)\.[a-z]", re.sub("<[^>]*>", " ", text))
