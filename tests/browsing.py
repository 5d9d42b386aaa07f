"""A site on loopback, and what a person does with its pages. The fixtures are in tests/web/pages/conftest.py."""

import json
import os
import re
import socket
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from multiprocessing import get_context
from pkgutil import resolve_name

import pytest
import uvicorn
from playwright.sync_api import expect

from fourfold.errors import InputError
from fourfold.web.app import create_app
from fourfold.web.operator import Operator
from fourfold.web.refusal import Refusal

WIDTH = 375


class Site:
    """A server in this process, which can be started again at the same address."""

    def __init__(self, workspace, **operator):
        self.workspace, self._operator, self._port = workspace, Operator(**operator), 0

    def __enter__(self):
        self._listening = socket.create_server(("127.0.0.1", self._port))
        self._port = self._listening.getsockname()[1]
        self.address = f"http://127.0.0.1:{self._port}"
        app = create_app(self.workspace, self._operator)
        self.service = app.state.service
        self._server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        self._thread = threading.Thread(target=self._server.run, args=([self._listening],))
        self._thread.start()
        while self._thread.is_alive() and not self._server.started:
            time.sleep(0.05)
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()
        self._listening.close()

    def restart(self):
        self.__exit__()
        self.__enter__()


def _work(function, arguments, scratch):
    from fourfold.data.images import image_store

    os.chdir(scratch)
    os.environ["FOURFOLD_CACHE"] = "off"
    try:
        return json.dumps(resolve_name(function)(lambda stage, total: lambda steps: None, **arguments))
    finally:
        image_store.confine()
        os.chdir(scratch.parent.parent)


@cache
def _warm_worker():
    return ProcessPoolExecutor(1, get_context("spawn"))


@contextmanager
def one_warm_worker():
    """Have one process do every preview and audit, since starting a worker costs more than a tiny audit does."""

    def run(function, arguments, sandbox):
        try:
            return json.loads(_warm_worker().submit(_work, function, arguments, sandbox.scratch).result())
        except InputError as error:
            raise Refusal(str(error)) from None

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fourfold.web.service.run_in_subprocess", run)
        yield


@contextmanager
def visit(browser, site, **options):
    """At a phone's width. No page may break its own rules, ask another site, or scroll sideways."""
    # An animated progress bar would cost more than the audit does.
    options = {"viewport": {"width": WIDTH, "height": 700}, "reduced_motion": "reduce"} | options
    context = browser.new_context(base_url=site.address, **options)
    page, faults = context.new_page(), []
    page.set_default_timeout(400_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    page.on("request", lambda request: request.url.startswith((site.address, "data:")) or faults.append(request.url))
    page.on("response", lambda response: response.status < 500 or faults.append(response.url))
    page.goto("/")
    yield page
    context.close()
    assert not faults


def press(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=isinstance(name, str)).click()
    fits(page)


def fits(page):
    if not re.search(r"/audits/\w+$", page.url):  # which may move on by itself at any moment
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"], page.url


def field(page, label):
    return page.get_by_label(label, exact=True)


def settled(page):
    expect(page.locator("#guide")).not_to_have_attribute("aria-busy", "true")


def error_beside(page, label):
    expect(field(page, label)).to_have_attribute("aria-invalid", "true")
    return page.locator(f"[id='{field(page, label).get_attribute('aria-describedby').split()[0]}']").inner_text()


def attach(page, label, name, content):
    """Choose a file, which may be a frame."""
    content = content.to_csv(index=False).encode() if hasattr(content, "to_csv") else content
    field(page, label).set_input_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})


def unfold(page, title):
    if page.locator(f"details:has(> summary:has-text('{title}'))").last.get_attribute("open") is None:
        page.locator("summary", has_text=title).last.click()


def finished(page):
    """Wait for the audit that was just started, and return its record."""
    audit = re.search(r"/audits/(\w+)", page.url)
    assert audit, page.get_by_role("alert").inner_text()
    while not (state := page.request.get(f"/api/v1/audits/{audit[1]}").json())["ended"]:
        time.sleep(0.1)
    assert state["status"] == "done", state["error"]
    page.wait_for_url(f"**/audits/{audit[1]}/*")
    return page.request.get(f"/api/v1/audits/{audit[1]}/audit.json").json() | {"id": audit[1]}
