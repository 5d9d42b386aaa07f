import numpy as np
import pytest
from scipy.stats import norm

from fourfold.stats.roc import roc


@pytest.mark.parametrize("rows", [150, 500])
def test_the_lower_limit_of_a_rate_at_few_false_alarms_is_seldom_too_high(rows):
    rng, positive, true = np.random.default_rng(0), np.arange(2 * rows) < rows, norm.sf(norm.isf(0.01) - 1)
    curves = [roc(rng.normal(size=2 * rows) + positive, positive) for _ in range(500)]
    assert np.mean([curve.tpr_at(0.01) - 1.96 * curve.tpr_errors(0.01)[0] > true for curve in curves]) < 0.04
