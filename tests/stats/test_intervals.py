import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom, norm
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from fourfold.record.basis import F1, Share, auc_basis, contrast, farthest_of
from fourfold.stats.intervals import difference, ratio, wilson
from fourfold.stats.roc import roc

counts = st.integers(1, 5000).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
quick = settings(max_examples=150, derandomize=True, deadline=None)


@quick
@given(counts, counts)
def test_rates_and_differences_equal_statsmodels(a, b):
    first, second = wilson(a[0] / a[1], a[1]), wilson(b[0] / b[1], b[1])
    assert first[1:] == pytest.approx(proportion_confint(*a, method="wilson"), abs=1e-9)
    assert difference(first, second)[1:] == pytest.approx(
        confint_proportions_2indep(*a, *b, method="newcomb"), abs=1e-9
    )


def test_the_published_compas_ratio():
    assert ratio(wilson(805 / 1795, 1795), wilson(349 / 1488, 1488)) == pytest.approx(
        (1.912093, 1.722170, 2.124938), abs=1e-6
    )


@quick
@given(counts, counts.filter(lambda count: count[0]))
def test_a_stricter_level_widens_an_interval_and_more_rows_narrow_it(a, b):
    shares = [Share(hits=hits, total=total) for hits, total in (a, b)]
    gaps = [contrast("difference", *shares), contrast("difference", *shares[::-1])]
    for basis in (contrast("ratio", *shares), gaps[0], F1(of=shares[0]), farthest_of(gaps, 0)):
        more, plain, joint = basis.interval(0.05, 9), basis.interval(0.05), basis.interval(0.001)
        limits = [joint.low, plain.low, more.low, plain.value, more.high, plain.high, joint.high]
        assert limits == pytest.approx(sorted(limits))


@pytest.mark.parametrize(("n", "p", "m", "q"), [(11, 0.1, 500, 0.2), (30, 0.5, 30, 0.5), (200, 0.03, 60, 0.4)])
def test_a_ratio_is_covered_in_small_groups(n, p, m, q):
    covered = sum(
        binom.pmf(hits, n, p) * chance
        for other, chance in enumerate(binom.pmf(range(m + 1), m, q))
        if other and chance > 1e-7
        for hits in range(min(n, 30) + 1)
        if (found := ratio(wilson(hits / n, n), wilson(other / m, m))).low <= p / q <= found.high
    )
    assert 0.92 <= covered <= 0.985


def test_auc_equals_scikit_learns_with_ties_and_weights():
    rng = np.random.default_rng(0)
    positive, weights = rng.random(500) < 0.3, rng.random(500)
    scores = (rng.normal(size=500) + positive).round()
    assert roc(scores, positive, weights).auc == pytest.approx(roc_auc_score(positive, scores, sample_weight=weights))


def test_two_normals_give_the_closed_form():
    positive = np.arange(400_000) % 2 == 0
    curve = roc(np.random.default_rng(0).normal(size=400_000) + positive, positive)
    assert (curve.auc, curve.tpr_at(0.01), curve.tpr_at(0.001)) == pytest.approx((0.7602, 0.0924, 0.0183), abs=0.003)


def test_tied_scores_are_never_split():
    curve = roc(np.zeros(2000), np.arange(2000) < 1000)
    assert (curve.auc, curve.tpr_at(0.01)) == (0.5, 0)


@pytest.mark.parametrize(("rows", "shift"), [(30, 0), (30, 2), (1000, 1)])
def test_auc_intervals_cover(rows, shift):
    rng, positive, covered = np.random.default_rng(1), np.arange(2 * rows) < rows, []
    for _ in range(600):
        curve = roc(rng.normal(size=2 * rows) + shift * positive, positive)
        _, low, high = auc_basis(curve.auc, rows, rows, curve.auc_size).interval(0.05)
        covered.append(low <= norm.cdf(shift / 2**0.5) <= high)
    assert 0.93 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("shift", [0, 1.5])
def test_tpr_intervals_cover(shift):
    rng, positive, covered = np.random.default_rng(2), np.arange(2000) < 1000, []
    for _ in range(600):
        curve = roc(rng.normal(size=2000) + shift * positive, positive)
        below, above = curve.tpr_errors(0.01)
        covered.append(-1.96 * below <= norm.sf(norm.isf(0.01) - shift) - curve.tpr_at(0.01) <= 1.96 * above)
    assert 0.93 <= np.mean(covered) <= 0.995


@pytest.mark.parametrize(("hits", "total"), [(1, 4), (1, 2), (2, 500), (0, 3), (9, 10)])
def test_a_joint_interval_of_few_hits_holds_the_exact_one(hits, total):
    _, low, high = Share(hits=hits, total=total).interval(0.005)
    exact = proportion_confint(hits, total, 0.005, "beta")
    assert low <= exact[0] + 1e-12 and high >= exact[1] - 1e-12


def test_a_ratio_over_a_rate_whose_lower_limit_all_but_vanishes():
    """A hit of tiny weight has such a limit."""
    none, slight = Share(hits=0, total=40), Share(hits=0.01, total=50)
    assert contrast("ratio", none, slight).interval(0.001) == (0, 0, float("inf"))
