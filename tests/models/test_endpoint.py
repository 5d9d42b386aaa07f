import gzip
import json
import logging
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pandas as pd
import pytest
from planted import check, every, groups, lender, people, values

import fourfold
from fourfold.errors import ModelError
from fourfold.models import http
from fourfold.models.load import load_table_model

DATA = people(300)
SECRET = "s3cr3t/t0ken-9f8e7d"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        split = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["dataframe_split"]
        self.server.requests.append((self.path, self.headers["Authorization"], split["data"]))
        script = self.server.script
        act = script.pop(0) if script else self.server.always
        with suppress(ConnectionError):
            act(self) if act else self.reply(200, {"predictions": self.server.model(pd.DataFrame(**split))})

    def reply(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def says(*arguments, **headers):
    return lambda handler: handler.reply(*arguments, **headers)


def hangs_up(handler):
    handler.close_connection = True


@pytest.fixture
def server(monkeypatch):
    """Acts out its `script`, and after that does what it `always` does, or else answers with its `model`."""
    served = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    served.requests, served.script, served.always, served.waits = [], [], None, []
    served.model, served.url = lambda frame: lender(frame).tolist(), f"http://127.0.0.1:{served.server_port}"
    monkeypatch.delenv("FOURFOLD_TOKEN", raising=False)
    monkeypatch.setattr(http, "_pause", lambda stop, seconds: served.waits.append(seconds))
    threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
    yield served
    served.shutdown()
    served.server_close()


def test_an_endpoint_that_breaks_during_the_audit_earns_no_pass(server):
    def audit():
        server.requests.clear()
        return fourfold.audit(DATA, model=server.url, label="repaid", only="robustness.stability")

    assert audit().verdict == "pass"
    server.model = lambda frame: (lender(frame) * (len(server.requests) <= 3)).tolist()
    broken = audit()
    assert broken.verdict == "inconclusive" and "changed during the audit" in broken.summary


def ask(server, rows=3):
    return load_table_model(server.url).score(DATA[:rows])


@pytest.mark.parametrize(
    "form",
    [
        lambda p: p.tolist(),
        lambda p: np.column_stack([1 - p, p]).tolist(),
        lambda p: [{"1": one, "0": 1 - one} if one > 0.3 else {"0": 1 - one, "1": one} for one in p],
        lambda p: [{"score": one} for one in p],
        lambda p: [{"prediction": int(one > 0.5), "probability": one} for one in p],
        lambda p: [{"prediction": "yes" if one > 0.5 else "no", "confidence": max(one, 1 - one)} for one in p],
        lambda p: [{"prob_yes": one, "prob_no": 1 - one} for one in p],
    ],
)
def test_an_endpoint_gets_the_audit_of_the_model_behind_it(server, form):
    server.model = lambda frame: form(lender(frame))
    assert values(groups(DATA, model=server.url)) == pytest.approx(values(groups(DATA, model=lender)))
    assert {path for path, _, _ in server.requests} == {"/invocations"}


def test_rows_go_in_batches_exactly_as_they_are(server):
    data = people(2500).assign(income=lambda rows: rows.income / 7)
    data.loc[0, "city"] = None
    assert (load_table_model(server.url).score(data) == lender(data)).all()
    assert sorted(len(rows) for _, _, rows in server.requests) == [500, 1000, 1000]
    assert [data.income[0], data.debt[0], None, data.sex[0], data.repaid[0]] in [r[0] for _, _, r in server.requests]


def test_batches_shrink_to_what_is_taken(server):
    server.script = [says(413)]
    assert (ask(server, 100) == lender(DATA[:100])).all()
    assert [len(rows) for _, _, rows in server.requests] == [100, 50, 50]
    server.always = says(413)
    with pytest.raises(ModelError, match="413"):
        ask(server)


def test_retries_honour_retry_after_up_to_a_cap(server):
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=40), usegmt=True)
    server.script = [says(429, Retry_After=7), says(503, Retry_After=soon), says(429, Retry_After=10**9), hangs_up]
    assert (ask(server) == lender(DATA[:3])).all()
    assert server.waits == [7, pytest.approx(30, abs=10), 60, 4]


