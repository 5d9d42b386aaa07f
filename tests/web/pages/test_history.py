"""The pages of audits that a server finds in its workspace, asked for with no browser and so no script."""

import re
import tomllib

import pytest
from fastapi.testclient import TestClient
from planted import band_field, decisions, groups

from fourfold.web.app import create_app
from fourfold.web.outputs import OUTPUTS
from fourfold.web.workspace import State, Upload, Workspace

FAIR, UNFAIR, OTHER = (digit * 24 for digit in "123")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    workspace, table = Workspace(tmp_path_factory.mktemp("workspace")), decisions(3000)
    refused = table["approved"] * ((table["sex"] == "male") | (table.index % 2 == 0))
    audits = {
        FAIR: groups(table, title="before"),
        UNFAIR: groups(table.assign(approved=refused), title="after"),
        OTHER: groups(table, label="city", decision="city", title="cities"),
    }
    for day, (name, audit) in enumerate(audits.items(), 1):
        shown = {key: audit.to_dict()[key] for key in ("title", "verdict", "scores")}
        uploads = {"data": Upload(name="rows.csv", size=1)}
        workspace.add(
            State(id=name, status="done", created=f"2026-01-0{day}T00:00:00Z", uploads=uploads, **shown), None
        )
        audit.save(workspace.folder(name))
    workspace.close()
    with TestClient(create_app(workspace.root), base_url="http://localhost") as client:
        yield client


def heading(response):
    return re.search(r'class="says"><h2>(.*?)<', response.text)[1]


def test_the_older_audit_is_the_baseline(client):
    compared = client.get("/compare", params={"audit": [UNFAIR, FAIR]})
    assert "<h1>after against before</h1>" in compared.text and heading(compared) == "Regression"


@pytest.mark.parametrize("chosen", [[FAIR], [FAIR, OTHER]])
def test_what_cannot_be_compared_stays_ticked(client, chosen):
    refused = client.get("/compare", params={"audit": chosen})
    assert refused.status_code == 422 and 'id="compare-error"' in refused.text
    assert set(re.findall(r'value="(\w+)"[^>]* checked', refused.text)) == set(chosen)


def test_verdicts_and_downloads_follow_a_change_and_the_stored_audit_does_not(client):
    ratio, errors = band_field("selection_rate_ratio"), band_field("tpr_difference")
    wide = f"?{ratio}-low=0.2&{errors}-low=-90&{errors}-high=90"
    page = client.get(f"/audits/{UNFAIR}/fairness{wide}")
    assert heading(page) == "Fairness: pass"
    downloads = client.get(re.search(r'href="([^"]*downloads[^"]*)"', page.text)[1].replace("&amp;", "&"))
    links = {
        name: link.replace("&amp;", "&") for link, name in re.findall(r'href="([^"]+)">(\S+\.\w+)<', downloads.text)
    }
    files = {name: client.get(link) for name, link in links.items()}
    assert files.keys() == OUTPUTS.keys() and {file.status_code for file in files.values()} == {200}
    assert files["audit.json"].json()["verdict"] == heading(files["report.html"]).lower() == "pass"
    assert heading(client.get(f"/audits/{UNFAIR}/overall")) == "Fail"


def test_another_preset_is_repeated_by_its_name(client):
    config = client.get(f"/audits/{FAIR}/audit.toml?policy=hiring").text
    assert tomllib.loads(config) == {"data": "rows.csv", "policy": "hiring"}


def test_a_class_has_a_page(client):
    assert "The class “Oslo”" in client.get(f"/audits/{OTHER}/fairness?class=1").text


@pytest.mark.parametrize(
    "address", [f"/audits/{FAIR}/fairness?group=9-9", f"/audits/{FAIR}/none", "/audits/gone", "/drafts/gone/data"]
)
def test_a_stale_address_gets_a_page_with_a_way_on(client, address):
    page = client.get(address)
    assert page.status_code == 404 and "Start a new audit" in page.text


def test_a_demo_whose_extra_is_missing_says_so(client, monkeypatch):
    monkeypatch.setattr("fourfold.demos.find_spec", lambda module: module != "torch")
    page = client.get("/").text
    assert "<code>neural</code>" in page
    offered = re.findall(r'name="demo" value="(\w+)"', page)
    assert offered == [
        "arrests",
        "heart",
        "reviews",
        "diabetes",
        "assistant",
        "street",
        "tickets",
        "questions",
        "shortlists",
        "segmentation",
        "readmission",
    ]
