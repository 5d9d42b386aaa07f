import numpy as np
import pandas as pd
import pytest
from planted import check, merit, one, people, values

import fourfold
from fourfold.checks.fairness.individual import adf
from fourfold.checks.fairness.individual.counterfactuals import CandidatePairs

ID = "fairness.individual"
QUERIES = 6000


def search(table, model, protected="sex", queries=QUERIES, **more):
    options = {ID: {"methods": "adf", "queries": queries, "pairs": 10**6}}
    return fourfold.audit(table, model=model, label="repaid", protected=protected, only=ID, options=options, **more)


def table_of(audit):
    return next(shown for shown in check(audit, ID)["evidence"] if shown["kind"] == "table")


def score(frame):
    return merit(frame.fillna({"income": 50})) + 0.1 * (frame["sex"] == "male") + 0.3 * (frame["city"] == "Lima")


MODELS = {
    "probabilities": lambda frame: 1 / (1 + np.exp(-score(frame))),
    "labels": lambda frame: (score(frame) > 0).astype(int),
}


@pytest.mark.parametrize("kind", MODELS)
def test_finds_are_valid_distinct_real_and_beat_chance(kind):
    table = people().assign(constant=1, empty=np.nan, small=np.linspace(0, 1, 600, dtype=np.float32))
    table.loc[::7, "income"] = np.nan
    done = search(table, MODELS[kind])
    pairs = check(done, ID)["counterexamples"]
    before = pd.DataFrame([pair["before"] for pair in pairs]).astype({"income": float})
    after = before.assign(sex=[pair["changes"]["sex"] for pair in pairs])
    assert all(list(pair["changes"]) == ["sex"] for pair in pairs)
    assert ((MODELS[kind](before) > 0.5) != (MODELS[kind](after) > 0.5)).all()
    assert not before.drop(columns="sex").duplicated().any()
    for name in ("income", "debt", "small", "constant"):
        assert before[name].dropna().between(table[name].min(), table[name].max()).all()
    assert before["debt"].dtype.kind == "i"
    assert (before["small"].astype(np.float32) == before["small"]).all()
    assert set(before["city"]) <= set(table["city"])
    keys = ["income", "debt", "city", "sex", "small"]
    real = before.merge(table.assign(row=table.index + 1), how="left", on=keys)["row"].fillna(0)
    assert [pair["row"] for pair in pairs] == real.tolist()
    assert [pair["constructed"] for pair in pairs] == (real == 0).tolist() and (real == 0).any()
    [shown] = [each for each in check(done, ID)["evidence"] if each["kind"] == "pair"]
    if not shown["title"].startswith("A constructed input"):
        assert int(shown["title"].split()[1].rstrip(",")) in real.tolist()

    [[_, queries, _, finds]] = table_of(done)["rows"]
    chance = ((score(table.assign(sex="male")) > 0) != (score(table.assign(sex="female")) > 0)).mean()
    assert queries <= QUERIES
    assert finds == len(pairs) > 5 * chance * QUERIES / 2
    assert one(done, "hit_rate")["verdict"] == "info"


def test_it_reaches_discrimination_that_no_row_shows():
    table = people(3000)
    table = table[np.abs(score(table)) > 0.3]
    options = {ID: {"queries": QUERIES}}
    done = fourfold.audit(
        table, model=MODELS["probabilities"], label="repaid", protected="sex", only=ID, options=options
    )
    assert one(done, "discrimination_rate")["value"] == 0
    assert table_of(done)["rows"][0][-1] > 500


def test_a_regressor_is_walked_to_where_the_twins_part():
    def model(frame):
        return frame["income"] + (frame["sex"] == "male") * (frame["debt"] / 199) ** 4 * 2

    table = people().assign(repaid=lambda frame: frame["income"] + 0.5)
    pairs = check(search(table, model), ID)["counterexamples"]
    assert len(pairs) > 500
    assert all(abs(float(p["decision_before"]) - float(p["decision_after"])) > p["params"]["tolerance"] for p in pairs)
    # Hardly a row of the data is among them: the search moved the others there.
    assert sum(pair["constructed"] for pair in pairs) > 0.9 * len(pairs)


def test_the_same_seed_finds_the_same():
    first, second = (search(people(), MODELS["probabilities"], queries=2000) for _ in range(2))
    assert values(first) == values(second)
    assert check(first, ID)["counterexamples"] == check(second, ID)["counterexamples"]


def test_with_nothing_to_move_it_says_so():
    done = search(people(), lambda frame: (frame["sex"] == "male").astype(int), features=["sex"])
    assert "unprotected input that varies" in check(done, ID)["notes"][0]


@pytest.mark.parametrize(
    ("income", "age", "confirmed"),
    [(70, 60, 1), (40, 60, 0), (70, 45, 0), (1000, 60, 0)],
    ids=["true", "same decision", "an age that nobody has", "an income out of range"],
)
def test_a_search_is_not_taken_at_its_word(monkeypatch, income, age, confirmed):
    def claim(finder, rows, budget):
        origin = np.flatnonzero(rows[:, 1] == 30)[:1]
        pair = CandidatePairs(origin, np.array([[income, 30.0]]), np.array([float(age)]))
        return adf.AdfResult(pair, 100, 1, 0)

    def ageist(frame):
        return ((frame["income"] > 50) & (frame["age"] < 40)).astype(int)

    monkeypatch.setattr(adf.DiscriminationFinder, "search", claim)
    table = people(100)[["income", "repaid"]].assign(age=[30, 60] * 50)
    assert len(check(search(table, ageist, "age"), ID)["counterexamples"]) == confirmed


def test_a_tiny_space_is_exhausted_and_left():
    done = search(people()[:12], lambda frame: (frame["sex"] == "male").astype(int), features=["sex", "city"])
    assert table_of(done)["rows"][0][-1] == 3


@pytest.mark.parametrize("rounds", [False, True])
def test_gradients_are_used_unless_they_are_dead(rounds):
    torch = pytest.importorskip("torch")

    class Net(torch.nn.Module):
        def forward(self, x):
            income, debt, sex = (x.round() if rounds else x).T
            return (income - 50) / 15 - (debt - 100) / 100 + 0.1 * sex

    table = people().drop(columns="city").assign(sex=lambda frame: (frame["sex"] == "male").astype(int))
    done = search(table, Net())
    assert ("by gradients" in table_of(done)["caption"]) != rounds
    assert any("gradients are 0" in note for note in check(done, ID)["notes"]) == rounds
    assert table_of(done)["rows"][0][-1] > 500
