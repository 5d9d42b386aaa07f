import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest
from planted import ROOT, check, decisions, every, groups, people, values

import fourfold

ON_FILE = ["audit", "loans.csv", "--label", "repaid", "--decision", "approved", "--protected", "sex"]
WITH_MODEL = ["audit", "people.csv", "--label", "repaid", "--model", "python:planted:lender", "--effort", "quick"]


@pytest.fixture
def cli(cli):
    decisions().to_csv("loans.csv", index=False)
    people(200).to_csv("people.csv", index=False)
    return cli


def written(folder="fourfold-audit"):
    return json.loads(Path(folder, "audit.json").read_text())


def test_an_audit_writes_three_files_that_agree(cli):
    ran = cli(*ON_FILE, "--title", "Loans [bold]", "--only", "fairness.groups")
    audit = written()
    assert (ran.status, ran.err) == (0, "")
    assert "Loans [bold]" in ran.out and audit["verdict"].upper() in ran.out and "report.html" in ran.out
    assert values(audit) == values(groups(decisions()))
    with Path("fourfold-audit/findings.csv").open() as file:
        assert [float(row["value"]) for row in csv.DictReader(file)] == [f["value"] for f in audit["findings"]]
    assert sorted(path.name for path in Path("fourfold-audit").iterdir()) == [
        "audit.json",
        "findings.csv",
        "report.html",
    ]


def test_the_terminal_gives_the_accuracy_with_its_interval(cli):
    table = decisions()
    ran = cli(*ON_FILE, "--only", "performance")
    assert f"Accuracy: {(table['repaid'] == table['approved']).mean():.1%} (95% interval " in ran.out


def test_the_record_follows_the_published_schema_and_loads_whole(cli):
    schema = json.loads((ROOT / "docs/audit.schema.json").read_text())
    cli(*WITH_MODEL, "--protected", "sex", "--train", "loans.csv")
    jsonschema.validate(written(), schema)
    assert fourfold.load("fourfold-audit").to_dict() == written()


@pytest.mark.parametrize(
    ("verdict", "statuses"), [("pass", [0, 0, 0]), ("inconclusive", [0, 0, 1]), ("fail", [0, 1, 1])]
)
def test_the_gate(cli, verdict, statuses):
    table = decisions(40 if verdict == "inconclusive" else 8000)
    table.assign(approved=table["approved"] * ((table["sex"] == "male") | (verdict != "fail"))).to_csv(
        "loans.csv", index=False
    )
    gates = [[], ["--fail-on", "fail"], ["--fail-on", "inconclusive"]]
    assert [cli(*ON_FILE, "--only", "fairness.groups", *gate).status for gate in gates] == statuses
    assert written()["verdict"] == verdict
    assert [cli("report", "fourfold-audit", *gate).status for gate in gates] == statuses


@pytest.mark.check_error
def test_a_crashed_check_exits_with_3_and_keeps_the_rest(cli, monkeypatch):
    monkeypatch.setattr("fourfold.checks.fairness.groups.groupings", lambda *given: 1 / 0)
    ran = cli(*ON_FILE, "--fail-on", "inconclusive")
    assert ran.status == 3 and "ZeroDivisionError" in ran.err and "Traceback" not in ran.err
    assert every(written(), "accuracy") and written()["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["audit"], "no data"),
        (["audit", "nowhere.csv"], "nowhere.csv"),
        (["audit", "empty.csv"], "empty.csv"),
        ([*ON_FILE, "--protected", "gendr,cty"], 'column "gendr" (--protected) not found in loans.csv'),
        (["audit", "same.csv", "--label", "repaid"], "one class only"),
        ([*ON_FILE, "--protectd", "sex"], "--protected"),
        ([*ON_FILE, "--seed", "x"], "--seed cannot be"),
        ([*ON_FILE, "--reference", "male"], "COL=VALUE"),
        ([*ON_FILE, "--set", "epsilon=1"], "CHECK.OPTION"),
        ([*ON_FILE, "--out", "loans.csv/out"], "not a folder"),
        ([*ON_FILE, "--config", "loans.csv"], "not valid TOML"),
        (["report", "loans.csv"], "not JSON"),
        (["demo", "hart"], 'did you mean "heart"'),
    ],
)
def test_bad_input_gets_one_short_error(cli, arguments, message):
    Path("empty.csv").touch()
    decisions().assign(repaid=1).to_csv("same.csv", index=False)
    ran = cli(*arguments)
    assert ran.status == 2 and message in ran.err and "Traceback" not in ran.err
    assert not Path("fourfold-audit").exists()


