"""Gaps that the choice of reference, a column of ticks or an assumed reading could hide or turn round."""

import re

import numpy as np
import pandas as pd
import pytest
from planted import every, premise, values
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

import fourfold


def decided(**groups):
    """Each group is its number of rows and its share of them that is hired."""
    rows = [(name, int(row < size * share)) for name, (size, share) in groups.items() for row in range(size)]
    return pd.DataFrame(rows, columns=["group", "hired"])


def audit(rows, **options):
    return fourfold.audit(rows, **{"decision": "hired", "protected": "group", "only": "fairness.groups"} | options)


def test_a_reference_halfway_between_two_groups_hides_no_gap():
    rows = decided(middle=(9000, 0.8), low=(4000, 0.68), high=(5000, 0.92))
    found = audit(rows)
    assert found.verdict == "fail" and "low group is worse off" in found.summary and "high group" in found.summary
    assert audit(rows, reference={"group": "middle"}).verdict == "pass"
    assert audit(decided(middle=(9000, 0.8), low=(4000, 0.75), high=(5000, 0.85))).verdict == "pass"


@pytest.mark.parametrize("few", [(1, 1), (10, 0.6), (35, 0.53)])
def test_a_few_people_who_fare_best_hide_no_gap_between_large_groups(few):
    found = audit(decided(large=(2000, 0.5), low=(1000, 0.33), few=few), policy="hiring")
    assert found.verdict == "fail" and "low group is worse off" in found.summary


def test_one_person_who_is_hired_costs_a_fair_rule_no_pass():
    assert audit(decided(large=(2000, 0.5), other=(1000, 0.5), one=(1, 1)), policy="hiring").verdict == "pass"


def test_it_hides_no_gap_in_errors_either():
    rows = decided(middle=(9000, 0.8), low=(4000, 0.73), high=(5000, 0.87)).assign(able=1)
    rows = pd.concat([rows, decided(middle=(3000, 0.2), low=(2000, 0.2), high=(2000, 0.2)).assign(able=0)])
    [failed] = [
        finding for finding in every(audit(rows, label="able"), "tpr_difference") if finding["verdict"] == "fail"
    ]
    assert (failed["group"], failed["reference"]) == ({"group": "low"}, {"group": "high"})
    assert failed["value"] == pytest.approx(-0.14)


@pytest.mark.parametrize("policy", ["default", "hiring"])
@pytest.mark.parametrize("share, verdict", [(0.25, "fail"), (0.5, "pass")])
def test_blanks_beside_one_value_are_the_other_group(policy, share, verdict):
    rows = decided(Yes=(1000, share), blank=(4000, 0.5)).replace("blank", None)
    found = audit(rows, policy=policy)
    assert found.verdict == verdict and "not Yes" in found.summary


def test_one_group_beside_the_undisclosed_cannot_pass():
    rows = decided(Female=(1000, 0.25), Undisclosed=(4000, 0.5))
    assert audit(rows).verdict == "inconclusive"


def test_an_assumed_reading_says_that_it_decides_who_is_worse_off():
    found = audit(decided(a=(2000, 0.2), b=(1000, 0.8)).rename(columns={"hired": "y"}), decision="y")
    assert (found.verdict, premise(found, "favorable")["status"]) == ("fail", "immaterial")
    assert "--favorable 0" in found.summary and "--favorable 0" in found.report()


def test_subgroups_are_searched_among_known_groups_only():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"group": rng.choice(["a", "b", None], 9000), "site": rng.choice(list("xyz"), 9000)})
    rows["hired"] = rng.random(9000) < np.where(rows.group.isna() & (rows.site == "x"), 0.9, 0.4)
    assert audit(rows, only="fairness").verdict == "pass"


def test_where_misses_are_the_harm_the_missed_group_is_named_first():
    ill = decided(women=(3000, 0.8), men=(2000, 0.5)).assign(ill=1)
    well = decided(women=(6000, 0.4), men=(3000, 0.1)).assign(ill=0)
    rows = pd.concat([ill, well]).rename(columns={"hired": "flag"})
    found = audit(rows, decision="flag", label="ill", favorable=0, policy="clinical")
    assert "The men group is worse off" in found.summary


def test_dropping_a_protected_input_is_an_improvement():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"minority": rng.integers(2, size=1000), "skill": rng.normal(size=1000)})
    rows["wage"] = 20 + 3 * rows.skill - 0.6 * rows.minority + rng.normal(size=1000)
    models = [LinearRegression().fit(rows[inputs], rows.wage) for inputs in (["minority", "skill"], ["skill"])]
    options = {"label": "wage", "protected": "minority", "only": "performance,fairness.individual"}
    before, after = (fourfold.audit(rows, model=model, **options) for model in models)
    [compared] = fourfold.compare(before, after).to_dict()["comparisons"]
    assert not any(gap["blocks"] for gap in compared["gaps"])
    assert "discrimination_rate" in {each["metric"] for each in compared["changes"] if each["direction"] == "better"}
    [explained] = every(after, "r_squared")
    assert explained["value"] == pytest.approx(r2_score(rows.wage, models[1].predict(rows[["skill"]])))


def test_a_smaller_group_that_fares_worse_still_is_named_too():
    summary = audit(decided(white=(6800, 0.6), black=(2700, 0.33), hispanic=(2300, 0.26))).summary
    assert "black group is worse off" in summary and "For the hispanic group it is 26% (598 of 2,300)" in summary


def test_chance_is_not_called_a_gap():
    assert "worse off" not in audit(decided(a=(12, 0.33), b=(4, 0.25))).summary


