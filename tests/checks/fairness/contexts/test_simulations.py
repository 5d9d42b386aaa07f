import numpy as np
from contexts import PLANTED, discoveries, fair_audit
from planted import every


def test_the_micro_benchmark():
    found, false = np.sum([discoveries(1_000_000, 500, 0.3, seed) for seed in range(20)], axis=0)
    assert found >= 0.9 * 20 * PLANTED and false <= 1


def test_a_fair_rule_seldom_fails_or_has_a_context():
    audits = [fair_audit(2000, seed, ["fairness.groups", "fairness.contexts"]) for seed in range(40)]
    assert sum(audit.verdict == "fail" for audit in audits) <= 2
    assert sum(bool(every(audit, "association")) for audit in audits) <= 2
