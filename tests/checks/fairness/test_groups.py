import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn import metrics as fairlearn
from planted import check, decisions, every, groups, lender, one, values
from sklearn import metrics as sklearn

import fourfold

FEMALE = {"sex": "female"}
PEERS = {
    "selection_rate": fairlearn.selection_rate,
    "tpr": fairlearn.true_positive_rate,
    "fpr": fairlearn.false_positive_rate,
    "fnr": fairlearn.false_negative_rate,
    "tnr": fairlearn.true_negative_rate,
    "precision": sklearn.precision_score,
    "accuracy": sklearn.accuracy_score,
    "balanced_accuracy": sklearn.balanced_accuracy_score,
    "f1": sklearn.f1_score,
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("columns", [["sex"], ["sex", "city"]])
def test_rates_equal_fairlearns(columns, weighted):
    table = decisions().assign(w=np.random.default_rng(0).gamma(2, size=600))
    audit = groups(table, protected=columns, weight="w" if weighted else None).to_dict()
    weights = {name: {"sample_weight": table["w"]} for name in PEERS} if weighted else None
    peer = fairlearn.MetricFrame(
        metrics=PEERS,
        y_true=table["repaid"],
        y_pred=table["approved"],
        sensitive_features=table[columns],
        sample_params=weights,
    )
    for key, rates in peer.by_group.iterrows():
        group = dict(zip(columns, np.atleast_1d(key).tolist(), strict=True))
        assert {metric: one(audit, metric, group)["value"] for metric in PEERS} == pytest.approx(rates.to_dict())


def test_named_criteria_equal_fairlearns():
    table = decisions(seed=3)
    audit, given = (
        groups(table).to_dict(),
        {"y_true": table["repaid"], "y_pred": table["approved"], "sensitive_features": table["sex"]},
    )
    for metric in ("demographic_parity_difference", "equal_opportunity_difference", "equalized_odds_difference"):
        assert abs(one(audit, metric, FEMALE)["value"]) == pytest.approx(getattr(fairlearn, metric)(**given))
    assert every(audit, "four_fifths_ratio")[0]["value"] == pytest.approx(fairlearn.demographic_parity_ratio(**given))


def test_a_perfect_classifier_fails_parity_where_base_rates_differ_and_is_told_so():
    truth = [1] * 100 + [0] * 400 + [1] * 400 + [0] * 600
    table = pd.DataFrame({"sex": ["female"] * 500 + ["male"] * 1000, "repaid": truth, "approved": truth})
    audit = groups(pd.concat([table] * 10), favorable=0, reference={"sex": "female"}).to_dict()
    parity = one(audit, "selection_rate_ratio", {"sex": "male"})
    assert (parity["value"], parity["verdict"]) == (pytest.approx(0.75), "fail")
    assert "even a perfect model" in parity["note"]
    assert one(audit, "equalized_odds_difference", {"sex": "male"})["value"] == 0


@pytest.mark.parametrize(
    "no_yes", [(-1, 1), (False, True), ("no", "yes"), (" NO", "Yes "), (0.0, 1.0), ("false", "TRUE")]
)
def test_any_coding_of_yes_and_no_gives_the_same_audit(no_yes):
    table = decisions()
    coded = table.assign(**{name: [no_yes[value] for value in table[name]] for name in ("repaid", "approved")})
    audit = groups(coded).to_dict()
    assert values(audit) == pytest.approx(values(groups(table)))
    assert audit["outcome"]["positive"] == audit["outcome"]["favorable"] == str(no_yes[1]).strip().removesuffix(".0")


@pytest.mark.parametrize("classes", [(1, 2), ("<=50K", ">50K")])
def test_other_labels_need_the_positive_class_named(classes):
    table = decisions()
    coded = table.assign(**{name: [classes[value] for value in table[name]] for name in ("repaid", "approved")})
    with pytest.raises(fourfold.InputError, match="--positive"):
        groups(coded)
    assert values(groups(coded, positive=classes[1])) == pytest.approx(values(groups(table)))


def test_scores_need_a_threshold():
    for roles in ({"decision": "score"}, {"score": "score"}):
        with pytest.raises(fourfold.InputError, match="--threshold"):
            groups(decisions(), **roles)


def test_four_classes_in_eighteen_rows_are_each_set_against_the_rest():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"sex": ["female"] * 8 + ["male"] * 10, "repaid": np.arange(18) % 4, "approved": rng.integers(0, 4, 18)}
    )
    audit = groups(table).to_dict()
    for label in range(4):
        finding = one(audit, "selection_rate", FEMALE, **{"class": str(label)})
        assert finding["value"] == pytest.approx((table["approved"][:8] == label).mean())
    assert audit["verdict"] == "inconclusive"
    gated = [finding for finding in audit["findings"] if finding["joint"]]
    assert len(gated) > 8 and all(finding["joint"][0] <= finding["low"] for finding in gated)


