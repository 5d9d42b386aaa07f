"""Keeps the findings of every demo and of some seeded audits, and tells what a refactoring has changed in them.

    python benchmarks/pin.py save [NAME ...]     before the change
    python benchmarks/pin.py check [NAME ...]    after it; the status is 1 if anything differs

The records go to .pinned/, which is not tracked, since their last digits depend on the libraries' releases.
"""

import argparse
import json
import math
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

import fourfold
from fourfold.demos import demo_options, demos

FOLDER = Path(__file__).parents[1] / ".pinned"
MAX_SHOWN = 10
INPUTS = ["income", "debt", "age"]


def applicants(rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": rng.normal(50, 15, rows).round(2),
            "debt": rng.integers(0, 200, rows),
            "age": rng.integers(18, 80, rows),
            "sex": rng.choice(["female", "male"], rows),
        }
    )
    merit = (table["income"] - 50) / 15 - (table["debt"] - 100) / 100 - 0.3 * (table["sex"] == "female")
    merit += rng.normal(0, 0.6, rows)
    return table.assign(repaid=(merit > 0).astype(int), limit=1000 + 300 * merit, grade=np.digitize(merit, [-1, 1]))


def fitted(estimator, label, as_function=False):
    columns = [*INPUTS, "sex", label]
    train = applicants(1500, 0)[columns]
    estimator.fit(train[INPUTS], train[label])
    model = (lambda frame: estimator.predict(frame[INPUTS])) if as_function else estimator
    return {"data": applicants(1500, 1)[columns], "train": train, "model": model, "label": label, "protected": "sex"}


def past_decisions():
    table = applicants(5000, 2)
    table["score"] = 1 / (1 + np.exp((50 - table["income"]) / 10))
    return {"data": table, "label": "repaid", "score": "score", "threshold": 0.5, "protected": "sex,age"}


AUDITS = {name: partial(demo_options, name) for name in demos()} | {
    "decisions": past_decisions,
    "linear": lambda: fitted(LogisticRegression(max_iter=500), "repaid"),
    "labels-only": lambda: fitted(LogisticRegression(max_iter=500), "repaid", as_function=True),
    "multiclass": lambda: fitted(LogisticRegression(max_iter=2000), "grade"),
    "regression": lambda: fitted(HistGradientBoostingRegressor(max_iter=30, random_state=0), "limit"),
}


def facts(record):
    """Return all that a refactoring must keep, each under a name that says what it is."""
    kept = {"verdict": record["verdict"]}
    kept |= {f"premise {premise['id']}": premise["status"] for premise in record["premises"]}
    for run in record["checks"]:
        kept[f"{run['id']} status"] = run["status"]
        kept[f"{run['id']} queries"] = run["queries"]
        kept[f"{run['id']} counterexamples"] = len(run["counterexamples"])
    for finding in record["findings"]:
        about = json.dumps([finding["group"], finding["reference"], finding["params"]], sort_keys=True)
        for part in ("value", "low", "high", "n", "verdict"):
            kept[f"{finding['check']} {finding['metric']} {about} {part}"] = finding[part]
    return kept


def differences(before, after):
    """Yield a line for each fact that is new, gone or different by more than rounding."""
    for name in before | after:
        old = before.get(name, "absent")
        new = after.get(name, "absent")
        are_floats = isinstance(old, float) and isinstance(new, float)
        if not (math.isclose(old, new, rel_tol=1e-6, abs_tol=1e-9) if are_floats else old == new):
            yield f"{name}: {old} became {new}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["save", "check"])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(AUDITS)}; by default, all")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(AUDITS):
        parser.error(f"there is no audit {', '.join(sorted(unknown))}")
    paths = {name: FOLDER / f"{name}.json" for name in arguments.names or AUDITS}
    if arguments.action == "check" and not all(path.exists() for path in paths.values()):
        parser.error("save the records first")
    FOLDER.mkdir(exist_ok=True)
    has_changed = False
    for name, path in paths.items():
        record = fourfold.audit(**AUDITS[name]() | {"effort": "quick", "seed": 0}).to_dict()
        if arguments.action == "save":
            path.write_text(json.dumps(record))
            print(f"{name}: saved {len(record['findings']):,} findings")
            continue
        lines = list(differences(facts(json.loads(path.read_text())), facts(record)))
        print(f"{name}: {len(lines):,} differences", *lines[:MAX_SHOWN], sep="\n  ")
        has_changed |= bool(lines)
    return int(has_changed)


if __name__ == "__main__":
    sys.exit(main())
