"""Comparisons: planted regressions, equally good twins, and audits that do not match."""

import json

import numpy as np
import pytest
from planted import decisions, groups, lender, merit, people

import fourfold
from fourfold.remedies.compare.gain import gain
from fourfold.stats.intervals import Interval

TABLE = people(2000)
CHECKS = "performance,fairness.groups,fairness.individual,robustness.attack,explainability.local"
BRIEF = {
    "robustness.attack": {"rows": 150, "epsilon": 0.05},
    "fairness.individual": {"methods": "flip"},
    "explainability.local": {"rows": 20, "samples": 200},
}


def sexist(frame):
    return 1 / (1 + np.exp(-2 * (merit(frame) - 0.7 * (np.asarray(frame["sex"]) == "female"))))


def audit(model, **more):
    settings = {"label": "repaid", "protected": "sex", "only": CHECKS, "effort": "quick", "options": BRIEF}
    return fourfold.audit(TABLE, model=model, **settings | more)


@pytest.fixture(scope="module")
def fair():
    return audit(lender)


@pytest.fixture(scope="module")
def unfair():
    return audit(sexist)


def against(*audits, **options):
    return fourfold.compare(*audits, **options).to_dict()["comparisons"][-1]


def change(comparison, metric, check="fairness.groups"):
    return next(c for c in comparison["changes"] if (c["check"], c["metric"]) == (check, metric))


def test_a_model_shows_no_change_against_itself(fair):
    same, reseeded = fourfold.compare(fair, audit(lender), audit(lender, seed=1)).to_dict()["comparisons"]
    assert same["verdict"] == reseeded["verdict"] == "no regression" and not same["gaps"]
    assert [gap["blocks"] for gap in reseeded["gaps"]] == [False]
    assert {c["direction"] for c in same["changes"]} == {"same"}
    assert {c["direction"] for c in reseeded["changes"]} == {"same", "unclear"}
    assert change(same, "retained", "robustness.attack")["paired"] and change(same, "tpr_difference")["paired"]


def test_a_planted_regression_fails_the_gate(cli, tmp_path, fair, unfair):
    fair.save("old"), unfair.save("<b>new")
    ran = cli("compare", "old", "<b>new/audit.json", "--fail-on", "regression", "--out", "out")
    assert ran.status == 1 and "REGRESSION" in ran.out and "Selection rate ratio, sex = female" in ran.out
    [written] = json.loads((tmp_path / "out/comparison.json").read_text())["comparisons"]
    assert change(written, "discrimination_rate", "fairness.individual")["direction"] == "worse"
    page = (tmp_path / "out/comparison.html").read_text()
    assert "&lt;b&gt;new" in page and "<b>new" not in page and "<script" not in page
    assert cli("compare", "old", "<b>new").status == cli("compare", "old", "old", "--fail-on", "regression").status == 0
    assert change(against(unfair, fair), "selection_rate_ratio")["direction"] == "better"


def test_pairing_finds_what_separate_intervals_miss_and_agrees_with_mcnemar():
    table = decisions(2000)
    spoiled = table.assign(other=table.approved)
    right = spoiled.index[spoiled.approved == spoiled.repaid][:40]
    spoiled.loc[right, "other"] = 1 - spoiled.approved[right]
    a, b = (fourfold.audit(spoiled, label="repaid", decision=d, only="performance") for d in ("approved", "other"))
    found = change(against(a, b), "accuracy", "performance.overall")
    assert (found["paired"], found["direction"], found["gain"]) == (True, "worse", pytest.approx(-0.02))
    # Two measures count, so z is that of 2.5%.
    assert (found["high"] - found["low"]) / 2 == pytest.approx(2.241 * 40**0.5 / 2000, rel=0.1)
    hidden = fourfold.audit(spoiled, label="repaid", decision="other", only="performance", redact=True)
    unpaired = against(a, hidden)
    assert hidden.to_dict()["decisions"] is None and "redacted" in unpaired["notes"][0]
    assert change(unpaired, "accuracy", "performance.overall")["direction"] == "unclear"


def test_a_large_table_keeps_a_bounded_sample_and_weights_still_pair():
    table = decisions(40_000).assign(weight=lambda t: 1 + t.debt % 3)
    a, b = (groups(table, score="score", threshold=cut, weight="weight") for cut in (0.5, 0.55))
    kept = a.to_dict()["decisions"]
    assert (kept["count"], kept["whole"]) == (30_000, False) and len(json.dumps(kept)) < 80_000
    assert change(against(a, b), "selection_rate_ratio")["paired"]


