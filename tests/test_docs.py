"""What the manual shows must work."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from planted import ROOT, lender, one, people

import fourfold
from fourfold import check

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def snippet(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_check_has_a_page():
    assert {page.name.removesuffix(".md") for page in (ROOT / "docs/checks").iterdir()} == {c.id for c in check.variants()}


def test_the_example_check_needs_one_file_and_one_line(tmp_path, monkeypatch):
    (tmp_path / "doubt.py").write_text(snippet("docs/architecture.md", "python"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(check, "MODULES", [*check.MODULES, "doubt"])
    audit = fourfold.audit(
        people(), model=lender, only="robustness.doubt", options={"robustness.doubt": {"below": 0.7}}
    )
    assert one(audit, "unsure")["value"] == pytest.approx((abs(lender(people()) - 0.5) < 0.2).mean())
    assert "Unsure answers" in audit.save(tmp_path).read_text()


def test_the_example_config_is_valid(tmp_path):
    from fourfold.runner.config import settle
    from fourfold.runner.plan import plan

    (tmp_path / "audit.toml").write_text(snippet("docs/command-line.md", "toml"))
    steps = {step.check.id: step for step in plan(settle({}, tmp_path / "audit.toml"))}
    assert steps["robustness.attack"].options.immutable == ["age"]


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
