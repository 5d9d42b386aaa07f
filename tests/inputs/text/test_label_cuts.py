import duckdb
import numpy as np
import polars as pl
import pytest
from planted import lender, one, people, record, values

import fourfold


def rated():
    table = people(300)
    rating = np.where(table["repaid"] == 1, 5 + table["debt"] % 6, 1 + table["debt"] % 4).astype(float)
    return table.assign(rating=rating).drop(columns="repaid")


def audit(data, **options):
    given = {"model": lender, "label": "rating", "protected": "sex", "only": ["performance", "fairness.groups"]}
    return fourfold.audit(data, **given | {"bins": {"rating": 5}} | options)


@pytest.mark.parametrize("kind", [lambda table: table, pl.from_pandas, duckdb.from_df])
def test_a_cut_label_gives_the_audit_of_one_cut_by_hand(kind):
    table = rated()
    cut = audit(kind(table))
    assert values(cut) == values(audit(table.assign(rating=(table["rating"] >= 5).astype(int)), bins={}))
    outcome = record(cut)["outcome"]
    assert list(outcome["class_names"].values()) == ["under 5", "5 and over"]
    assert outcome["class_names"][outcome["positive"]] == "5 and over"


def test_missing_ratings_stay_missing_and_classes_go_by_their_names():
    table = rated()
    table.loc[table.index[:7], "rating"] = np.nan
    cut = audit(table, positive="Under 5")
    assert one(cut, "accuracy", check="performance.overall")["n"] == len(table) - 7
    assert record(cut)["outcome"]["positive"] == "0"


def test_several_cuts():
    cut = audit(rated(), bins={"rating": [8, 4]}, model=lambda frame: np.asarray(frame["debt"]).astype(int) % 3)
    assert list(record(cut)["outcome"]["class_names"].values()) == ["under 4", "4 to under 8", "8 and over"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": {"rating": 50}}, "runs from 1 to 10"),
        ({"bins": {"rating": "quartiles"}}, "as numbers"),
        ({"task": "regression"}, "no other --task"),
        ({"label": "city", "bins": {"city": 5}}, "must hold numbers"),
    ],
)
def test_bad_cuts(options, message):
    with pytest.raises(fourfold.InputError, match=message):
        audit(rated(), **options)
