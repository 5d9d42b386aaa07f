import numpy as np
import pandas as pd
import pytest
from planted import check, every, lender, merit, one, people

import fourfold

ID = "fairness.verify"


def audit(table, model, protected="sex", options=None, **more):
    more = {"label": "repaid"} | more
    return fourfold.audit(table, model=model, protected=protected, only=ID, options={ID: options or {}}, **more)


def outcomes(audit, at=0):
    """By test, for one distribution."""
    tables = [shown for shown in check(audit, ID)["evidence"] if shown["kind"] == "table"]
    return {row[1]: row[2] for row in tables[at]["rows"]}


def sexist(frame):
    return (merit(frame) + 1.0 * (frame["sex"] == "male") > 0.5).astype(int)


def test_a_planted_fault_and_its_clean_twin():
    table = people(20_000)
    assert set(outcomes(audit(table, sexist)).values()) == {"Unfair"}
    clean = audit(table, lender)
    assert list(outcomes(clean).values()) == ["Fair"] * 3
    assert list(outcomes(clean, 1).values()) == ["Fair"] * 2
    assert one(clean, "discrimination_rate", distribution="data")["n"] == 226


def test_the_users_threshold_decides():
    done = audit(people(20_000), sexist, options={"threshold": 0.5, "gap": 0.6, "distributions": "data"})
    assert set(outcomes(done).values()) == {"Fair"}
    with pytest.raises(fourfold.InputError, match="margin"):
        audit(people(), sexist, options={"threshold": 0.02, "margin": 0.02})


def test_a_small_table_is_never_drawn_twice():
    done = audit(people(120), lender, options={"distributions": "data"})
    assert set(outcomes(done).values()) <= {"Undecided", "Not tested"}
    assert max(finding["n"] for finding in done.to_dict()["findings"]) == 120
    assert "bound is not met" in one(done, "reachability_difference")["note"]


def test_the_chain_matches_known_probabilities():
    """Debt is even over 0 to 199 in the domain, whatever the data holds."""

    def model(frame):
        return (frame["debt"] < frame["city"].map({"Oslo": 40, "Lima": 100, "Pune": 170})).astype(int)

    table = people(300).assign(debt=[0, 199] + [5] * 298)
    done = audit(table, model, "city", {"distributions": "uniform", "methods": "chain"})
    truth = {"Lima": 0.5, "Oslo": 0.2, "Pune": 0.85}
    [graph] = [shown for shown in check(done, ID)["evidence"] if shown["kind"] == "graph"]
    weights = {(*edge["start"], edge["end"][1]): edge["weight"] for edge in graph["edges"]}
    for place, (city, chance) in enumerate(truth.items()):
        assert graph["layers"][1][place] == city
        assert one(done, "reachability", {"city": city})["value"] == weights[1, place, 0]
        assert weights[1, place, 0] == pytest.approx(chance, abs=0.02)
        assert weights[0, 0, place] == pytest.approx(1 / 3, abs=0.02)
    gap = one(done, "reachability_difference")
    assert gap["low"] < 0.65 < gap["high"]
    assert "bound is met" in gap["note"]
    assert "spread evenly" in graph["caption"]


def test_a_proxy_shows_in_the_gaps_and_is_named():
    table = people(6000)
    table["height"] = np.random.default_rng(0).normal(np.where(table["sex"] == "male", 180, 165), 7)
    done = audit(table, lambda frame: (frame["height"] > 174).astype(int), features=["income", "debt", "height"])
    assert outcomes(done)["Demographic parity"] == "Unfair"
    assert outcomes(done)["Individual discrimination"] == "Not tested"
    assert set(outcomes(done, 1).values()) == {"Not tested"}
    assert min(every(done, "sensitivity"), key=lambda finding: finding["value"])["params"]["feature"] == "height"


def test_awkward_columns_get_a_result_or_a_reason():
    table = people(2000).assign(
        place=[f"p{row % 900}" for row in range(2000)], same="x", age=np.linspace(18, 80, 2000), empty=np.nan
    )
    table.loc[::9, ["age", "city"]] = None
    table.loc[:2, "sex"] = "other"
    done = audit(table, lender, ["place", "same", "age", "sex"], {"rows": 3000})
    assert check(done, ID)["status"] == "done"
    assert all(f["value"] is not None or f["note"] for f in done.to_dict()["findings"])
    data = {"distribution": "data"}
    assert "came out undecided" in one(done, "discrimination_rate", attribute="place", **data)["note"]
    assert one(done, "discrimination_rate", attribute="same", **data)["value"] is None
    assert "largest 2 of 3 groups" in one(done, "demographic_parity_difference", attribute="sex", **data)["note"]
    assert len([f for f in every(done, "reachability", distribution="uniform") if "age" in f["group"]]) == 4


def test_a_regressor_gets_the_individual_test():
    table = people().assign(repaid=lambda frame: frame["income"] + 0.5)
    done = audit(table, lambda frame: frame["income"] + 3 * (frame["sex"] == "male"))
    assert outcomes(done) == {"Individual discrimination": "Unfair"}


def test_the_neuron_that_carries_the_group_ranks_first():
    torch = pytest.importorskip("torch")
    net = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.ReLU(), torch.nn.Dropout(), torch.nn.Linear(3, 1))
    with torch.no_grad():
        net[0].weight[:], net[0].bias[:] = torch.eye(3), 0
        net[3].weight[:], net[3].bias[:] = torch.tensor([[0.1, -0.01, 1.0]]), -4.5
    table = people(1000).drop(columns="city").assign(sex=lambda frame: (frame["sex"] == "male").astype(int))
    done = audit(pd.concat([table, table[:50]]), net, options={"distributions": "data"})
    first, *others = [finding for finding in every(done, "sensitivity") if "neuron" in finding["params"]]
    assert first["params"]["neuron"] == "neuron 2 into layer 3"
    assert len(others) == 2
    assert all(other["high"] < first["low"] for other in others)
    assert net.training
    assert not any(layer._forward_pre_hooks for layer in net)
    assert "Neuron high" in done._repr_html_()
