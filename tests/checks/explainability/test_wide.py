"""Explanations of a wide table, whose searches are screened and asked in chunks."""

from collections import Counter

import numpy as np
import pandas as pd
from planted import check

import fourfold
from fourfold.checks.explainability.explainers.sampled_shapley import sample_shapley
from fourfold.models import chunks
from fourfold.models.outputs import Predictions


def test_shapley_values_of_a_linear_score_are_exact_in_chunks_of_any_size(monkeypatch):
    monkeypatch.setattr(chunks, "MAX_CELLS", 70)
    rng = np.random.default_rng(0)
    weights, row = rng.normal(size=(2, 10))
    background = rng.normal(size=(3, 10))
    search = sample_shapley(row, 0, background, rng)
    rows = next(search)
    try:
        while True:
            assert rows.size <= 70
            rows = search.send(Predictions(np.zeros(len(rows), int), (rows @ weights)[:, None], "value"))
    except StopIteration as ended:
        assert np.allclose(ended.value[0], weights * (row - background.mean(axis=0)))


def test_lime_and_the_nearby_row_find_the_two_features_that_matter_among_200():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 200))).add_prefix("x")
    options = {"explainability.local": {"rows": 8, "samples": 500, "methods": "lime", "features": 2}}

    def model(frame):
        return 1 / (1 + np.exp(-frame["x150"] - frame["x199"]))

    audit = fourfold.audit(table, model=model, only="explainability.local", options=options).to_dict()
    evidence = check(audit, "explainability.local")["evidence"]
    weights = Counter()
    for bar in (bar for item in evidence for bar in item.get("bars", [])):
        weights[bar["label"].split()[0]] += abs(bar["value"])
    weighted = {name for name, _ in weights.most_common(2)}
    changed = {
        field["name"] for item in evidence for field in item.get("fields", []) if field["before"] != field["after"]
    }
    assert weighted == {"x150", "x199"} and changed and changed <= weighted
