"""What the manual shows must work."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from planted import ROOT

from fourfold import check

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def snippet(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_check_has_a_page():
    assert {page.name.removesuffix(".md") for page in (ROOT / "docs/checks").iterdir()} == {
        c.id for c in check.variants()
    }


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
