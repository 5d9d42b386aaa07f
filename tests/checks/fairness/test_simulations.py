from collections import Counter

import numpy as np
import polars as pl
import pytest

import fourfold

RULES = {"balanced": (0.5, 0.7, 0.3), "rare": (0.24, 0.62, 0.09)}
"""Prevalence, TPR and FPR, the same in every group. The rare one is a census forest's."""
MIXED = [3000, 1000, 300, 100, 30, 10]
ADULT = [13_946, 1561, 480, 159, 135]
ADULT_FEMALE = [0.315, 0.48, 0.36, 0.42, 0.34]
SCENES = {
    "fair, groups of 10 to 3,000": {"sizes": MIXED},
    "fair, 20 groups of 30": {"sizes": [30] * 20},
    "ratio 0.65 in a group of 2,000": {"sizes": [3000, 2000, *MIXED[2:]], "ratios": [1, 0.65, 1, 1, 1, 1]},
    "fair, three times those": {"sizes": [3 * size for size in ADULT], "female": ADULT_FEMALE},
}


def verdicts(runs, rule, sizes, ratios=None, female=None):
    """`ratios` thins each group's selections, and `female` adds a second protected column."""
    (prevalence, tpr, fpr), group = RULES[rule], np.repeat(np.arange(len(sizes)), sizes)
    found = Counter()
    for seed in range(runs):
        luck = np.random.default_rng([seed, len(group)]).random((4, len(group)))
        truth = luck[0] < prevalence
        selected = (luck[1] < np.where(truth, tpr, fpr)) & (luck[2] < np.array(ratios or [1] * len(sizes))[group])
        protected = {"group": group} | ({"female": luck[3] < np.array(female)[group]} if female else {})
        table = pl.DataFrame({"truth": truth, "selected": selected} | protected)
        audit = fourfold.audit(
            table, label="truth", decision="selected", protected=list(protected), only="fairness.groups"
        )
        found[audit.verdict] += 1
    return found


@pytest.mark.parametrize("rule", ["balanced", "rare"])
def test_a_fair_rule_seldom_fails(rule):
    assert verdicts(100, rule, **SCENES["fair, groups of 10 to 3,000"])["fail"] <= 5


def test_many_small_groups_neither_fail_nor_pass():
    found = verdicts(60, "balanced", **SCENES["fair, 20 groups of 30"])
    assert found["fail"] <= 3 and not found["pass"]


def test_a_planted_ratio_is_caught():
    assert verdicts(100, "balanced", **SCENES["ratio 0.65 in a group of 2,000"])["fail"] >= 90


def test_a_fair_rule_passes_at_three_times_adults_test_sizes():
    assert verdicts(100, "balanced", **SCENES["fair, three times those"])["pass"] >= 95