@pytest.mark.parametrize("written", ["", "soon", "-5", "nan", "Wed, 21 Oct 2015 07:28:00 GMT"])
def test_a_retry_after_that_asks_for_no_wait(written):
    assert http.seconds_to_wait(httpx.Headers({"Retry-After": written})) == 0


def drips(handler):
    handler.reply(200, b" ", Content_Length=1000)
    for _ in range(999):
        handler.wfile.write(b" ")
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("act", "message", "tries"),
    [
        (says(500, {"message": "out of memory"}), "5 times.*500: out of memory", 5),
        (hangs_up, "5 times.*Server disconnected", 5),
        (says(200, b"[0.1,", Content_Length=99), "5 times.*without sending complete message body", 5),
        (says(400, {"message": "no column age"}), "400: no column age", 1),
        (says(401), "FOURFOLD_TOKEN", 1),
        (says(307, Location="/elsewhere"), "redirects", 1),
        (says(302, Location="/elsewhere"), "redirects", 1),
        (says(200, b"<html>"), "not JSON", 5),
        (says(200, b"[" * 9000), "not JSON", 5),
        (says(200, b" " * 20_000), "in one reply", 1),
        (says(200, gzip.compress(b" " * 20_000), Content_Encoding="gzip"), "in one reply", 1),
        (says(200, b"[]", Content_Encoding="gzip, gzip"), "encoding", 1),
        (says(502, b"<html><title>Bad Gateway</title>"), "502: Bad Gateway", 5),
        (says(422, {"detail": [{"loc": ["body", "age"], "msg": "Field required"}]}), "422: age: Field required", 1),
        (says(200, {"predictions": [0, 0, 0], "error": "model not loaded"}), "inside a reply.*not loaded", 5),
        (says(402, {"message": "pay up"}), "pay up.*no credit", 1),
        (says(429), "8 times.*rate limit", 8),
        (says(200, {"outputs": [1, 1, 1]}), "no list", 1),
        (says(200, {"predictions": [1, 1]}), "2 predictions for 3 rows", 1),
        (says(200, {"predictions": [1, None, 1]}), "NaN, None", 1),
        (says(200, {"predictions": [1, "error", 1]}), "not all numbers", 1),
        (says(200, {"predictions": [[1, 0], [1], [1, 0]]}), "different lengths", 1),
        (says(200, {"predictions": [{"a": 1}, {"b": 1}, {"a": 1}]}), "different fields", 1),
    ],
)
def test_failures_are_errors_of_the_model(server, monkeypatch, act, message, tries):
    monkeypatch.setattr(http, "MAX_BYTES", 10_000)
    server.always = act
    with pytest.raises(ModelError, match=message):
        ask(server)
    assert len(server.requests) == tries


@pytest.mark.parametrize("act", [lambda handler: time.sleep(0.3), drips])
def test_a_slow_reply_times_out(server, act):
    server.always = act
    with pytest.raises(ModelError, match=r"timed out after 0\.05 seconds.*--model-timeout"):
        groups(DATA, model=server.url, model_timeout=0.05)


def test_a_longer_time_out_waits_for_the_same_reply(server):
    server.model = lambda frame: time.sleep(0.1) or lender(frame).tolist()
    assert values(groups(DATA, model=server.url, model_timeout=30)) == pytest.approx(values(groups(DATA, model=lender)))


def echoes(status):
    def act(handler):
        echo = f"{handler.headers['Authorization']} {handler.path}"
        rows = len(handler.server.requests[-1][2])
        handler.reply(status, {"message": echo, "predictions": [handler.headers["Authorization"]] * rows})

    return act


