"""An answer to a question gives the audit of the table that was mended by hand."""

import numpy as np
import pandas as pd
import pytest
from planted import decisions, groups, values


def test_merge_reaches_the_values_of_a_one_hot_set():
    table = decisions(3000)
    spread = table.drop(columns="city").join(pd.get_dummies(table["city"], dtype=int))
    options = {"protected": "city", "merge": {"Lima": "Oslo"}}
    merged = groups(spread, one_hot={"city": "Lima,Oslo,Pune"}, **options)
    assert {name for name, _ in merged.to_dict()["protected"][0]["groups"]} == {"Oslo", "Pune"}
    assert values(merged) == pytest.approx(values(groups(table, **options)))


def test_rows_that_were_never_decided_make_no_group_larger():
    table = decisions(4000)[["sex", "approved"]]
    table.loc[:5, "sex"] = None
    waiting = pd.DataFrame({"sex": [None] * 400 + ["other"] * 100, "approved": np.nan})
    skipped = groups(pd.concat([table, waiting], ignore_index=True), label=None, blank_decision="skip")
    assert skipped.verdict == groups(table, label=None).verdict == "pass"
    without_other = {about: value for about, value in values(skipped).items() if "other" not in about[2]}
    assert without_other == pytest.approx(values(groups(table, label=None)))
    assert "sex = other" in skipped.summary
    assert [rows["count"] for rows in skipped.to_dict()["data"]["reading"]["left_out"]] == [500]
