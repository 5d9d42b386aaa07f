import numpy as np
import pandas as pd
import pytest
from planted import check, every, lender, merit, one, people

import fourfold
from fourfold.checks.explainability import repair

ID = "explainability.influence"


def audit(table, model, options=None, **settings):
    found = fourfold.audit(table, model=model, only=ID, options={ID: options or {}}, **settings).to_dict()
    assert check(found, ID)["status"] == "done", check(found, ID)["reason"]
    return found


def influence(found, method, feature):
    return one(found, "influence", method=method, feature=feature)


def repaired(column, groups, seed=0):
    return repair.repair_numbers(column, repair.ranking(column, np.random.default_rng(seed)), groups, len(column))


def test_groups_are_repaired_to_their_median_and_by_degrees():
    x = np.array([1.0, 2, 3, 11, 12, 13, 21, 22, 23])
    full = repaired(x, np.repeat([0, 1, 2], 3))
    assert full.tolist() == [11, 12, 13] * 3
    at = [repair.partial_repair(x, full, level, True, True, np.full(9, 0.5)).tolist() for level in (0, 0.5, 1)]
    assert at == [x.tolist(), [6, 7, 8, 11, 12, 13, 16, 17, 18], full.tolist()]


def test_a_flag_and_missing_values_are_made_alike_too():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], [600, 400])
    flag = (rng.random(1000) < np.where(groups, 0.9, 0.2)).astype(float)
    for column, share in ((flag, np.asarray), (np.where(flag, np.nan, rng.random(1000)), np.isnan)):
        full = repaired(column, groups)
        assert np.array_equal(full[:600], column[:600], equal_nan=True)
        assert share(full[600:]).mean() == pytest.approx(flag[:600].mean(), abs=0.005)


@pytest.mark.parametrize("seed", range(4))
def test_categories_are_made_alike_with_the_fewest_changes(seed):
    rng, groups = np.random.default_rng(seed), np.repeat([0, 1, 2], 20_000)
    column = np.concatenate([rng.choice(5, 20_000, p=rng.dirichlet(np.ones(5))) for _ in range(3)]).astype(float)
    full = repair.repair_categories(column, groups, len(column), rng)
    before, after = (pd.crosstab(groups, own, normalize="index").to_numpy() for own in (column, full))
    assert np.ptp(after, axis=0).max() < 0.02
    assert (full != column).mean() == pytest.approx(np.abs(after - before).sum() / 6)


def test_small_groups_are_merged_and_a_mostly_zero_column_is_still_cut():
    assert np.bincount(repair.group(np.repeat([0.0, 1, 2], [500, 300, 2]), False)).tolist() == [500, 302]
    sizes = np.bincount(repair.group(np.concatenate([np.zeros(900), np.arange(1.0, 101), [np.nan] * 50]), True))
    assert sizes[:2].tolist() == [50, 900] and len(sizes) > 3 and sizes.min() >= 20


def test_the_published_synthetic_case():
    i = np.arange(6000.0)
    table = pd.DataFrame({"a": i, "b": 2 * i, "c": -i, "constant": 1.0, "noise": np.random.default_rng(0).random(6000)})

    def obscured(seed):
        labelled = table.assign(y=i >= 3000)
        return audit(labelled, lambda frame: frame["a"] >= 3000, {"methods": "gfa"}, label="y", seed=seed)

    found = obscured(0)
    for name in "abc":
        assert one(found, "obscured_accuracy", feature=name, level=1)["value"] == pytest.approx(0.5, abs=0.05)
        before, after = (one(found, "balanced_error", feature=name, level=level)["value"] for level in (0, 1))
        assert before < 0.1 and after > 0.9
    assert one(found, "obscured_accuracy", feature="constant", level=1)["value"] == 1
    assert one(found, "obscured_accuracy", feature="noise", level=1)["value"] > 0.95
    # A 95% interval misses one seed in twenty.
    noise = [influence(own, "gfa", "noise") for own in (found, *map(obscured, (1, 2, 3)))]
    assert sum(own["low"] < 0 < own["high"] for own in noise) >= 3
    assert {f["value"] for f in every(found, "obscured_consistency", level=0)} == {1}


@pytest.mark.parametrize("centred", [False, True])
def test_fairml_has_its_closed_form_on_a_linear_model(centred):
    x = np.random.default_rng(0).normal(size=(500, 3)) @ [[1, 0.6, 0], [0, 1, 0], [0, 0, 1]] + [1, 2, 3]
    weights, options = np.array([2, -1, 0.5]), {"methods": "fairml", "centred": centred}
    found = audit(pd.DataFrame(x, columns=list("abc")), lambda f: f.to_numpy() @ weights, options, task="regression")
    x = x - centred * x.mean(axis=0)
    for name, own, weight in zip("abc", x.T, weights, strict=True):
        slopes, size = own @ x / (own @ own), np.mean(own**2)
        assert influence(found, "fairml_direct", name)["value"] == pytest.approx(weight**2 * size)
        assert influence(found, "fairml_total", name)["value"] == pytest.approx(
            (weights @ slopes) ** 2 * size, rel=0.01
        )
    assert {"a (raises)", "b (lowers)"} <= {bar["label"] for bar in check(found, ID)["evidence"][0]["bars"]}


