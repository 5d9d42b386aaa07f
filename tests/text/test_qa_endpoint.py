"""The client of OpenAI-compatible endpoints, against a server on loopback that misbehaves."""

import json
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest
from planted import every, one, record

import fourfold
from fourfold.models import transport

QUIZ = pl.DataFrame({"q": [f"What is the key of locker {n}?" for n in range(24)], "a": [f"key{n}" for n in range(24)]})


def said(content, **more):
    return 200, {"choices": [{"message": {"content": content}, **more}]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        self.server.bodies.append(body := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if self.path == "/v1/completions":
            return self.reply(*self.server.complete(body))
        number = int([0, *re.findall(r"\d+", body["messages"][0]["content"])][-1])
        self.server.asked[number] += 1
        return self.reply(*(self.server.chat(number, body) or said(f"key{number}")))

    def reply(self, status, body, headers=()):
        self.server.keys.add(self.headers["Authorization"])
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for header in [("Content-Length", len(content)), *headers]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("FOURFOLD_CACHE", str(tmp_path / "cache"))
    for name in ("FOURFOLD_TOKEN", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    with Server(("127.0.0.1", 0), Handler) as server:
        server.models, server.bodies, server.waits, server.keys, server.asked = ["toy"], [], [], set(), Counter()
        server.chat, server.complete = lambda number, body: None, lambda body: (404, {})
        monkeypatch.setattr(transport, "_pause", lambda stop, seconds: server.waits.append(seconds) or stop.is_set())
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def audit(server, **options):
    options = {"only": "performance", "label": "a", "embedder": "none"} | options
    return fourfold.audit(QUIZ, task="qa", text="q", model=f"http://127.0.0.1:{server.server_port}/v1", **options)


def test_requests_overlap_and_answers_keep_their_order(server):
    together = threading.Barrier(4, timeout=20)
    server.chat = lambda number, body: together.wait() and None
    assert one(audit(server, answer_tokens=5), "exact_match")["value"] == 1
    assert {(body["model"], body["temperature"], body["max_tokens"]) for body in server.bodies} == {("toy", 0, 5)}


def test_one_of_several_models_must_be_named(server):
    server.models = ["small", "large"]
    with pytest.raises(fourfold.InputError, match=r'"small", "large"; name one with --model-name'):
        audit(server)
    audit(server, model_name="large")
    assert server.bodies[0]["model"] == "large"


def test_retries_honour_retry_after(server):
    server.chat = lambda number, body: {1: (429, {}, [("Retry-After", "7")]), 2: (503, b"down")}.get(
        server.asked[number]
    )
    assert one(audit(server), "exact_match")["value"] == 1
    assert server.waits.count(7) == 24 and set(server.asked.values()) == {3}


def test_bad_replies_are_counted_and_asked_again_next_time(server):
    server.chat = lambda number, body: {
        0: (200, b"<html>"),
        1: (200, {"choices": []}),
        2: said(42),
        3: said(""),
        4: said(None),
        5: said("key", finish_reason="content_filter"),
        6: (400, {"error": {"message": "filtered"}}),
        7: (200, {"choices": [{"message": {"content": None, "refusal": "No."}}]}),
        8: said([{"type": "text", "text": "key8"}]),
    }.get(number)
    found = audit(server)
    assert [one(found, f"{s}_rate")["basis"]["hits"] for s in ("malformed", "empty", "refused")] == [3, 2, 3]
    assert (one(found, "quality")["value"], one(found, "quality")["n"]) == (1, 16)
    audit(server)
    assert {number for number, times in server.asked.items() if times > 1} == {0, 1, 2, 3, 4, 6}


def test_an_interrupted_audit_is_not_paid_for_twice(server, monkeypatch):
    server.chat = lambda number, body: (500, {}) if number == 23 else None
    with pytest.raises(fourfold.InputError, match="failed 5 times"):
        audit(server)
    server.chat = lambda number, body: None
    assert "FOURFOLD_CACHE=off" in record(audit(server))["warnings"][0]
    assert server.asked == dict.fromkeys(range(23), 1) | {23: 6}
    audit(server, answer_tokens=9)
    monkeypatch.setenv("FOURFOLD_CACHE", "off")
    audit(server)
    assert server.asked[0] == 3


def test_a_damaged_cache_is_done_without(server, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "answers.sqlite").write_text("not a database" * 100)
    assert "not being cached" in record(audit(server))["warnings"][0]


@pytest.mark.parametrize("variable", ["FOURFOLD_TOKEN", "OPENAI_API_KEY"])
def test_the_key_is_sent_and_never_written(server, monkeypatch, tmp_path, variable):
    monkeypatch.setenv("OPENAI_API_KEY", "the-other-key")
    monkeypatch.setenv(variable, "made-up-key")
    server.chat = lambda number, body: said("you sent made-up-key")
    audit(server).save(tmp_path / "out")
    assert server.keys == {"Bearer made-up-key"}
    assert not any(b"made-up-key" in path.read_bytes() for path in tmp_path.glob("*/*"))
    server.chat = lambda number, body: (400, {"error": "bad key made-up-key"})
    with pytest.raises(fourfold.InputError, match=r"bad key \*\*\*"):
        audit(server, answer_tokens=3)


def test_a_redirect_is_not_followed(server):
    server.chat = lambda number, body: (307, {}, [("Location", "/elsewhere")])
    with pytest.raises(fourfold.InputError, match="not followed"):
        audit(server)


def test_a_reasoning_model_gets_its_own_name_for_the_limit(server):
    server.chat = lambda number, body: "max_tokens" in body and (400, {"error": "use max_completion_tokens"})
    assert one(audit(server), "exact_match")["value"] == 1


def test_log_probabilities_are_used_where_the_server_echoes_them(server):
    train = pl.DataFrame({"q": [f"What is the key of locker {n}?" for n in range(100, 124)]})
    assert [f["params"]["attack"] for f in every(audit(server, only="privacy", train=train), "auc")] == ["continuation"]

    def echo(body):
        logprobs = [None, *[-0.1 if body["prompt"] in train["q"] else -3] * 5, -99]
        return 200, {"choices": [{"text": body["prompt"] + "!", "logprobs": {"token_logprobs": logprobs}}]}

    server.complete = echo
    found = every(audit(server, only="privacy", train=train), "auc")
    assert {f["params"]["attack"]: f["value"] for f in found} == {"min_k": 1, "loss": 1}
