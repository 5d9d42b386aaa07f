"""Stores what users of this format would have: `python tests/released/store.py`, once, when a new format is released.

The config and the policy in each folder are written by hand. Nothing in a released folder is ever changed.
"""

import gzip
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from decision_logs import log
from planted import decisions, lender, people
from serving import store_workspace
from sklearn.linear_model import LogisticRegression

import fourfold
from fourfold.demos import demo_options
from fourfold.mitigated import load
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
        ("multilabel", "tickets", ATTACKED),
        ("chat", "assistant", {}),
        ("ranking", "shortlists", {}),
        ("survival", "readmission", ATTACKED),
        ("detection", "street", ATTACKED),
    ):
        yield modality, demo_options(demo) | {"options": options, "skip": ["privacy", "fairness.data"]}


def store_mitigated(folder):
    """Store a model of each class that a remedy can give, with rows and the decisions that it made of them."""
    train, test = (people(1500, seed) for seed in (0, 1))
    for table in (train, test):
        table["income"] -= 12 * (table["sex"] == "female")
        table["repaid"] = (table["income"] - table["debt"] / 10 > 35).astype(int)
    inputs = ["income", "debt"]
    model = LogisticRegression().fit(train[inputs], train["repaid"])
    options = {"label": "repaid", "protected": "sex", "only": "fairness.groups", "target": "selection_rate_ratio:sex"}
    rows = test[[*inputs, "sex"]].head(60)
    folder.mkdir()
    for method in ("thresholds", "repair"):
        with tempfile.TemporaryDirectory() as out:
            fourfold.mitigate(test, model=model, train=train, methods=method, out=out, **options)
            stored = shutil.copy(Path(out, "mitigated.skops"), folder / f"{method}.skops")
        rows = rows.assign(**{method: load(stored).predict(test.head(60))})
    rows.to_csv(folder / "decisions.csv", index=False)


def store_monitor(folder):
    """Store the state of a monitor that has seen six months."""
    fourfold.monitor(log([1] * 6, rows=300), time="day", decision="approved", protected="sex", state=folder)


if __name__ == "__main__":
    (FOLDER / "records").mkdir(parents=True)
    decisions(200).to_csv(FOLDER / "loans.csv", index=False)
    for name, options in audits():
        with tempfile.TemporaryDirectory() as out:
            fourfold.audit(**options | {"effort": "quick", "out": out})
            packed = gzip.compress(Path(out, "audit.json").read_bytes(), mtime=0)
        (FOLDER / "records" / f"{name}.json.gz").write_bytes(packed)
    store_mitigated(FOLDER / "mitigated")
    store_monitor(FOLDER / "monitor")
    store_workspace(FOLDER / "workspace")
    shutil.rmtree(FOLDER / "workspace" / "tmp")
    for name in ("workspace/lock", "workspace/form-secret", "monitor/.state.lock"):
        (FOLDER / name).unlink(missing_ok=True)
