"""The pages after an audit, in Chromium with scripts off, at a phone's width and through a proxy that adds TLS."""

import io
import json
import re
import zipfile
from types import SimpleNamespace

import httpx
import joblib
import numpy as np
import pandas as pd
import pytest
from browsing import Site, attach, error_beside, field, fits, one_warm_worker, press, unfold, visit
from planted import people
from playwright.sync_api import expect
from serving import ended, files_in, post
from sklearn.linear_model import LogisticRegression
from tls_proxy import tls_proxy

import fourfold
from fourfold.mitigated import load

TOKEN = "a-token-for-the-tests"
INPUTS = ["income", "debt"]
SETTINGS = {"label": "repaid", "favorable": "1", "protected": ["sex"], "effort": "quick"}


def applicants(rows, seed):
    """Women earn less, so a model of income approves fewer of them."""
    table = people(rows, seed)
    income = (table["income"] - 9 * (table["sex"] == "female")).round(2)
    return table.assign(income=income, repaid=table["repaid"] * (income > 35))


TEST, TRAIN = applicants(4000, 0), applicants(2000, 1)
MODEL = LogisticRegression().fit(TRAIN[INPUTS], TRAIN["repaid"])
PAST = TEST.assign(score=MODEL.predict_proba(TEST[INPUTS])[:, 1].round(3))


def csv(name, table):
    return name, table.to_csv(index=False).encode()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with (
        one_warm_worker(),
        Site(folder / "workspace", token=TOKEN, trust_pickle=True) as server,
        tls_proxy(httpx.URL(server.address).port, folder) as address,
        httpx.Client(base_url=server.address, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False) as client,
    ):
        yield SimpleNamespace(address=address, client=client, workspace=server.workspace, service=server.service)


def audited(site, settings, **files):
    state = ended(site.client, post(site.client, SETTINGS | settings, **files))
    assert state["status"] == "done", state["error"]
    return f"/audits/{state['id']}"


def model_audit(site, **settings):
    joblib.dump(MODEL, pickled := io.BytesIO())
    files = {"data": csv("applicants.csv", TEST), "model": ("lender.joblib", pickled.getvalue())}
    return audited(site, {"only": ["fairness.groups"]} | settings, keep=True, **files)


@pytest.fixture(scope="module")
def kept(site):
    return model_audit(site)


@pytest.fixture(scope="module")
def two_runs(site):
    """One file of past scores, audited twice, and erased both times."""
    shared = {"score": "score", "only": ["fairness.groups"]}
    runs = [{"threshold": 0.5}, {"threshold": 0.3, "policy": "lending", "reference": {"sex": "female"}}]
    return [audited(site, shared | own, data=csv("scores.csv", PAST)) for own in runs]


@pytest.fixture
def stranger(browser, site):
    with visit(browser, site, ignore_https_errors=True, java_script_enabled=False) as opened:
        yield opened


@pytest.fixture
def page(stranger):
    sign_in(stranger)
    return stranger


def sign_in(page, token=TOKEN):
    expect(field(page, "Token")).to_be_focused()
    page.keyboard.type(token)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def tab_to(page, text):
    """Reach a control by the keyboard alone."""
    for _ in range(80):
        page.keyboard.press("Tab")
        if page.evaluate("(document.activeElement.labels?.[0] ?? document.activeElement).textContent").strip() == text:
            return
    pytest.fail(f"the keyboard never reaches {text}")


def enter(page):
    with page.expect_navigation():
        page.keyboard.press("Enter")
    fits(page)


def listed(page):
    return [row.split("\t") for row in page.locator(".listed tbody tr").all_inner_texts()]


def run_until_ended(page, button):
    """Start a run, whose page refreshes itself until it has results or leads back to the form."""
    with page.expect_navigation():
        page.get_by_role("button", name=button).click()
    page.locator("#downloads, .faults").wait_for(timeout=300_000)
    page.wait_for_load_state()
    fits(page)
    assert "--" not in page.locator("main").inner_text()


def fetched(page, name):
    return page.request.get(page.get_by_role("link", name=name, exact=True).get_attribute("href")).body()


