"""Scores such as 12% or $1,200, and cuts as people type them."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pytest
from planted import decisions, every, groups, one, values

import fourfold
from fourfold.cli import flags

TABLE = decisions().assign(points=lambda rows: (100 * rows["score"]).round().astype(int))
TABLE["pay"] = TABLE["points"] * 40 - 500
BY_SEX = ["--protected", "sex", "--only", "fairness.groups"]


def selected(audit):
    return one(audit, "selection_rate")["value"]


def german(amount):
    return f"{amount:,.2f} €".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize("threshold", [57, 0.57, "57%", "57 %"])
def test_percentages_give_the_findings_of_their_fractions(tmp_path, threshold):
    TABLE.assign(risk=TABLE["points"].map("{}%".format)).to_csv(tmp_path / "scores.csv", index=False)
    expected = groups(TABLE.assign(risk=TABLE["points"] / 100), score="risk", threshold=0.57)
    assert values(groups(tmp_path / "scores.csv", score="risk", threshold=threshold)) == values(expected)
    assert selected(expected) == pytest.approx((TABLE["points"] >= 57).mean())


def test_a_threshold_that_fits_percentages_both_ways_is_asked_about():
    points = (TABLE["score"] ** 6 * 100).round(1)
    table = TABLE.assign(risk=points.map("{}%".format))
    with pytest.raises(fourfold.InputError, match=r"mean 50% or 0\.5%\?"):
        groups(table, score="risk", threshold=0.5)
    for answer in (50, 0.5):
        assert selected(groups(table, score="risk", threshold=f"{answer}%")) == pytest.approx((points >= answer).mean())


def test_small_percentages_take_a_threshold_in_percent():
    table = TABLE.assign(risk=(TABLE["points"] / 50).map("{}%".format))
    assert selected(groups(table, score="risk", threshold=0.5)) == pytest.approx((TABLE["points"] >= 25).mean())


def test_a_percent_sign_on_plain_scores():
    assert selected(groups(TABLE, score="score", threshold="40%")) == pytest.approx((TABLE["score"] >= 0.4).mean())
    with pytest.raises(fourfold.InputError, match="has a percent sign"):
        groups(TABLE, score="points", threshold="40%")


@pytest.mark.parametrize(
    "write",
    [
        "${:,}".format,
        lambda pay: f"£{pay:,}" if pay >= 0 else f"(£{-pay:,})",
        lambda pay: f" -$ {-pay:,.2f}" if pay < 0 else f"$ {pay:,.2f} ",
        german,
    ],
)
def test_money_gives_the_findings_of_its_numbers(write):
    expected = values(groups(TABLE, score="pay", threshold=1200))
    table = TABLE.assign(pay=TABLE["pay"].map(write))
    for data in (table, duckdb.from_df(table)):
        assert values(groups(data, score="pay", threshold="$1,200")) == pytest.approx(expected)


def test_money_as_an_outcome_a_weight_and_a_group():
    table = TABLE.assign(offer=TABLE["pay"] + 10 * TABLE["debt"], income=(1000 * TABLE["income"]).round())
    written = table.assign(**{name: table[name].map("${:,.0f}".format) for name in ("pay", "offer", "debt", "income")})
    options = {"label": "pay", "decision": "offer", "task": "regression", "weight": "debt", "protected": "income"}
    assert values(groups(written, **options)) == pytest.approx(values(groups(table, **options)))


def test_a_model_gets_amounts_as_they_are_written():
    table = TABLE.assign(pay=TABLE["pay"].map("${:,}".format))
    audit = groups(table, protected="pay", bins={"pay": 1000}, model=lambda rows: rows["pay"].str.contains(","))
    assert one(audit, "selection_rate", {"pay": "1000 and over"})["value"] == 1


def test_a_few_percentages_stay_groups():
    audit = groups(TABLE.assign(share=np.where(TABLE["sex"] == "male", "50%", "100%")), protected="share")
    assert {found["group"].get("share") for found in every(audit, "selection_rate")} == {None, "50%", "100%"}


@pytest.mark.parametrize(
    ("usual", "odd", "message"),
    [
        ("12%", "high", 'holds "high"; it must hold numbers'),
        ("12%", "0.5", 'holds "0.5" among values in %'),
        ("$12", "€5", 'holds "€5" among values in \\$'),
        ("$12", "$1.200", "name the decimal mark"),
    ],
)
def test_doubtful_amounts_are_refused_by_name(usual, odd, message):
    with pytest.raises(fourfold.InputError, match=message):
        groups(TABLE.assign(risk=[usual] * (len(TABLE) - 1) + [odd]), score="risk", top=5)


def test_the_decimal_mark_answers_its_question():
    table = TABLE.assign(pay=TABLE["pay"].map(lambda pay: german(pay).replace(",00", "")))
    with pytest.raises(fourfold.InputError, match="--decimal"):
        groups(table, score="pay", threshold=1200)
    assert selected(groups(table, score="pay", threshold=1200, decimal=",")) == (TABLE["pay"] >= 1200).mean()


@pytest.mark.parametrize(
    "options",
    [
        ["--decision", "approved", "--protected", "wealth", "--bins", "wealth=30,000"],
        ["--decision", "approved", "--protected", "wealth", "--bins", "wealth=20,000,30,000"],
        ["--decision", "approved", "--protected", "wealth", "--bins", "wealth=30,500"],
        ["--score", "pay", "--threshold", "1,200"],
        ["--score", "score", "--threshold", "0,05"],
        ["--score", "score", "--top", "1,100"],
    ],
)
def test_a_cut_with_a_thousands_separator_is_a_question(cli, options):
    decisions(1200).assign(wealth=np.arange(1200) * 50, pay=np.arange(1200) * 2).to_csv("loans.csv", index=False)
    ran = cli("audit", "loans.csv", *BY_SEX, *options)
    assert ran.status == 2 and "one number or several?" in " ".join(ran.err.split())


@pytest.mark.parametrize(
    ("column", "typed", "names"),
    [
        ("pay", "1200", ["under 1200", "1200 and over"]),
        ("pay", "1, 200", ["under 1", "1 to under 200", "200 and over"]),
        ("debt", "50,100", ["under 50", "50 to under 100", "100 and over"]),
    ],
)
def test_the_answers_and_plain_lists_are_read(column, typed, names):
    [protected] = groups(TABLE, protected=column, bins={column: typed}).to_dict()["protected"]
    assert [name for name, _ in protected["groups"]] == names


@pytest.mark.parametrize(
    ("name", "typed", "pairs"),
    [
        ("reference", "Age >= 62=1", {"Age >= 62": "1"}),
        ("reference", '"a=b"=c=d', {"a=b": "c=d"}),
        ("reference", "race=Black=1", {"race=Black": "1"}),
        ("reference", "Age >= 62=1,income=<=50K", {"Age >= 62": "1", "income": "<=50K"}),
        ("reference", "band=>=62", {"band": ">=62"}),
        ("reference", "band=<18, >=65", {"band": "<18, >=65"}),
        ("reference", "city=Oslo, Norway", {"city": "Oslo, Norway"}),
        ("reference", '"city=Oslo, Norway",sex=F', {"city": "Oslo, Norway", "sex": "F"}),
        ("bins", "Days >= 30 late=1,3", {"Days >= 30 late": "1,3"}),
        ("one_hot", "band=Age <= 25,Age >= 62", {"band": "Age <= 25,Age >= 62"}),
        ("merge", "<=50K.=<=50K", {"<=50K.": "<=50K"}),
        ("merge", "Pending=,W=White", {"Pending": "", "W": "White"}),
        ("class_names", "1=Age >= 62", {"1": "Age >= 62"}),
        ("class_names", "<=50K=low,>50K=high", {"<=50K": "low", ">50K": "high"}),
    ],
)
def test_names_and_values_may_hold_an_equals_sign(name, typed, pairs):
    assert flags.read({name: [typed], "protected": ["race=Black,sex"]})[name] == pairs


def test_a_column_named_with_a_comparison_takes_a_reference(cli):
    TABLE.assign(**{"Age >= 62": TABLE["debt"] // 150}).to_csv("loans.csv", index=False)
    options = ["--decision", "approved", "--protected", "Age >= 62", "--reference", "Age >= 62=1"]
    assert cli("audit", "loans.csv", *options, "--only", "fairness.groups").status == 0
    young, old = TABLE.groupby(TABLE["debt"] // 150)["approved"].mean()
    record = json.loads(Path("fourfold-audit/audit.json").read_text(encoding="utf-8"))
    assert one(record, "selection_rate_ratio", {"Age >= 62": "0"})["value"] == pytest.approx(young / old)
