"""Starting the service and talking to it. `python tests/serving.py FOLDER` makes a small stored workspace."""

import io
import json
import re
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import httpx
from fastapi.testclient import TestClient
from planted import decisions

from fourfold.web.app import create_app
from fourfold.web.operator import Operator

AUDITS = "/api/v1/audits"
GROUPS = {"label": "repaid", "decision": "approved", "protected": ["sex"], "only": ["fairness.groups"]}
TABLE = decisions(200).to_csv(index=False).encode()


@contextmanager
def served(workspace, **operator):
    """In this process, with real workers."""
    with TestClient(create_app(workspace, Operator(**operator)), base_url="http://localhost") as client:
        yield client


@contextmanager
def started(workspace, *flags):
    """The command itself: its process, and a client of it."""
    command = [sys.executable, "-m", "fourfold", "serve", "--port", "0", "--workspace", workspace, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+", server.stdout.readline())[0]
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                yield server, client
        finally:
            server.terminate()


def post(client, settings=GROUPS, keep=False, **files):
    form = {"settings": json.dumps(settings), "keep": str(keep).lower()}
    return client.post(AUDITS, data=form, files={"data": ("loans.csv", TABLE)} | files)


def until(happened, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := happened()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def ended(client, accepted):
    assert accepted.status_code == 202, accepted.text
    return until(lambda: (state := client.get(accepted.headers["location"]).json())["ended"] and state)


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, held in members.items():
            archive.writestr(name, held)
    return content.getvalue()


def files_in(folder):
    return sorted(path.name for path in Path(folder).rglob("*") if path.is_file())


def store_workspace(folder):
    """An audit in each state: done with its upload kept, failed, and running and queued when the server was killed."""
    with started(folder, "--at-once", "1") as (server, client):
        policy = {"extends": "default", "weights": {"fairness": 2}}
        ended(client, post(client, GROUPS | {"title": "Done", "policy": policy}, keep=True))
        ended(client, post(client, GROUPS | {"title": "Failed", "label": "repayed"}))
        running = post(client, GROUPS | {"title": "Running"}).headers["location"]
        post(client, GROUPS | {"title": "Queued"})
        until(lambda: client.get(running).json()["status"] == "running")
        server.kill()


if __name__ == "__main__":
    store_workspace(sys.argv[1])
