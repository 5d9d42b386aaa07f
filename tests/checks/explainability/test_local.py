"""The harness, driven by a masker that it has never met."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from planted import check, one

import fourfold
from fourfold.checks.explainability import local, metrics
from fourfold.checks.explainability.scoring import RANDOM, ExampleScores
from fourfold.checks.explainability.table import check as table_check
from fourfold.core.method import needs_gradients
from fourfold.record.evidence import View

COEFFICIENTS = np.array([4.0, -3, 2, 1, 0.5, 0])
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 6))).add_prefix("x")


class ZeroMasker(local.Masker):
    """Removes a column by setting it to 0, for seven rows at a time."""

    removal_metric = "faithfulness"
    shown_count = 2
    batch_size = 7

    def explainers(self):
        return [
            local.Explainer("reversed", "reversed weights", lambda rows: -rows.x * COEFFICIENTS),
            local.Explainer("true", "true weights", lambda rows: rows.x * COEFFICIENTS),
            local.Explainer("saliency", "Saliency", None, needs=[needs_gradients]),
        ]

    def load(self, examples):
        return examples

    def evaluate(self, rows, attributions):
        without = np.column_stack([self.job.engine.ask(rows.x * keep).scores for keep in 1 - np.eye(6)])
        every = {**attributions, RANDOM: self.rng.normal(size=rows.x.shape)}
        drops = rows.answers.scores - without
        return [ExampleScores("faithfulness", name, metrics.faithfulness(own, drops)) for name, own in every.items()]

    def draw(self, plan, best):
        self.result.evidence.append(View(title=f"{best} {len(plan.shown)}", style="table", metrics=["faithfulness"]))


class PickyMasker(ZeroMasker):
    unexplainable_reason = "no row will do"

    def can_explain(self, index):
        return index % 3 == 0


@pytest.fixture
def audit(monkeypatch):
    def audit(kind=ZeroMasker, methods=()):
        def run(job, options):
            return local.explain(kind(job, 40, methods, *job.rng.spawn(2)))

        monkeypatch.setattr(table_check, "CHECK", replace(table_check.CHECK, run=run))
        return fourfold.audit(
            TABLE, model=lambda rows: rows.to_numpy() @ COEFFICIENTS, task="regression", only=local.CHECK_ID
        ).to_dict()

    return audit


def test_a_new_input_kind_needs_only_a_masker(audit):
    found = audit()
    run = check(found, local.CHECK_ID)
    assert one(found, "faithfulness", method="true")["value"] == pytest.approx(1)
    assert one(found, "faithfulness", method="reversed")["value"] == pytest.approx(-1)
    best = one(found, "best_faithfulness_gain")
    assert (best["params"], best["n"], best["verdict"]) == ({"method": "true"}, 20, "pass")
    assert [(len(set(own["rows"])), len(own["values"])) for own in run["outcomes"]] == [(40, 40)] * 2
    assert run["evidence"][0]["title"] == "true 2" and "Saliency cannot run" in run["notes"][0]


def test_a_chosen_explainer_that_cannot_run_is_a_warning_or_skips_the_check(audit):
    assert any("Saliency cannot run" in warning for warning in audit(methods=["true", "saliency"])["warnings"])
    run = check(audit(methods=["saliency"]), local.CHECK_ID)
    assert run["status"] == "skipped" and run["reason"].rstrip(".").endswith("methods=reversed,true")


def test_examples_that_cannot_be_explained_are_passed_over(audit, monkeypatch):
    rows = check(audit(PickyMasker), local.CHECK_ID)["outcomes"][0]["rows"]
    assert sorted(rows) == list(range(1, 61, 3))
    monkeypatch.setattr(PickyMasker, "can_explain", lambda self, index: False)
    assert "no row will do" in check(audit(PickyMasker), local.CHECK_ID)["reason"]