def test_a_policy_that_judges_no_selection_still_states_its_gap():
    summary = audit(decided(men=(800, 0.55), women=(300, 0.26)), policy="clinical").summary
    assert "does not judge selection rates" in summary and "26% of the women group" in summary


def test_who_is_worse_off_is_said_to_rest_on_an_assumed_reading(cli):
    decided(a=(2000, 0.2), b=(1000, 0.8)).rename(columns={"hired": "y"}).to_csv("rows.csv", index=False)
    ran = cli("audit", "rows.csv", "--decision", "y", "--protected", "group")
    assert ran.status == 0 and "On that reading" in " ".join(ran.out.split())


def with_errors(wrongly_bad, wrongly_good):
    """Group a has these shares of errors, and group b a tenth of each. 1 is the bad outcome."""
    parts = []
    for group, (to_bad, to_good) in {"a": (wrongly_bad, wrongly_good), "b": (0.1, 0.1)}.items():
        size = 8000 if group == "a" else 9000
        place = np.arange(size) / size
        parts.append(pd.DataFrame({"group": group, "truth": 0, "decided": (place < to_bad) * 1}))
        parts.append(pd.DataFrame({"group": group, "truth": 1, "decided": (place >= to_good) * 1}))
    return pd.concat(parts)


@pytest.mark.parametrize(
    ("policy", "bad", "good", "errors", "verdict"),
    [
        ("punitive", "rearrested", "cleared", (0.18, 0.1), "fail"),
        ("punitive", "rearrested", "cleared", (0.1, 0.18), "pass"),
        ("assistive", "denied", "eligible", (0.18, 0.1), "fail"),
        ("assistive", "denied", "eligible", (0.1, 0.18), "pass"),
        ("clinical", "died", "survived", (0.1, 0.18), "fail"),
    ],
)
def test_a_policy_gates_the_error_that_harms_whichever_class_is_positive(policy, bad, good, errors, verdict):
    rows = with_errors(*errors)
    turned = rows.assign(truth=1 - rows["truth"], decided=1 - rows["decided"])
    for table, label in ((rows, bad), (turned, good)):
        found = audit(table.rename(columns={"truth": label}), label=label, decision="decided", policy=policy)
        assert found.verdict == verdict
        assert ("“group = a” is worse off" in found.summary) == (verdict == "fail")


def test_a_gap_in_amounts_is_stated_in_their_own_units():
    rows = pd.DataFrame({"group": ["f", "m", "m"] * 200, "wage": [500, 900, 1000, 600, 800, 900] * 100})
    summary = audit(rows, decision="wage", task="regression").summary
    assert "The mean of “wage” is 550 for the group “group = f”, against 900 for the group “group = m”" in summary


def test_a_small_group_that_clearly_trails_is_named_beside_the_pass():
    found = audit(decided(large=(9000, 0.9), other=(5000, 0.9), few=(200, 0.68)))
    assert found.verdict == "pass" and "few group may be worse off" in found.summary
    assert "worse off" not in audit(decided(large=(9000, 0.9), other=(5000, 0.9), few=(6, 0.6))).summary


def test_the_interval_of_r_squared_is_the_bootstraps_on_skewed_amounts():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=4000)
    rows = pd.DataFrame(
        {"pay": np.exp(0.4 * signal + 0.6 * rng.normal(size=4000)), "guess": np.exp(0.4 * signal + 0.18)}
    )
    [found] = every(fourfold.audit(rows, label="pay", decision="guess", task="regression"), "r_squared")
    resampled = [r2_score(*rows.to_numpy()[rng.integers(0, 4000, 4000)].T) for _ in range(500)]
    assert [found["low"], found["high"]] == pytest.approx(np.quantile(resampled, [0.025, 0.975]), abs=0.01)


@pytest.mark.parametrize("others", [0, 3000])
def test_indicator_columns_lead_with_the_minority_and_their_advice_is_right(others):
    rows = decided(black=(1000, 0.2), asian=(400, 0.9), white=(3000, 0.5), other=(others, 0.5))
    columns = ["black", "asian", "white"]
    indicators = pd.get_dummies(rows["group"], dtype=int)[columns].assign(hired=rows["hired"])
    found = audit(indicators, protected=columns)
    assert found.summary.index("“black = 1” is worse off") == found.summary.index("“")
    advised = re.search(r"--one-hot group=(\S+)", found.to_dict()["warnings"][0])[1]
    followed = audit(indicators, one_hot={"group": advised.split(",")})
    assert values(followed) == pytest.approx(values(audit(rows)))


def test_a_whole_group_that_fails_leads_before_any_subgroup_and_row_numbers_describe_none():
    rows = decided(large=(3000, 0.6), middle=(1500, 0.5), low=(500, 0.1)).sample(frac=1, random_state=0)
    rows = rows.assign(study_id=np.arange(len(rows)), site=np.arange(len(rows)) % 8)
    rows.loc[(rows["group"] == "large") & ((rows["site"] == 0) | (rows["study_id"] < 600)), "hired"] = 0
    found = audit(rows, only="fairness.groups,fairness.contexts")
    contexts = {finding["params"]["context"] for finding in every(found, "association")}
    assert "site = 0" in contexts and not any("study_id" in context for context in contexts)
    assert "fairness. The low group is worse off" in found.summary


def test_the_tile_takes_its_side_from_the_gated_measure():
    found = audit(with_errors(0.02, 0.25).rename(columns={"truth": "sick"}), label="sick", decision="decided")
    tile = found.judge("clinical").to_dict()["pillars"]["fairness"]["score_of"]
    assert "group = a, which fares worse than group = b" in tile
