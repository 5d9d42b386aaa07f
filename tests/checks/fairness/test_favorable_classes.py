"""Several favorable classes count together in the checks that follow single people."""

import numpy as np
import pytest
from planted import check, every, merit, one, people

import fourfold

FEMALE = {"sex": "female"}


def outcome(frame):
    score = merit(frame) + 0.5 * (np.asarray(frame["sex"]) == "male")
    return np.array(["Rejected", "Held", "Offered", "Hired"])[np.digitize(score, [-1, 0, 1])]


def test_flips_shifts_and_gaps_are_of_either_favorable_class():
    table = people(1000).drop(columns="repaid")
    options = {"fairness.individual": {"methods": "flip"}, "fairness.verify": {"distributions": "data"}}
    only = [*options, "fairness.flips"]
    done = fourfold.audit(table, model=outcome, protected="sex", favorable="Offered,Hired", only=only, options=options)
    assert {check(done, name)["status"] for name in only} == {"done"}

    female = table["sex"] == "female"
    denied = ((merit(table) >= -0.5) & (merit(table) < 0))[female].mean()
    assert one(done, "denied_rate", FEMALE)["value"] == pytest.approx(denied)
    assert one(done, "paired_shift", FEMALE)["value"] == pytest.approx(-denied)

    good = np.isin(outcome(table), ["Offered", "Hired"])
    assert one(done, "reachability", FEMALE)["value"] == pytest.approx(good[female].mean())
    [net] = every(done, "net_flip_rate", FEMALE)
    assert net["value"] == pytest.approx(good[female].mean() - good[~female].mean(), abs=0.01)
