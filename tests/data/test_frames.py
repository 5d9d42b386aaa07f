import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from planted import decisions, groups, one, values

import fourfold
from fourfold.data.files import ReadOptions
from fourfold.data.source import open_source
from fourfold.data.sources import base
from fourfold.inputs.table import features as inputs

KINDS = {
    "polars": pl.from_pandas,
    "lazy": lambda table: pl.from_pandas(table).lazy(),
    "arrow": pa.Table.from_pandas,
    "duckdb": duckdb.from_df,
    "categories": lambda table: table.astype({"sex": "category", "repaid": "Int64"}),
    "shuffled index": lambda table: table.set_axis(table.index[::-1] * 3),
}
OPTIONS = {"score": "score", "threshold": 0.5, "top": "20%", "protected": ["sex", "income"], "weight": "debt"}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_frame_gives_the_same_findings(kind):
    table = decisions()
    table.loc[::50, ["sex", "income", "score"]] = None
    assert values(groups(KINDS[kind](table), **OPTIONS)) == pytest.approx(values(groups(table, **OPTIONS)))


@pytest.mark.parametrize("name", ["table.csv", "table.parquet"])
def test_files_give_the_findings_of_the_frame(tmp_path, name):
    table = decisions()
    (table.to_csv if name.endswith("csv") else table.to_parquet)(tmp_path / name, index=False)
    assert values(groups(tmp_path / name, **OPTIONS)) == pytest.approx(values(groups(table, **OPTIONS)))


def indicators():
    table = decisions()
    return table, pd.get_dummies(table, columns=["city"], drop_first=True, dtype=int)


def test_indicator_columns_are_regrouped_with_the_omitted_value():
    table, spread = indicators()
    regrouped = groups(spread, protected="city", one_hot={"city": ["Oslo", "Pune", "Lima"]})
    assert values(regrouped) == pytest.approx(values(groups(table, protected="city")))


def test_a_likely_set_is_suggested():
    with pytest.raises(fourfold.InputError, match="--one-hot city=city_Oslo,city_Pune,OMITTED"):
        groups(indicators()[1], protected="city")


@pytest.mark.parametrize(
    ("changes", "listed", "message"),
    [
        ({}, ["Oslo", "Lima", "Rome"], "only one value may lack"),
        ({"city_Pune": 1}, ["Oslo", "Pune"], "a 1 in several"),
        ({"city_Pune": 2}, ["Oslo", "Pune"], "other values than 0 and 1"),
    ],
)
def test_faulty_sets_are_refused(changes, listed, message):
    with pytest.raises(fourfold.InputError, match=message):
        groups(indicators()[1].assign(**changes), protected="city", one_hot={"city": listed})


def test_a_model_only_ever_meets_valid_one_hot_rows():
    seen = []

    def model(frame):
        seen.append((frame["city_Oslo"] + frame["city_Pune"]).max())
        return 0.2 + 0.5 * frame["city_Oslo"] + frame["debt"] / 1000

    spread = indicators()[1].drop(columns=["score", "approved"])
    audit = fourfold.audit(
        spread, model=model, label="repaid", one_hot={"city": ["Oslo", "Pune", "Lima"]}, effort="quick"
    )
    assert max(seen) == 1
    assert one(audit, "faithfulness", method="lime")["value"] > 0.5


def test_column_names_are_never_patterns():
    table = pl.from_pandas(decisions()).rename({"sex": "^s.*$", "repaid": "*", "approved": 'a"b; drop'})
    for data in (table, table.to_pandas()):
        audit = groups(data, label="*", decision='a"b; drop', protected=["^s.*$"])
        assert (
            one(audit, "tpr", {"^s.*$ ": "female"})["value"]
            == one(groups(decisions()), "tpr", {"sex": "female"})["value"]
        )


def test_a_model_s_inputs_are_found_with_work_that_grows_in_step_with_their_number(monkeypatch):
    names = [f"input {number}" for number in range(400)]
    source = open_source(pl.DataFrame({name: [0] for name in names}), ReadOptions())
    compared = []
    for module in (inputs, base):
        monkeypatch.setattr(module, "key", lambda name: compared.append(name) or name.casefold())
    assert inputs._find_inputs([name.replace(" ", "_") for name in names], source) == names
    assert inputs._find_inputs([name.upper() for name in names], source) == names
    assert len(compared) < 10 * len(names)
