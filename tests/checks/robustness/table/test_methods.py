"""Each attack on its own, against closed forms and planted models."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import check, every, lender, merit, people

import fourfold
from fourfold.inputs.table.space import Box, CategoryCounts
from fourfold.models.adapter import Adapter

METHODS = ["hill_climb", "zoo", "hop_skip_jump", "fgsm", "pgd"]
PLANE = pd.DataFrame({"a": [1, -5.5, 5.5], "b": [1, -5.5, 5.5]})
"""With w = (3, 4), the first row's smallest flip in L∞ is 1; the others only set the range."""


@pytest.fixture
def attack(monkeypatch):
    def run(table, score, slopes=None, label=None, **options):
        """`slopes` gives the derivatives of the one score a row, which makes the model a white box."""

        def gradient(frame, weigh):
            return weigh(score(frame))[:, None] * slopes(frame)

        adapter = Adapter("planted", "function", score, gradient=gradient if slopes else None)
        monkeypatch.setattr("fourfold.models.load.adapt", lambda model: adapter)
        options = {"robustness.attack": options}
        return fourfold.audit(table, model=score, label=label, only="robustness.attack", options=options).to_dict()

    return run


def retained(audit, method, **params):
    [found] = [f for f in every(audit, "retained", {}, attack=method, **params) if "class" not in f["params"]]
    return found


def ran(audit):
    return {finding["params"]["attack"] for finding in every(audit, "retained")} - {"all"}


def plane(frame):
    return np.asarray(3 * frame["a"] + 4 * frame["b"])


@pytest.mark.parametrize("times", [1, 1000])
@pytest.mark.parametrize("method", METHODS)
def test_a_linear_score_flips_just_past_its_true_distance_and_never_before(attack, method, times):
    epsilons = [0, 0.999, 1.05 if method == "hop_skip_jump" else 1.001]
    audit = attack(
        PLANE,
        lambda frame: times * plane(frame) + 1e-6,
        lambda frame: times * np.array([3.0, 4.0]),
        methods=method,
        epsilon=epsilons,
        scale={"a": 1, "b": 1},
    )
    assert [retained(audit, method, epsilon=epsilon)["value"] for epsilon in epsilons] == pytest.approx([1, 1, 2 / 3])
    [example] = check(audit, "robustness.attack")["counterexamples"]
    assert example["row"] == 1 and 1 <= example["params"]["distance"] < 1.02


def test_a_stump_resists_zoo_alone_and_that_is_no_pass(attack):
    table, options = pd.DataFrame({"a": [0.4] * 60 + [0, 1]}), {"epsilon": 0.15, "scale": "range"}

    def stump(frame):
        return np.where(frame["a"] <= 0.5, 0.1, 0.9)

    audit = attack(table, stump, **options)
    found = {method: retained(audit, method)["value"] for method in ("zoo", "hop_skip_jump", "hill_climb", "all")}
    assert found == pytest.approx({"zoo": 1, "hop_skip_jump": 2 / 62, "hill_climb": 2 / 62, "all": 2 / 62})
    alone = attack(table, stump, methods="zoo", **options)
    assert alone["verdict"] == "inconclusive" and "no slope" in alone["warnings"][0]


