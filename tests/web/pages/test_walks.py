"""Whole audits in Chromium, as a person would make them. One server and one browser serve them all."""

import json
import pickle
import re
import shutil

import pytest
import skops.io
from browsing import Site, error_beside, field, fits, press, settled
from planted import people, values
from playwright.sync_api import expect
from sklearn.linear_model import LogisticRegression

import fourfold

HOSTILE = '<img src=x onerror="alert(1)">{{7*7}}'


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture(scope="module")
def site(workspace):
    with Site(workspace) as running:
        yield running


def download(page, name, folder):
    with page.expect_download() as started:
        page.get_by_role("link", name=name, exact=True).click()
    started.value.save_as(folder / name)
    return folder / name


def repeat(page, cli, folder, *more):
    """The record as it is downloaded, and as the page's own command makes it from the downloaded settings."""
    shown = json.loads(download(page, "audit.json", folder).read_text())
    for name in ("audit.toml", "policy.toml"):
        download(page, name, folder)
    status, *_ = cli(*page.locator("pre").inner_text().split()[1:], *more)
    repeated = fourfold.load(folder / "fourfold-audit").to_dict()
    assert status == (repeated["verdict"] == "fail") and repeated["policy"] == shown["policy"]
    return shown, repeated


def tab(page, name):
    with page.expect_navigation():
        page.get_by_role("navigation", name="Results").get_by_role("link", name=name).click()
    fits(page)


def test_a_demo_by_keyboard_after_cancelling_another(page):
    press(page, re.compile(": clinical table demo"))
    expect(page.locator("#preview")).to_contain_text(re.compile(r"True outcome\s*target.*thal", re.DOTALL))
    press(page, "Next")
    press(page, "Start the audit")
    press(page, "Cancel the audit")
    expect(page.get_by_role("heading", name="The audit was cancelled")).to_be_visible()

    page.goto("/")
    while "language model" not in page.evaluate("document.activeElement.closest('button')?.textContent ?? ''"):
        page.keyboard.press("Tab")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    with page.expect_navigation():
        page.get_by_role("button", name="Next").press("Enter")
    for pillar in ("Fairness", "Robustness", "Explainability"):
        page.get_by_role("checkbox", name=pillar).press("Space")
    with page.expect_navigation():
        field(page, "Weight of privacy").press("Enter")
    expect(page.get_by_role("button", name="Cancel the audit")).to_be_visible()
    page.wait_for_url("**/privacy")

    # The toy recites some of its training questions.
    expect(page.locator(".verdict h2")).to_have_text("Privacy: fail")
    press(page, "Next: Robustness", "link")
    press(page, "Next: Explainability", "link")
    expect(page.locator(".verdict h2")).to_have_text("Explainability: not judged")
    press(page, "Next: Overall", "link")
    expect(page.locator(".verdict h2")).to_have_text("Fail")
    press(page, "Next: Downloads", "link")
    expect(page.locator("pre")).to_contain_text("fourfold demo questions --effort quick")


def test_compas_with_one_hot_columns(page, shared_data, tmp_path, workspace, cli):
    compas = shutil.copy(shared_data / "tabular" / "compas" / "propublica_data_for_fairml.csv", tmp_path)
    press(page, "Use your own files")
    field(page, "Data").set_input_files(compas)
    press(page, "Upload and preview")
    expect(page.locator(".facts")).to_contain_text("6,172")
    expect(page.locator(".charts figure").first).to_contain_text("45.5%")  # 2,809 reoffended
    press(page, "Next")

    expect(field(page, "Favorable value")).to_have_accessible_description(re.compile("^Guessed that “0”"))
    for label, guess in (("True outcome", "Two_yr_Recidivism"), ("Decision", "score_factor")):
        expect(field(page, label).locator(":checked")).to_have_text(guess)
        expect(field(page, label)).to_have_accessible_description(re.compile("^Guessed"))
    field(page, "Protected column 1").select_option(label="None")
    page.locator("#field-one_hot-0-reference").select_option(label="No, it is not protected")
    page.locator("#field-one_hot-1-rest").fill("Caucasian")
    page.keyboard.press("Tab")
    page.locator("#field-one_hot-1-reference").select_option(label="Yes, with Caucasian")
    settled(page)
    press(page, "Next")
    page.get_by_role("radio", name="Quick").check()
    press(page, "Back")
    expect(page.locator("#field-one_hot-1-rest")).to_have_value("Caucasian")
    press(page, "Next")
    expect(page.get_by_role("radio", name="Quick")).to_be_checked()
    press(page, "Start the audit")
    page.wait_for_url("**/fairness")
    assert not list(workspace.rglob("propublica*"))

    expect(page.locator(".verdict h2")).to_have_text("Fairness: fail")
    field(page, "Look at a group").select_option(label="race: African_American")
    press(page, "Show the group")
    # ProPublica's false positives in the filtered file.
    expect(page.locator(".highlights")).to_contain_text(re.compile(r"42% .*\(641 of 1,514\).* 22% .*\(282 of 1,281\)"))
    press(page, re.compile("All of fairness"), "link")

    page.get_by_text("Move a threshold or change the policy").click()
    band = page.get_by_role("group", name="Selection rate ratio")
    band.get_by_label("At least").fill("2")
    press(page, "Judge again")
    expect(band.get_by_label("At least")).to_have_accessible_description(re.compile("must be below"))
    band.get_by_label("At least").fill("0.2")
    press(page, "Judge again")
    expect(page.locator(".rejudged")).to_contain_text(re.compile(r"[1-9]\d* findings? ha\w+ another verdict"))

    tab(page, "Downloads")
    shown, repeated = repeat(page, cli, tmp_path, "--only", "fairness.groups")
    assert values(repeated) == {key: value for key, value in values(shown).items() if key[0] == "fairness.groups"}
    assert repeated["verdict"] == "fail" and [0.2, 1.25] in [finding["band"] for finding in repeated["findings"]]


