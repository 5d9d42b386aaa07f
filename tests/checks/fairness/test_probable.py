"""Groups that are known only as probabilities, against worked values and planted gaps."""

import numpy as np
import pandas as pd
import pytest
from planted import one, premise

import fourfold
from fourfold.stats.proxy_rates import ProxyEstimator

BLACK = {"race": "Black"}
BY_PROBABILITY = {"group_probabilities": {"race": {"Black": "p_black", "White": "p_white"}}, "only": "fairness.groups"}


def applicants(rows=20_000, by_group=0.0, by_position=0.0, seed=0):
    """The probability of a group comes from a place and a name, and the group and the place may each cost approvals."""
    rng = np.random.default_rng(seed)
    tract = rng.integers(100, size=rows)
    mix = np.linspace(-2.5, 1, 100)[tract]
    p_black = 1 / (1 + np.exp(-mix - rng.normal(0, 2, rows)))
    is_black = rng.random(rows) < p_black
    chance = 0.7 - by_group * is_black - by_position * (tract >= 50)
    frame = pd.DataFrame({"tract": tract, "p_black": p_black, "p_white": 1 - p_black})
    frame["approved"] = (rng.random(rows) < chance).astype(int)
    share = np.average(chance, weights=p_black) - by_group * (1 - np.average(is_black, weights=p_black))
    rest = np.average(chance + by_group * is_black, weights=1 - p_black)
    return frame, share / rest


def test_the_estimators_give_the_worked_values():
    p = np.repeat([0.2, 0.8], 100)
    approved = np.concatenate([np.arange(100) < 64, np.arange(100) < 46]).astype(float)
    for places, ratio in ((None, 0.8212), (np.zeros(200, int), 0.5714)):
        own, other = ProxyEstimator(np.c_[p, 1 - p], np.ones(200), np.arange(200), places).means(approved).values
        assert own / other == pytest.approx(ratio, abs=1e-4)


def test_certain_groups_give_the_plain_rates():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"race": rng.choice(["Black", "White"], 2000, p=[0.3, 0.7])})
    frame = frame.assign(approved=rng.integers(2, size=2000), repaid=rng.integers(2, size=2000))
    roles = {"decision": "approved", "label": "repaid"}
    known = fourfold.audit(frame, protected="race", only="fairness.groups", **roles)
    certain = frame.assign(p_black=(frame.race == "Black") * 1.0, p_white=(frame.race == "White") * 1.0)
    estimated = fourfold.audit(certain.drop(columns="race"), **roles, **BY_PROBABILITY)
    for metric in ("selection_rate_ratio", "tpr_difference", "fpr_difference", "equal_opportunity_difference"):
        plain, found = one(known, metric, BLACK), one(estimated, metric, BLACK)
        assert found["value"] == pytest.approx(plain["value"])
        assert (found["low"], found["high"]) == pytest.approx((plain["low"], plain["high"]), abs=0.005)


def test_intervals_within_places_hold_the_truth():
    held = 0
    for seed in range(200):
        frame, truth = applicants(3000, by_group=0.15, by_position=0.15, seed=seed)
        probabilities = frame[["p_black", "p_white"]].to_numpy()
        estimator = ProxyEstimator(probabilities, np.ones(3000), np.arange(3000), frame.tract.to_numpy())
        means = estimator.means(frame.approved.to_numpy(float))
        contrast = np.array([1, -truth])
        held += abs(means.values @ contrast) <= 1.96 * np.sqrt(contrast @ means.covariance @ contrast)
    assert 0.92 <= held / 200 <= 0.99


def test_a_gap_that_weighting_hides_is_asked_about_and_then_fails():
    frame, truth = applicants(by_group=0.21)
    assert truth == pytest.approx(0.7, abs=0.01)
    unplaced = fourfold.audit(frame, decision="approved", **BY_PROBABILITY)
    assert (unplaced.verdict, premise(unplaced, "group_estimator")["status"]) == ("inconclusive", "open")
    assert "--place" in unplaced.summary
    placed = fourfold.audit(frame, decision="approved", place="tract", **BY_PROBABILITY)
    ratio = one(placed, "selection_rate_ratio", BLACK)
    assert placed.verdict == "fail" and ratio["low"] < truth < ratio["high"]


