"""The plug-in, the workflow and the notebook in examples/."""

import json
import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from planted import ROOT, check, lender, one, people

import fourfold

PLUGIN = ROOT / "examples/plugin"
SOURCE = (PLUGIN / "fourfold_doubt.py").read_text()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays the plug-in out as pip would, in a folder of this test's own."""

    def lay_out(source=SOURCE):
        project, site = tomllib.loads((PLUGIN / "pyproject.toml").read_text())["project"], tmp_path / "site"
        (info := site / "fourfold_doubt-0.1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: 0.1\n")
        [(group, entries)] = project["entry-points"].items()
        (info / "entry_points.txt").write_text(f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in entries.items()))
        (site / "fourfold_doubt.py").write_text(source)
        monkeypatch.syspath_prepend(site)

    yield lay_out
    sys.modules.pop("fourfold_doubt", None)


def test_the_manual_shows_the_plugin_as_it_is():
    assert f"```python\n{SOURCE}```" in (ROOT / "docs/extending.md").read_text()


def test_a_plugin_reaches_the_command_line_the_policy_and_the_report(cli, install):
    install()
    assert "An answer is unsure below" in cli("checks", "robustness.doubt").out
    people().to_csv("people.csv", index=False)
    words = "people.csv --model python:planted:lender --only robustness.doubt --set robustness.doubt.below=0.7"
    ran = cli("audit", *words.split(), "--policy", PLUGIN / "policy.toml", "--fail-on", "fail", "--out", "out")
    assert ran.status == 1 and "The model is unsure of" in ran.out
    assert one(fourfold.load("out"), "unsure")["value"] == pytest.approx((abs(lender(people()) - 0.5) < 0.2).mean())
    assert "staff the review" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("from fourfold import", "from nowhere import", "No module named 'nowhere'"),
        ("CHECK = Check(", "CHECK = dict(", "not a fourfold.Check"),
        ("CHECK =", "OTHER =", "has no attribute"),
        ("robustness.doubt", "doubt", "not PILLAR.NAME"),
        ("robustness.doubt", "robustness.attack", "another check has the id"),
        ('"classes"', '"clases"', 'no need or modality "clases"'),
        ("float = 0.6", "float", "below"),
    ],
)
def test_a_broken_plugin_is_named(cli, install, old, new, message):
    install(SOURCE.replace(old, new))
    ran = cli("checks")
    assert ran.status == 2 and message in ran.err
    assert 'plug-in "doubt" (fourfold_doubt:CHECK)' in ran.err and "uninstall fourfold-doubt" in ran.err


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [("return result", "return None", "must return Result"), ('add("unsure"', 'add("sure"', 'not describe "sure"')],
)
@pytest.mark.check_error
def test_a_faulty_result_is_that_checks_error(install, tmp_path, old, new, reason):
    install(SOURCE.replace(old, new))
    audit = fourfold.audit(people(), model=lender, only="robustness.doubt", out=tmp_path / "out")
    assert audit.exit_code == 3 and reason in check(audit, "robustness.doubt")["reason"]


def test_the_workflows_commands_gate_a_model(cli):
    import skops.io
    from sklearn.linear_model import LogisticRegression

    Path("data").mkdir()
    for name, seed in (("train", 1), ("test", 2)):
        table = people(400, seed)
        table["income"] -= 20 * (table.sex == "female")
        table.to_csv(f"data/{name}.csv", index=False)
    skops.io.dump(LogisticRegression().fit(table[["income", "debt"]], table.repaid), "model.skops")
    text = (ROOT / "examples/gate.yml").read_text()
    gate, summarise = re.findall(r"fourfold (\w+ .*(?:\n +--.*)*)", text)
    assert cli(*shlex.split(gate), "--only", "fairness.groups").status == 1
    assert json.loads(Path("audit/audit.json").read_text())["redacted"]
    assert cli(*shlex.split(summarise)).status == 0 and "fail" in Path("audit/summary.md").read_text().lower()


def test_the_notebook_runs(tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("<iframe" in output.get("data", {}).get("text/html", "") for output in shown) == 2
    assert any(re.search("hiring: .*It fails on fairness", output.get("text", "")) for output in shown)
