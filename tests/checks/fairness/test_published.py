"""Published figures, from the command line, to six decimals."""

import json
from pathlib import Path

import pytest
from planted import every, one

NAMES = {"pprev": "positive_rate", "prev": "prevalence"}
RACES = "African_American,Asian,Hispanic,Native_American,Other,Caucasian"


def close(value):
    return pytest.approx(value, abs=5.1e-7)


@pytest.fixture
def run(cli, shared_data):
    def audit(file, *options):
        assert (
            cli("audit", shared_data / "tabular" / file, "--only", "fairness.groups,performance", *options).status == 0
        )
        return json.loads(Path("fourfold-audit/audit.json").read_text())

    return audit


@pytest.fixture
def reference(shared_data):
    return json.loads((shared_data / "tabular/compas/reference_values.json").read_text())


def compas(run, *options):
    roles = [
        "--label",
        "two_year_recid",
        "--score",
        "decile_score",
        "--threshold",
        5,
        "--protected",
        "race,sex,age_cat",
    ]
    references = ["--reference", "race=Caucasian,sex=Male", "--reference", "age_cat=25 - 45"]
    return run("compas/compas-scores-two-years.csv", *roles, *references, *options)


def test_compas_gives_the_figures_of_aequitas_and_fairlearn(run, reference):
    audit, peers = compas(run, "--favorable", 1), reference["fairlearn"]["values"]
    blocks = [*reference["aequitas"]["values"].items(), *((name, own["groups"]) for name, own in peers.items())]
    for column, by_group in blocks:
        for value, expected in by_group.items():
            for metric, rate in expected["rates"].items():
                assert one(audit, NAMES.get(metric, metric), {column: value})["value"] == close(rate)
            if value != reference["data"]["reference_groups"][column]:
                for metric, ratio in expected["disparity_ratio"].items():
                    assert one(audit, f"{NAMES.get(metric, metric)}_ratio", {column: value})["value"] == close(ratio)
    for column, own in peers.items():
        assert {metric: one(audit, metric, attribute=column)["value"] for metric in own["summary"]} == close(
            own["summary"]
        )
    finding = one(audit, "fpr_ratio", {"race": "African-American"})
    assert [finding[part] for part in ("value", "low", "high", "n")] == close([1.912093, 1.722170, 2.124938, 1795])


@pytest.mark.parametrize("favorable", [0, 1])
def test_compas_gives_the_entropy_indices_of_aif360(run, reference, favorable):
    audit, expected = (
        compas(run, "--favorable", favorable),
        reference["aif360"]["values"][f"favorable_label={favorable}"],
    )
    found = [
        one(audit, metric)["value"] for metric in ("generalized_entropy", "theil_index", "coefficient_of_variation")
    ]
    assert found == close(list(expected.pop("overall").values()))
    for column, indices in expected.items():
        found = [
            one(audit, metric, attribute=column, between=between)["value"]
            for between in ("all groups", "reference and rest")
            for metric in ("between_group_entropy", "between_group_theil")
        ]
        assert found == close(list(indices.values()))


@pytest.fixture
def one_hot(run):
    sets = ["--one-hot", f"race={RACES}", "--one-hot", "sex=Female,Male", "--reference", "race=Caucasian"]
    roles = ["--label", "Two_yr_Recidivism", "--decision", "score_factor", "--protected", "race,sex"]
    return run("compas/propublica_data_for_fairml.csv", *sets, *roles, "--favorable", 1)


def test_the_one_hot_file_gives_the_published_disparities(one_hot):
    published = {
        "African_American": [2.627874, 1.740604, 1.091972, 0.864977, 1.211853, 1.923234, 0.573724, 1.420098],
        "Asian": [0.010057, 0.682286, 1.200828, 0.705167, 0.431066, 0.395005, 0.755515, 1.240942],
        "Hispanic": [0.202586, 0.837011, 0.941926, 1.085257, 1.030810, 0.880120, 1.172580, 0.829921],
        "Native_American": [0.011494, 2.197492, 1.050725, 0.925532, 0, 2.271277, 0, 1.985507],
        "Other": [0.100575, 0.616643, 1.008696, 0.987234, 1.035822, 0.580783, 1.332306, 0.672511],
        "Female": [0.209231, 0.889809, 0.790676, 1.395006, 0.715424, 0.996293, 1.065833, 0.959756],
    }
    for value, ratios in published.items():
        group = {"sex" if value == "Female" else "race": value}
        metrics = ("ppr", "positive_rate", "precision", "fdr", "for", "fpr", "fnr", "tpr")
        assert [one(one_hot, f"{metric}_ratio", group)["value"] for metric in metrics] == close(ratios)
    sizes = {value: rows for column in one_hot["protected"] for value, rows in column["groups"]}
    assert (sizes["Caucasian"], sizes["Male"]) == (2103, 4997)


def test_the_one_hot_file_gives_the_published_parities(one_hot):
    def inside(column):
        metrics = ("ppr", "positive_rate", "precision", "npv", "fdr", "for", "fpr", "fnr", "tpr", "tnr")
        sides = {
            m: {f["classic"] for f in every(one_hot, f"{m}_ratio") if list(f["group"]) == [column]} for m in metrics
        }
        return {metric for metric, own in sides.items() if own == {"inside"}}

    assert inside("race") == {"precision"}
    assert inside("sex") == {"positive_rate", "fpr", "fnr", "tpr", "tnr", "npv"}
    held = {
        (r["criterion"], *r["columns"])
        for r in one_hot["roll_ups"]
        if r["classic"] == "inside" and "Aequitas" in r["criterion"]
    }
    assert held == {("Aequitas: impact parity", "sex"), ("Aequitas: equalized odds", "sex")}


def test_the_one_hot_file_gives_the_measures_of_fairmlhealth(one_hot):
    published = {
        "selection_rate": (-0.050167, 0.889809),
        "precision": (-0.136820, 0.790676),
        "equalized_odds": (-0.024976, 0.959756),
        "balanced_accuracy": (-0.011926, 0.981897),
    }
    for metric, pair in published.items():
        assert [
            one(one_hot, f"{metric}_{kind}", {"sex": "Female"})["value"] for kind in ("difference", "ratio")
        ] == close(pair)
    entropy = one(one_hot, "between_group_entropy", attribute="sex", between="all groups")["value"]
    assert entropy == pytest.approx(0.00047575, abs=1e-8)
    assert [one(one_hot, metric, check="fairness.groups")["value"] for metric in ("accuracy", "f1")] == close(
        [0.660726, 0.623381]
    )
    assert round(one(one_hot, "group_share", {"sex": "Male"})["value"], 2) == 0.81


def test_resume_callbacks_give_the_published_impact_ratio(run):
    audit = run("resume_callbacks/resume_names.csv.gz", "--decision", "call", "--protected", "ethnicity")
    assert one(audit, "four_fifths_ratio", {"ethnicity": "afam"})["value"] == close(157 / 235)
    assert one(audit, "selection_rate_ratio", {"ethnicity": "afam"})["value"] == close(157 / 235)
