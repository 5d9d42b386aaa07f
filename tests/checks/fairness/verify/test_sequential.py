from collections import Counter

import numpy as np
import pytest
from scipy.stats import betabinom, binom

from fourfold.checks.fairness.verify.sequential import gap_test, limit, sprt

TYPICAL = {"threshold": 0.1, "margin": 0.02, "alpha": 0.01, "beta": 0.01}


@pytest.mark.parametrize(("hit", "outcome", "draws"), [(False, "fair", 104), (True, "unfair", 12)])
def test_walds_stopping_times(hit, outcome, draws):
    test = sprt(np.full(500, hit), **TYPICAL)
    assert (test.outcome, len(test.path)) == (outcome, draws)
    assert sprt(np.full(draws - 1, hit), **TYPICAL).outcome == "undecided"


@pytest.mark.parametrize(
    ("rate", "wrong", "risks"),
    [(0.08, "unfair", (0.01, 0.01)), (0.12, "fair", (0.01, 0.01)), (0.08, "unfair", (0.1, 0.001))],
)
def test_sprt_error_rates(rate, wrong, risks):
    rng, risk = np.random.default_rng(0), risks[wrong == "fair"]
    outcomes = Counter(sprt(rng.random(6000) < rate, 0.1, 0.02, *risks).outcome for _ in range(4000))
    assert outcomes["undecided"] < 4
    assert risk / 2 * 4000 < outcomes[wrong] <= binom.ppf(0.995, 4000, risk)


def test_a_limit_is_where_the_mixture_wins_by_one_over_alpha():
    for end in (0, 1):
        rate = limit(30, 100, 0.05, end)
        assert betabinom.pmf(30, 100, 0.5, 0.5) / binom.pmf(30, 100, rate) == pytest.approx(20)
    assert (limit(0, 0, 0.05, 0), limit(0, 0, 0.05, 1), limit(0, 9, 0.05, 0), limit(9, 9, 0.05, 1)) == (0, 1, 0, 1)


def outcomes(rates, runs, draws=5000):
    rng, found = np.random.default_rng(1), Counter()
    for _ in range(runs):
        groups = rng.integers(len(rates), size=draws)
        found[gap_test(groups, rng.random(draws) < np.array(rates)[groups], len(rates), 0.1, 0.05, 0.05).outcome] += 1
    return found


def test_a_gap_on_the_threshold_is_seldom_decided_however_often_it_is_looked_at():
    for rates in ([0.45, 0.55], [0.02, 0.02, 0.12, 0.12]):
        found = outcomes(rates, 150)
        assert max(found["fair"], found["unfair"]) <= 0.05 * 150


def test_clear_gaps_are_decided_rightly():
    assert outcomes([0.3, 0.3], 30, 20_000) == {"fair": 30}
    assert outcomes([0.3, 0.55, 0.4], 30) == {"unfair": 30}


def test_a_group_that_is_never_drawn_is_not_fair():
    assert gap_test(np.zeros(5000, int), np.ones(5000, bool), 2, 0.1, 0.05, 0.05).outcome == "undecided"
