"""What a person has entered outlasts their slips and the server's, and each slip can be mended on the page."""

import io
import re

import numpy as np
import pandas as pd
import pytest
import skops.io
from browsing import Site, attach, error_beside, field, finished, one_warm_worker, press, settled, unfold, visit
from planted import decisions, one, people
from playwright.sync_api import expect
from serving import files_in
from sklearn.linear_model import LogisticRegression

LOANS = decisions(200).drop(columns="score")
SEXES = np.repeat(["female", "male"], 200)
IS_HIRED = np.concatenate([np.arange(200) % 10 < 2, np.arange(200) % 10 < 6])
HIRES = pd.DataFrame({"Sex": SEXES, "Outcome": np.where(IS_HIRED, "Hired", "Rejected")})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with one_warm_worker(), Site(tmp_path_factory.mktemp("workspace")) as running:
        yield running


@pytest.fixture(scope="module")
def model():
    table, file = people(200), io.BytesIO()
    skops.io.dump(LogisticRegression().fit(table[["income", "debt"]].to_numpy(), table["repaid"]), file)
    return file.getvalue()


def upload(page, table, name="rows.csv", model=None):
    press(page, "Use your own files")
    attach(page, "Data", name, table)
    if model:
        attach(page, "Model (optional)", "lender.skops", model)
    press(page, "Upload and preview")
    press(page, "Next")


def replace_data(page, table):
    press(page, "Data")
    attach(page, "Data", "corrected.csv", table)
    press(page, "Read again")
    press(page, "Next")


def audit(page):
    press(page, "Next")
    page.get_by_role("radio", name="Quick").check()
    press(page, "Start the audit")
    return finished(page)


def ratio(record):
    return one(record, "selection_rate_ratio", {"Sex": "female"})["value"]


def test_answers_outlast_a_reload_and_follow_their_columns_into_a_corrected_file(page):
    def are_kept():
        expect(field(page, "Protected column 2")).to_have_value("city")
        expect(field(page, "Reference group of city")).to_have_value("Lima")
        expect(field(page, "Call “1” in the report (optional)")).to_have_value("repays")

    upload(page, LOANS)
    field(page, "Protected column 2").select_option("city")
    field(page, "Reference group of city").select_option("Lima")
    settled(page)
    with page.expect_response(lambda response: "repays" in (response.request.post_data or "")):
        field(page, "Call “1” in the report (optional)").fill("repays")
    page.reload()
    are_kept()
    press(page, "Next")
    with page.expect_response(lambda response: "Spring" in (response.request.post_data or "")):
        field(page, "Title (optional)").fill("Spring")
    page.reload()
    expect(field(page, "Title (optional)")).to_have_value("Spring")

    replace_data(page, HIRES)
    expect(field(page, "Decision")).to_have_value("Outcome")
    replace_data(page, LOANS.assign(branch="North").iloc[:, ::-1])
    are_kept()
    replace_data(page, LOANS.rename(columns={"city": "town"}))
    expect(field(page, "Protected column 2")).to_have_accessible_description(
        re.compile("“city”, which this file lacks")
    )
    page.goto("/")
    press(page, "Continue with corrected.csv", "link")
    expect(page.locator(".held")).to_contain_text("corrected.csv")


def test_a_double_click_and_the_back_button_lead_to_the_one_audit(page, site):
    before = len(site.service.states())
    upload(page, HIRES)
    press(page, "Next")
    # A browser abandons the first request of a double click, which the server has all the same.
    answers = page.evaluate("[...new FormData(document.forms.guide)].filter(([, value]) => !value.size)")
    first = page.request.post(page.url, form={"csrf": dict(answers)["csrf"]}, max_redirects=0).headers["location"]
    with page.expect_navigation():
        page.get_by_role("button", name="Start the audit").dblclick()
    assert first in page.url and len(site.service.states()) == before + 1
    finished(page)
    page.go_back()
    assert first in page.url


def test_the_one_outcome_of_a_hiring_sheet_is_its_decision(page):
    upload(page, HIRES)
    expect(field(page, "Decision")).to_have_value("Outcome")
    field(page, "True outcome").select_option("Outcome")
    settled(page)
    press(page, "Next")
    assert "“True outcome” is set to this column too" in error_beside(page, "Decision")
    field(page, "True outcome").select_option("")
    settled(page)
    record = audit(page)
    assert record["verdict"] == "fail" and ratio(record) == pytest.approx(1 / 3)


