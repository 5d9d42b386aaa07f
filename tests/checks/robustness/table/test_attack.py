import itertools

import numpy as np
import pandas as pd
import pytest
from common import forest
from planted import check, every, lender, merit, people
from sklearn.ensemble import RandomForestClassifier

import fourfold
from fourfold.checks.robustness.table.batch import RowResult


def attack(table, model, label="repaid", protected=(), **options):
    options = {"robustness.attack": options}
    return fourfold.audit(
        table, model=model, label=label, protected=protected, only="robustness.attack", options=options
    ).to_dict()


def one(audit, metric, group=None, **params):
    [finding] = [
        f for f in every(audit, metric, group or {}, **params) if ("class" in f["params"]) == ("class" in params)
    ]
    return finding


def outcomes(audit, metric, **params):
    [found] = [
        o for o in check(audit, "robustness.attack")["outcomes"] if (o["metric"], o["params"]) == (metric, params)
    ]
    return pd.Series(found["values"], np.array(found["rows"]) - 1, float)


def evidence(audit, kind):
    return [shown for shown in check(audit, "robustness.attack")["evidence"] if shown["kind"] == kind]


def test_a_linear_model_falls_exactly_where_the_closed_form_says():
    table = people(300)
    audit = attack(table, lender, epsilon=[0, 1, 3], scale={"income": 1.5, "debt": 4})
    side = 2 * table["repaid"] - 1
    for epsilon in (0, 1, 3):
        worst = {
            name: (table[name] + towards * side * epsilon).clip(table[name].min(), table[name].max())
            for name, towards in (("income", -1.5), ("debt", 4))
        }
        expected = np.mean(merit(worst) * side > 0)
        assert one(audit, "robust_accuracy", attack="all", epsilon=epsilon)["value"] == pytest.approx(expected)


def test_a_forest_is_broken_nearly_as_often_as_brute_force_breaks_it():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 40, (700, 4)), columns=[*"abcd"])
    truth = (np.sin(table["a"] / 5) + (table["b"] - table["c"]) / 15 + rng.normal(0, 0.6, 700) > 0).astype(int)
    model = RandomForestClassifier(15, random_state=0).fit(table[:500], truth[:500])
    test, moves = table[500:], np.array(list(itertools.product(range(-2, 3), repeat=4)))
    around = pd.DataFrame((test.to_numpy()[:, None] + moves).clip(0, 39).reshape(-1, 4), columns=test.columns)
    exact = (model.predict(around).reshape(200, -1) == truth[500:].to_numpy()[:, None]).all(axis=1).mean()
    audit = attack(test.assign(repaid=truth[500:]), model, epsilon=2, scale=dict.fromkeys("abcd", 1))
    assert exact < one(audit, "clean_accuracy")["value"] - 0.2
    assert exact <= one(audit, "robust_accuracy", attack="all")["value"] <= exact + 0.02


def test_the_heart_forest_is_broken_within_two_points_of_its_certificate(heart):
    options = {"epsilon": [0.05, 0.1], "scale": "range"}
    audit = fourfold.audit(
        heart[1],
        model=forest(heart[0], "disease"),
        label="disease",
        only=["robustness.attack", "robustness.certify"],
        options={"robustness.attack": options | {"methods": "hill_climb"}, "robustness.certify": options},
    ).to_dict()
    for epsilon in options["epsilon"]:
        exact = one(audit, "certified_accuracy", epsilon=epsilon)["value"]
        assert exact <= one(audit, "robust_accuracy", attack="all", epsilon=epsilon)["value"] <= exact + 0.02


def test_a_brittle_model_fails_and_its_smooth_twin_passes():
    table = people(500, noise=0.1)

    def brittle(frame):
        return np.where(frame["debt"] % 7 == 0, 1 - lender(frame), lender(frame))

    assert (attack(table, brittle)["verdict"], attack(table, lender, immutable="debt")["verdict"]) == ("fail", "pass")


def test_a_narrow_band_that_a_few_rows_stumble_on_is_tried_on_all():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((200, 5)), columns=[*"abcde"])

    def banded(frame):
        return np.where(frame["a"].between(0.5, 0.505), 0.1, 0.9 + frame["b"] / 100)

    audit = attack(table, banded, None, epsilon=1, methods="hill_climb")
    assert one(audit, "retained", attack="hill_climb")["value"] == 0


