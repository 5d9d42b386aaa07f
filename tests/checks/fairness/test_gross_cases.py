"""Gaps that a ratio over zero, a rare outcome or missing decisions could hide."""

import numpy as np
import pandas as pd
import pytest
from planted import every, one, premise

import fourfold


def table(**groups):
    """Each group is its numbers of hired, not hired and blank decisions."""
    rows = [
        (name, outcome)
        for name, counts in groups.items()
        for outcome, count in zip([1, 0, None], counts, strict=False)
        for _ in range(count)
    ]
    return pd.DataFrame(rows, columns=["group", "hired"])


def audit(rows, **options):
    return fourfold.audit(rows, **{"decision": "hired", "protected": "group", "only": "fairness.groups"} | options)


@pytest.mark.parametrize("policy", ["default", "hiring", "classic"])
@pytest.mark.parametrize("reference", [None, {"group": "big"}])
def test_a_reference_that_is_never_selected_fails(policy, reference):
    found = audit(table(big=(0, 600), small=(200, 200)), policy=policy, reference=reference, fail_on="fail")
    assert (found.verdict, found.exit_code) == ("fail", 1)
    ratio = one(found, "selection_rate_ratio", {"group": "big"})
    assert (ratio["value"], ratio["reference"]) == (0, {"group": "small"})


def test_a_stray_selection_beside_none_is_no_failure():
    assert audit(table(big=(0, 600), small=(1, 399))).verdict == "inconclusive"


def test_false_alarms_beside_none_fail_a_punitive_policy():
    rows = table(big=(0, 600), small=(120, 280)).assign(guilty=0)
    rows = pd.concat([rows, table(big=(300, 50), small=(200, 30)).assign(guilty=1)])
    found = audit(rows.rename(columns={"hired": "flag"}), decision="flag", label="guilty", policy="punitive")
    assert one(found, "fpr_ratio", {"group": "big"})["verdict"] == "fail"


@pytest.mark.parametrize("policy", ["default", "hiring"])
def test_missing_decisions_that_could_hide_a_gap_bar_a_pass(policy):
    rows = table(men=(1500, 1500), women=(750, 750, 1500))
    found = audit(rows, policy=policy)
    assert (found.verdict, premise(found, "missing_decisions")["status"]) == ("inconclusive", "open")
    assert "50% of group = women" in found.summary and "--blank-decision" in found.summary
    assert audit(rows, policy=policy, blank_decision="skip").verdict == "pass"


def test_a_few_missing_decisions_do_not_matter():
    found = audit(table(men=(1500, 1500, 20), women=(1000, 1000, 30)))
    assert (found.verdict, premise(found, "missing_decisions")["status"]) == ("pass", "immaterial")


def test_a_failure_stands_unless_uneven_gaps_could_explain_it():
    assert audit(table(men=(1500, 1500), women=(300, 700, 1000))).verdict == "inconclusive"
    assert audit(table(men=(1500, 1500), women=(200, 1700, 100))).verdict == "fail"
    assert audit(table(men=(600, 2400, 600), women=(200, 1800, 400))).verdict == "fail"


def test_missing_amounts_can_hide_a_gap_too():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"group": rng.choice(["a", "b"], 4000), "price": rng.normal(9, 2, 4000)})
    assert audit(rows, decision="price", task="regression").verdict == "pass"
    rows.loc[(rows.group == "b") & (rows.index % 2 == 0), "price"] = np.nan
    assert audit(rows, decision="price", task="regression").verdict == "inconclusive"


def test_several_favorable_outcomes_count_together():
    counts = {"men": {"Hired": 900, "Offered": 600, "No": 1500}, "women": {"Hired": 300, "Offered": 700, "No": 1000}}
    rows = pd.DataFrame(
        [(group, outcome) for group, own in counts.items() for outcome, count in own.items() for _ in range(count)],
        columns=["group", "hired"],
    )
    both = audit(rows, favorable=["Hired", "Offered"])
    assert [finding["value"] for finding in every(both, "selection_rate_ratio")] == [1]
    assert (both.verdict, audit(rows, favorable="Hired").verdict) == ("pass", "fail")


def risks(times, rows=20_000):
    """Stated risks near 1.6%, and true ones that are so many times as high in one group."""
    rng = np.random.default_rng(0)
    group = rng.choice(["a", "b"], rows, p=[0.7, 0.3])
    risk = rng.beta(1, 60, rows)
    ill = rng.random(rows) < risk * np.where(group == "b", times, 1)
    return pd.DataFrame({"group": group, "risk": risk, "ill": ill.astype(int)})


@pytest.mark.parametrize("policy", ["clinical", "lending"])
def test_a_rare_risk_that_is_three_times_too_low_fails(policy):
    options = {"decision": None, "score": "risk", "label": "ill", "threshold": 0.03, "favorable": 0, "policy": policy}
    wrong, right = (audit(risks(times), **options) for times in (3, 1))
    ratio = one(wrong, "observed_over_expected", {"group": "b"})
    own = risks(3).query("group == 'b'")
    assert (ratio["value"], ratio["verdict"]) == (pytest.approx(own.ill.sum() / own.risk.sum()), "fail")
    assert one(wrong, "calibration_gap", {"group": "b"})["verdict"] == "pass"
    assert not any(f["verdict"] == "fail" or f["holds_back"] for f in every(right, "observed_over_expected"))


@pytest.mark.parametrize(("selected", "verdict"), [(600, "pass"), (200, "fail")])
def test_those_of_no_known_group_may_fare_better_but_not_worse(selected, verdict):
    rows = table(men=(1200, 1800), women=(800, 1200), unknown=(selected, 1000 - selected)).replace("unknown", None)
    assert audit(rows).verdict == verdict
    assert audit(rows, policy="hiring").verdict == "pass"
