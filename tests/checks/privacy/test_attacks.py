"""The attacks and their report on bare arrays, against closed forms."""

import numpy as np
import pytest
from scipy.stats import norm

from fourfold.checks.privacy import attacks, leakage
from fourfold.checks.privacy.attack_classifier import cross_fit, stratified_folds
from fourfold.core.job import Result


def reported(scores, member):
    result = Result("privacy.membership")
    attack = leakage.AttackScores("any", "attack", scores)
    leakage.record_attacks(result, [attack], member, np.zeros(len(member), int), np.random.default_rng(0))
    return {finding.metric: finding.value for finding in result.findings}


def test_the_report_of_normal_and_of_constant_scores():
    quantiles, member = norm.ppf((np.arange(50_000) + 0.5) / 50_000), np.arange(100_000) < 50_000
    found = reported(np.concatenate([quantiles + 1, quantiles]), member)
    assert found.pop("advantage") == pytest.approx(2 * norm.cdf(0.5) - 1, abs=0.015)
    assert found == pytest.approx({"auc": 0.7602, "tpr_at_1pct_fpr": 0.0924, "tpr_at_0.1pct_fpr": 0.0183}, abs=2e-4)
    constant = {"auc": 0.5, "tpr_at_1pct_fpr": 0, "tpr_at_0.1pct_fpr": 0, "advantage": 0}
    assert reported(np.zeros(100_000), member) == constant


@pytest.mark.parametrize("alpha", [0.01, 0.1])
def test_the_population_attack_accuses_the_stated_share_of_each_class(alpha):
    rng = np.random.default_rng(0)
    classes, member = rng.integers(2, size=20_000), rng.random(20_000) < 0.5
    accused = attacks.population(rng.normal(3 * classes + member), classes, member, rng) > 1 - alpha
    for own in (classes == 0, classes == 1):
        assert accused[own & ~member].mean() == pytest.approx(alpha, abs=3 * np.sqrt(alpha / 5000))
        assert accused[own & member].mean() == pytest.approx(norm.sf(norm.isf(alpha) - 1), abs=0.03)


def test_lira_on_known_normals():
    unit = np.array([-1, 1]) / np.sqrt(2)
    reference, inside = np.concatenate([2 + unit, unit])[:, None], np.array([[True], [True], [False], [False]])
    assert attacks.lira(np.array([2.0]), reference, inside) == pytest.approx([2])
    offline = attacks.lira(np.array([2.0]), reference, inside, offline=True)
    assert norm.cdf(offline) == pytest.approx([0.9772], abs=1e-4)


def test_lira_with_many_models_is_the_ratio_of_two_fitted_normals():
    rng = np.random.default_rng(0)
    seen, unseen = rng.normal(2, 0.5, 32), rng.normal(0, 2, 32)
    found = attacks.lira(np.ones(1), np.concatenate([seen, unseen])[:, None], (np.arange(64) < 32)[:, None])
    with_it, without = (norm.logpdf(1, side.mean(), side.std(ddof=1)) for side in (seen, unseen))
    assert found == pytest.approx([with_it - without])


def test_rmia_on_known_ratios():
    ratio = attacks.offline_ratio(np.array([0.9]), np.array([0.45]), a=1)
    assert ratio == pytest.approx([2])
    assert attacks.share_below(ratio, np.array([0.5, 1, 1.5, 3])) == pytest.approx([0.75])


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("models", [2, 8])
@pytest.mark.parametrize("method", [attacks.lira, attacks.rmia])
def test_references_see_through_records_that_are_simply_easy(method, models, offline):
    rng = np.random.default_rng(0)
    ease, member = rng.normal(-3, 3, 4000), rng.random(4000) < 0.5
    inside = np.array([side for half in rng.random((models // 2, 4000)) < 0.5 for side in (half, ~half)])
    target, reference = (rng.normal(ease + seen, 0.2) for seen in (member, inside))
    assert reported(method(target, reference, inside, offline), member)["auc"] > reported(target, member)["auc"] + 0.02
    assert reported(method(target, reference, inside, offline), rng.permutation(member))["auc"] < 0.53


def test_an_attacker_is_not_scored_on_the_noise_it_was_fitted_to():
    rng = np.random.default_rng(0)
    member = np.arange(1000) < 500
    scores = attacks.attack_model(rng.normal(size=(1000, 5)), np.zeros(1000, int), member, rng)
    assert reported(scores, member)["auc"] == pytest.approx(0.5, abs=0.06)


def test_the_learner_takes_gaps_infinities_and_identifiers():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 300)
    x = np.column_stack([np.arange(600), np.full(600, np.nan), rng.choice([np.inf, -np.inf, 0], 600)])
    categorical, fold = np.array([True, False, False, False]), stratified_folds(y, 3, rng)
    blind, told = (
        (cross_fit(np.column_stack([x, last]), y, fold, categorical).argmax(axis=1) == y).mean()
        for last in (np.ones(600), np.where(y, np.nan, 1))
    )
    assert blind < 0.57 and told == 1
