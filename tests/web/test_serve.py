"""The command itself, over real sockets."""

import signal
import socket
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance
from serving import AUDITS, GROUPS, ended, files_in, post, served, started, until


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.status() != psutil.STATUS_ZOMBIE)
    return found


def workers_of(server):
    found = []
    for process in psutil.Process(server.pid).children():
        with suppress(psutil.Error):
            found += [process] * ("fourfold.web.worker" in process.cmdline())
    return found


def test_twenty_audits_and_a_killed_server(tmp_path):
    with started(tmp_path) as (server, client), ThreadPoolExecutor(20) as pool:
        accepted = list(pool.map(lambda seed: post(client, GROUPS | {"seed": seed}, keep=seed == 0), range(20)))
        assert [answer.status_code for answer in accepted] == [202] * 20
        until(lambda: workers_of(server))[0].kill()

        def some_done():
            """Pages answer while every worker is busy and the queue is long."""
            assert client.get("/").status_code == 200
            states = client.get(AUDITS).json()
            assert Counter(state["status"] for state in states)["running"] <= 2
            return [state["status"] for state in states].count("done") >= 2 and states

        before = {state["id"]: state for state in until(some_done)}
        done = [audit for audit, state in before.items() if state["status"] == "done"]
        records = [client.get(f"{AUDITS}/{audit}/audit.json").content for audit in done]
        family = until(lambda: workers_of(server) and psutil.Process(server.pid).children(recursive=True))
        for worker in workers_of(server):
            worker.suspend()  # so that it cannot end by itself
        server.kill()
        assert until(lambda: not alive(family), 60)

    [died] = [state for state in before.values() if state["status"] == "failed"]
    assert "its worker died" in died["error"]
    with served(tmp_path) as client:
        after = {state["id"]: state for state in client.get(AUDITS).json()}
        assert after.keys() == before.keys() == {answer.json()["id"] for answer in accepted}
        assert all(after[audit] == before[audit] for audit in [*done, died["id"]])
        assert [client.get(f"{AUDITS}/{audit}/audit.json").content for audit in done] == records
        rest = [state for state in after.values() if state["status"] != "done" and state != died]
        assert len(rest) >= 10 and all("interrupted" in state["error"] for state in rest)
        assert files_in(tmp_path).count("loans.csv") == sum(state["kept"] for state in after.values()) == 1


def test_schemathesis_finds_no_server_error_and_ctrl_c_ends_cleanly(tmp_path, terminal_interrupts):
    seen = Counter()
    with started(tmp_path, "--at-once", "1", "--queue", "500") as (server, client):
        done = ended(client, post(client))["id"]
        post(client)
        # What the generated requests submit waits behind this one, and costs nothing.
        (worker,) = until(lambda: workers_of(server))
        worker.suspend()
        schema = schemathesis.openapi.from_dict(client.get("/api/v1/openapi.json").json())
        for operation in (result.ok() for result in schema.get_all_operations()):
            for mode in GenerationMode if operation.method == "post" else [GenerationMode.POSITIVE]:

                @given(operation.as_strategy(generation_mode=mode))
                @settings(
                    max_examples=20,
                    derandomize=True,
                    deadline=None,
                    database=None,
                    phases=[Phase.generate],
                    suppress_health_check=list(HealthCheck),
                )
                def fuzz(case):
                    if case.method == "GET" and seen.total() % 2:
                        case.path_parameters["id"] = done
                    checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
                    seen[case.call_and_validate(base_url=str(client.base_url), checks=checks).status_code] += 1

                fuzz()
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0 and not alive([worker])
    assert seen.keys() >= {200, 202, 404, 422}, seen
    assert not (tmp_path / "tmp").exists() and "loans.csv" not in files_in(tmp_path)


def test_another_address_needs_a_token(cli, monkeypatch):
    monkeypatch.delenv("FOURFOLD_SERVE_TOKEN", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it went on to listen"))
    status, _, said = cli("serve", "--host", "0.0.0.0")
    assert status == 2 and "set FOURFOLD_SERVE_TOKEN" in said


def test_a_port_in_use_gets_a_short_error(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, said = cli("serve", "--port", taken.getsockname()[1])
    assert status == 2 and "already in use" in said and not list(tmp_path.iterdir())


def test_a_missing_extra_gets_its_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    status, _, said = cli("serve")
    assert status == 2 and "[web]" in said