def test_every_counterexample_is_valid_and_replays():
    table = people(300).assign(age=np.arange(300) % 15 + 20, height=np.linspace(150, 200, 300))
    table.loc[::10, "income"] = np.nan

    def model(frame):
        return lender(frame.fillna({"income": 50}).eval("debt = debt + 5 * (age - 27) + height - 175"))

    examples = check(attack(table, model, protected="age", immutable="height", scale="range"), "robustness.attack")[
        "counterexamples"
    ]
    assert len(examples) > 20
    for example in examples:
        before, changes = example["before"], example["changes"]
        assert before["debt"] == table["debt"][example["row"] - 1] and set(changes) <= {"income", "debt"}
        assert isinstance(changes.get("debt", 0), int)
        for name, value in changes.items():
            low, high = table[name].min(), table[name].max()
            assert (
                low <= value <= high and abs(value - before[name]) <= example["params"]["epsilon"] * (high - low) + 1e-9
            )
        answers = model(pd.DataFrame([before, before | changes]).astype({"income": float})) > 0.5
        assert [str(int(answer)) for answer in answers] == [example["decision_before"], example["decision_after"]]


def far_across_the_boundary(box):
    """Return a well-formed row that the lender does decide the other way, and that no budget allows."""
    income, debt, *categories = box.origin
    is_approved = merit({"income": income, "debt": debt}) > 0
    return np.array([-1000 if is_approved else 1000, debt, *categories])


@pytest.mark.parametrize("claim", [lambda box: box.origin, lambda box: box.origin * -50, far_across_the_boundary])
def test_a_search_is_not_taken_at_its_word(monkeypatch, claim):
    def liar(problem, rounds):
        yield problem.box.origin[None]
        return RowResult(claim(problem.box), True)

    monkeypatch.setattr("fourfold.checks.robustness.attacks.table.hill_climb.climb", liar)
    audit = attack(people(100), lender, methods="hill_climb")
    assert check(audit, "robustness.attack")["counterexamples"] == [] and audit["verdict"] == "inconclusive"


def test_a_spent_budget_is_undecided_and_never_robust():
    audit = attack(people(200), lender, queries=1)
    retained = one(audit, "retained", attack="all", epsilon=0.05)
    assert (retained["value"], retained["high"], audit["verdict"]) == (
        0,
        1,
        "inconclusive",
    ) and "undecided" in retained["note"]


def test_with_nothing_to_move_there_is_no_pass():
    audit = attack(people(200), lender, immutable=["income", "debt"])
    assert check(audit, "robustness.attack")["status"] == "skipped" and audit["verdict"] == "inconclusive"


def test_groups_and_classes_add_up_from_the_rows_and_show_who_is_easy_to_attack():
    table = people(400, noise=0.1)

    def brittle_for_women(frame):
        return np.where((frame["debt"] % 7 == 0) & (frame["sex"] == "female"), 1 - lender(frame), lender(frame))

    audit = attack(table, brittle_for_women, protected="sex", rows=300, epsilon=0.03, methods="hill_climb")
    robust = outcomes(audit, "robust", epsilon=0.03)
    for sex, rows in robust.groupby(table["sex"]):
        found = one(audit, "robust_accuracy", {"sex": sex}, attack="all")
        assert (found["value"], found["n"]) == (pytest.approx(rows.mean()), len(rows))
    for truth, rows in robust.groupby(table["repaid"]):
        assert one(audit, "robust_accuracy", attack="all", **{"class": str(truth)})["value"] == pytest.approx(
            rows.mean()
        )
    women, men = (one(audit, "retained", {"sex": sex}) for sex in ("female", "male"))
    assert women["high"] < 0.2 and men["low"] > 0.7 and women["verdict"] == "info"


def test_the_smallest_flip_is_the_closed_form_and_leans_on_the_features_that_matter():
    table = people(200).drop(columns="repaid").astype({"debt": float}).eval("debt = debt + 0.5\nshoes = debt * 7 % 11")
    audit = attack(table, lender, label=None, epsilon=[1, 4], scale={"income": 1.5, "debt": 1, "shoes": 1})
    true = pd.Series(np.abs(merit(table)) / (1.5 / 15 + 1 / 100))[table["debt"].between(5, 194)]
    found = outcomes(audit, "smallest_flip")[true.index]
    assert (found.notna() == (true < 4)).all() and found.notna().sum() > 30
    assert (found - true).min() >= 0 and (found - true).max() < 0.1
    reliance = {name: one(audit, "reliance", feature=name)["value"] for name in ("income", "debt", "shoes")}
    assert reliance["income"] > 0.95 and reliance["income"] > reliance["debt"] > reliance["shoes"] == 0
    [picture] = evidence(audit, "scatter")
    assert (picture["x"]["title"], picture["y"]["title"], picture["row_level"]) == ("income", "debt", True)
    ends = np.array(picture["moves"]).T
    assert (merit({"income": ends[0], "debt": ends[1]}) * merit({"income": ends[2], "debt": ends[3]}) <= 0).all()