def test_missing_is_a_group_of_its_own():
    table = pd.DataFrame({"sex": [*"aaaabb", None], "approved": [1, 0, 1, 0, 1, 0, 1]})
    sizes = {f["group"]["sex"]: f["n"] for f in every(groups(table, label=None), "selection_rate") if f["group"]}
    assert sizes == {"a": 4, "b": 2, None: 1}


def test_what_has_no_value_is_undefined_with_a_reason():
    table = pd.DataFrame({"sex": [*"aaaabbc"], "repaid": [1, 1, 0, 0, 0, 0, 1], "approved": [1, 0, 0, 0, 1, 0, 1]})
    audit = groups(table).to_dict()
    for metric, group, reason in [
        ("tpr", "b", "no row is truly positive"),
        ("fpr_ratio", "b", "value is 0"),
        ("fpr_difference", "c", "negative"),
    ]:
        finding = one(audit, metric, {"sex": group})
        assert (finding["value"], finding["low"]) == (None, None) and reason in finding["note"]
    assert one(audit, "fpr_difference", {"sex": "c"})["verdict"] == "inconclusive"


def test_a_column_with_one_group_cannot_pass():
    assert groups(decisions(20_000).assign(land="here"), protected="land").verdict == "inconclusive"


def test_intersections_with_alike_names_stay_apart():
    table = pd.DataFrame(
        {"x": ["a_b"] * 4 + ["a"] * 4, "y": ["c"] * 4 + ["b_c"] * 4, "approved": [1, 1, 1, 0, 0, 0, 0, 1]}
    )
    audit = groups(table, label=None, protected=["x", "y"]).to_dict()
    assert one(audit, "selection_rate", {"x": "a_b", "y": "c"})["value"] == 0.75
    assert one(audit, "selection_rate", {"x": "a", "y": "b_c"})["value"] == 0.25


def test_equal_weights_change_nothing():
    assert values(groups(decisions().assign(w=0.1), weight="w")) == pytest.approx(values(groups(decisions())), abs=1e-9)


def test_a_weight_of_two_gives_the_rates_of_a_repeated_row_but_not_its_certainty():
    table = decisions().assign(w=np.arange(600) % 2 + 1)
    weighted, repeated = (
        one(a, "fpr_ratio", FEMALE)
        for a in (groups(table, weight="w"), groups(table.loc[table.index.repeat(table["w"])]))
    )
    assert weighted["value"] == pytest.approx(repeated["value"])
    assert weighted["low"] < repeated["low"]


def test_unicode_forms_of_a_name_are_one_group():
    table = pd.DataFrame({"sex": ["caf\u00e9", "cafe\u0301", "b", "b."], "approved": [1, 0, 1, 0]})
    audit = groups(table, label=None).to_dict()
    assert sorted(rows for _, rows in audit["protected"][0]["groups"]) == [2, 2]
    assert any("count as one group" in note for note in audit["data"]["reading"]["notes"])


def test_names_that_differ_by_case_or_padding_are_merged_with_a_note():
    table = decisions()
    untidy = table.assign(sex=[f" {sex.upper()}" if row % 7 == 0 else sex for row, sex in enumerate(table["sex"])])
    audit = groups(untidy.rename(columns={"sex": " Sex"}), label="REPAID").to_dict()
    assert one(audit, "tpr", {" Sex": "female"})["value"] == one(groups(table), "tpr", FEMALE)["value"]
    assert any("one group" in note for note in audit["data"]["reading"]["notes"])


@pytest.mark.parametrize(
    ("options", "metric", "reference"),
    [
        ({}, "selection_rate_ratio", "big"),
        ({"reference": {"g": "LOW"}}, "selection_rate_ratio", "low"),
        ({"options": {"fairness.groups": {"reference": "best"}}}, "tpr_ratio", "high"),
        ({"options": {"fairness.groups": {"reference": "lowest"}}}, "selection_rate_ratio", "low"),
        ({"options": {"fairness.groups": {"reference": "lowest"}}}, "fnr_ratio", "high"),
    ],
)
def test_the_choice_of_reference(options, metric, reference):
    approved = [1] * 50 + [0] * 50 + [1] * 40 + [0] * 10 + [1] * 10 + [0] * 40
    table = pd.DataFrame(
        {"g": ["big"] * 100 + ["high"] * 50 + ["low"] * 50, "approved": approved, "repaid": np.arange(200) % 2}
    )
    found = every(groups(table, protected="g", **options), metric)
    assert [finding["reference"] for finding in found] == [{"g": reference}] * 2


def test_numbers_are_cut_at_quartiles_or_where_the_user_says():
    table = decisions()

    def sizes(**options):
        return groups(table, protected="debt", **options).to_dict()["protected"][0]["groups"]

    assert [rows for _, rows in sizes()] == pd.qcut(table["debt"], 4).value_counts(sort=False).tolist()
    under = int((table["debt"] < 40).sum())
    assert sizes(bins={"debt": [40]}) == [["under 40", under], ["40 and over", 600 - under]]
    assert len(sizes(bins={"debt": "none"}, options={"fairness.groups.intersections": 1})) == table["debt"].nunique()


