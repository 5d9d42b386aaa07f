"""The scripts in examples/ that CI has the time for."""

import json
import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from planted import ROOT

import fourfold


@pytest.mark.parametrize("name", ["heart", "adult"])
def test_an_example_audits_all_four_pillars(shared_data, tmp_path, name):
    script = [
        sys.executable,
        ROOT / "examples" / f"{name}.py",
        shared_data / "tabular" / name,
        tmp_path,
        "--effort",
        "quick",
    ]
    subprocess.run(script, check=True, capture_output=True)
    audit = json.loads(Path(tmp_path, "audit.json").read_text())
    assert None not in audit["scores"].values() and audit["pillars"]["privacy"]["verdict"] == "fail"


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("arrests", "classification"),
        ("diabetes", "regression"),
        ("topics", "multilabel"),
        ("shortlists", "ranking"),
        ("discs", "segmentation"),
        ("streets", "detection"),
        ("quiz", "qa"),
        ("help_desk", "chat"),
    ],
)
def test_each_task_has_an_example_that_needs_no_download(monkeypatch, tmp_path, capsys, name, task):
    checks = ["performance.overall", "fairness.groups"]
    monkeypatch.setattr(fourfold, "audit", partial(fourfold.audit, only=checks))
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    report = Path(capsys.readouterr().out.rpartition("Report: ")[2].strip())
    record = fourfold.load(report.parent).to_dict()
    assert report.is_file() and (record["outcome"]["task"], record["settings"]["effort"]) == (task, "quick")
    assert {finding["check"] for finding in record["findings"]} == set(checks)
    assert f"(examples/{name}.py)" in (ROOT / "README.md").read_text(encoding="utf-8")
