import asyncio
import io
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Event

import pytest
from fastapi import FastAPI
from serving import AUDITS, files_in, post, served
from starlette import formparsers

from fourfold.errors import InputError
from fourfold.web import pages
from fourfold.web.operator import MB, Operator
from fourfold.web.refusal import Refusal
from fourfold.web.service import MAX_INSPECTIONS

TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with served(tmp_path_factory.mktemp("local"), max_upload=1) as client:
        yield client


@pytest.fixture
def shared(tmp_path):
    with served(tmp_path, token=TOKEN, hosts=("audits.test",)) as client:
        client.follow_redirects = False
        yield client


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "127.0.0.1:8000"}, 404),
        ({"Host": "[::1]:8000", "Origin": "http://[::1]:8000"}, 404),
        ({"Sec-Fetch-Site": "same-origin"}, 404),
        ({"Host": "other.test"}, 403),
        ({"Host": "other.test", "Origin": "http://other.test"}, 403),
        ({"Host": "localhost.other.test"}, 403),
        ({"Host": "localhost:80@other.test"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://["}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
    ids=str,
)
def test_only_our_own_names_and_pages_reach_a_route(local, headers, status):
    """The client is in this process: these names are only headers."""
    answer = local.delete(f"{AUDITS}/unknown", headers=headers)
    assert answer.status_code == status and "default-src 'none'" in answer.headers["content-security-policy"]


def test_every_form_needs_its_token(local):
    (bare := FastAPI()).include_router(pages.router)
    posts = [path for path, methods in bare.openapi()["paths"].items() if "post" in methods]
    assert posts
    for path in posts:
        assert local.post(path).status_code == local.post(path, data={"csrf": "guessed"}).status_code == 403
    path = next(path for path in posts if "{" in path)
    assert local.post(path, data={"csrf": local.app.state.csrf}).status_code != 403


def test_rest_needs_the_token(shared):
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": f"fourfold={TOKEN}"}):
        answer = shared.get(AUDITS, headers=headers)
        assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer")
    assert post(shared).status_code == 401
    hosts = {"audits.test": 200, "localhost": 200, "other.test": 403}
    assert {host: shared.get(AUDITS, headers=BEARER | {"Host": host}).status_code for host in hosts} == hosts


def test_a_browser_signs_in_once(shared):
    assert shared.get("/audits").headers["location"] == "/sign-in?next=/audits"
    assert 'value="/audits"' in shared.get("/sign-in?next=/audits").text
    wrong = shared.post("/sign-in", data={"token": "wrong"})
    assert wrong.status_code == 403 and not shared.cookies
    right = shared.post("/sign-in", data={"token": TOKEN, "next": "//other.test"})
    assert right.headers["location"] == "/" and "httponly" in right.headers["set-cookie"].lower()
    assert TOKEN not in right.headers["set-cookie"]
    assert shared.get("/").status_code == shared.get(AUDITS).status_code == 200


@pytest.mark.parametrize("stated", [[], [(b"content-length", b"100")], [(b"content-length", b"999999999")]])
def test_an_endless_upload_is_cut_off_as_it_streams(local, stated):
    start = b'--b\r\nContent-Disposition: form-data; name="data"; filename="a.csv"\r\n\r\n'
    headers = [(b"host", b"localhost"), (b"content-type", b"multipart/form-data; boundary=b"), *stated]
    read, sent = [], []

    async def receive():
        read.append(MB // 4)
        assert sum(read) < 3 * MB
        return {"type": "http.request", "body": start * (len(read) == 1) + b"x" * read[-1], "more_body": True}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": AUDITS, "query_string": b"", "headers": headers}
    asyncio.run(local.app(scope, receive, send))
    assert sent[0]["status"] == 413 and b"limit of 1 MB" in sent[1]["body"]


def test_an_upload_that_a_browser_breaks_off_is_no_server_error(local):
    headers, sent = [(b"host", b"localhost"), (b"content-type", b"multipart/form-data; boundary=b")], []

    async def receive():
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": "/drafts", "query_string": b"", "headers": headers}
    asyncio.run(local.app(scope, receive, send))
    assert sent[0]["status"] == 400


@pytest.mark.parametrize("right", [True, False])
def test_the_spooled_copy_of_a_forms_upload_goes_with_its_request(local, monkeypatch, right):
    spools = []
    monkeypatch.setattr(formparsers, "SpooledTemporaryFile", lambda **_: spools.append(io.BytesIO()) or spools[-1])
    local.post("/drafts", data={"csrf": local.app.state.csrf * right}, files={"data": ("a.csv", b"rows")})
    assert [spool.closed for spool in spools] == [True]


def test_the_limit_is_on_all_the_files_together(tmp_path):
    with served(tmp_path, max_upload=1) as client:
        answer = post(client, data=("a.csv", b"x" * 600_000), train=("b.csv", b"x" * 600_000))
        assert (answer.status_code, answer.json()["field"]) == (413, "train")
        assert files_in(tmp_path) == ["form-secret", "lock", "workspace.json"]


def test_uploads_that_wait_to_be_read_hold_up_no_page(local, monkeypatch):
    free = Event()

    def slow(function, task, sandbox):
        free.wait()
        raise Refusal("it was read")

    monkeypatch.setattr("fourfold.web.service.run_in_subprocess", slow)
    with ThreadPoolExecutor(MAX_INSPECTIONS + 2) as pool:
        try:
            sent = [pool.submit(post, local, {}, data=("a.zip", b"PK")) for _ in range(MAX_INSPECTIONS + 1)]
            assert next(as_completed(sent, 50)).result().status_code == 429
            assert pool.submit(local.get, AUDITS).result(50).status_code == 200
        finally:
            free.set()
    assert sum("it was read" in each.result().text for each in sent) == MAX_INSPECTIONS


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"token": "short"}, "16 or more"),
        ({"hosts": ("audits.test",)}, "set FOURFOLD_SERVE_TOKEN"),
        ({"models": ("python:planted:lender",)}, "give hf:NAME"),
        ({"models": ("http://me:secret@localhost/",)}, "holds a password"),
    ],
)
def test_the_operator_is_told_of_an_unsafe_choice(given, message):
    with pytest.raises(InputError, match=message):
        Operator(**given)
