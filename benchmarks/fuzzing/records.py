"""Spoilt copies of real records and of the presets: whichever loads must serve every later use."""

import json
import tomllib
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd

import fourfold
from fourfold.policy.load import PRESETS, load_policy
from fourfold.record.storage import to_json
from fourfold.report import sheet
from fourfold.report.formats import FORMATS
from fuzzing.damage import refusal_allowed, spoil_bytes, spoil_tree
from fuzzing.written import as_toml

SAMPLES: list[Path] = []
"""Further records to spoil, such as those of the demos."""


@cache
def _records():
    rng = np.random.default_rng(0)
    past = pd.DataFrame(
        {"score": rng.random(300), "sex": rng.choice(["f", "m"], 300), "age": rng.integers(18, 80, 300)}
    )
    past = past.assign(repaid=rng.random(300) < past["score"], score=past["score"] - 0.2 * (past["sex"] == "f"))
    audit = fourfold.audit(past, label="repaid", score="score", threshold=0.5, protected="sex")
    return [audit.to_dict(), *(json.loads(path.read_bytes()) for path in SAMPLES)]


def _excerpt(rng):
    """One check of a real record, with a few of its findings and figures: a whole one takes seconds to draw."""
    record = rng.choice(_records())
    run = rng.choice([run for run in record["checks"] if run["status"] == "done"])
    bulk = Random(rng.getrandbits(16))

    def some(items, most):
        return [items[at] for at in sorted(bulk.sample(range(len(items)), min(most, len(items))))]

    own = [finding for finding in record["findings"] if finding["check"] == run["id"]]
    run = run | {"evidence": some(run["evidence"], 3), "counterexamples": run["counterexamples"][:1]}
    viewed = {metric for shown in run["evidence"] for metric in shown.get("metrics", [])}
    tiers = [0 if f["verdict"] != "info" else 1 if f["metric"] in viewed else 2 for f in own]
    findings = [f for tier in range(3) for f in some([f for f, at in zip(own, tiers, strict=True) if at == tier], 8)]
    run["metrics"] = {f["metric"]: run["metrics"][f["metric"]] for f in findings}
    others = some([other for other in record["checks"] if other["status"] != "done"], 1)
    return json.loads(json.dumps(record | {"checks": [run, *others], "findings": findings}))


def use(audit, folder, formats):
    """Draws it, and saves it so that it opens again as the same audit."""
    audit.findings, audit.exit_code, sheet.to_csv(audit._record).encode()
    (folder / "again.json").write_text(to_json(audit._record), "utf-8")
    try:
        again = fourfold.load(folder / "again.json")
    except fourfold.InputError as error:
        raise AssertionError(f"what was saved does not open: {error}") from None
    assert again.to_dict() == audit.to_dict(), "saving changed the record"
    for name in formats:
        with refusal_allowed():
            (audit.report(audience="summary") if name == "summary" else audit.report(name)).encode()


def _spoilt(rng, tree, parts, write, opens):
    """Opening is quick and drawing is slow, so changes pile up, each kept only if the whole still opens."""
    for _ in range(rng.choice([3, 12, 24])):
        trial = json.loads(json.dumps(tree))
        spoil_tree(rng, rng.choice([part for part in parts(trial) if part]))
        with refusal_allowed():
            opens(write(trial))
            tree = trial
    with refusal_allowed():
        opens(spoil_bytes(rng, write(tree)))
    return opens(write(tree))


def records(rng, folder):
    (whole := folder / "whole.json").write_text(json.dumps(record := _excerpt(rng)))

    def parts(record):
        evidence = [shown for run in record["checks"] for shown in run.get("evidence", [])]
        gated = [finding for finding in record["findings"] if finding.get("band")]
        return record, record["checks"], record["findings"], gated, *evidence

    def opens(data):
        (folder / "audit.json").write_bytes(data)
        return fourfold.load(folder)

    audit = _spoilt(rng, record, parts, lambda tree: json.dumps(tree).encode(), opens)
    with refusal_allowed():
        use(audit, folder, [*FORMATS, "summary"])
        use(audit.judge(rng.choice(list(PRESETS))), folder, [rng.choice(list(FORMATS))])
        compared = fourfold.compare(*rng.sample([whole, audit], 2))
        compared.changes, compared._repr_html_().encode(), json.dumps(compared.to_dict(), allow_nan=False)


def policies(rng, folder):
    (whole := folder / "whole.json").write_text(json.dumps(record := _excerpt(rng)))
    policy = tomllib.loads(PRESETS[rng.choice(list(PRESETS))].read_text())
    # Rules for the record's own check and metrics, or most changes would touch nothing.
    rules = [rule for rule in policy.get("rules", []) if rule["check"] == record["checks"][0]["id"]]
    for finding in rng.sample(record["findings"], min(len(record["findings"]), 2)):
        named = {"check": finding["check"], "metrics": [rng.choice([finding["metric"], "*"])]}
        rules.insert(0, named | {"band": [0, rng.choice([0.5, 1])], "gate": rng.random() < 0.7, "score": True})
    policy |= {"rules": rules[:4], "criteria": policy.get("criteria", [])[:1], "small_group": 0.02}
    policy |= {"weights": {"fairness": 2, "privacy": 1}, "scoring": rng.choice(["default", "verifai"])}
    policy.setdefault("extends", "default")
    path = folder / "policy.toml"

    def opens(data):
        path.write_bytes(data)
        return load_policy(path)

    with refusal_allowed():
        _spoilt(rng, policy, lambda tree: [tree, tree.get("rules")], as_toml, opens)
        use(fourfold.load(whole).judge(path), folder, ["html", rng.choice(list(FORMATS))])
        json.dumps(fourfold.compare(whole, whole, policy=path).to_dict(), allow_nan=False)
