"""Stores what users of this format would have: `python tests/released/store.py`, once, when a new format is released.

The config and the policy in each folder are written by hand. Nothing in a released folder is ever changed.
"""

import gzip
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from planted import decisions, lender, people
from serving import store_workspace

import fourfold
from fourfold.demos import demo_options
from fourfold.record.audit import FORMAT

FOLDER = Path(__file__).with_name(str(FORMAT))
FEW = {"robustness.corruption": {"rows": 8}}
ATTACKED = FEW | {"robustness.attack": {"rows": 8}, "explainability.local": {"rows": 4}}


def audits():
    roles = {"label": "repaid", "protected": "sex"}
    yield "decisions", roles | {"data": decisions(200), "score": "score", "threshold": 0.5, "redact": True}
    yield "table", roles | {"data": people(120), "train": people(120, seed=1), "model": lender}
    for modality, demo, options in (
        ("image", "digits", ATTACKED),
        ("text", "reviews", ATTACKED),
        ("segmentation", "segmentation", FEW),
        ("qa", "questions", FEW),
    ):
        yield modality, demo_options(demo) | {"options": options, "skip": ["privacy", "fairness.data"]}


if __name__ == "__main__":
    (FOLDER / "records").mkdir(parents=True)
    decisions(200).to_csv(FOLDER / "loans.csv", index=False)
    for name, options in audits():
        with tempfile.TemporaryDirectory() as out:
            fourfold.audit(**options, effort="quick", out=out)
            packed = gzip.compress(Path(out, "audit.json").read_bytes(), mtime=0)
        (FOLDER / "records" / f"{name}.json.gz").write_bytes(packed)
    store_workspace(FOLDER / "workspace")
    shutil.rmtree(FOLDER / "workspace" / "tmp")
    (FOLDER / "workspace" / "lock").unlink(missing_ok=True)
