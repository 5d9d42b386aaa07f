"""The scripts in examples/ that CI has the time for."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from planted import ROOT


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
