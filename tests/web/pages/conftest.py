import os
import shutil

import pytest
from browsing import visit
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(browser, site):
    """The first page of the module's `site`."""
    with visit(browser, site) as opened:
        yield opened
