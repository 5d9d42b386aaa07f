"""Samples with no spread, or with only a handful of examples."""

import pytest
from scipy.stats import binomtest

from fourfold.checks.robustness.sample import cautious_share
from fourfold.policy.verdicts import decide, rows_needed
from fourfold.record.basis import contrast, sample_mean, with_unseen_spread
from fourfold.record.finding import Finding


def test_equal_values_get_the_interval_of_a_rate():
    limit = binomtest(0, 25).proportion_ci(method="wilson").high
    assert with_unseen_spread(sample_mean(0, 0, 25, 0, 1)).interval(0.05) == pytest.approx((0, 0, limit))
    assert with_unseen_spread(sample_mean(1, 0, 25, 0, 1)).interval(0.05) == pytest.approx((1, 1 - limit, 1))
    varied = sample_mean(0.9, 0.01, 25, 0, 1)
    assert with_unseen_spread(varied) == varied


@pytest.mark.parametrize(("size", "verdict"), [(25, "fail"), (2, "inconclusive")])
def test_a_group_that_always_scores_zero_fails_once_it_is_large_enough(size, verdict):
    gap = contrast("ratio", with_unseen_spread(sample_mean(0, 0, size, 0, 1)), sample_mean(0.6, 0.01, 200, 0, 1))
    assert decide(gap, (0.8, 1.25), 0.05) == verdict


def test_a_handful_is_told_to_grow_only_as_far_as_it_must():
    finding = Finding(check="robustness.corruption", metric="retained", value=1, n=2, basis=cautious_share(2, 2))
    needed = rows_needed(finding, (0.8, 1), 0.05)
    assert decide(cautious_share(needed, needed), (0.8, 1), 0.05) == "pass" and needed < 20
