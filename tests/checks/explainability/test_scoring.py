import numpy as np
import pytest

from fourfold.checks.explainability import metrics, scoring
from fourfold.core.job import Result


def best(scores, seed=0):
    result, rows = Result("explainability.local"), len(next(iter(scores.values())))
    by_method = [scoring.ExampleScores("faithfulness", method, values) for method, values in scores.items()]
    chance = scoring.ExampleScores("faithfulness", "random", np.zeros(rows))
    scoring.record_gains(result, by_method, chance, np.random.default_rng(seed), {name: name for name in scores})
    return next(f for f in result.findings if f.metric == "best_faithfulness_gain"), result.notes


def test_choosing_the_best_of_many_useless_explainers_does_not_flatter_it():
    rng = np.random.default_rng(0)
    found = [best({str(at): rng.uniform(-1, 1, 40) for at in range(10)}, seed)[0] for seed in range(100)]
    assert abs(np.mean([f.value for f in found])) < 0.04 and sum(f.low > 0 for f in found) <= 6


def test_the_better_explainer_is_named_and_a_lone_one_uses_every_row():
    good, poor = np.random.default_rng(0).normal([[0.6], [0.2]], 0.1, (2, 100))
    finding, [note] = best({"poor": poor, "good": good})
    assert (finding.params, finding.n) == ({"method": "good"}, 50) and "suits this model is good" in note
    assert best({"poor": poor})[0].n == 100
    assert best({"one": -poor, "two": -good})[1][0].startswith("No explainer")


def test_a_batch_that_shares_its_luck_counts_once():
    luck = np.array([0.1, 0.5, 0.6, 0.9])
    batched = scoring.mean(luck.repeat(50), clusters=np.arange(4).repeat(50))
    assert batched.interval(0.05) == pytest.approx(scoring.mean(luck).interval(0.05))


@pytest.mark.parametrize("rate", [0.002, 0.01, 0.03])
def test_an_interval_holds_where_few_examples_gain_anything(rate):
    samples = 0.8 * (np.random.default_rng(0).random((300, 200)) < rate)
    spans = [scoring.mean(values, (-2, 2)).interval(0.05) for values in samples]
    assert np.mean([span.low <= 0.8 * rate <= span.high for span in spans]) >= 0.93


def test_agreement_of_leading_features():
    weights = np.arange(12.0, 0, -1)
    assert [metrics.top_k_agreement(weights, other) for other in (weights, np.roll(weights, 1), -weights)] == [
        1,
        0.8,
        0,
    ]
    assert metrics.top_k_agreement(weights[:4], weights[:4][::-1]) == 0 and np.isnan(
        metrics.top_k_agreement(0 * weights, weights)
    )
