"""Spoilt configs and --set options: each is refused, or gives an audit in which no check ends in error."""

import json
import sys
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
import tomli_w

from fourfold import api
from fourfold.cli import flags
from fourfold.core.registry import registry
from fourfold.core.settings import option_fields
from fourfold.record.storage import to_json
from fourfold.runner.config import resolve_settings
from fourfold.runner.modality import modality_of
from fourfold.runner.plan import plan
from fuzzing.damage import NUMBERS, WORDS, anything, refusal_allowed, spoil_bytes, spoil_tree

CONFIG = {
    "data": "people.csv",
    "label": "repaid",
    "score": "score",
    "threshold": [0.5],
    "protected": ["sex", "age"],
    "reference": {"sex": "f"},
    "bins": {"age": [30, 50]},
    "class-names": {"1": "repaid"},
    "seed": 1,
    "policy": "hiring",
    "options": {"fairness": {"groups": {"reference": "best"}}, "robustness.attack": {"epsilon": [0.05]}},
}
_PLAIN = [*WORDS, "sex", "age", "score", "repaid", "f", "1", "10%", "quartiles", "fairness", "regression", "quick"]
_HARMLESS = {
    *("label", "decision", "score", "threshold", "top", "positive", "favorable", "weight", "categorical", "protected"),
    *("reference", "bins", "one_hot", "features", "classes", "skip", "effort", "seed", "options", "policy", "fail_on"),
    *("title", "class_names", "redact"),
}
"""The settings that go on to an audit, which must never fetch, run, write or connect to what a spoilt config names."""
_SMALL = [number for number in NUMBERS if number < 4]
"""A budget of billions is a long run that was asked for, and no fault."""


def as_toml(tree):
    def kept(node):
        if isinstance(node, dict):
            return {key: kept(value) for key, value in node.items() if value is not None}
        return [kept(value) for value in node if value is not None] if isinstance(node, list) else node

    return tomli_w.dumps(kept(tree)).encode(errors="backslashreplace")


@cache
def _people():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"score": rng.random(80), "sex": rng.choice(["f", "m"], 80), "age": rng.integers(18, 80, 80)})
    return people.assign(repaid=(rng.random(80) < people["score"]).astype(int))


def _lender(frame):
    return np.clip(frame["score"].to_numpy() * 0.8 + frame["age"].to_numpy() / 400, 0, 1)


def finish(settings):
    record = api.run(settings)._record
    for run in record.checks:
        assert run.status != "error", f"{run.id} ended in error: {run.reason}"
    to_json(record).encode()


def configs(rng, folder):
    config = json.loads(json.dumps(CONFIG))
    match rng.randrange(4):
        case 0:
            data = spoil_bytes(rng, as_toml(config))
        case 1:
            data = as_toml(spoil_tree(rng, config))
        case _:
            data = as_toml(config | {rng.choice(list(option_fields())): anything(rng, words=_PLAIN)})
    (path := folder / "audit.toml").write_bytes(data)
    with refusal_allowed(), patch.object(sys, "path", list(sys.path)):
        settings = resolve_settings({}, path, flags.spell)
        kept = settings.model_dump(include=_HARMLESS) | {"data": _people(), "only": "fairness.groups"}
        finish(resolve_settings(kept, None))


def options(rng, folder):
    check = rng.choice([check for check in registry("table").values() if check.options.model_fields])
    name, field = rng.choice(list(check.options.model_fields.items()))
    numbers = NUMBERS if "float" in str(field.annotation) else _SMALL
    value = anything(rng, numbers, [word for word in _PLAIN if word.strip("9")])
    typed = value if isinstance(value, str) else as_toml({"x": [value]}).decode().partition("[")[2].strip()[:-1]
    text = f"{check.id}.{name}={typed.strip().rstrip(',')}"
    spoilt = rng.random() < 0.3
    text = spoil_bytes(rng, text.encode(errors="replace")).decode(errors="surrogateescape") if spoilt else text
    people = _people()
    given = {"data": people[:40], "train": people[40:], "model": _lender, "label": "repaid", "protected": "sex"}
    with refusal_allowed():
        settings = resolve_settings(
            given | {"only": check.id, "effort": "quick"} | flags.read({"options": [text]}), None
        )
        plan(settings, modality_of(settings)) if spoilt else finish(settings)