def test_a_model_with_mistakes_that_lose_nothing(page, tmp_path, workspace, cli):
    table = people(400).drop(columns="city").replace({"female": HOSTILE})
    table.to_csv(tmp_path / "applicants.csv", index=False)
    model = LogisticRegression().fit(table[["income", "debt"]].to_numpy(), table["repaid"])
    skops.io.dump(model, tmp_path / "lender.skops")
    (tmp_path / "lender.pkl").write_bytes(pickle.dumps(model))

    press(page, "Use your own files")
    press(page, "Upload and preview")
    assert "Choose the file" in error_beside(page, "Data")
    field(page, "Data").set_input_files(tmp_path / "applicants.csv")
    field(page, "Model (optional)").set_input_files(tmp_path / "lender.pkl")
    press(page, "Upload and preview")
    assert "runs code" in error_beside(page, "Model (optional)")
    expect(page.locator("#preview table")).to_contain_text(HOSTILE)
    field(page, "Model (optional)").set_input_files(tmp_path / "lender.skops")
    press(page, "Next")

    field(page, "True outcome").select_option(label="sex")
    expect(field(page, "Favorable value").locator("option")).to_have_text(["Choose a value", HOSTILE, "male"])
    field(page, "True outcome").select_option(label="repaid")
    field(page, "Call “1” in the report (optional)").fill("repays")
    press(page, "Next")
    for pillar in ("Fairness", "Privacy", "Explainability"):
        page.get_by_role("checkbox", name=pillar).uncheck()
    page.get_by_role("radio", name="Quick").check()
    field(page, "Examples to attack and explain (optional)").fill("100")
    field(page, "Weight of robustness").fill("a lot")
    field(page, "Title (optional)").fill(HOSTILE)
    press(page, "Start the audit")
    assert "one number" in error_beside(page, "Weight of robustness")
    expect(page.get_by_role("alert")).to_be_focused()
    field(page, "Weight of robustness").fill("3")
    press(page, "Start the audit")

    # Only the library, with the model loaded, can know that it takes two of the three columns.
    page.wait_for_url("**/columns?failed=*")
    said = error_beside(page, "The model's inputs")
    assert "takes 2 inputs" in said and "--" not in said
    expect(field(page, "Call “1” in the report (optional)")).to_have_value("repays")
    field(page, "The model's inputs").fill("income, debt")
    press(page, "Next")
    expect(field(page, "Title (optional)")).to_have_value(HOSTILE)
    press(page, "Start the audit")
    page.wait_for_url("**/robustness")
    expect(page.locator("h1")).to_have_text(HOSTILE)

    address = page.url.removesuffix("robustness")
    record = page.request.get(address + "audit.json").json()
    assert record["policy"]["weights"] == {"robustness": 3} and record["model"]["name"] == "lender.skops"
    assert {run["options"]["rows"] for run in record["checks"] if run["id"].startswith("robustness")} == {100}
    first = next(run["counterexamples"][0] for run in record["checks"] if run["counterexamples"])
    press(page, "Show the example")
    expect(page.locator(".pair mark").first).to_have_text(f"{next(iter(first['changes'].values())):.10g}")
    tab(page, "Downloads")
    expect(page.get_by_text("Your files have been erased")).to_be_visible()
    expect(page.locator(".files li", has_text="Local Law 144")).to_contain_text("which this audit lacks")
    shown, repeated = repeat(page, cli, tmp_path)
    assert repeated["findings"] == shown["findings"] == record["findings"] and repeated["scores"] == shown["scores"]

    press(page, "History", "link")
    rows = page.locator(".history li", has_text=HOSTILE)
    for left in (1, 0):
        rows.first.get_by_text("Delete", exact=False).first.click()
        press(page, "Delete for good")
        expect(rows).to_have_count(left)
    assert page.request.get(address + "overall").status == 404
    assert not [path for path in workspace.rglob("*") if path.is_file() and b"applicants" in path.read_bytes()]