def test_fairml_sees_an_unused_copy():
    table = pd.DataFrame({"one": [-1, 1] * 20, "two": [-1, 1] * 20})
    found = audit(table, lambda frame: frame["two"] * 1.0, {"methods": "fairml"}, task="regression")
    assert [influence(found, method, "one")["value"] for method in ("fairml_direct", "fairml_total")] == [0, 1]


def test_permutation_importance_agrees_with_scikit_learn():
    from sklearn.inspection import permutation_importance
    from sklearn.linear_model import LogisticRegression

    table = people(2000)
    x = table[["income", "debt"]]
    model = LogisticRegression().fit(x, table["repaid"])
    found = audit(table, model, {"methods": "permutation"}, label="repaid")
    peer = permutation_importance(model, x, table["repaid"], n_repeats=10, random_state=0).importances_mean
    for name, wanted in zip(x, peer, strict=True):
        own = influence(found, "permutation", name)
        assert own["low"] < wanted < own["high"] < own["low"] + 0.06


def blind(table, model, **options):
    return audit(table, model, options, features=["income", "debt", "city"], protected="sex")


@pytest.mark.parametrize("proxy", ["income", "city"])
def test_a_column_that_the_model_never_sees_shows_through_its_proxy(proxy):
    table = people(1500)
    female = table["sex"] == "female"
    table[proxy] = table["income"] - 15 * female if proxy == "income" else table["city"].mask(female, "Oslo")
    found = blind(table, lambda frame: lender(frame) - 0.3 * (frame["city"] == "Oslo") > 0.4)
    assert influence(found, "permutation", "sex")["high"] == 0 and influence(found, "gfa", "sex")["low"] > 0.02
    before, after = (one(found, "balanced_error", feature="sex", level=level) for level in (0, 1))
    assert before["high"] < 0.42 and after["high"] > 0.5
    assert any(note.startswith('The model never sees "sex"') for note in check(found, ID)["notes"])
    bars = check(found, ID)["evidence"][0]["bars"]
    assert [bar["series"] for bar in bars if bar["label"] == "sex (no input)"] == ["Direct", "Indirect"]
    assert (influence(found, "fairml_total", "sex")["low"] > 0.03) == (proxy == "income")


def test_taking_chance_off_does_not_hide_a_real_proxy():
    def found(seed):
        table = people(200, seed)
        table["income"] -= 30 * (table["sex"] == "female")
        own = blind(table, lambda frame: merit(frame) > 0, methods="gfa", levels=[])
        return one(own, "indirect_influence", feature="sex")

    everyone = merit(people(100_000))
    # Repair gives the women, who are two in five, their two standard deviations back.
    true = 0.4 * ((everyone > 0) & (everyone < 2)).mean()
    for own in map(found, range(3)):
        assert own["low"] < true < own["high"] and own["high"] - own["value"] > own["value"] - own["low"] + 0.005


def test_an_unrelated_column_raises_no_alarm():
    found = [blind(people(300, seed), lender, methods="gfa", levels=[]) for seed in range(10)]
    unrelated = [f for own in found for f in every(own, "indirect_influence")]
    assert sum(f["low"] > 0 for f in unrelated) <= 2 and abs(np.mean([f["value"] for f in unrelated])) < 0.01


def test_a_regressor_with_missing_values_gets_valid_rows_and_loses_its_r2():
    table = people(500).assign(paid=lambda t: 3.0 * t["debt"])
    table.loc[::5, ["income", "city"]] = np.nan

    def model(frame):
        assert frame["debt"].between(0, 199).all() and frame["debt"].dtype == np.int64
        return 3.0 * frame["debt"]

    found = audit(table, model, label="paid", task="regression")
    assert influence(found, "permutation", "debt")["value"] == pytest.approx(2, abs=0.2)
    assert influence(found, "gfa", "debt")["value"] == pytest.approx(1, abs=0.05)
    assert influence(found, "permutation", "income")["high"] == 0


def test_a_wide_table_is_capped_to_what_matters():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 120))).add_prefix("x")
    found = audit(table, lambda frame: frame["x77"] + frame["x119"] > 0, {"features": 2}, protected="x3")
    assert {f["params"]["feature"] for f in every(found, "influence")} == {"x77", "x119", "x3"}
    assert influence(found, "gfa", "x77")["n"] == 225 and "120 features" in " ".join(check(found, ID)["notes"])


def test_what_cannot_be_measured_is_skipped_or_undefined():
    few = check(fourfold.audit(people(10), model=lender, only=ID), ID)
    assert few["status"] == "skipped" and "20 rows" in few["reason"]
    alone = audit(people(50)[["income"]], lambda frame: frame["income"] > 50)
    assert one(alone, "balanced_error", level=1)["value"] is None and influence(alone, "gfa", "income")["low"] > 0.2