def test_a_config_finds_its_files_beside_it_and_yields_to_flags(cli):
    Path("project").mkdir()
    Path("people.csv").rename("project/people.csv")
    Path("project/own_model.py").write_text("from planted import lender as predict")
    Path("project/audit.toml").write_text(
        'data = "people.csv"\nmodel = "python:own_model:predict"\nlabel = "repaid"\nout = "result"\n'
        'only = ["robustness.attack"]\nseed = 4\n[options.robustness.attack]\nrows = 20\nepsilon = 0.3'
    )
    assert (
        cli(
            "audit", "--config", "project/audit.toml", "--seed", 0, "--set", "robustness.attack.epsilon=0.02,0.2"
        ).status
        == 0
    )
    audit = written("project/result")
    options = check(audit, "robustness.attack")["options"]
    assert (audit["settings"]["seed"], options["rows"], options["epsilon"]) == (0, 20, [0.02, 0.2])


def test_a_saved_audit_is_drawn_again_without_its_data(cli):
    cli(*WITH_MODEL)
    Path("people.csv").unlink()
    assert cli("report", "fourfold-audit/audit.json", "--out", "again.html").status == 0
    assert Path("again.html").read_text() == Path("fourfold-audit/report.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"), [({"format": 99}, "upgrade"), ({"verdict": "fine"}, "damaged at verdict")]
)
def test_a_newer_or_damaged_record_is_refused(cli, change, message):
    cli(*ON_FILE, "--only", "performance")
    Path("other.json").write_text(json.dumps(written() | change))
    ran = cli("report", "other.json")
    assert ran.status == 2 and message in ran.err


def test_redaction_leaves_no_value_of_a_row(cli):
    table = people(200).assign(name=[f"Person{row}X" for row in range(200)])
    table.assign(income=table["income"] + 0.000777).to_csv("people.csv", index=False)

    def outputs(*options):
        assert cli(*WITH_MODEL, "--protected", "sex", *options).status == 0
        return "".join(path.read_text() for path in Path("fourfold-audit").iterdir()), written()

    (plain, whole), (text, redacted) = outputs(), outputs("--redact")
    secrets = [*table["name"], *(f"{income + 0.000777:.6f}" for income in table["income"])]
    assert any(secret in plain for secret in secrets) and not any(secret in text for secret in secrets)
    assert redacted["findings"] == whole["findings"]


@pytest.mark.parametrize("step", ["os.fsync", "pathlib.Path.replace"])
@pytest.mark.usefixtures("terminal_interrupts")
def test_ctrl_c_while_writing_leaves_one_whole_audit(cli, monkeypatch, step):
    cli(*ON_FILE, "--only", "performance", "--title", "Earlier")
    real = os.fsync if step == "os.fsync" else Path.replace

    def interrupted(*given):
        real(*given)
        if ".unfinished" not in str(given[0]):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(step, interrupted)
    assert cli(*ON_FILE, "--only", "performance", "--title", "Later").status == 130
    assert written()["title"] == ("Earlier" if step == "os.fsync" else "Later")
    assert f"<h1>{written()['title']}</h1>" in Path("fourfold-audit/report.html").read_text()
    left = sorted(path.name for path in Path("fourfold-audit").iterdir())
    assert left == [".unfinished", "audit.json", "findings.csv", "report.html"]


def test_checks_lists_needs_and_options(cli):
    ran = cli("checks", "privacy")
    assert "privacy.membership" in ran.out and "--train" in ran.out and "methods" in ran.out
    assert "robustness" not in ran.out


@pytest.mark.parametrize("arguments", [["--help"], ["audit", "--help"]])
def test_help_loads_no_heavy_library(arguments):
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fourfold", *arguments], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.stderr.splitlines()}
    assert ran.returncode == 0 and "typer" in loaded
    assert not loaded & {"numpy", "polars", "pandas", "sklearn", "scipy", "pyarrow", "vl_convert", "jinja2", "torch"}


def test_the_heart_demo_scores_all_four_pillars(cli):
    assert cli("demo", "heart", "--effort", "quick").status == 0
    assert None not in written("fourfold-demo")["scores"].values()


def test_as_on_windows_a_quoted_glob_is_one_argument(cli, monkeypatch):
    rows = decisions()
    rows[:100].to_csv("part-1.csv", index=False)
    rows[100:].to_csv("part-2.csv", index=False)
    monkeypatch.setenv("USD", "expanded")
    windows = SimpleNamespace(**vars(os) | {"name": "nt"})
    monkeypatch.setattr("typer.core.os", windows)
    ran = cli("audit", "part-*.csv", *ON_FILE[2:], "--only", "fairness.groups", "--title", "Loans in $USD")
    assert ran.status == 0, ran.err
    record = json.loads(Path("fourfold-audit/audit.json").read_text(encoding="utf-8"))
    assert (record["data"]["rows"], record["title"]) == (len(rows), "Loans in $USD")
