"""What a table's scores, spellings, placeholders, totals and groups are taken to mean."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import one
from sklearn.metrics import roc_auc_score

import fourfold
from fourfold.data.dataset import Dataset
from fourfold.data.files import ReadOptions
from fourfold.data.roles import Roles
from fourfold.data.source import open_source
from fourfold.data.unknown_groups import means_undisclosed

WOMEN = {"sex": "Female"}


def hires(women=0.3, men=0.6):
    """1,000 women and 1,200 men, hired at exactly these rates."""
    hired = np.concatenate([np.arange(1000) < 1000 * women, np.arange(1200) < 1200 * men])
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dept": np.resize(["A", "B"], 2200), "sex": ["Female"] * 1000 + ["Male"] * 1200})
    return table.assign(hired=np.where(hired, "Yes", "No"), age=rng.integers(18, 66, 2200))


def audit(table, **options):
    roles = {"protected": "sex"} | ({} if {"score", "model"} & options.keys() else {"decision": "hired"})
    return fourfold.audit(table, only="fairness.groups", **roles | options)


def dataset(table, **roles):
    return Dataset(open_source(table, ReadOptions()), Roles(**roles))


def sizes(table, column, **roles):
    return dict(dataset(table, protected=[column], **roles).group_sizes(0))


def premises(data):
    return [own.model_dump() for own in data.premises] if isinstance(data, Dataset) else data.to_dict()["premises"]


def premise_of(data, name):
    return next(premise for premise in premises(data) if premise["id"] == name)


def asked(data):
    return [premise["id"] for premise in premises(data) if premise["status"] == "open"]


def counted(**rows):
    return pd.DataFrame({"group": np.repeat(list(rows), list(rows.values()))})


def ranked():
    """Women hold most of the best ranks."""
    rng = np.random.default_rng(1)
    table = hires()
    merit = rng.normal(size=len(table)) + 0.8 * (table["sex"] == "Female")
    good = (merit + rng.normal(size=len(table)) > 0.5).astype(int)
    return table.assign(merit=merit, rank=(-merit).rank().astype(int), outcome=good)


@pytest.mark.parametrize("name", ["rank", "result"])
def test_ranks_raise_a_question_and_accuse_nobody(name):
    found = audit(ranked().rename(columns={"rank": name}), score=name, top="20%")
    assert found.verdict == "inconclusive"
    assert "score_direction" in asked(found)


def test_a_score_that_runs_against_the_label_raises_a_question():
    table = ranked().assign(points=lambda rows: -rows["merit"], decile=lambda rows: rows["rank"] % 10 + 1)
    assert asked(dataset(table, label="outcome", score="points", threshold=[0])) == ["score_direction"]
    assert asked(dataset(table, label="outcome", score="points", threshold=[0], score_order="higher")) == []
    assert asked(dataset(table, label="outcome", score="merit", threshold=[0])) == []
    assert asked(dataset(table, score="decile", threshold=[5])) == []


@pytest.mark.parametrize("cut", [{"top": 440}, {"threshold": 440}, {"policy": "hiring"}])
def test_lower_scores_can_be_the_positive_ones(cut):
    table = ranked()
    women = table[table["sex"] == "Female"]
    found = audit(table, label="outcome", score="rank", score_order="lower", **cut)
    last = 1100 if "policy" in cut else 440
    assert one(found, "selection_rate", WOMEN)["value"] == pytest.approx((women["rank"] <= last).mean())
    assert one(found, "scoring_rate", WOMEN)["value"] == pytest.approx((women["rank"] <= 1100).mean())
    assert one(found, "auc", WOMEN)["value"] == pytest.approx(roc_auc_score(women["outcome"], -women["rank"]))
    assert found.verdict == "fail"


def test_a_threshold_outside_the_scores_is_refused():
    table = ranked().assign(decile=lambda rows: rows["rank"] % 10 + 1)
    with pytest.raises(fourfold.InputError, match=r'"decile".* from 1 to 10, so --threshold 50'):
        audit(table, score="decile", threshold=50)
    with pytest.raises(fourfold.InputError, match=r"from 0 to 1, so --threshold 50"):
        audit(table, label="outcome", model=lambda rows: rows["age"] / 100, features="age", threshold=50)


@pytest.mark.parametrize("spelling", ["Y", "yes.", "1", "TRUE"])
def test_spellings_of_yes_are_one_class(spelling):
    table = hires()
    table.loc[(table["hired"] == "Yes") & (table["sex"] == "Male") & (table.index % 2 == 0), "hired"] = spelling
    found = audit(table)
    assert one(found, "selection_rate_ratio", WOMEN)["value"] == pytest.approx(0.5)
    assert found.verdict == "fail"


def test_a_model_meets_its_inputs_as_written_while_labels_and_groups_are_merged():
    table = hires()
    table.loc[::7, "hired"] = table["hired"].str[0]
    table.loc[::5, "sex"] = table["sex"].str[0]
    table.loc[::50, "age"] = 999
    seen = set()

    def model(rows):
        seen.update(rows["sex"], rows["age"])
        return rows["age"] % 10 / 10

    record = audit(table, label="hired", model=model, features="sex,age", protected="sex,age").to_dict()
    assert {"F", "Female", 999} <= seen
    assert record["outcome"]["classes"] == ["No", "Yes"]
    assert dict(record["protected"][0]["groups"]) == {"Female": 1000, "Male": 1200}
    assert dict(record["protected"][1]["groups"])[None] == 44


@pytest.mark.parametrize(
    ("rows", "merged"),
    [
        ({"F": 9, "Female": 5, "M": 4, "male": 3, "U": 2}, {"Female": 14, "male": 7, None: 2}),
        ({"African-American": 9, "African American": 2, "White.": 1, "White": 5}, {"African-American": 11, "White": 6}),
        ({"1": 5, "2": 5, "99": 3, "-9": 1}, {"1": 5, "2": 5, None: 4}),
    ],
)
def test_spellings_of_a_group_are_merged(rows, merged):
    assert sizes(counted(**rows), "group") == merged


@pytest.mark.parametrize(
    "names",
    [
        "<=50K|>50K",
        "A+|A-|AB+|AB-|B+|O-",
        "N|Y|S|E|W",
        "F|N|M",
        "-1|0|1",
        "A|B|C|F|Absent",
        "Group A|Group B|Type I|Type II|Type III",
        "18-25|1825|26-35",
        "Other|None|Not Hispanic or Latino|Non-binary|Two or more",
        "NA|US|DE",
        "I|II|III",
        "92|93|95|99",
        "typical|atypical|Total|Partial",
    ],
)
def test_distinct_values_stay_apart_and_raise_no_question(names):
    table = counted(**{name: 100 if place else 900 for place, name in enumerate(names.split("|"))})
    data = dataset(table, protected=["group"])
    assert {name for name, _ in data.group_sizes(0)} == set(names.split("|"))
    assert asked(data) == []


@pytest.mark.parametrize(
    ("stray", "meant"), [("W", "White"), ("Whtie", "White"), ("Hisp", "Hispanic"), ("Blak", "Black")]
)
def test_a_doubtful_group_is_a_question_that_merge_answers(stray, meant):
    table = counted(White=500, Black=300, Hispanic=200, **{stray: 10})
    [premise] = dataset(table, protected=["group"]).premises
    assert premise.status == "open"
    assert f"--merge {stray}={meant}" in premise.answer
    assert sizes(table, "group", merge={stray: meant})[meant] == (table["group"] == meant).sum() + 10
    for answer in (meant, stray, ""):
        assert asked(dataset(table, protected=["group"], merge={stray: answer})) == []


@pytest.mark.parametrize("stray", ["Yse", "Pending", "2"])
def test_a_stray_class_bars_a_pass_until_it_is_placed(stray):
    table = hires(0.5, 0.5)
    table.loc[[0, 1, 1000], "hired"] = stray
    found = audit(table)
    assert (found.verdict, asked(found)) == ("inconclusive", ["spelling"])
    assert stray in premise_of(found, "spelling")["question"]
    assert audit(table, merge={stray: "Yes"}).verdict == "pass"


@pytest.mark.parametrize(
    ("values", "is_open"),
    [
        (["Approved", "Denied", "Yes"], True),
        (["Yes", "No", "Unknown"], True),
        ([0, 0, 1, 1, -1], True),
        (["Approved", "Declined", "Withdrawn"], False),
    ],
)
def test_a_common_third_class_is_doubted_only_for_its_words(values, is_open):
    table = pd.DataFrame({"result": np.resize(values, 300)})
    assert asked(dataset(table, decision="result")) == ["spelling"] * is_open


def test_a_merge_that_could_mean_either_column_is_refused():
    table = pd.DataFrame({"hired": [0, 1, 0, 1], "sex": [0, 0, 1, 1]})
    with pytest.raises(fourfold.InputError, match=r'"1" .--merge. is in the columns "sex", "hired"'):
        dataset(table, decision="hired", protected=["sex"], merge={"1": "Male"})


def test_merge_touches_only_the_column_that_it_is_meant_for(cli):
    table = hires().replace({"Yes": "1", "No": "0"})
    table.loc[:99, "sex"] = "1"
    assert asked(dataset(table, protected=["sex"], decision="hired")) == ["spelling"]
    table.assign(pay=np.resize(["<=50K", "<=50", ">50K"], len(table))).to_csv("hires.csv", index=False)
    options = ["--decision", "hired", "--protected", "sex,pay", "--only", "fairness.groups"]
    assert cli("audit", "hires.csv", *options, "--merge", "1=Female,<=50=<=50K").status == 0
    record = fourfold.load("fourfold-audit").to_dict()
    assert one(record, "selection_rate", WOMEN)["value"] == pytest.approx(0.3)
    assert [name for name, _ in record["protected"][1]["groups"]] == ["<=50K", ">50K"]


KINDS = {"pandas": lambda table: table, "lazy": lambda table: pl.from_pandas(table).lazy(), "duckdb": duckdb.from_df}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("bins", [{}, {"age": [40]}])
def test_placeholders_count_as_missing(kind, bins):
    table = ranked()
    gaps = table.index % 10 == 0
    roles = {"label": "outcome", "score": "merit", "top": ["20%"], "protected": ["age"], "bins": bins}
    codes = {"merit": -999, "age": 999, "outcome": -99}
    blank = dataset(table.assign(**{name: table[name].mask(gaps) for name in codes}), **roles)
    coded = KINDS[kind](table.assign(**{name: table[name].mask(gaps, code) for name, code in codes.items()}))
    data = dataset(coded, **roles)
    assert (data.group_sizes(0), data.cuts, data.median) == (blank.group_sizes(0), blank.cuts, blank.median)
    assert data.left_out == blank.left_out
    assert sum("missing" in premise.sentence and premise.stated for premise in data.premises) == 3
    assert dataset(coded, **roles, merge={"-999": "-999"}).grid.start <= -999


def test_values_in_range_are_no_placeholders():
    table = hires().assign(age=np.resize(np.arange(18, 100), 2200), change=np.resize(np.arange(-1, 6), 2200))
    data = dataset(table, score="change", threshold=[2], protected=["age"])
    assert not data.left_out
    assert None not in dict(data.group_sizes(0))


def test_placeholders_in_amounts():
    table = ranked().assign(paid=lambda rows: (rows["merit"] + 10).mask(rows.index < 22, -9999))
    assert dataset(table, label="paid", decision="merit").left_out[0].count == 22
    with pytest.raises(fourfold.InputError, match=r'"paid".* holds -9999'):
        audit(table, label="paid", model=lambda rows: rows["merit"] + 10, features="merit")


def with_row(table, **cells):
    return pd.concat([table[:900], pd.DataFrame([cells]), table[900:]], ignore_index=True)


def test_subtotals_in_a_file_are_left_out_by_line(tmp_path):
    table = hires().replace({"Yes": 1, "No": 0}).drop(columns="age")
    with_row(table, dept="A Total", hired=730).to_csv(tmp_path / "hires.csv", index=False)
    record = audit(tmp_path / "hires.csv").to_dict()
    assert record["outcome"]["classes"] == ["0", "1"]
    assert [(left["reason"], left["where"]) for left in record["data"]["reading"]["left_out"]] == [
        ("subtotals", "line 902")
    ]


@pytest.mark.parametrize(
    "cells",
    [
        {"dept": "A Total", "hired": 730},
        {"dept": "Total"},
        {"dept": "All", "hired": 730},
        {"dept": "A", "sex": "Total", "hired": 730},
        {"dept": "Total", "sex": "Female", "hired": 300},
        {"sex": "Female Total", "hired": 300},
    ],
)
def test_totals_in_a_frame_are_refused_by_name(cells):
    with pytest.raises(fourfold.InputError, match=r"(Total|All).* looks like a row of totals"):
        dataset(with_row(hires().replace({"Yes": 1, "No": 0}), **cells), decision="hired", protected=["sex"])


def test_a_company_named_total_is_kept_among_weights():
    table = with_row(hires().assign(weight=3.0), dept="Total", sex="Male", hired="No", weight=2.0)
    audit = fourfold.audit(table, decision="hired", protected="sex", weight="weight", only="fairness.groups")
    assert sum(rows for _, rows in audit.to_dict()["protected"][0]["groups"]) == len(table)


def test_a_company_named_total_is_kept():
    table = with_row(with_row(hires(), dept="Total", sex="Male", hired="No"), dept="B", hired="No")
    assert sum(sizes(table, "sex", decision="hired").values()) == 2202


@pytest.mark.parametrize(("mark", "blank"), [("Hired", "Rejected"), ("x", "0"), (1, "0"), ("Yes", "No")])
def test_a_column_of_marks_and_blanks_asks_what_a_blank_is(mark, blank):
    table = hires()
    table["hired"] = table["hired"].map({"Yes": mark})
    with pytest.raises(fourfold.InputError, match=r"only .* and blanks.*--blank-decision"):
        audit(table)
    found = audit(table, blank_decision=blank)
    assert one(found, "selection_rate_ratio", WOMEN)["value"] == pytest.approx(0.5)
    assert found.verdict == "fail"


def test_blank_decisions_can_be_a_class_or_stay_out():
    table = hires(0.6, 0.6)
    table.loc[:299, "hired"] = None
    assert one(audit(table, blank_decision="no"), "selection_rate", WOMEN)["value"] == pytest.approx(0.3)
    assert one(audit(table, blank_decision="skip"), "selection_rate", WOMEN)["value"] == pytest.approx(3 / 7)
    with pytest.raises(fourfold.InputError, match=r'"maybe" .--blank-decision.'):
        audit(table, blank_decision="maybe")


def test_words_for_not_disclosed():
    words = "Decline To Self Identify|I don't wish to answer|Prefer not to say|UNKNOWN|Not Specified|N/A|Keine Angabe"
    words += "|Unknown/Not Reported|Race Not Available|Information not provided by applicant|Unknown race"
    assert [word for word in words.split("|") if not means_undisclosed(word)] == []
    groups = "Other|Other/Unknown|Not Hispanic|Non-binary|No|None|No religion|Prefer to self-describe|Not listed"
    groups += "|No known disability|Non-state school|I do not self-identify as a veteran"
    assert [word for word in groups.split("|") if means_undisclosed(word)] == []


@pytest.mark.parametrize(("word", "options"), [("Decline To Self Identify", {}), ("ZZ", {"unknown": "zz"})])
def test_those_who_did_not_disclose_are_counted_apart(word, options):
    silent = pd.DataFrame({"sex": word, "hired": np.resize(["Yes"] * 3 + ["No"] * 2, 1500)})
    table = pd.concat([hires(0.4, 0.4), silent], ignore_index=True)
    found = audit(table, policy="hiring", **options)
    assert one(found, "selection_rate_ratio", WOMEN)["value"] == pytest.approx(1)
    assert dict(found.to_dict()["protected"][0]["groups"])[None] == 1500
    assert found.verdict == "pass"
    assert word in premise_of(found, "unknown_groups")["sentence"]
    against = audit(table, reference={"sex": word}, **options)
    assert one(against, "selection_rate_ratio", WOMEN)["value"] == pytest.approx(2 / 3)


def probable():
    rng = np.random.default_rng(2)
    chance = rng.beta(0.6, 1.2, 2000).round(3)
    return pd.DataFrame({"p_black": chance, "approved": (rng.random(2000) < 0.7 - 0.05 * chance).astype(int)})


@pytest.mark.parametrize(
    ("name", "bins", "is_open"),
    [
        ("p_black", None, True),
        ("p_black", [0.5], True),
        ("bisg", None, True),
        ("black", None, True),
        ("racepctblack", [0.06], False),
        ("age", None, False),
    ],
)
def test_a_column_of_group_probabilities_raises_a_question(name, bins, is_open):
    table = probable().rename(columns={"p_black": name})
    data = dataset(table, decision="approved", protected=[name], bins={name: bins} if bins else {})
    assert asked(data) == ["known_groups"] * is_open


def test_rows_stacked_by_probability_raise_a_question_and_survey_weights_do_not():
    people = probable()
    parts = [people.assign(race="Black", w=people["p_black"]), people.assign(race="White", w=1 - people["p_black"])]
    stacked = pd.concat(parts)
    likely = stacked.sort_index(kind="stable").query("w > 0.01")
    surveyed = people.assign(race=np.resize(["Black", "White"], 2000), w=np.random.default_rng(3).random(2000))
    roles = {"decision": "approved", "protected": ["race"], "weight": "w"}
    for table in (stacked, stacked.sample(frac=1, random_state=0), likely):
        assert asked(dataset(table, **roles)) == ["known_groups"]
    assert asked(dataset(surveyed, **roles)) == []
    found = audit(stacked, **roles)
    assert found.verdict == "inconclusive"
    assert "--group-probabilities" in premise_of(found, "known_groups")["answer"]
