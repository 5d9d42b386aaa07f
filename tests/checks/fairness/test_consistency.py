import numpy as np
import polars as pl
import pytest
from planted import check, every, lender, one, people
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

import fourfold
from fourfold.checks.fairness.consistency import consistency

CHECK = "fairness.consistency"


def audit(table, options=None, **roles):
    roles = roles or {"decision": "d"}
    return fourfold.audit(table, only=CHECK, options={CHECK: options or {}}, **roles).to_dict()


def zemel(x, y):
    """AIF360's formula."""
    nearest = NearestNeighbors(n_neighbors=5, algorithm="ball_tree").fit(x).kneighbors(x, return_distance=False)
    return 1 - np.abs(y - y[nearest].mean(axis=1)).mean()


def applicants(rows=1500):
    rng = np.random.default_rng(0)
    a, b, s = rng.normal(0, 1, rows), rng.normal(500, 30, rows), rng.integers(0, 2, rows)
    return pl.DataFrame({"a": a, "b": b, "s": s, "town": rng.choice(list("xyz"), rows), "d": (a + s > 0.5) * 1})


def test_the_original_form_agrees_with_scikit_learn():
    table = applicants().drop("town")
    record = audit(table, {"distance": "original"}, decision="d", protected="s")
    expected = zemel(table["a", "b", "s"].to_numpy(), table["d"].to_numpy())
    assert one(record, "consistency")["value"] == pytest.approx(expected, abs=1e-12)


def test_the_default_scales_and_leaves_out_protected_columns_and_ids():
    table = applicants()
    x = np.hstack([scale(table["a", "b"].to_numpy()), table["town"].to_dummies().to_numpy()])
    finding = one(audit(table.with_row_index("id"), decision="d", protected="s"), "consistency")
    assert finding["value"] == pytest.approx(zemel(x, table["d"].to_numpy()), abs=1e-12)
    assert (finding["band"], finding["verdict"]) == ([0.8, 1], "info")


def test_decisions_by_group_are_inconsistent_and_their_clean_twin_is_not():
    table = applicants()
    by_group, by_merit = (
        one(audit(table.with_columns(d=rule), decision="d", protected="s"), "consistency")
        for rule in (pl.col("s"), pl.col("a") > 0)
    )
    assert by_group["low"] < 0.6 < by_group["high"] < 0.8 < by_merit["low"]


def test_tied_rows_share_their_places_in_any_order():
    table = pl.DataFrame({"x": [0.1] * 10 + [0.7] * 10 + [5.3] * 10, "d": [1] * 3 + [0] * 7 + [1] * 20})
    expected = 1 - 0.8 * (3 * 7 / 9 + 7 * 3 / 9) / 30
    for seed in range(3):
        shuffled = table.sample(fraction=1, shuffle=True, seed=seed)
        assert one(audit(shuffled), "consistency")["value"] == pytest.approx(expected, abs=1e-12)


def test_constant_decisions_give_one():
    finding = one(audit(applicants(200).with_columns(d=1)), "consistency")
    assert finding["low"] < finding["value"] == finding["high"] == 1


@pytest.mark.parametrize(("rate", "width", "asked"), [(0.5, 2, 300), (0.05, 2, 300), (0.1, 20, 300), (0.2, 5, 60)])
def test_the_interval_covers_the_truth_without_being_idle(rate, width, asked):
    rng, truth = np.random.default_rng(0), 1 - 0.8 * 2 * rate * (1 - rate)
    found = np.array(
        [
            consistency(rng.normal(size=(300, width)), [rng.random(300) < rate], np.arange(asked))[0].interval(0.05)
            for _ in range(200)
        ]
    )
    assert ((found[:, 1] <= truth) & (truth <= found[:, 2])).mean() >= 0.92
    assert (found[:, 2] - found[:, 1]).mean() < 1.7 * 3.92 * found[:, 0].std()


def test_a_large_table_is_sampled_and_says_so():
    record = audit(applicants(20_000), {"rows": 2000})
    assert one(record, "consistency")["n"] == 1200
    assert "random sample of 2,000 rows" in check(record, CHECK)["notes"][0]


def test_each_cut_off_and_rows_with_no_decision():
    table = applicants(400).select("a", p=pl.when(pl.col("b") > 480).then("b"))
    known = table.drop_nulls()
    found = every(audit(table, score="p", threshold=[500, 540]), "consistency")
    assert {f["params"]["threshold"]: f["value"] for f in found} == pytest.approx(
        {cut: zemel(known[["a"]].to_numpy(), known["p"].to_numpy() >= cut) for cut in (500, 540)}
    )


def test_with_a_model_only_its_inputs_count():
    table = people().assign(income=lambda t: t["income"] + np.random.default_rng(0).normal(0, 0.01, len(t)))
    record = audit(table, model=lender, features=["income", "debt"])
    expected = zemel(scale(table[["income", "debt"]].to_numpy()), lender(table) >= 0.5)
    assert one(record, "consistency")["value"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda t: t["s", "d"], "other columns"),
        (lambda t: t["s", "d"].with_columns(same=1), "that varies"),
        (lambda t: t[:5], "more than 5 rows"),
    ],
)
def test_it_is_skipped_with_a_reason(change, reason):
    run = check(audit(change(applicants(100)), decision="d", protected="s"), CHECK)
    assert run["status"] == "skipped"
    assert reason in run["reason"]