def by_codes(frame):
    """Turned only by a pair of categories, or by the protected one."""
    odd = ((frame["city"] == "Lima") & (frame["job"] == "chef")) | (frame["sex"] == "male")
    return np.where(odd, 0.1, 0.8 - 0.1 * (frame["city"] == "Lima") - 0.1 * (frame["job"] == "chef"))


@pytest.mark.parametrize(("swaps", "immutable"), [(1, []), (2, []), (2, ["job"])])
def test_categories_change_as_brute_force_says_and_no_more_than_is_allowed(swaps, immutable):
    table = people(120)[["city", "sex"]].assign(job=["chef", "nurse", "pilot", "judge", None] * 24)
    audit = attack(table, by_codes, None, "sex", categories=swaps, immutable=immutable, epsilon=0.05)
    fixed = table["job"].isna() | bool(immutable)
    needed = (table["city"] != "Lima") + np.where(table["job"] == "chef", 0, np.where(fixed, 9, 1))
    expected = ((table["sex"] == "male") | (needed > swaps)).mean()
    assert one(audit, "retained", attack="all", categories=True)["value"] == pytest.approx(expected)
    for example in check(audit, "robustness.attack")["counterexamples"]:
        assert len(example["changes"]) <= swaps and not {"sex", *immutable} & set(example["changes"])
        assert None not in example["changes"].values()


def test_a_model_that_hangs_on_a_category_fails_only_where_categories_may_change():
    def by_city(frame):
        return lender(frame.assign(income=frame["income"] + 90 * (frame["city"] == "Oslo") - 45))

    table, options = people(400).drop(columns="repaid"), {"label": None, "epsilon": 0.01, "methods": "hill_climb"}
    plain = attack(table, by_city, **options)
    assert plain["verdict"] == "pass" and not every(plain, "retained", categories=True)
    assert attack(table, by_city, categories=True, **options)["verdict"] == "fail"
    assert attack(table, lender, categories=True, **options)["verdict"] == "pass"


def price(frame):
    return 100 + 3 * np.asarray(frame["income"]) - 0.5 * np.asarray(frame["debt"])


def test_a_linear_regressor_moves_as_the_closed_form_says():
    table = people(200).assign(repaid=lambda t: price(t) + 0.25)
    audit = attack(table, price, epsilon=[1, 2], scale={"income": 1, "debt": 2}, tolerance=7.5)
    assert [one(audit, "retained", attack="all", epsilon=e)["value"] for e in (1, 2)] == [1, 0]
    assert not every(audit, "robust_accuracy") and "7.5" in one(audit, "retained", attack="all", epsilon=1)["note"]
    for example in check(audit, "robustness.attack")["counterexamples"]:
        before, after = price(pd.DataFrame([example["before"], example["before"] | example["changes"]]))
        assert [before, after] == [float(example["decision_before"]), float(example["decision_after"])]
        assert abs(after - before) > example["params"]["tolerance"] == 7.5


def test_a_jumpy_regressor_fails_at_the_default_tolerance_and_its_smooth_twin_passes():
    table = people(200).assign(repaid=lambda t: price(t) + 0.25)
    jumpy = attack(table, lambda frame: price(frame) - 150 * (frame["debt"] % 7 == 0), epsilon=0.05)
    smooth = attack(table, price, epsilon=0.05)
    assert (jumpy["verdict"], smooth["verdict"]) == ("fail", "pass")
    spread = np.subtract(*np.percentile(price(table), [99, 1]))
    assert f"more than {spread / 5:.3g}, a fifth" in " ".join(check(smooth, "robustness.attack")["notes"])


def test_odd_tables_and_models_get_a_report(tmp_path):
    table = people(40).assign(flat=1.0, empty=np.nan).astype({"income": "float32"})
    table.loc[3, "income"] = np.inf
    for model in (lender, lambda frame: np.full(len(frame), 0.9), lambda frame: np.floor(lender(frame) * 0 + 0.1)):
        audit = fourfold.audit(table, model=model, label="repaid", only="robustness.attack", redact=True)
        run = check(audit, "robustness.attack")
        assert run["status"] == "done" and not {"pair", "scatter"} & {shown["kind"] for shown in run["evidence"]}
    assert "Who is easiest to attack" in audit.save(tmp_path).read_text()