@pytest.mark.parametrize("policy", ["default", "hiring"])
@pytest.mark.parametrize("by_group, verdict", [(0, "pass"), (0.5, "fail")])
def test_where_the_estimators_agree_no_place_is_needed(policy, by_group, verdict):
    found = fourfold.audit(applicants(by_group=by_group)[0], decision="approved", policy=policy, **BY_PROBABILITY)
    assert (found.verdict, premise(found, "group_estimator")["status"]) == (verdict, "immaterial")


def test_following_the_question_gives_the_right_verdict(cli):
    frame, _ = applicants(by_group=0.21)
    frame.assign(p_black=frame.p_black * 100).drop(columns="p_white").to_csv("loans.csv", index=False)
    command = ["audit", "loans.csv", "--decision", "approved", "--protected", "p_black", "--fail-on", "fail"]
    assert "--group-probabilities" in cli(*command).out
    answered = cli(*command, "--group-probabilities", "race=Black:p_black", "--place", "tract")
    assert answered.status == 1 and "race = Black" in answered.out
    audit = fourfold.load("fourfold-audit")
    assert one(audit, "selection_rate_ratio", BLACK)["reference"] == {"race": "all others"}
    for name in ("html", "markdown", "ll144", "model-card"):
        assert "Black" in audit.report(name)


def test_a_price_gap_is_estimated_in_standard_deviations():
    frame, _ = applicants()
    rng = np.random.default_rng(1)
    frame["rate"] = rng.normal(5, 1, len(frame)) + 0.5 * (rng.random(len(frame)) < frame.p_black)
    found = fourfold.audit(frame, decision="rate", task="regression", place="tract", **BY_PROBABILITY)
    gap = one(found, "standardized_prediction_difference", BLACK)
    assert found.verdict == "fail" and gap["low"] < 0.5 / frame.rate.std() < gap["high"]


def test_blank_decisions_and_repeated_people_bar_a_pass_here_too():
    frame, _ = applicants()
    blanks = frame.assign(approved=frame.approved.where((frame.p_black < 0.6) | (frame.index % 2 == 0)))
    assert fourfold.audit(blanks, decision="approved", **BY_PROBABILITY).verdict == "inconclusive"
    few = frame.head(150).assign(customer_id=range(150))
    once, repeated = (
        one(fourfold.audit(rows, decision="approved", person="customer_id", **BY_PROBABILITY), "selection_rate", BLACK)
        for rows in (few, pd.concat([few] * 20))
    )
    assert repeated["low"] == pytest.approx(once["low"], abs=0.01)


def test_probabilities_that_only_follow_the_place_tell_nothing():
    frame, _ = applicants()
    frame["p_black"] = frame.groupby("tract").p_black.transform("mean")
    found = fourfold.audit(
        frame.assign(p_white=1 - frame.p_black), decision="approved", place="tract", **BY_PROBABILITY
    )
    assert found.verdict == "inconclusive" and "vary too little" in one(found, "selection_rate", BLACK)["note"]


@pytest.mark.parametrize(
    "options, said",
    [
        ({"group_probabilities": {"race": {"Black": "p_black", "Other": "p_black"}}}, "add up to"),
        ({"group_probabilities": {"race": "p_black"}}, "each group with its column"),
        ({"group_probabilities": {"race": "Black:p_blak"}}, "p_black"),
        ({"group_probabilities": {"race": "Black:p_black"}, "reference": {"race": "White"}}, "no group"),
        ({"place": "tract"}, "add --group-probabilities"),
    ],
)
def test_bad_input_is_refused_by_name(options, said):
    with pytest.raises(fourfold.InputError, match=said):
        fourfold.audit(applicants(500)[0], decision="approved", **options)
