import json

import numpy as np
import polars as pl
import pytest
from planted import check, every, one
from scipy import stats

import fourfold

THEMIS = {
    ("race", "African_American"): (0.268422, 0.244527, 0.292317, 0.309793),
    ("race", "Native_American"): (0.282053, -0.011917, 0.576023, 0.507959),
    ("race", "Asian"): (-0.221026, -0.396389, -0.045664, -0.396762),
    ("race", "Hispanic"): (-0.183873, -0.228727, -0.139018, -0.304376),
    ("race", "Other"): (-0.255860, -0.309621, -0.202099, -0.435957),
    ("sex", "Female"): (-0.050167, -0.081733, -0.018600, -0.073278),
}


def audit(columns, **options):
    return fourfold.audit(pl.DataFrame(columns), protected="s", only="fairness.data", **options).to_dict()


def test_the_compas_table_from_the_command_line(shared_data, cli, tmp_path):
    ran = cli(
        *("audit", shared_data / "tabular/compas/propublica_data_for_fairml.csv", "--out", "out"),
        *("--label", "Two_yr_Recidivism", "--decision", "score_factor", "--favorable", "0"),
        *("--one-hot", "race=African_American,Asian,Hispanic,Native_American,Other,Caucasian"),
        *("--one-hot", "sex=Female,Male", "--protected", "race,sex", "--only", "fairness.data"),
    )
    assert ran.status == 0
    record = json.loads((tmp_path / "out/audit.json").read_text())
    for (column, value), expected in THEMIS.items():
        gap, scaled = (
            one(record, metric, {column: value}, of="decision")
            for metric in ("mean_difference", "normalized_mean_difference")
        )
        assert (gap["value"], gap["low"], gap["high"], scaled["value"]) == pytest.approx(expected, abs=5e-7)
        assert scaled["low"] / scaled["value"] == pytest.approx(gap["low"] / gap["value"])
    assert one(record, "mean_difference", {"sex": "Female"}, of="label")["value"] == pytest.approx(
        413 / 1175 - 2396 / 4997
    )
    assert {finding["verdict"] for finding in record["findings"]} == {"info"}


def test_eight_rows_by_hand():
    record = audit({"y": [1, 1, 1, 1, 0, 0, 1, 1], "s": [0, 0, 0, 0, 1, 1, 1, 1]}, label="y")
    assert one(record, "mean_difference", {"s": "1"})["value"] == 0.5
    assert one(record, "normalized_mean_difference", {"s": "1"})["value"] == 1


def test_no_variance_still_gives_an_interval():
    record = audit({"y": [1] * 5 + [0] * 5, "s": ["a"] * 5 + ["b"] * 5}, label="y")
    wilson = stats.binomtest(5, 5).proportion_ci(method="wilson").low
    for metric in ("mean_difference", "normalized_mean_difference"):
        gap = one(record, metric, {"s": "b"})
        assert (gap["value"], gap["low"], gap["high"]) == pytest.approx((1, 1 - 2**0.5 * (1 - wilson), 1))


def test_one_group_has_nobody_to_compare_with():
    gap = one(audit({"y": [0, 1, 1], "s": ["a"] * 3}, label="y"), "mean_difference", {"s": "a"})
    assert gap["value"] is None
    assert "nobody else" in gap["note"]


def test_weights_give_the_rates_of_repeated_rows_and_the_precision_of_fewer():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"y": rng.integers(0, 2, 90), "s": rng.choice(list("abc"), 90), "w": rng.integers(0, 5, 90)})

    def gap(frame, metric="mean_difference", **options):
        return one(audit(frame, label="y", **options), metric, {"s": "a"})

    repeated = table[np.repeat(np.arange(90), table["w"])]
    for metric in ("mean_difference", "normalized_mean_difference"):
        assert gap(table, metric, weight="w")["value"] == pytest.approx(gap(repeated, metric)["value"])
    assert gap(table, weight="w")["low"] < gap(repeated)["low"]
    assert gap(table.with_columns(w=0.1), weight="w")["low"] == pytest.approx(gap(table)["low"])


def test_each_class_and_each_cut_off_has_its_own():
    record = audit({"y": list("xxyzxyyz"), "s": list("aaaabbbb")}, label="y")
    gaps = {f["params"]["class"]: f["value"] for f in every(record, "mean_difference", {"s": "a"})}
    assert gaps == {"x": -0.25, "y": 0.25, "z": 0}
    record = audit({"p": [1, 2, 3, 4, 3, 4, 5, 6], "s": list("aaaabbbb")}, score="p", threshold=[2, 5])
    gaps = {f["params"]["threshold"]: f["value"] for f in every(record, "mean_difference", {"s": "a"}, of="decision")}
    assert gaps == {2: 0.25, 5: 0.5}


def test_amounts_get_a_difference_of_means():
    rng = np.random.default_rng(1)
    s = rng.choice(list("abc"), 900)
    y = rng.normal(10, 2, 900) - (s == "a")
    record = audit({"y": y, "p": 2 * y, "s": s}, label="y", decision="p")
    gap = one(record, "mean_difference", {"s": "a"}, of="label")
    assert gap["value"] == pytest.approx(y[s != "a"].mean() - y[s == "a"].mean())
    welch = stats.ttest_ind(y[s != "a"], y[s == "a"], equal_var=False).confidence_interval()
    assert (gap["low"], gap["high"]) == pytest.approx(tuple(welch), abs=1e-3)
    assert one(record, "mean_difference", {"s": "a"}, of="decision")["value"] == pytest.approx(2 * gap["value"])
    assert not every(record, "normalized_mean_difference")


def test_the_favorable_class_is_never_guessed():
    columns = {"y": ["high", "low"] * 4, "s": list("aaaabbbb")}
    with pytest.raises(fourfold.InputError, match="--positive"):
        audit(columns, label="y")
    assert check(fourfold.audit(pl.DataFrame(columns), label="y"), "fairness.data")["status"] == "done"
