"""What a reader is told when the input is legitimate but odd."""

import io

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import fourfold
from fourfold.report.advice import next_steps
from fourfold.report.terminal import summarise


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": rng.uniform(0.2, 0.8, 100).round(2), "sex": rng.choice(["f", "m"], 100)})


@pytest.mark.parametrize("threshold", [7, 0])
def test_a_threshold_beyond_the_scores_is_refused_without_quoting_them(table, threshold):
    table.loc[:1, "x"] = [0.123457, 0.876541]
    with pytest.raises(fourfold.InputError, match=r"from about 0\.12 to 0\.88, so --threshold"):
        fourfold.audit(table, score="x", threshold=threshold, protected="sex", only="fairness.groups", redact=True)


@pytest.mark.parametrize(("threshold", "helps"), [(0.5, True), (0.9, False)])
def test_more_rows_are_advised_only_for_what_was_measured(table, threshold, helps):
    audit = fourfold.audit(
        table, model=lambda rows: rows["x"], threshold=threshold, protected="sex", only="fairness.groups"
    )
    steps = " ".join(map(str, next_steps(audit._record)["fairness"]))
    assert ("settle" in steps) == helps


def test_the_report_says_which_of_several_cut_offs_the_model_is_asked_at(table):
    audit = fourfold.audit(
        table, model=lambda rows: rows["x"], threshold=[0.6, 0.4], protected="sex", only="fairness.groups"
    )
    assert any("first cut-off only, 0.6" in note for note in audit.to_dict()["data"]["reading"]["notes"])


@pytest.mark.parametrize("name", ["性別 " * 6 + "終", "x" * 90])
def test_the_terminal_cuts_nothing_from_wide_or_long_names(table, name):
    table = table.rename(columns={"sex": name})
    audit = fourfold.audit(table, score="x", threshold=0.5, protected=[name], only="fairness.groups")
    for width in range(70, 90):
        summarise(audit._record, Console(file=(shown := io.StringIO()), width=width))
        assert "…" not in shown.getvalue()
        assert shown.getvalue().count(name[0]) >= 3 * name.count(name[0])


def test_a_model_of_one_input_is_explained_and_neither_scored_nor_held_back(table):
    audit = fourfold.audit(table[["x"]], model=lambda rows: rows["x"], only="explainability.local", effort="quick")
    record = audit.to_dict()
    assert audit.scores["explainability"] is None and record["pillars"]["explainability"]["verdict"] is None
    assert any("why row" in title for title in audit.figures)