def test_a_shared_link_keeps_its_verdict_through_signing_in_and_signing_out_ends_the_session(stranger, two_runs):
    page = stranger
    link = f"{two_runs[0]}/fairness?policy=hiring&weight-fairness=7"
    page.goto(link)
    fits(page)
    assert page.locator("header").evaluate("header => getComputedStyle(header).color") == "rgb(255, 255, 255)"
    assert "csrf" not in page.content()
    sign_in(page, "not-the-token")
    expect(page.get_by_role("alert")).to_contain_text("not the token")
    sign_in(page)
    assert page.url.startswith("https://") and page.url.endswith(link)
    expect(page.locator("header .meta")).to_contain_text("adjusted hiring policy")

    [cookie] = page.context.cookies()
    assert cookie["secure"] and cookie["httpOnly"]
    tab_to(page, "Sign out")
    enter(page)
    expect(page.get_by_text("You have signed out")).to_be_visible()
    page.context.add_cookies([cookie])
    page.goto(link)
    expect(page.locator("h1")).to_have_text("Sign in")


def test_history_and_compare_tell_two_runs_of_one_file_apart(page, two_runs):
    press(page, "History", "link")
    newer, older = page.locator(".history li", has_text="Audit of scores.csv").all()
    expect(older.locator(".traits span")).to_have_text(["default policy", "threshold 0.5"])
    expect(newer.locator(".traits span")).to_have_text(["lending policy", "threshold 0.3", re.compile("sex = female")])
    for run in (newer, older):
        run.get_by_role("checkbox").press("Space")
    press(page, "Compare")
    expect(page.locator("h1")).to_have_text(
        "scores.csv (lending policy, threshold 0.3) against scores.csv (default policy, threshold 0.5)"
    )
    assert [row.split("\t") for row in page.locator(".differences tbody tr").all_inner_texts()] == [
        ["Policy", "default", "lending"],
        ["Threshold", "0.5", "0.3"],
        ["Reference groups", "not set", "sex = female"],
    ]


def test_rows_are_filtered_opened_and_edited_by_keyboard(page, site, kept):
    risk = MODEL.predict_proba(TEST[INPUTS])[:, 0]
    is_wanted = (TEST["sex"] == "female") & (TEST["repaid"] == 1) & (risk > 0.5)
    wanted = sorted(np.flatnonzero(is_wanted), key=lambda index: -risk[index])
    page.goto(f"{kept}/rows")
    for label, choice in (("sex", "female"), ("Error", "Wrongly given “repaid = 0"), ("Sort by", "Highest")):
        option = field(page, label).locator("option", has_text=re.compile(f"^{choice}"))
        field(page, label).select_option(option.get_attribute("value"))
    tab_to(page, "Show these rows")
    enter(page)
    expect(page.locator("#listed h2")).to_contain_text(f"of {len(wanted)}")
    assert [row[-1] for row in listed(page)] == [f"{risk[index]:.1%}" for index in wanted[:25]]

    row = TEST.iloc[wanted[0]]
    tab_to(page, f"Row {wanted[0] + 1:,}")
    enter(page)
    expect(page.locator("#explanation")).to_contain_text(f"debt = {row['debt']}")
    expect(page.locator("#counterexample figure")).to_have_count(2)
    spread = TEST[INPUTS].quantile(0.99) - TEST[INPUTS].quantile(0.01)
    nearest_man = (
        ((TEST[INPUTS] - row[INPUTS]).abs() / spread).sum(axis=1)[TEST["sex"] == "male"].astype(float).idxmin()
    )
    expect(page.locator("#comparable thead")).to_contain_text(f"Row {nearest_man + 1:,}")

    field(page, "income").fill("a lot")
    enter(page)
    assert "one number" in error_beside(page, "income")
    field(page, "income").fill("91.5")
    enter(page)
    edited = MODEL.predict_proba(pd.DataFrame({"income": [91.5], "debt": [row["debt"]]}))[0, 1]
    expect(page.locator("#answer")).to_be_focused()
    expect(page.locator("#answer .total td").last).to_have_text(f"1 (probability of “1”: {edited:.1%})")
    assert "91.5" not in page.url
    press(page, "Next row", "link")
    expect(page.locator("h2.large")).to_have_text(f"Row {wanted[1] + 1:,}")


