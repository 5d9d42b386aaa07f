"""A run replaces all of the earlier run's outputs and nothing of the user's, and has its folder to itself."""

import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from planted import decisions, lender, people

import fourfold
from fourfold.report.formats import FORMATS

ROLES = ["--label", "repaid", "--decision", "approved", "--protected", "sex", "--only", "fairness.groups"]
AUDIT = ["audit", "loans.csv", *ROLES]
THREE = ["audit.json", "findings.csv", "report.html"]
RELEASED = Path(__file__).parents[1] / "released/1/workspace/audits/b254e6a183bd3fa8714eb594"


@pytest.fixture(autouse=True)
def _loans(cli):
    decisions(200).to_csv("loans.csv", index=False)


def names(folder="out"):
    return sorted(path.name for path in Path(folder).iterdir())


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def audit(**options):
    return fourfold.audit(people(80), **{"model": lender, "label": "repaid", "only": "performance"} | options)


@pytest.mark.parametrize("data", ["findings.csv", "./findings.csv", "find*.csv", "link.csv"])
def test_an_input_is_never_overwritten(cli, data):
    Path("loans.csv").rename("findings.csv")
    Path("link.csv").symlink_to("findings.csv")
    before = contents()
    ran = cli("audit", data, *ROLES, "--out", ".")
    assert ran.status == 2 and "is an input" in ran.err and contents() == before
    assert cli("audit", data, *ROLES, "--out", "elsewhere").status == 0


def test_an_earlier_audit_s_findings_are_kept_when_they_are_the_input(cli):
    cli(*AUDIT, "--out", ".")
    before = contents()
    assert "is an input" in cli("audit", "findings.csv", "--decision", "verdict", "--out", ".").err
    assert "is an input" in cli(*AUDIT, "--train", "findings.csv", "--out", ".").err
    assert contents() == before


@pytest.mark.parametrize(
    ("name", "command"),
    [
        *((name, AUDIT) for name in THREE),
        ("junit.xml", ["report", "out", "--format", "junit"]),
        ("model-card.md", ["report", "out", "--format", "model-card"]),
        ("comparison.json", ["compare", "out", "out"]),
        ("replay.json", ["replay", "out", "--model", "python:planted:lender"]),
        ("mitigation.html", ["mitigate", "loans.csv"]),
    ],
)
def test_no_command_writes_over_a_file_of_the_user_s(cli, name, command):
    cli(*AUDIT, "--out", "out")
    Path(name).write_text("mine")
    before = contents()
    ran = cli(*command, "--out", ".")
    assert ran.status == 2 and "not an output of fourfold" in ran.err and contents() == before


def test_pairs_do_not_overwrite_a_table(cli):
    cli(*AUDIT, "--out", "out")
    assert "another --pairs" in cli("replay", "out", "--model", "python:planted:lender", "--pairs", "loans.csv").err


def test_the_library_spares_the_user_s_files_too():
    Path("findings.csv").write_text("mine")
    with pytest.raises(fourfold.InputError, match="not an output"):
        audit().save(".")
    assert Path("findings.csv").read_text() == "mine"


def test_a_second_audit_leaves_nothing_of_the_first(cli):
    cli(*AUDIT, "--out", "out")
    assert {cli("report", "out", "--format", name).status for name in FORMATS} == {0}
    assert cli("report", "out", "--audience", "summary").status == 0
    assert len(names()) == len(FORMATS) + 3
    assert cli(*AUDIT, "--out", "out", "--seed", 1).status == 0
    assert names() == THREE


def test_a_failed_run_leaves_no_earlier_result_and_all_of_the_user_s_files(cli):
    shutil.copytree(RELEASED, "out", ignore=shutil.ignore_patterns("state.json", "uploads"))
    cli("report", "out", "--format", "markdown")
    mine = {"junit.xml": '<testsuites><testsuite name="pytest"/>', "model-card.md": "# Ours", "notes.txt": "fourfold"}
    mine["baseline.json"] = Path("out/audit.json").read_text()
    for name, text in mine.items():
        Path("out", name).write_text(text)
    assert cli("audit", "nowhere.csv", *ROLES, "--out", "out").status == 2
    assert {path.name: content.decode() for path, content in contents("out").items()} == mine


def test_a_failed_comparison_leaves_no_earlier_one(cli):
    cli(*AUDIT, "--out", "out")
    assert cli("compare", "out", "out", "--out", "out").status == 0
    assert cli("compare", "out", "nowhere", "--out", "out").status == 2
    assert names() == THREE


def test_a_document_that_was_filled_in_is_renamed_and_never_lost(cli):
    for owner in ("first owner", "second owner"):
        cli(*AUDIT, "--out", "out")
        cli("report", "out", "--format", "model-card")
        card = Path("out/model-card.md")
        card.write_text(f"{card.read_text()}\n{owner}")
    cli(*AUDIT, "--out", "out")
    assert not card.exists()
    assert Path("out/model-card.md.stale").read_text().endswith("first owner")
    assert Path("out/model-card.md.stale1").read_text().endswith("second owner")


def test_saving_removes_the_earlier_audit_s_documents_and_keeps_its_own():
    first, second = audit(title="First"), audit(title="Second")
    first.report("junit", out="out")
    first.save("out")
    first.judge("lending").report("markdown", out="out")
    first.save("out")
    assert names() == sorted([*THREE, "junit.xml", "report.md"])
    second.report("markdown", out="out")
    second.save("out")
    assert names() == sorted([*THREE, "report.md"])


def test_ctrl_c_brings_the_earlier_audit_back():
    def interrupted(frame):
        assert not Path("out/audit.json").exists()
        raise KeyboardInterrupt

    audit(out="out").report("junit", out="out")
    before = contents("out")
    with pytest.raises(KeyboardInterrupt):
        audit(out="out", model=interrupted)
    assert contents("out") == before


def test_a_running_audit_keeps_its_folder_and_its_checkpoint():
    seen = []

    def second():
        before = contents("out/.unfinished")
        try:
            audit(out="out", seed=1)
        except fourfold.InputError as error:
            seen.append((str(error), contents("out/.unfinished") == before))

    def model(frame):
        if not seen and Path("out/.unfinished/about.json").exists():
            (thread := threading.Thread(target=second)).start()
            thread.join()
        return lender(frame)

    audit(out="out", model=model, only="robustness.corruption", effort="quick")
    assert seen == [("another run is writing into out; wait for it to end, or choose another --out", True)]
    assert names() == THREE


def test_a_killed_run_leaves_no_earlier_result_and_no_lock():
    audit(out="out")
    script = (
        "import os, pathlib; from fourfold.report.folder import *\n"
        "with replacing(pathlib.Path('out'), AUDIT_FILES): os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert not set(names()) & set(THREE)
    audit(out="out")
    assert names() == THREE