def test_a_model_that_is_added_late_brings_every_pillar(page, model):
    upload(page, LOANS)
    press(page, "Next")
    press(page, "Data")
    attach(page, "Model (optional)", "lender.skops", model)
    press(page, "Next")
    press(page, "Next")
    expect(page.get_by_role("group", name="Pillars").get_by_role("checkbox", checked=True)).to_have_count(4)


def test_a_file_in_the_wrong_field_is_told_where_it_belongs(page, model):
    press(page, "Use your own files")
    attach(page, "Data", "lender.skops", model)
    attach(page, "Model (optional)", "rows.csv", LOANS)
    press(page, "Upload and preview")
    page.reload()
    assert "Choose it under “Model”" in error_beside(page, "Data")
    assert "Choose it under “Data”" in error_beside(page, "Model (optional)")


def test_short_texts_are_no_table(page):
    texts = [f"{word} kettle, order {row}" for row, word in enumerate(["fine", "awful"] * 20)]
    upload(page, pd.DataFrame({"remark": texts, "label": [1, 0] * 20}))
    expect(page.get_by_role("radio", name=re.compile("^A text To be"))).to_be_checked()
    expect(field(page, "Texts")).to_have_value("remark")


def test_a_blank_stands_for_not_hired(page):
    upload(page, HIRES.replace({"Rejected": None}))
    expect(field(page, "A blank in Outcome means")).to_have_value("Not hired")
    assert ratio(audit(page)) == pytest.approx(1 / 3)


def test_outcomes_of_0_and_1_are_matched_with_decisions_in_words(page):
    upload(page, HIRES.rename(columns={"Outcome": "Status"}).assign(outcome=np.arange(400) % 2))
    press(page, "Next")
    assert "goes with" in error_beside(page, "“Hired” in Status goes with")
    field(page, "“Hired” in Status goes with").select_option(label="outcome = 1")
    field(page, "“Rejected” in Status goes with").select_option(label="outcome = 0")
    field(page, "Favorable value").select_option(label="1 (Hired)")
    settled(page)
    record = audit(page)
    assert ratio(record) == pytest.approx(1 / 3) and one(record, "tpr", {"Sex": "male"})["value"] == 0.6


def test_an_error_opens_the_folded_section_of_its_field(page, model):
    upload(page, LOANS.drop(columns=["approved", "city"]), model=model)
    expect(field(page, "The model's inputs")).to_be_hidden()
    press(page, "Next")
    press(page, "Start the audit")
    page.wait_for_url("**/columns?failed=*")
    expect(field(page, "The model's inputs")).to_be_visible()
    assert "--" not in error_beside(page, "The model's inputs")


def test_a_restart_erases_the_files_and_keeps_the_answers_with_scripts_off(browser, site):
    with visit(browser, site, java_script_enabled=False) as page:
        upload(page, LOANS, "spring.csv")
        field(page, "Protected column 2").select_option("city")
        press(page, "Update the form")
        field(page, "Reference group of city").select_option("Lima")
        site.restart()
        assert "spring.csv" not in files_in(site.workspace)
        assert not any(str(LOANS["income"][0]) in path.read_text() for path in site.workspace.glob("drafts/*"))
        press(page, "Next")
        expect(field(page, "Data")).to_have_accessible_description(re.compile("^Choose spring.csv again"))
        attach(page, "Data", "spring.csv", LOANS)
        press(page, "Upload and preview")
        press(page, "Next")
        record = audit(page)
    assert record["settings"]["reference"] == {"city": "Lima"}


def test_open_premises_are_answered_on_the_results(page):
    table = pd.DataFrame({"customer_id": np.arange(1200) // 2, "sex": np.repeat(["f", "m"], 600)})
    table["approved"] = np.where(table["customer_id"] % 10 < 8, "Approved", "Denied")
    table.loc[[2, 603], "approved"] = "Aproved"
    upload(page, table)
    expect(field(page, "Column that identifies a person")).to_be_visible()
    press(page, "Next")
    page.get_by_role("radio", name="Quick").check()
    unfold(page, "Single checks")
    field(page, "Seed").fill("7")
    press(page, "Start the audit")
    asked = finished(page)
    assert asked["verdict"] == "inconclusive"
    assert "--" not in page.locator(".verdict").inner_text()
    field(page, "Column that identifies a person").select_option("customer_id")
    field(page, "“Aproved” is").select_option(label="The same as “Approved”")
    attach(page, "Data", "rows.csv", table)
    press(page, "Answer and audit again")
    answered = finished(page)
    assert (answered["verdict"], answered["settings"]["person"], answered["settings"]["seed"]) == (
        "pass",
        "customer_id",
        7,
    )
