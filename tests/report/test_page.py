import csv
import io
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from planted import decisions, groups, lender, people
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

import fourfold
from fourfold.report import numbers

HOSTILE = '<img src=x onerror="alert(1)">{{7*7}}$n</svg>'


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture(scope="module")
def audit():
    def table(seed):
        return people(1500, seed).replace({"female": HOSTILE, "Oslo": HOSTILE}).rename(columns={"city": HOSTILE})

    def unfair(frame):
        return lender(frame) * np.where(frame["sex"] == "male", 1, 0.6)

    names = {"title": HOSTILE, "class_names": {1: HOSTILE}}
    return fourfold.audit(
        table(0), model=unfair, train=table(1), label="repaid", protected="sex", effort="quick", **names
    )


@pytest.mark.parametrize("width", [375, 1280])
def test_everything_shows_offline_without_scripts_and_fits(browser, audit, tmp_path, width):
    page, asked = (
        browser.new_context(
            java_script_enabled=False, offline=True, viewport={"width": width, "height": 800}
        ).new_page(),
        [],
    )
    page.on("request", lambda request: asked.append(request.url))
    page.goto(audit.save(tmp_path).as_uri())
    assert len(asked) == 1 and page.locator("script, img, link, iframe").count() == 0
    assert page.locator("h1").inner_text() == HOSTILE
    assert page.locator(".verdict h2").inner_text() == "Fail" and page.locator(".tile").count() == 4
    assert HOSTILE in page.locator(".sentence").first.inner_text()
    charts = page.locator(".chart:visible")
    assert charts.count() >= 3 and all(chart.get_attribute("aria-label") for chart in charts.all())
    assert all(chart.locator("svg").bounding_box()["height"] > 120 for chart in charts.all())
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_sentence_counts_the_people(tmp_path):
    rows = [("African-American", 805, 1795), ("Caucasian", 349, 1488)]
    table = pd.DataFrame(
        [(race, 0, int(row < flagged)) for race, flagged, total in rows for row in range(total)]
        + [(race, 1, 1) for race, *_ in rows],
        columns=["race", "repaid", "approved"],
    )
    page = (
        groups(table, protected="race", reference={"race": "Caucasian"}, favorable=0, class_names={1: "reoffends"})
        .save(tmp_path)
        .read_text()
    )
    assert "45% of the African-American group (805 of 1,795), against 23% of the Caucasian group (349 of 1,488)" in page
    assert "This audit had no model" in page


def test_paper_has_every_failure_though_the_folds_are_shut(browser, tmp_path):
    table = decisions(8000).assign(team=[f"team {row % 20}" for row in range(8000)])
    table.loc[table["team"] != "team 0", "approved"] = 0
    audit, page = groups(table, protected="team,sex", reference={"team": "team 0"}), browser.new_page()
    failed = audit.findings.filter(verdict="fail").height
    page.goto(audit.save(tmp_path).as_uri())
    page.emulate_media(media="print")
    assert page.locator(".failures li:visible").count() == failed > 62
    for name in ("model-card", "eu-ai-act", "nist"):
        listed = audit.report(name, out=tmp_path / "document.md").partition("**Every failure**")[2].split("\n\n")[1]
        assert listed.count("✕ Fail") == failed


@pytest.mark.parametrize("audience", ["full", "executive", "auditor", "engineer"])
def test_every_printed_report_has_each_failure_and_no_flag(browser, tmp_path, audience):
    table = decisions(4000).assign(team=[f"unit{row % 10}" for row in range(4000)])
    table.loc[table["team"] != "unit0", "approved"] = 0
    audit = groups(table, protected="team", reference={"team": "unit0"})
    page = browser.new_page()
    page.set_content(audit.report(audience=audience))
    sheets = [sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf())).pages]
    printed = " ".join(" ".join(sheets).split())
    listed = printed.partition("Every failure")[2]
    assert all(f"unit{team}" in listed for team in range(1, 10))
    assert listed.count("outside its band") >= audit.findings.filter(verdict="fail").height > 9
    assert not re.search(r"--[a-z]|fourfold (compare|mitigate)", printed)
    if audience == "executive":
        assert "What this does not tell you" in sheets[0]


def test_each_reader_is_led_by_their_own_decision(audit):
    def headings(audience):
        return re.findall("<h2>(.*?)</h2>", audit.report(audience=audience))

    assert "Do not approve the model as it stands" in audit.report(audience="executive")
    assert headings("auditor")[:3] == ["Fail", "What was audited", "What the verdict rests on"]
    assert headings("engineer")[:2] == ["Fail", "What to do"]
    assert "fourfold replay audit.json" in audit.report(audience="engineer")
    assert not re.search(
        r"fourfold (replay|mitigate)| --[a-z]+[ <]", audit.report(audience="auditor").partition("<body")[2]
    )


def test_the_terminal_advises_with_a_flag(cli):
    table = decisions(2000)
    table.loc[table["sex"] == "female", "approved"] = 0
    groups(table).save("out")
    assert re.search(r"next .*\n.*--[a-z]+ [A-Z]+", cli("report", "out").out)


def test_five_hundred_groups_give_a_short_page_that_leads_with_the_fault(browser, tmp_path):
    table = decisions(60_000).assign(sex=np.arange(60_000) % 500).astype({"sex": str})
    table.loc[table["sex"] == "377", "approved"] = 0
    report, page = groups(table).save(tmp_path), browser.new_page()
    page.goto(report.as_uri())
    assert "377" in page.locator(".sentence").first.inner_text()
    assert report.stat().st_size < 600_000 and page.evaluate("document.documentElement.scrollHeight") < 10_000


def test_a_notebook_shows_the_audit_or_any_one_figure(audit):
    assert audit._repr_html_().startswith("<iframe") and "<img" not in audit._repr_html_()
    assert "<svg" in audit.figures["ROC curves, on log scales"].html
    assert all("<figure" in figure.html for figure in audit.figures.values())
    assert audit.findings.filter(verdict="fail")["metric"].to_list() == [
        finding["metric"] for finding in audit.to_dict()["findings"] if finding["verdict"] == "fail"
    ]


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_spreadsheet_runs_no_cell(tmp_path, separator):
    table = decisions().replace({"female": "x;=1+1", "male": "é"}).rename(columns={"sex": "=HYPERLINK(A1)"})
    groups(table, protected=["=HYPERLINK(A1)"]).save(tmp_path)
    text = (tmp_path / "findings.csv").read_text("utf-8")
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
    assert (
        text.startswith("\ufeff")
        and "HYPERLINK" in text
        and not any(cell.startswith(("=", "+", "@")) for cell in cells)
    )


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.4485, "percent", "44.9%"),
        (0.0004, "percent", "0.04%"),
        (-0.214, "points", "−21.4"),
        (-1e-9, "points", "0.0"),
        (1234.5, "number", "1,234"),
    ],
)
def test_numbers(value, unit, text):
    assert numbers.number(value, unit) == text
