"""The manual's links, its shape, and the pages that are written from the code."""

import re
import runpy

import pytest
from manual import PAGES, anchors, inline
from planted import ROOT

from fourfold.core.registry import variants


def test_the_generated_pages_are_fresh():
    files = runpy.run_path(str(ROOT / "docs/generate.py"))["files"]()
    stale = [path.name for path, text in files.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `make docs`"
    assert set((ROOT / "docs/reference").iterdir()) <= set(files)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    def leads(link):
        file, _, anchor = link.partition("#")
        target = PAGES[name].parent / file if file else PAGES[name]
        return target.exists() and (not anchor or anchor in anchors(target))

    links = [token.attrs.get("href") or token.attrs.get("src") for token in inline(PAGES[name])]
    assert [link for link in links if link and "://" not in link and not leads(link)] == []


def test_the_readme_leads_to_every_page():
    linked = {token.attrs.get("href", "").partition("#")[0] for token in inline(PAGES["README.md"])}
    assert {name for name in PAGES if not name.startswith("docs/checks/")} - linked == {"README.md"}


def test_every_check_has_a_page_of_the_same_four_parts():
    pages = {page.stem: re.findall(r"(?m)^## (.*)", page.read_text("utf-8")) for page in ROOT.glob("docs/checks/*")}
    parts = ["The question", "How to read it", "Limits", "Source"]
    assert pages == {each.id: parts for each in variants()}
