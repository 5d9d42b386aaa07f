import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import normalized_mutual_info_score

from fourfold.checks.fairness.contexts.measures import Observations, correlation, nmi, permutation_p, rates
from fourfold.record.basis import Undefined, contrast, value_of
from fourfold.stats.two_rates import holm


def people(s, o, stratum=0, each=1.0):
    ones = np.ones(len(s))
    return Observations(np.asarray(s, float), np.asarray(o, float), (stratum * ones).astype(int), ones, each * ones)


@pytest.mark.parametrize(
    "table", [(3, 10, 12, 15), (0, 12, 5, 400), (40, 125, 80, 125), (5, 10, 5, 10), (0, 10, 0, 10)]
)
def test_the_permutation_test_is_the_hypergeometric_tail(table):
    hits, rows, other_hits, other_rows = table
    law, k = stats.hypergeom(rows + other_rows, hits + other_hits, rows), np.arange(rows + 1)
    mean = rows * (hits + other_hits) / (rows + other_rows)
    assert permutation_p(*table) == pytest.approx(law.pmf(k)[abs(k - mean) >= abs(hits - mean) - 1e-9].sum())


def test_large_tables_agree_with_fishers_test():
    exact = stats.fisher_exact([[5150, 4850], [5000, 5000]]).pvalue
    assert permutation_p(5150, 10_000, 5000, 10_000) == pytest.approx(exact, rel=0.01)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.8]) == [1, 1] and holm([]) == []


@pytest.mark.parametrize("seed", range(5))
def test_nmi_and_correlation_agree_with_peers(seed):
    rng = np.random.default_rng(seed)
    s = rng.integers(4, size=500)
    o = np.where(rng.random(500) < 0.3, s % 3, rng.integers(3, size=500))
    assert value_of(nmi(people(s, o))) == pytest.approx(normalized_mutual_info_score(s, o, average_method="min"))
    assert value_of(correlation(people(s, o))[0]) == pytest.approx(stats.pearsonr(s, o).statistic)


def test_a_weight_of_two_gives_the_value_of_a_repeated_row():
    rng = np.random.default_rng(0)
    s, o, stratum, each = rng.integers([[2], [2], [3], [2]], size=(4, 300)) + np.array([[0], [0], [0], [1]])
    weighted, repeated = people(s, o, stratum, each), people(*(np.repeat(own, each) for own in (s, o, stratum)))
    for measure in (nmi, lambda own: correlation(own)[0], lambda own: rates(own)[0], lambda own: rates(own)[1]):
        assert value_of(measure(weighted)) == pytest.approx(value_of(measure(repeated)))


def test_intervals_and_p_values_hold_given_strata_and_weights():
    """The stratum drives both s and o, which are otherwise unrelated."""
    rng, missed = np.random.default_rng(1), []
    for _ in range(600):
        stratum = rng.integers(4, size=300)
        s, o = rng.random((2, 300)) < 0.1 + 0.2 * stratum
        sample = people(s, o, stratum, rng.gamma(3, size=300))
        own, other, p = rates(sample)
        related, p_related = correlation(sample)
        spans = [basis.interval(0.05) for basis in (contrast("difference", own, other), related, nmi(sample))]
        missed.append([p <= 0.05, p_related <= 0.05, *(not low <= 0 <= high for _, low, high in spans)])
    assert (np.mean(missed, axis=0) < 0.07).all()


def test_a_small_group_with_a_wider_spread_is_no_correlation():
    rng, s = np.random.default_rng(2), np.arange(500) < 40
    alarms = [correlation(people(s, rng.normal(0, 1 + 3 * s)))[1] <= 0.05 for _ in range(500)]
    assert np.mean(alarms) < 0.08


def test_what_does_not_vary_or_never_meets_is_undefined():
    s = np.arange(40) % 2
    assert isinstance(nmi(people(s, s * 0)), Undefined)
    assert isinstance(correlation(people(s, s * 0 + 0.1))[0], Undefined)
    assert isinstance(rates(people(s, s, stratum=s))[0], Undefined)
