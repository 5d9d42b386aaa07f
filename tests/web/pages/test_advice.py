"""Advice in the app is plain steps with links, and each link leads to where the step is carried out."""

import re

import pytest
from browsing import Site, attach, finished, one_warm_worker, press
from planted import decisions
from playwright.sync_api import expect

from fourfold.report.advice import Step
from fourfold.web.pages.advice_links import links_for


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with one_warm_worker(), Site(tmp_path_factory.mktemp("workspace")) as running:
        yield running


def test_what_to_do_has_links_and_nothing_to_type(page):
    table = decisions(600).drop(columns=["score", "repaid"])
    table.loc[table["sex"] == "female", "approved"] = 0
    press(page, "Use your own files")
    attach(page, "Data", "loans.csv", table)
    for button in ("Upload and preview", "Next", "Next"):
        press(page, button)
    page.get_by_label("Keep my files").check()
    press(page, "Start the audit")
    record = finished(page)
    typed = re.compile(
        "|".join([r"--[a-z]", "fourfold (audit|compare)", *(re.escape(run["id"]) for run in record["checks"])])
    )
    for tab in ("overall", "privacy", "fairness"):
        page.goto(f"/audits/{record['id']}/{tab}")
        assert not typed.search(page.locator("main").text_content())
    advice = page.locator("#advice .todo")
    advice.get_by_role("link", name="See the evidence").click()
    expect(page.locator("h3:target")).to_have_text("The data itself")
    advice.get_by_role("link", name="Change the audit").first.click()
    expect(page.locator(":target")).to_have_attribute("name", "controls")
    expect(page.locator(":target")).to_be_visible()


@pytest.mark.parametrize(
    ("step", "address"),
    [
        (Step("Try.", "fourfold mitigate DATA ... --target tpr_difference:sex"), "mitigation"),
        (Step("See.", "fourfold compare OLD NEW"), "/audits"),
        (Step("Judge.", "fourfold report audit.json --policy assistive"), "/audits/a/overall?policy=assistive"),
        (Step("More.", "--set robustness.attack.rows=500"), "/again/a?setting=robustness.attack.rows"),
        (Step("Longer.", "--answer-tokens N"), "/again/a?setting=answer_tokens"),
        (Step("Read copied-rows.csv."), "copied-rows.csv"),
    ],
)
def test_each_kind_of_step_has_its_link(step, address):
    assert [link.address for link in links_for(step, "a", str, ["copied-rows.csv"])] == [address]
