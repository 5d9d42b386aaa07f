import pytest
from verdicts import SCENES, verdicts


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