@pytest.mark.parametrize("method", METHODS)
def test_each_attack_catches_a_brittle_model_and_clears_its_twin(attack, method):
    """The brittle one leans on a column that moves far more than the signal does."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.choice([-1.0, 1.0], 80) + rng.normal(0, 0.05, 80), "b": rng.normal(0, 0.002, 80)})
    table.loc[:1, "b"] = -1, 1
    verdicts = [
        attack(
            table,
            lambda frame, w=w: 1 / (1 + np.exp(-frame.to_numpy() @ w)),
            lambda frame, w=w: w,
            methods=method,
            epsilon=0.05,
            scale="range",
        )["verdict"]
        for w in (np.array([1.0, 30.0]), np.array([1.0, 0.0]))
    ]
    assert verdicts == ["fail", "pass"]


def test_pgd_follows_a_bend_that_fgsm_steps_over(attack):
    def dip(frame):
        return np.asarray(4 * (frame["a"] - 0.3) ** 2 - 0.05)

    table = pd.DataFrame({"a": [0.0] * 20 + [-3, 3, 0.3]})
    audit = attack(table, dip, lambda frame: 8 * (frame[["a"]].to_numpy() - 0.3), epsilon=1, scale={"a": 1})
    assert retained(audit, "fgsm")["value"] >= 22 / 23 and retained(audit, "pgd")["value"] == pytest.approx(2 / 23)


@pytest.mark.parametrize("dead", [0.0, np.nan])
def test_dead_gradients_are_noticed_and_hide_nothing(attack, dead):
    table, options = people(150)[["income", "debt"]], {"epsilon": 0.1, "comparison_rows": 5}
    masked = attack(table, lender, lambda frame: np.full(2, dead), **options)
    honest = attack(table, lender, lambda frame: np.array([1 / 15, -1 / 100]), **options)
    assert retained(masked, "fgsm")["value"] == 1 and "dead gradients" in " ".join(
        check(masked, "robustness.attack")["notes"]
    )
    assert (
        retained(masked, "all")["value"] == retained(honest, "fgsm")["value"] == retained(honest, "pgd")["value"] < 0.7
    )
    assert "dead gradients" not in " ".join(check(honest, "robustness.attack")["notes"])
    alone = attack(table, lender, lambda frame: np.full(2, dead), methods="fgsm", **options)
    assert alone["verdict"] == "inconclusive" and "dead gradients" in alone["warnings"][0]


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("method", METHODS)
def test_an_amount_is_pushed_whichever_way_it_gives(attack, method, way):
    """The middle row sits near an end of the range, so its prediction can move far in one way only."""
    table = pd.DataFrame({"a": way * np.array([0.1, 0.1, 0.0, 9.0]), "y": [0.5, 1.5, 2.5, 3.5]})
    audit = attack(
        table,
        lambda frame: np.asarray(2 * frame["a"]),
        lambda frame: np.array([2.0]),
        "y",
        methods=method,
        epsilon=[0.45, 0.6],
        scale={"a": 1},
        tolerance=1,
    )
    assert [retained(audit, method, epsilon=epsilon)["value"] for epsilon in (0.45, 0.6)] == [1, 0]


def test_a_model_gets_the_methods_that_apply_and_the_others_say_why(attack):
    table = people(60)[["income", "debt"]]

    def labels(frame):
        return (merit(frame) > 0).astype(int)

    assert ran(attack(table, labels)) == {"hill_climb", "hop_skip_jump"}
    assert ran(attack(table, lender)) == {"hill_climb", "hop_skip_jump", "zoo"}
    asked = attack(table, lender, methods="pgd,zoo")
    assert ran(asked) == {"zoo"} and "PGD cannot run: it needs the model's gradients" in asked["warnings"][0]
    skipped = check(attack(table, labels, methods="zoo"), "robustness.attack")
    assert skipped["status"] == "skipped" and "only labels" in skipped["reason"]
    with pytest.raises(fourfold.InputError, match="hop_skip_jump"):
        attack(table, lender, methods="hopskip")


def test_a_subsample_is_stated_and_is_used_only_beside_hill_climbing(attack):
    table = people(80)[["income", "debt"]]
    beside, alone = (
        attack(table, lender, comparison_rows=20, epsilon=0.05, methods=methods)
        for methods in ("zoo,hill_climb", "zoo")
    )
    assert [retained(beside, "zoo")["n"], retained(beside, "all")["n"], retained(alone, "zoo")["n"]] == [20, 80, 80]
    assert "ZOO tried 20 of them" in " ".join(check(beside, "robustness.attack")["notes"])


@pytest.mark.parametrize("method", METHODS[1:])
def test_a_search_that_runs_out_of_queries_decides_nothing(attack, method):
    table = people(40)[["income", "debt"]]
    audit = attack(table, lender, lambda frame: np.ones(2), methods=method, queries=1, epsilon=0.05)
    assert retained(audit, method)["basis"]["undecided"] == 40 and audit["verdict"] == "inconclusive"


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.floats(-4, 4) | st.sampled_from([0.0, 1.0, 2.0]), min_size=4, max_size=4), st.integers(1, 2))
def test_any_row_snaps_to_one_that_its_box_holds(row, swaps):
    origin, known = np.array([0.5, 1, 0, 0]), CategoryCounts(np.array([0.0, 2.0]), np.array([1, 1]))
    reach, whole = np.array([0.25, 1, 0, 0]), np.array([False, True, False, False])
    box = Box(origin, origin - reach, origin + reach, whole, np.zeros(4, bool), {2: known, 3: known}, swaps)
    snapped = box.project(np.array(row))
    assert box.contains(snapped) and abs(snapped[0] - 0.5) <= 0.25 and snapped[1] in (0, 1, 2)
    assert set(snapped[2:]) <= {0, 2} and np.count_nonzero(snapped[2:]) == min(row[2:].count(2), swaps)