@pytest.mark.parametrize("act", [None, echoes(200), echoes(400), echoes(500)])
@pytest.mark.parametrize("basic", [False, True])
def test_secrets_are_sent_and_never_written(server, cli, tmp_path, monkeypatch, caplog, act, basic):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("FOURFOLD_TOKEN", SECRET)
    monkeypatch.setenv("FOURFOLD_DEBUG", "1")
    server.always = act
    DATA.to_csv("data.csv", index=False)
    url = server.url.replace("//", "//me:hunter2%2Fpass@" if basic else "//") + "/pathk3y77/score?sig=q8w7e6r5"
    ran = cli("audit", "data.csv", "--model", url, "--label", "repaid", "--only", "performance", "--out", "out")
    assert ran.status == (2 if act else 0)
    sent = "Basic bWU6aHVudGVyMi9wYXNz" if basic else f"Bearer {SECRET}"
    assert server.requests[0][:2] == ("/pathk3y77/score?sig=q8w7e6r5", sent)
    written = (
        ran.out + ran.err + caplog.text + "".join(path.read_text() for path in tmp_path.glob("out/*") if path.is_file())
    )
    assert act or f"{server.url}/***/score" in written
    assert [part for part in ("t0ken", "hunter2", "bWU6aHVu", "q8w7e6r5", "pathk3y") if part in written] == []


@pytest.mark.parametrize(
    "url",
    ["ftp://me:hunter2@{}", "http://me:hunter2/x@{}", "http://{}hunter2", "{}/score?key=hunter2", "{}/hunter2/score"],
)
def test_an_unreadable_address_is_not_repeated(server, url):
    with pytest.raises(fourfold.InputError, match=r"http\(s\)://") as raised:
        load_table_model(url.format(server.url.removeprefix("http://")))
    assert "hunter2" not in str(raised.value)


def test_a_token_that_no_header_can_hold(server, monkeypatch):
    monkeypatch.setenv("FOURFOLD_TOKEN", "hunter2\nmore")
    with pytest.raises(fourfold.InputError, match="FOURFOLD_TOKEN") as raised:
        ask(server)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("pillar", ["robustness", "explainability"])
@pytest.mark.check_error
def test_an_endpoint_that_dies_midway_is_an_error_and_never_a_pass(server, pillar):
    options = {"label": "repaid", "only": ["performance", pillar], "effort": "quick"}
    alive = fourfold.audit(DATA[:60], model=server.url, **options).to_dict()
    asking = [run["id"] for run in alive["checks"] if run["queries"]]
    # It answers the probe, the audited rows and a check's first request.
    server.script, server.always = [None] * 3, hangs_up
    audit = fourfold.audit(DATA[:60], model=server.url, **options)
    assert asking and [check(audit, name)["status"] for name in asking[1:]] == ["error"] * len(asking[1:])
    assert "failed 5 times" in check(audit, asking[-1])["reason"]
    assert check(audit, "performance.overall")["status"] == "done"
    assert audit.verdict != "pass" and audit.exit_code == 3
    assert every(audit, "robust_accuracy") == []


def test_a_word_of_the_path_that_is_also_a_label_is_left_in_the_reply(server):
    server.model = lambda frame: ["approved"] * len(frame)
    assert list(load_table_model(f"{server.url}/approved/predict").score(DATA[:2])) == ["approved"] * 2


def test_loopback_is_reached_directly_whatever_proxy_is_set(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    ask(server)
    # A request through a proxy names the whole URL.
    assert server.requests[0][0] == "/invocations"


@pytest.mark.parametrize(("status", "ending"), [(400, "done"), (429, "error"), (503, "error")])
@pytest.mark.check_error
def test_an_outage_is_not_taken_for_a_model_that_rejects_missing_values(server, status, ending):
    def act(handler):
        rows = server.requests[-1][2]
        if any(None in row for row in rows):
            return handler.reply(status)
        return handler.reply(200, {"predictions": lender(pd.DataFrame(rows, columns=features)).tolist()})

    features = ["income", "debt", "city", "sex"]
    server.always = act
    options = {"only": "robustness.corruption", "options": {"robustness.corruption": {"methods": "missing"}}}
    audit = fourfold.audit(DATA[:60].fillna("Oslo"), model=server.url, label="repaid", features=features, **options)
    assert check(audit, "robustness.corruption")["status"] == ending


def test_an_endpoint_that_is_down_from_the_start_ends_the_audit(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(ModelError, match=r"5 times in a row \(ConnectError"):
        groups(DATA, model=server.url)
