"""Odd but readable tables, through a whole audit of past decisions."""

import csv
from random import Random

import fourfold
from fuzzing.damage import WORDS, refusal_allowed
from fuzzing.files import NAMES
from fuzzing.records import use

_TEXTS = [word for word in WORDS if word.strip() and len(word) < 100 and not "\ud800" <= word <= "\udfff"]
_AMOUNTS = [
    lambda rng: rng.random(),
    lambda rng: rng.gauss(0, 1),
    lambda rng: rng.randrange(100),
    lambda rng: 0.5,
    lambda rng: 0,
    lambda rng: rng.random() * 1e-300,
    lambda rng: rng.uniform(-1, 1) * 1.7e308,
    lambda rng: 1e15 + rng.randrange(3) / 8,
    lambda rng: rng.choice([2**63 - 1, -(2**63), 2**53 + 1]),
    lambda rng: rng.choice([1e30, 1e200, "inf", "-inf"]) if rng.random() < 0.1 else rng.random(),
]
_ANSWERS = [
    lambda rng: rng.randrange(2),
    lambda rng: rng.randrange(2),
    lambda rng: int(rng.random() < 0.03),
    lambda rng: 1,
]
_GROUPS = [
    lambda rng: rng.choice("ab"),
    lambda rng: rng.choice("aaaaaaaaaaaaaaaaaabc"),
    lambda rng: "a",
    lambda rng: rng.random() < 0.5,
    lambda rng: rng.choice(_TEXTS[: rng.randrange(1, len(_TEXTS))]),
    lambda rng: rng.choice(["(missing)", "everyone", "a", "A"]),
]


def audits(rng, folder):
    regression = rng.random() < 0.25
    makers = {
        "label": rng.choice(_AMOUNTS if regression else _ANSWERS),
        "decision": rng.choice(_AMOUNTS if regression else _ANSWERS),
        "score": rng.choice(_AMOUNTS),
        "weight": rng.choice(_AMOUNTS),
        "group": rng.choice(_GROUPS),
        "second": rng.choice(_GROUPS + _AMOUNTS),
        "other": rng.choice(_GROUPS + _AMOUNTS),
    }
    names = dict(zip(makers, rng.sample([*NAMES, *makers, "count", "n", "row", "literal"], len(makers)), strict=True))
    gaps = {role: rng.choice([0] * 9 + [0.1, 0.9, 1]) for role in makers}
    height, bulk = rng.choice([1, 2, 5, 30, 30, 120]), Random(rng.getrandbits(16))
    with (folder / "table.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [["" if bulk.random() < gaps[role] else makers[role](bulk) for role in makers] for _ in range(height)]
        csv.writer(file).writerows([names.values(), *rows])
    options = {"protected": [names["group"], names["second"]][: rng.choice([0, 1, 1, 1, 2])]}
    options |= {role: names[role] for role, chance in (("label", 0.8), ("weight", 0.25)) if rng.random() < chance}
    if regression:
        options |= {"decision": names["decision"], "task": "regression"}
    else:
        cut = rng.choice([{"threshold": 0.5}, {"top": "10%"}, {"top": 3}])
        options |= rng.choice([{"decision": names["decision"]}, {"score": names["score"]} | cut])
    with refusal_allowed():
        audit = fourfold.audit(folder / "table.csv", effort="quick", **options)
        for run in audit._record.checks:
            assert run.status != "error", f"{run.id} ended in error: {run.reason}"
        use(audit, folder, ["html", "markdown"])
