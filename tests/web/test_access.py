"""Signing in and out, and the pickles that an operator may accept."""

import pickle
from urllib.parse import parse_qs, urlsplit

import pytest
from serving import AUDITS, GROUPS, post, served

TOKEN = "a-token-for-the-tests"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("workspace"), token=TOKEN, trust_pickle=True) as client:
        client.follow_redirects = False
        yield client


@pytest.fixture
def client(server):
    server.cookies.clear()
    return server


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/compare?audit=a&audit=b%20c", "/compare?audit=a&audit=b%20c"),
        *((other, "/") for other in ("//other.test", "/\\other.test", "https://other.test", "/a?b\nc", "/sign-out")),
    ],
)
def test_signing_in_leads_only_to_this_sites_pages(client, wanted, reached):
    assert client.post("/sign-in", data={"token": TOKEN, "next": wanted}).headers["location"] == reached


def test_a_form_that_is_sent_after_a_restart_leads_back_to_its_page(client):
    answer = client.post("/audits/a/monitor", headers={"Referer": "http://localhost/audits/a/monitor?policy=hiring"})
    assert parse_qs(urlsplit(answer.headers["location"]).query)["next"] == ["/audits/a/monitor?policy=hiring"]


def test_a_stranger_gets_the_styles_and_no_secret(client):
    assert client.get("/static/results.css").status_code == 200
    assert not any(client.app.state.csrf in client.get(path).text for path in ("/sign-in", "/static/none"))


def test_signing_out_needs_the_form_and_leaves_other_browsers_in(client):
    other, own = (client.post("/sign-in", data={"token": TOKEN}).cookies["fourfold"] for _ in range(2))
    assert client.post("/sign-out").status_code == 403
    client.post("/sign-out", data={"csrf": client.app.state.csrf})
    statuses = [client.get(AUDITS, headers={"Cookie": f"fourfold={cookie}"}).status_code for cookie in (other, own)]
    assert statuses == [200, 401]


def test_only_the_operator_trusts_and_only_pickles_by_name(client):
    client.post("/sign-in", data={"token": TOKEN})
    for name in ("model.pt", "model.py", "model.onnx"):
        assert "runs code" in post(client, model=(name, pickle.dumps(1))).json()["detail"]
    assert post(client, GROUPS | {"trust_pickle": True}).json()["field"] == "trust_pickle"


def test_trusting_pickles_needs_a_token(cli, monkeypatch, tmp_path):
    monkeypatch.delenv("FOURFOLD_SERVE_TOKEN", raising=False)
    status, _, said = cli("serve", "--trust-pickle", "--port", "0")
    assert status == 2 and "set FOURFOLD_SERVE_TOKEN" in said and not list(tmp_path.iterdir())