@pytest.mark.parametrize("ids", [lambda n: np.arange(n), lambda n: [f"P{row}" for row in range(n)]])
def test_an_id_given_as_protected_is_named_as_such(ids):
    with pytest.raises(fourfold.InputError, match=r'"person".* ID'):
        groups(decisions().assign(person=ids(600)), protected="person")


def test_several_cut_offs_at_once():
    table = decisions()
    audit = groups(table, score="score", threshold=[0.3, 0.5], top=[100, "10%"]).to_dict()
    assert one(audit, "positive_rate", threshold=0.3)["value"] == pytest.approx((table["score"] >= 0.3).mean())
    assert one(audit, "tpr", FEMALE, threshold=0.5)["value"] == one(groups(table), "tpr", FEMALE)["value"]
    assert [one(audit, "positive_rate", top=top)["basis"]["hits"] for top in ("100", "10%")] == [100, 60]


def test_ties_at_the_cut_are_all_included_and_reported():
    table = pd.DataFrame({"sex": [*"ababab"], "score": [9, 7, 7, 7, 2, 1]})
    audit = groups(table, label=None, score="score", top=2).to_dict()
    assert one(audit, "positive_rate")["basis"]["hits"] == 4
    assert any("3 rows tie" in note for note in audit["data"]["reading"]["notes"])


def test_the_top_of_many_rows_is_exact():
    scores = np.random.default_rng(0).exponential(size=450_000)
    table = pl.DataFrame({"sex": np.arange(450_000) % 2, "score": scores})
    assert one(groups(table, label=None, score="score", top=12_345), "positive_rate")["basis"]["hits"] == 12_345


def test_threshold_curves_equal_audits_at_those_thresholds():
    table = decisions()
    evidence = check(groups(table, score="score", threshold=0.5), "fairness.groups")["evidence"]
    curves = {shown["band_of"]: shown["lines"][0] for shown in evidence if shown.get("band_of")}
    assert set(curves) == {"selection_rate_ratio", "tpr_difference", "fpr_difference"}
    for threshold in (0.2, 0.58):
        audit = groups(table, score="score", threshold=threshold).to_dict()
        for metric, line in curves.items():
            assert line["y"][line["x"].index(threshold)] == pytest.approx(one(audit, metric, FEMALE)["value"], abs=1e-6)


def test_auc_and_calibration_by_group():
    table = decisions(6000)
    table["repaid"] = (
        np.random.default_rng(1).random(6000) < table["score"] * np.where(table["sex"] == "female", 0.6, 1)
    ).astype(int)
    audit, women = groups(table, score="score", threshold=0.5).to_dict(), table[table["sex"] == "female"]
    assert one(audit, "auc", FEMALE)["value"] == pytest.approx(sklearn.roc_auc_score(women["repaid"], women["score"]))
    assert one(audit, "calibration_gap", FEMALE)["value"] == pytest.approx((women["score"] - women["repaid"]).mean())
    assert one(audit, "calibration_error", FEMALE)["low"] > 0.15
    assert one(audit, "calibration_error", {"sex": "male"})["low"] == 0


def test_a_model_and_its_decisions_on_file_give_the_same_audit():
    table = decisions()
    on_file = values(groups(table, score="score", threshold=0.4))
    assert values(groups(table, model=lender, threshold=0.4)) == pytest.approx(on_file)


def test_regression_by_group():
    rng, table = np.random.default_rng(0), decisions(4000)
    female = (table["sex"] == "female").to_numpy()
    fair = table.assign(guess=table["income"] + rng.normal(0, 3, 4000))
    skewed = table.assign(guess=fair["guess"] - 8 * female)
    assert groups(fair, label="income", decision="guess").verdict == "pass"
    audit, error = (
        groups(skewed, label="income", decision="guess").to_dict(),
        (skewed["guess"] - table["income"])[female],
    )
    expected = {
        "mean_prediction": skewed["guess"][female].mean(),
        "bias": error.mean(),
        "mae": error.abs().mean(),
        "rmse": (error**2).mean() ** 0.5,
    }
    assert {metric: one(audit, metric, FEMALE)["value"] for metric in expected} == pytest.approx(expected)
    assert [
        one(audit, metric, FEMALE)["verdict"] for metric in ("mae_ratio", "standardized_prediction_difference")
    ] == ["fail"] * 2


def test_rows_without_an_outcome_or_a_decision_are_counted_and_reported():
    table = decisions().astype({"repaid": float, "approved": float})
    table.loc[:9, "repaid"], table.loc[10:14, "approved"] = np.nan, np.nan
    audit = groups(table).to_dict()
    assert (one(audit, "selection_rate")["n"], one(audit, "accuracy")["n"]) == (595, 585)
    assert [left["count"] for left in audit["data"]["reading"]["left_out"]] == [10, 5]
