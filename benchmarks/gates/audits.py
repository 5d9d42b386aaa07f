"""Auditing each model at each cut-off, and keeping what the gates said."""

import json
import warnings
from pathlib import Path

from sklearn.metrics import r2_score, roc_auc_score

import fourfold

from .models import MODELS, Erratic
from .tables import CATEGORY, TABLES, split

CHECKS = ["performance.overall", "robustness.stability", "explainability.local"]
OPTIONS = {"explainability.local": {"methods": "lime", "draws": 8}, "robustness.certify": {"epsilon": 0.05}}
"""Shapley values and more draws would triple the time. The gates on the principal reasons use no explainer."""
PILLARS = ("robustness", "explainability")


def own_verdict(findings):
    """Return a pillar's verdict by its gates' intervals alone, whatever premises are open."""
    verdicts = set()
    for finding in findings:
        if finding["awaits"]:
            low, high = finding["band"]
            joint_low, joint_high = finding["joint"]
            inside = low <= finding["low"] and finding["high"] <= high
            outside = joint_high < low or joint_low > high
            verdicts.add("pass" if inside else "fail" if outside else "inconclusive")
        elif finding["verdict"] != "inconclusive" or finding["holds_back"]:
            verdicts.add(finding["verdict"])
    return next(verdict for verdict in ("fail", "inconclusive", "pass") if verdict in verdicts)


def summarize(record):
    """Return the verdicts of the two pillars, and the values behind them."""
    summary = {"values": {}}
    for pillar in PILLARS:
        gated = [f for f in record["findings"] if f["check"].startswith(pillar) and f["verdict"] != "info"]
        summary[pillar] = {
            "verdict": record["pillars"][pillar]["verdict"],
            "own": own_verdict(gated),
            "awaits": sorted({premise for finding in gated for premise in finding["awaits"]}),
        }
        summary["values"] |= {finding["metric"]: finding["value"] for finding in gated}
    for finding in record["findings"]:
        if finding["metric"] == "retained" and finding["params"]["epsilon"] == 0.05:
            summary["values"]["retained"] = finding["value"]
    return summary


def audit_model(table, kind, amounts):
    """Fit one model, and audit it at standard effort: a classifier at both cut-offs, and a regressor once."""
    train, test = split(table, amounts)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = MODELS[kind](train.drop(columns="outcome"), train.outcome, amounts)
    inputs = test.drop(columns="outcome")
    if isinstance(model, Erratic):
        scores = model(inputs)
    else:
        scores = model.predict(inputs) if amounts else model.predict_proba(inputs)[:, 1]
    if amounts:
        runs = {"amount": {"task": "regression", "only": CHECKS}}
    else:
        # The linear model's certificate is cheap, and shows how much the attacks' figure follows the cut-off.
        checks = [*CHECKS, "robustness.certify"] if kind == "linear" else CHECKS
        cut_offs = {"half": 0.5, "prevalence": float(train.outcome.mean())}
        runs = {name: {"threshold": cut_off, "only": checks} for name, cut_off in cut_offs.items()}
    common = {"label": "outcome", "categorical": list(inputs.select_dtypes(CATEGORY)), "options": OPTIONS, "seed": 0}
    return {
        "quality": (r2_score if amounts else roc_auc_score)(test.outcome, scores),
        "prevalence": None if amounts else float(train.outcome.mean()),
        "audits": {
            name: summarize(fourfold.audit(test, model=model, **common, **settings).to_dict())
            for name, settings in runs.items()
        },
    }


def results(tables, amounts, cache: Path):
    """Return the results by table and kind of model. Each is kept in `cache`, so that a stopped run can go on."""
    cache.mkdir(parents=True, exist_ok=True)
    by_table = {}
    for table in tables:
        if amounts and TABLES[table].amount is None:
            continue
        by_table[table] = {}
        for kind in MODELS:
            file = cache / f"{table}-{kind}-{'amounts' if amounts else 'classes'}.json"
            if not file.exists():
                file.write_text(json.dumps(audit_model(table, kind, amounts)))
            by_table[table][kind] = json.loads(file.read_text())
    return by_table
