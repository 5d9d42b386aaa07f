from itertools import product

import numpy as np
import polars as pl
import pytest
from planted import every, one

import fourfold
from fourfold.checks.fairness.data.coverage import uncovered


def patterns(record):
    return {tuple(f["group"].values()): f["basis"]["hits"] for f in every(record, "uncovered_share")}


def test_the_ten_compas_patterns(shared_data):
    record = fourfold.audit(
        shared_data / "tabular/compas/propublica_data_for_fairml.csv",
        one_hot={
            "race": "African_American,Asian,Hispanic,Native_American,Other,Caucasian",
            "sex": "Female,Male",
            "band": "Age_Above_FourtyFive,Age_Below_TwentyFive,Between",
        },
        protected=["race", "sex", "band"],
        only="fairness.data",
    ).to_dict()
    young, old = "Age_Below_TwentyFive", "Age_Above_FourtyFive"
    assert patterns(record) == {
        ("Native_American",): 11,
        ("Asian", "Female"): 2,
        ("Asian", "Male"): 29,
        ("Asian", young): 6,
        ("Asian", "Between"): 14,
        ("Asian", old): 11,
        ("Hispanic", "Female", young): 14,
        ("Hispanic", "Female", old): 16,
        ("Other", "Female", young): 14,
        ("Other", "Female", old): 11,
    }
    assert one(record, "uncovered_patterns")["value"] == 10
    assert one(record, "group_share", {"race": "Caucasian"})["value"] == pytest.approx(2103 / 6172)


@pytest.mark.parametrize("seed", range(25))
def test_the_search_agrees_with_trying_every_pattern(seed):
    rng = np.random.default_rng(seed)
    sizes, threshold, depth = rng.integers(1, 4, 4).tolist(), int(rng.integers(1, 25)), int(rng.integers(1, 5))
    table = np.column_stack([rng.choice(size + 1, 120, p=rng.dirichlet([3] * size + [0.5])) for size in sizes])

    def count(pattern):
        return int(np.all([np.full(120, True), *(table[:, c] == value for c, value in pattern)], axis=0).sum())

    expected = {}
    for values in product(*([None, *range(size)] for size in sizes)):
        pattern = tuple((column, value) for column, value in enumerate(values) if value is not None)
        parents = [pattern[:free] + pattern[free + 1 :] for free in range(len(pattern))]
        if len(pattern) <= depth and count(pattern) < threshold and all(count(p) >= threshold for p in parents):
            expected[pattern] = count(pattern)
    found, complete = uncovered(list(table.T), sizes, np.ones(120), threshold, depth)
    assert complete
    assert expected == {
        tuple(zip(part.columns, values, strict=True)): rows
        for part in found
        for values, rows in zip(part.values.tolist(), part.rows, strict=True)
    }


def test_empty_crossings_count_and_the_options_are_heeded():
    table = pl.DataFrame({"a": ["x"] * 40 + ["y"] * 40, "b": ["p"] * 40 + ["q"] * 40})

    def found(**options):
        return patterns(fourfold.audit(table, protected="a,b", options={"fairness.data": options}))

    assert found() == {("x", "q"): 0, ("y", "p"): 0}
    assert found(coverage_depth=1) == {}
    assert found(coverage_threshold=41) == {("x",): 40, ("y",): 40, ("p",): 40, ("q",): 40}
    assert found(coverage_threshold=81) == {(): 80}


def test_columns_of_500_groups_are_counted_in_full_and_listed_in_part():
    codes = np.repeat(np.arange(500), 30).astype(str)
    record = fourfold.audit(pl.DataFrame({"a": codes, "b": codes}), protected="a,b").to_dict()
    assert one(record, "uncovered_patterns")["value"] == 500 * 499
    assert len(patterns(record)) == 200


def test_a_search_that_is_too_large_says_so():
    codes = np.arange(1500)
    found, complete = uncovered([codes, codes], [1500, 1500], np.full(1500, 30.0), 30, 2)
    assert not complete
    assert [part.columns for part in found] == [(0,), (1,)]
