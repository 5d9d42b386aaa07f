from planted import check, lender, measured, people

import fourfold


def test_a_cluster_takes_the_same_looks(cluster):
    attack = {"methods": "hill_climb", "rounds": 2, "epsilon": 2.2, "scale": {"income": 1.5, "debt": 4}}
    options = {"label": "repaid", "only": ["robustness.attack", "explainability.local"]}
    here, there = (
        fourfold.audit(people(1500), model=lender, **options, options={"robustness.attack": attack}, **where)
        for where in ({}, {"scheduler": cluster.address})
    )
    assert len(check(there, "robustness.attack")["sampling"][0]["sizes"]) > 1
    assert check(there, "explainability.local")["sampling"][0]["stopped"] == "settled"
    assert measured(there) == measured(here)