def test_a_mitigation_asks_for_the_training_rows_and_its_model_goes_with_the_files(page, site, tmp_path):
    audit = model_audit(site, title="To mend")
    page.goto(f"{audit}/rows/7")
    expect(page.locator(".cells")).to_contain_text(str(TEST["income"][6]))
    press(page, "Mitigation", "link")
    press(page, "Continue to the options")
    assert "Choose this file" in error_beside(page, "Training data")
    attach(page, "Training data", "earlier.csv", TRAIN)
    press(page, "Continue to the options")
    field(page, "Measure").select_option(label="Selection rate ratio by sex, which fails")
    page.get_by_role("checkbox", name="Thresholds").check()
    field(page, "Most AUC to lose").fill("2")
    press(page, "Try remedies")
    assert "0.5" in error_beside(page, "Most AUC to lose")
    field(page, "Most AUC to lose").fill("")
    options = page.url
    run_until_ended(page, "Try remedies")
    expect(page.locator(".verdict h2")).to_contain_text("The target passes")
    assert "earlier.csv" not in files_in(site.workspace)
    run = page.url
    page.goto(options)
    assert page.url == run

    (tmp_path / "mitigated.skops").write_bytes(fetched(page, "mitigated.skops"))
    rates = pd.Series(load(tmp_path / "mitigated.skops").predict(TEST)).groupby(TEST["sex"]).mean()
    before = pd.Series(MODEL.predict(TEST[INPUTS])).groupby(TEST["sex"]).mean()
    assert before["female"] / before["male"] < 0.8 < rates["female"] / rates["male"]
    assert "original/audit.json" in zipfile.ZipFile(io.BytesIO(fetched(page, "audits.zip"))).namelist()
    assert audit.endswith(site.client.get("/api/v1/audits").json()[0]["id"])

    page.goto(f"{audit}/downloads")
    assert b"trust_pickle = true" in fetched(page, "audit.toml")
    press(page, "Erase the files now")
    assert not [name for name in files_in(site.workspace) if name.startswith("mitigated")]
    page.goto(f"{audit}/rows/7")
    assert str(TEST["income"][6]) not in page.content()
    page.goto(f"{audit}/rows")
    expect(page.locator(".listed .tag")).to_have_count(10)
    page.locator(".listed a").first.click()
    expect(page.locator("#comparable figure")).to_be_visible()
    expect(page.locator("#what-if")).to_contain_text("files are erased")
    site.service.delete(audit.rpartition("/")[2])
    assert page.goto(run).status == 404 and "mitigation.json" not in files_in(site.workspace)


def test_a_monitor_of_an_uploaded_log_asks_again_where_it_must(page, site, two_runs, tmp_path):
    log = pd.concat([PAST] * 3, ignore_index=True)
    month = np.repeat(np.arange(1, 7), len(PAST) // 2)
    log["decided_on"] = [f"{1 + index % 12:02}/{number:02}/2025" for index, number in enumerate(month)]
    log.loc[(month > 3) & (log["sex"] == "female"), "score"] /= 2
    page.goto(f"{two_runs[0]}/monitor?policy=lending")
    expect(field(page, "Data")).to_have_accessible_description(re.compile("The audit used scores.csv"))
    attach(page, "Data", "log.csv", log)
    press(page, "Continue to the options")
    expect(field(page, "Dates")).to_have_value("decided_on")
    assert not page.locator("[name=state], [name=fail_on]").count()
    run_until_ended(page, "Watch over time")
    assert "day-first or month-first" in error_beside(page, "Order of dates")
    field(page, "Order of dates").select_option("dmy")
    unfold(page, "More options")
    field(page, "Complete until").fill("2025-06-30")
    run_until_ended(page, "Watch over time")

    options = {"time": "decided_on", "date_order": "dmy", "until": "2025-06-30", "policy": "lending"}
    library = fourfold.monitor(log, score="score", threshold=0.5, **SETTINGS, **options).to_dict()
    assert library["verdict"] == "fail" and json.loads(fetched(page, "monitor.json"))["watches"] == library["watches"]
    expect(page.locator(".verdict h2")).to_have_text(library["headline"])
    expect(page.locator("header .meta")).to_contain_text("lending policy")
    expect(page.locator("svg.time .alarm").first).to_be_visible()
    assert "log.csv" not in files_in(site.workspace)
    page.get_by_text("Delete this run", exact=True).click()
    press(page, "Delete for good")
    expect(page.locator(".runs li")).to_have_text([re.compile("Did not finish")])


def test_an_audit_that_leaves_rows_out_shows_none_although_its_files_are_kept(page, site):
    audit = model_audit(site, redact=True, title="Redacted")
    assert files_in(site.workspace / audit[1:]).count("rows.json") == 0
    page.goto(f"{audit}/rows")
    expect(page.locator("main")).to_contain_text("leave single rows out")
    assert page.goto(f"{audit}/rows/1").status == 404
