"""What a policy's stopping rule asks of a check's findings."""

import pytest
from scipy import stats

from fourfold.core.job import Result
from fourfold.policy.stopping import PolicyStoppingRule
from fourfold.policy.verdicts import decide
from fourfold.record.basis import Contrast, Estimate, Mean, Share, Undefined, at_look
from fourfold.record.policy import Rule

CHECK = "robustness.attack"


def rule(**fields):
    return Rule(check=CHECK, **{"metrics": ["retained"]} | fields)


def gate(low=0.8, **fields):
    return rule(band=(low, 1), gate=True, **fields)


def retained(hits, total, **about):
    return Result(CHECK).add("retained", Share(hits=hits, total=total), total, **about)


def unsettled(rules, *findings, gated=()):
    return PolicyStoppingRule("ours", rules, gated, margin=0.1).unsettled(findings)


def test_a_look_widens_every_leaf_of_a_basis_to_its_share_of_the_error_rate():
    mean = Estimate(estimate=0.3, below=0.1, above=0.1, dof=9)
    assert at_look(mean, 1 / 8).interval(0.05)[1:] == pytest.approx(stats.t.interval(1 - 0.05 / 8, 9, 0.3, 0.1))
    wilson = stats.binomtest(40, 40).proportion_ci(1 - 0.05 / 8, "wilson")
    assert at_look(Share(hits=40, total=40), 1 / 8).interval(0.05).low == pytest.approx(wilson.low)
    tree = Contrast(kind="difference", of=Mean(of=[Share(hits=30, total=90), mean]), against=Share(hits=9, total=70))
    assert at_look(tree, 1 / 8).interval(0.01) == pytest.approx(tree.interval(0.01 / 8))


@pytest.mark.parametrize(("hits", "is_settled"), [(100, True), (93, True), (85, False), (75, False), (50, True)])
def test_a_gate_is_settled_by_a_pass_or_by_a_failure(hits, is_settled):
    assert (not unsettled([gate()], retained(hits, 100))) == is_settled


def test_a_failure_must_be_clear_enough_to_survive_the_gates_of_other_checks():
    narrow = retained(71, 100)
    assert decide(narrow.basis, (0.8, 1), 0.05) == "fail" and decide(narrow.basis, (0.8, 1), 0.005) == "inconclusive"
    assert unsettled([gate()], narrow)


def test_only_the_open_findings_are_named():
    clear = retained(100, 100)
    small_group = retained(12, 12, group={"sex": "female"})
    undefined = Result(CHECK).add("retained", Undefined("none was sampled"), 0, group={"sex": "other"})
    assert unsettled([gate()], clear, small_group, undefined) == [small_group, undefined]
    assert not unsettled([gate(overall=True)], clear, small_group, undefined)


def test_a_score_wants_examples_until_it_is_tight_unless_an_earlier_rule_unscores_it():
    assert unsettled([rule(score=True)], retained(25, 50)) and not unsettled([rule(score=True)], retained(100, 200))
    assert not unsettled([rule(score=False), rule(score=True)], retained(25, 50))


def test_the_first_rule_decides_and_one_that_may_yield_hides_no_later_one():
    finding = retained(90, 100)
    assert not unsettled([gate(0.5), gate(0.9)], finding)
    assert unsettled([gate(0.5, unless="robustness.certify"), gate(0.9)], finding)
    assert unsettled([gate(0.9, unless="robustness.certify"), gate(0.5)], finding)


def test_what_is_only_measured_or_marked_at_the_end_keeps_the_check_going():
    finding = retained(100, 100)
    assert unsettled([gate(metrics=["reliance"])], finding, gated=["reliance"]) == [finding]
    assert unsettled([gate(0.99, where={"class": "spam"})], finding) == [finding]
