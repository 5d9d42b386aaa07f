"""Where few are selected, a subgroup's gap is gated by its ratio."""

import numpy as np
import pandas as pd
import pytest
from planted import every

import fourfold
from fourfold.data.dataset import Dataset
from fourfold.record.premise import Premise

ID = "fairness.contexts"


def applicants(families, seed=0):
    """`families` gives each one's applicants of either sex, and the shares of men and of women who are hired."""
    parts = [
        pd.DataFrame({"family": family, "sex": sex, "hired": (np.arange(size) < round(size * rate)).astype(int)})
        for family, (size, *rates) in families.items()
        for sex, rate in zip(("male", "female"), rates, strict=True)
    ]
    return pd.concat(parts).sample(frac=1, random_state=seed, ignore_index=True)


def audit(table, protected="sex", **more):
    settings = {"decision": "hired", "reference": {"sex": "male"}, "only": ["fairness.groups", ID], "policy": "hiring"}
    return fourfold.audit(table, protected=protected, **settings | more)


def ratios(done):
    return every(done, "association", check=ID, measure="ratio")


OTHERS = {"sales": (6000, 0.2, 0.2), "support": (6000, 0.25, 0.25)}
UNFAIR = {"engineering": (3000, 0.12, 0.04), **OTHERS}


@pytest.mark.parametrize("policy", ["default", "hiring"])
def test_a_job_family_that_hires_a_third_as_many_women_fails(policy):
    done = audit(applicants(UNFAIR), policy=policy)
    [found] = ratios(done)
    assert (done.verdict, found["verdict"], found["params"]["context"]) == ("fail", "fail", "family = engineering")
    assert found["low"] < 1 / 3 < found["high"]


@pytest.mark.parametrize("policy", ["clinical", "punitive", "assistive"])
def test_policies_that_do_not_gate_selection_rates(policy):
    assert [found["verdict"] for found in ratios(audit(applicants(UNFAIR), policy=policy))] == ["info"]


def test_a_gross_ratio_is_found_beneath_a_wider_difference_for_everyone():
    table = applicants({"engineering": (3000, 0.06, 0.015), "sales": (8000, 0.7, 0.63), "support": (8000, 0.8, 0.73)})
    failed = [found["params"]["context"] for found in ratios(audit(table)) if found["verdict"] == "fail"]
    assert failed == ["family = engineering"]


def test_a_confirmed_gross_ratio_on_few_rows_earns_no_pass():
    audits = [audit(applicants({"engineering": (700, 0.12, 0.04), **OTHERS}), seed=seed) for seed in range(8)]
    gross = [done for done in audits if any(found["high"] < 0.8 for found in ratios(done))]
    assert len(gross) >= 4 and "pass" not in {done.verdict for done in gross}


def test_a_reference_that_is_never_selected():
    [found] = ratios(audit(applicants({"engineering": (2000, 0, 0.06), **OTHERS})))
    assert (found["group"], found["value"], found["verdict"]) == ({"sex": "male"}, 0, "fail")


def test_fair_rules_pass():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        table = applicants(dict.fromkeys("abcdef", (1500, 0, 0)))
        table["hired"] = rng.random(len(table)) < table["family"].map(
            dict(zip("abcdef", 0.6 ** np.arange(1, 7), strict=True))
        )
        assert audit(table, seed=seed).verdict == "pass"


def test_an_assumed_favorable_outcome_is_read_both_ways(monkeypatch):
    build = Dataset.__init__

    def assuming(self, *arguments, **options):
        build(self, *arguments, **options)
        self.premises = [Premise(id="favorable", status="open", sentence="", settled_by="no_failure")]

    table = applicants({"engineering": (3000, 0.96, 0.88), **OTHERS})
    assert audit(table, favorable="1").verdict == "pass"
    monkeypatch.setattr(Dataset, "__init__", assuming)
    done = audit(table, only=ID)
    [found] = ratios(done)
    assert (found["verdict"], found["awaits"]) == ("inconclusive", ["favorable"])


def test_several_favorable_outcomes_count_together():
    table = applicants(UNFAIR)
    good = np.where(np.arange(len(table)) % 2, "Hired", "Offered")
    table["hired"] = np.where(table["hired"], good, "Rejected")
    done = audit(table, favorable=["Hired", "Offered"], only=[ID, "fairness.data"])
    [found] = ratios(done)
    assert (found["verdict"], found["params"]["output"]) == ("fail", "“Hired” or “Offered”")
    [gap] = [own for own in every(done, "mean_difference", {"sex": "female"}) if "class" not in own["params"]]
    assert gap["value"] == pytest.approx(240 / 15000)


def test_people_of_unknown_group_fail_no_subgroup_under_hiring():
    table = applicants(UNFAIR)
    no_sex = table.assign(sex=table["sex"].replace("female", "Prefer not to say"))
    assert audit(table, only=ID).verdict == "fail" != audit(no_sex, only=ID).verdict
    race = table["family"].map({"sales": "White", "support": "Black"})
    no_race = table.drop(columns="family").assign(race=race)
    assert audit(no_race, ["sex", "race"], only=ID).verdict != "fail"
