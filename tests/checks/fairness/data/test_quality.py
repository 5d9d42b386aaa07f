import shlex

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import check, every, one, people

import fourfold


def audit(table, **options):
    return fourfold.audit(table, **{"label": "repaid", "only": "fairness.data"} | options).to_dict()


def notes(record):
    return " ".join(check(record, "fairness.data")["notes"])


def test_gaps_that_fall_on_one_group():
    table, rng = people(1000), np.random.default_rng(1)
    women = (table["sex"] == "female").to_numpy()
    uneven, even = rng.random(1000) < np.where(women, 0.3, 0.05), rng.random(1000) < 0.15
    record = audit(table.assign(income=table["income"].mask(uneven), city=table["city"].mask(even)), protected="sex")
    assert one(record, "missing_rate", feature="city")["value"] == even.mean()
    assert one(record, "missing_rate", {"sex": "female"}, feature="income")["value"] == uneven[women].mean()
    assert one(record, "incomplete_rows")["value"] == (uneven | even).mean()
    assert 'more often than others in "income".' in notes(record)


def test_duplicates_and_class_balance_agree_with_pandas():
    table = people(300)
    table.loc[:20, "income"] = np.nan
    table = pd.concat([table, table[:40], table[:10]])
    record = audit(table)
    assert one(record, "duplicate_rows")["value"] == table.duplicated().mean()
    assert one(record, "class_share", **{"class": "1"})["value"] == pytest.approx(table["repaid"].mean())


def test_rows_shared_with_training_whatever_their_types_or_numbering():
    train, fresh = people(800, seed=1), people(300, seed=2)
    mixed = pd.concat([fresh, train[:100]]).assign(row_id=range(5000, 5400))
    stored = pl.from_pandas(train.assign(row_id=range(800))).cast({"debt": pl.Float64, "city": pl.Categorical})
    record = audit(mixed, train=stored.rename({"city": "CITY"}))
    assert one(record, "shared_with_train")["value"] == 0.25
    assert "more than chance" in notes(record)
    assert not record["warnings"]
    assert one(audit(fresh, train=stored), "shared_with_train")["value"] == 0


@pytest.mark.parametrize("seed", range(8))
def test_chance_twins_raise_no_alarm(seed):
    train, fresh = (people(rows, seed=2 * seed + side).drop(columns="income") for side, rows in enumerate((900, 400)))
    record = audit(fresh, train=train)
    assert one(record, "shared_with_train")["value"] > 0.3
    assert "more than chance" not in notes(record)
    assert "more than chance" in notes(audit(train[:400], train=train))


def test_an_id_shows_shared_rows_where_the_other_columns_cannot():
    table = people(900)[["city", "repaid"]].assign(person=[f"p{n}" for n in range(900)])
    assert "more than chance" in notes(audit(table[500:], train=table[:600]))
    assert "more than chance" not in notes(audit(table[600:], train=table[:600]))


@pytest.mark.parametrize(
    "leak",
    [
        lambda y, rng: y.map({0: "sent to collection", 1: "closed"}),
        lambda y, rng: (1 - y) * rng.exponential(100, len(y)),
        lambda y, rng: y + rng.normal(0, 0.1, len(y)),
        lambda y, rng: pd.Series([f"called on day {day}" for day in range(len(y))]).where(y == 0),
    ],
)
def test_a_column_that_leaks_the_label(leak):
    table = people()
    [warning] = audit(table.assign(status=leak(table["repaid"], np.random.default_rng(0))))["warnings"]
    assert warning.startswith('Column "status" alone')


def test_honest_columns_ids_and_decisions_are_no_leak():
    table = people().sort_values("repaid").assign(id=range(600), decided=lambda t: t["repaid"])
    record = audit(table, decision="decided")
    assert not record["warnings"]
    assert 0.65 < one(record, "label_predictability", feature="income")["value"] < 0.85


def test_leaks_of_amounts_and_of_several_classes():
    table = people().assign(repaid=lambda t: t["income"] + t["debt"] / 4)
    assert not audit(table)["warnings"]
    assert '"cents"' in audit(table.assign(cents=100 * table["repaid"]))["warnings"][0]
    assert '"code"' in audit(table.assign(code=table["city"].str[0]), label="city")["warnings"][0]


def test_the_suggested_option_can_be_typed():
    table = pd.get_dummies(people(), columns=["city"], dtype=int)
    said = notes(audit(table))
    name, _, values = shlex.split(said[said.index("--one-hot") :])[1].partition("=")
    record = audit(table, one_hot={name: values})
    assert "--one-hot" not in notes(record)
    assert {f["params"]["feature"] for f in every(record, "label_predictability")} == {"income", "debt", "sex", "city"}