def test_amounts_are_paired():
    table = people().assign(truth=merit, near=lambda t: t.truth + t.repaid - 0.5, far=lambda t: t.near + t.debt / 2000)
    a, b = (fourfold.audit(table, label="truth", decision=d, only="performance") for d in ("near", "far"))
    assert all(change(against(a, b), name, "performance.overall")["paired"] for name in ("mae", "rmse", "bias"))


@pytest.mark.parametrize(
    ("ideal", "before", "after", "expected"),
    [
        (1.0, 0.5, 2.0, 0),
        (1.0, 0.5, 1.25, 0.3),
        (0.0, -0.1, 0.3, -0.2),
        ("low", 0.3, 0.1, 0.2),
        ("high", 0.3, 0.1, -0.2),
    ],
)
def test_better_means_nearer_the_ideal(ideal, before, after, expected):
    found = gain(*(Interval(x, x - 0.01, x + 0.01) for x in (before, after)), ideal, ideal == 1, 0)
    assert found.value == pytest.approx(expected) and expected - 0.03 < found.low < expected < found.high


def test_equally_good_models_seldom_regress():
    alarms = 0
    for seed in range(20):
        table, rng = people(300, seed), np.random.default_rng(1000 + seed)
        table = table.assign(**{name: (sexist(table) + rng.normal(0, 0.1, 300) > 0.5).astype(int) for name in "ab"})
        alarms += fourfold.compare(*(groups(table, decision=name) for name in "ab")).regressed
    assert alarms <= 1


@pytest.mark.check_error
def test_a_gate_that_is_gone_is_no_pass(fair):
    def crashes(frame):
        if not frame["income"].isin(TABLE.income).all():
            raise RuntimeError("out of range")
        return lender(frame)

    for later, word in (
        (audit(lender, only="performance,fairness.groups"), "skipped"),
        (audit(crashes, only="robustness.attack"), "crashed"),
        (
            audit(lender, only="robustness.attack", options={"robustness.attack": {"scale": "range", "rows": 20}}),
            "scale",
        ),
    ):
        found = against(fair, later)
        gap = next(gap for gap in found["gaps"] if gap["check"] == "robustness.attack")
        assert found["verdict"] == "incomplete" and gap["blocks"] and word in gap["reason"]
        assert fourfold.compare(fair, later).regressed


@pytest.mark.parametrize(
    ("other", "why"),
    [
        ({"favorable": 0}, "favorable class differs"),
        ({"protected": "city"}, '"debt" is not a protected column'),
        ({"bins": {"debt": [50]}}, 'bins of "debt" differ'),
    ],
)
def test_a_part_that_is_not_comparable_says_why(other, why):
    settings = {"protected": "debt", "bins": {"debt": [100]}, "only": "performance,fairness.groups"}
    settings_b = settings | other | ({"bins": {}} if "protected" in other else {})
    found = against(groups(decisions(), **settings), groups(decisions(), **settings_b))
    assert found["verdict"] == "incomplete" and why in found["gaps"][0]["reason"]
    assert change(found, "accuracy", "performance.overall")["direction"] == "same"


def test_other_data_and_other_policies_get_a_note(tmp_path):
    (policy := tmp_path / "lax.toml").write_text('[[rules]]\ncheck = "fairness.groups"\nmetrics = ["accuracy"]\n')
    compared = fourfold.compare(groups(decisions()), groups(decisions(seed=1), policy=policy)).to_dict()
    [found] = compared["comparisons"]
    assert "default policy, which is the first audit's" in compared["notes"][0]
    assert "different data" in found["notes"][0] and not any(c["paired"] for c in found["changes"])
    assert change(found, "selection_rate_ratio")["verdicts"][1] != "info"


def test_bad_input(cli, tmp_path):
    table = decisions().assign(paid=lambda t: t.repaid)
    good = groups(table).to_dict()
    for name, record in {
        "good": good,
        "label": groups(table, label="paid").to_dict(),
        "newer": good | {"format": 99},
        "torn": good | {"decisions": good["decisions"] | {"truth": "AAAA"}},
    }.items():
        (tmp_path / name).write_text(json.dumps(record))
    for rest, said in (
        ([], "at least two"),
        (["label"], '"repaid" against "paid"'),
        (["newer"], "upgrade"),
        (["torn"], "damaged"),
        (["absent"], "cannot open"),
    ):
        ran = cli("compare", "good", *rest)
        assert ran.status == 2 and said in ran.err
    assert not (tmp_path / "fourfold-comparison").exists()
