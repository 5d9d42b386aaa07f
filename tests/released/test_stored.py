"""What users stored with a release opens whole in every later one. Each numbered folder is one format's, for ever."""

import gzip
import json
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from decision_logs import log
from planted import lender, one
from serving import AUDITS, served

import fourfold
from fourfold.mitigated import load
from fourfold.policy.load import load_policy
from fourfold.record.audit import FORMAT
from fourfold.web.outputs import OUTPUTS

HERE = Path(__file__).parent
FOLDERS = sorted(HERE.glob("[0-9]*"))
RECORDS = sorted(HERE.glob("*/records/*"))


def short(path):
    return str(path.relative_to(HERE))


def holds(whole, part):
    """A later format may add to what was stored. Where it moves something, its migration's test must show that."""
    if isinstance(part, dict):
        return all(name in whole and holds(whole[name], own) for name, own in part.items() if name != "format")
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def opened(path, tmp_path):
    (tmp_path / "audit.json").write_bytes(stored := gzip.decompress(path.read_bytes()))
    return fourfold.load(tmp_path), json.loads(stored)


def test_every_format_has_its_folder():
    """The newest format gets its folder when it is released."""
    assert [folder.name for folder in FOLDERS] == [str(number) for number in range(1, len(FOLDERS) + 1)]
    assert len(FOLDERS) in (FORMAT - 1, FORMAT)
    assert len(RECORDS) >= 6 * len(FOLDERS)


@pytest.mark.parametrize("path", RECORDS, ids=short)
def test_a_record_opens_whole_and_can_be_judged_drawn_and_compared(path, tmp_path):
    audit, stored = opened(path, tmp_path)
    assert holds(audit.to_dict(), stored)
    assert audit.findings["value"].to_list() == [finding["value"] for finding in stored["findings"]]
    again = audit.judge("classic").to_dict()
    assert again["policy"]["name"] == "classic" and len(again["findings"]) == len(stored["findings"])
    assert stored["verdict"] in audit.report("markdown").lower()
    assert "<svg" in audit.report()
    assert not fourfold.compare(audit, audit).regressed


@pytest.mark.parametrize("folder", FOLDERS, ids=short)
def test_stored_counterexamples_replay(folder, tmp_path):
    audit, stored = opened(folder / "records" / "table.json.gz", tmp_path)
    count = sum(len(run["counterexamples"]) for run in stored["checks"])
    assert count and fourfold.replay(audit, lender).counts == {"holds": count, "mended": 0, "moved": 0}


@pytest.mark.parametrize("folder", FOLDERS, ids=short)
def test_a_config_and_its_policy_still_run(folder):
    audit = fourfold.audit(config=folder / "audit.toml")
    record = audit.to_dict()
    assert (record["title"], record["redacted"], record["settings"]["seed"]) == ("Loans", True, 7)
    assert one(audit, "selection_rate_ratio", {"sex": "female"})["reference"] == {"sex": "male"}
    assert one(audit, "balanced_accuracy", check="performance.overall")["band"] == [0.99, 1]
    assert (audit.verdict, audit.exit_code) == ("fail", 1)

    written = tomllib.loads((folder / "policy.toml").read_text())
    policy = load_policy(folder / "policy.toml").model_dump(mode="json")
    assert holds(policy["rules"][: len(written["rules"])], written.pop("rules"))
    assert any(holds(own, written["criteria"][0]) for own in policy["criteria"])
    assert set(written.pop("required")) <= set(policy["required"])
    assert holds(policy, {name: own for name, own in written.items() if name not in ("extends", "criteria")})


@pytest.mark.parametrize("path", sorted(HERE.glob("*/mitigated/*.skops")), ids=short)
def test_a_mitigated_model_decides_as_it_did(path):
    rows = pd.read_csv(path.with_name("decisions.csv"))
    assert rows[path.stem].nunique() == 2
    assert load(path).predict(rows[["income", "debt", "sex"]]).tolist() == rows[path.stem].tolist()


@pytest.mark.parametrize("folder", FOLDERS[1:], ids=short)
def test_a_monitor_goes_on_from_its_state(folder, tmp_path):
    state = shutil.copytree(folder / "monitor", tmp_path / "state")
    later = log([0.4] * 4, seed=1, start="2021-07")
    watched = fourfold.monitor(later, time="day", decision="approved", protected="sex", state=state)
    assert watched.verdict == "fail" and "2021-01" in json.dumps(watched.to_dict())


@pytest.mark.parametrize("folder", FOLDERS, ids=short)
def test_a_workspace_opens_with_every_audit(folder, tmp_path):
    workspace = shutil.copytree(folder / "workspace", tmp_path / "workspace")
    stored = {own["title"]: own for own in map(json.loads, map(Path.read_text, workspace.glob("audits/*/state.json")))}
    with served(workspace) as client:
        found = {title: client.get(f"{AUDITS}/{own['id']}").json() for title, own in stored.items()}
        assert holds(found["Done"], stored["Done"]) and holds(found["Failed"], stored["Failed"])
        assert all("interrupted" in found[title]["error"] for title in ("Running", "Queued"))
        assert all(title in client.get("/audits").text for title in stored)
        done = stored["Done"]["id"]
        record = json.loads((folder / "workspace" / "audits" / done / "audit.json").read_text())
        assert holds(client.get(f"{AUDITS}/{done}/audit.json").json(), record)
        assert client.get(f"/audits/{done}/fairness").status_code == 200
        assert all(client.get(f"{AUDITS}/{done}/{name}").status_code < 500 for name in OUTPUTS)
    assert [path.name for path in workspace.glob("audits/*/uploads/**/*.csv")] == ["loans.csv"]
