"""The check as a user meets it."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest
from common import fit
from flips import applicants, hire
from planted import check, decisions, every, one, values
from sklearn.linear_model import LogisticRegression

import fourfold
from fourfold.checks.fairness.flips import check as module
from fourfold.checks.fairness.flips import gan, matching

ID = "fairness.flips"
WOMEN = {"sex": "female"}


def flips(table, options=None, **roles):
    roles = (
        {"protected": "sex", "only": ID}
        | ({} if {"model", "score"} & roles.keys() else {"decision": "approved"})
        | roles
    )
    return fourfold.audit(table, options={ID: options or {}}, **roles).to_dict()


def loans(rows=300, seed=0):
    return decisions(rows, seed).drop(columns=["score", "repaid"])


def shown(audit, title):
    [found] = [evidence for evidence in check(audit, ID)["evidence"] if evidence["title"] == title]
    return found


@pytest.fixture(scope="module")
def hiring():
    table = applicants(2000, 2000, np.random.default_rng(0))
    roles = {"reference": {"sex": "male"}, "only": [ID, "fairness.groups"], "features": ["experience", "hair"]}
    return table, flips(table.drop(columns="hired"), model=hire, **roles)


def test_the_hiring_model_has_parity_and_is_exposed_by_its_flipsets(hiring):
    table, audit = hiring
    assert table.groupby("sex")["hired"].mean().tolist() == pytest.approx([0.30, 0.27], abs=0.03)
    assert one(audit, "selection_rate_ratio", WOMEN)["classic"] == "inside"
    assert abs(one(audit, "net_flip_rate", WOMEN)["value"]) < 0.06
    assert one(audit, "null_flip_rate", WOMEN, direction="favored")["value"] < 0.03
    assert all(finding["low"] > 0.05 for finding in every(audit, "excess_flip_rate"))
    assert all(finding["exploratory"] for finding in audit["findings"] if finding["check"] == ID)


def test_the_exact_map_gives_the_known_flipsets_within_the_default_intervals(hiring):
    table, by_default = hiring
    audit = flips(table, {"method": "exact"}, decision="hired", reference={"sex": "male"})
    for way, (low, high) in {"favored": (17, 20), "disfavored": (12, 15)}.items():
        rate, near = (one(found, "flip_rate", WOMEN, direction=way) for found in (audit, by_default))
        assert low <= round(100 * rate["value"]) <= high
        assert near["low"] < rate["value"] < near["high"]


def test_hair_favors_women_and_experience_disfavors_them(hiring):
    _, audit = hiring
    favored, disfavored = (
        shown(audit, f"Transparency report: sex = female, {way}")["rows"] for way in ("favored", "disfavored")
    )
    assert favored[0][0] == "hair" and favored[0][1] > 10 and favored[0][4] > 0.9
    assert disfavored[0][0] == "experience" and disfavored[0][1] < -5 and disfavored[0][4] < -0.9
    histogram = shown(audit, "hair: sex = female, favored")
    flipset, group = (series["counts"] for series in histogram["series"])
    assert sum(group) == 2000 and np.all(np.array(flipset) <= group)
    assert sum(flipset) == pytest.approx(2000 * one(audit, "flip_rate", WOMEN, direction="favored")["value"])
    assert np.average(histogram["edges"][1:], weights=flipset) > np.average(histogram["edges"][1:], weights=group)


def test_pairs_are_real_rows(hiring):
    table, audit = hiring
    pairs = [evidence for evidence in check(audit, ID)["evidence"] if evidence["kind"] == "pair"]
    assert len(pairs) == 4
    for pair in pairs:
        words = pair["title"].replace(",", "").replace(":", "").split()
        her, him = table.iloc[int(words[1]) - 1], table.iloc[int(words[3]) - 1]
        assert (her["sex"], him["sex"]) == ("female", "male") and pair["row_level"]
        assert her["hired"] == 1 - him["hired"] == (words[-1] == "favored") == int(pair["outcome"]["before"])
        assert [float(pair["fields"][2][side]) for side in ("before", "after")] == pytest.approx(
            [her["hair"], him["hair"]], rel=1e-5
        )


def test_a_fair_twin_raises_no_alarm_and_a_penalty_does():
    table = loans(1000)
    assert all(finding["low"] < 0 for finding in every(flips(table), "excess_flip_rate"))
    table.loc[(table["sex"] == "female") & (table["city"] == "Lima"), "approved"] = 0
    audit = flips(table)
    assert one(audit, "excess_flip_rate", WOMEN, direction="disfavored")["low"] > 0.05
    assert shown(audit, "city: sex = female, disfavored")["bars"][0]["label"] == "Lima"
    reverse = flips(table, favorable=0)
    assert one(reverse, "flip_rate", WOMEN, direction="favored")["value"] == pytest.approx(
        one(audit, "flip_rate", WOMEN, direction="disfavored")["value"]
    )


def test_equalized_odds_matches_within_each_true_outcome():
    table = decisions(500).drop(columns="score")
    audit, rates = flips(table, label="repaid"), table.groupby(["repaid", "sex"])["approved"].mean()
    for label in (0, 1):
        finding = one(audit, "net_flip_rate", WOMEN, label=str(label))
        assert finding["value"] == pytest.approx(rates[label, "female"] - rates[label, "male"])
        assert finding["n"] == ((table["sex"] == "female") & (table["repaid"] == label)).sum()
    perfect = flips(table.assign(approved=table["repaid"]), label="repaid")
    assert {f["value"] for f in every(perfect, "flip_rate") if "label" in f["params"]} == {0}


def test_ties_fall_by_chance_and_not_by_the_order_of_the_file():
    half = pd.DataFrame({"city": ["Oslo", "Lima"] * 200, "approved": np.arange(400) // 200})
    audit = flips(pd.concat([half.assign(sex="female"), half.assign(sex="male")]), reference={"sex": "male"})
    assert one(audit, "flip_rate", WOMEN, direction="favored")["value"] == pytest.approx(0.25, abs=0.05)


def test_seeds_repeat_and_units_do_not_matter():
    table, options = loans(600), {"method": "blocks"}
    first = values(flips(table, options))
    assert first == values(flips(table, options)) != values(flips(table, options, seed=1))
    assert first == pytest.approx(values(flips(table.assign(debt=table["debt"] * 1024.0), options)))


def test_each_cut_off_has_its_findings():
    table = decisions(200).drop(columns=["approved", "repaid"])
    audit = flips(table, score="score", threshold=[0.3, 0.8])
    for threshold in (0.3, 0.8):
        rates = (table["score"] >= threshold).groupby(table["sex"]).mean()
        assert one(audit, "net_flip_rate", WOMEN, threshold=threshold)["value"] == pytest.approx(-rates.diff()["male"])


def test_awkward_columns_get_a_result_and_a_report(tmp_path):
    table, rng = loans(700), np.random.default_rng(0)
    table = table.assign(
        income=table["income"].mask(rng.random(700) < 0.2).mask(table.index == 3, np.inf),
        city=table["city"].mask(rng.random(700) < 0.2),
        approved=table["approved"].mask(table.index < 30),
        postcode=rng.integers(300, size=700).astype(str),
        remark=[f"seen on visit {row}" for row in range(700)],
        applied=[datetime.date(2020, 1, 1) + datetime.timedelta(int(days)) for days in rng.integers(900, size=700)],
        leave=np.where(table["sex"] == "female", rng.normal(size=700), np.nan),
        owner=rng.random(700) < 0.5,
        constant=1,
        empty=None,
    )
    audit = fourfold.audit(table, decision="approved", protected="sex", only=ID)
    assert one(audit, "flip_rate", WOMEN, direction="favored")["n"] == (table["sex"] == "female")[30:].sum()
    assert '"remark"' in check(audit, ID)["notes"][0]
    assert shown(audit, "Transparency report: sex = female, favored")["rows"][0][0] == "leave = (missing)"
    assert "What sets them apart" in audit.save(tmp_path).read_text()


def test_redaction_leaves_no_value_of_a_row():
    table = loans(400).assign(approved=np.random.default_rng(0).integers(2, size=400))
    table = table.assign(surname=np.where(table["sex"] == "male", "Okafor", "Lindqvist"))
    table.loc[table.index[table["sex"] == "female"][0], ["income", "city"]] = 98765.43, "Tromsø"
    kept = json.dumps(check(flips(table, redact=True), ID), ensure_ascii=False)
    assert "Transparency report" in kept
    assert [word for word in ('"pair"', "98765", "Tromsø", "Okafor", "Lindqvist") if word in kept] == []


def test_tiny_missing_and_lone_groups():
    table = loans(200).assign(country="Peru")
    table.loc[:4, "sex"], table.loc[5:40, "sex"] = "other", None
    audit = flips(table, protected=["sex", "country"])
    assert "20 rows" in one(audit, "flip_rate", {"sex": "other"}, direction="favored")["note"]
    assert one(audit, "net_flip_rate", {"sex": None})["n"] == 36
    assert "no other group" in one(audit, "flip_rate", {"country": "Peru"})["note"]
    assert {f["value"] for f in flips(table, reference={"sex": "other"})["findings"]} == {None}


def test_groups_that_are_all_alike_in_every_column():
    table = pd.DataFrame({"sex": ["a"] * 150 + ["b"] * 37 + ["c"] * 2, "x": [0] * 187 + [1, 2]})
    for method in ("auto", "blocks"):
        audit = flips(table.assign(approved=(table["sex"] == "a") * 1), {"method": method})
        assert one(audit, "flip_rate", {"sex": "b"}, direction="disfavored")["value"] == pytest.approx(1)


def test_many_groups_and_rows_are_capped_and_say_so():
    table = loans(150_000).assign(region=np.random.default_rng(0).integers(1500, size=150_000).astype(str))
    table["region"] = "r" + table["region"]
    audit = flips(table, {"rows": 50, "groups": 3}, protected=["region", "sex"])
    compared = every(audit, "net_flip_rate")
    assert [(*f["group"], f["n"]) for f in compared] == [("region", 50), ("sex", 50), ("region", 50)]
    notes = " ".join(check(audit, ID)["notes"])
    assert "1,492 more" in notes and "random samples" in notes


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda table: table[["sex", "approved"]], "other columns"),
        (lambda table: table.assign(income=1, debt=None, city="Oslo"), "varies"),
        (lambda table: table.assign(approved=table["city"]), "--favorable"),
    ],
)
def test_what_cannot_run_says_why(change, reason):
    run = check(flips(change(loans(100))), ID)
    assert run["status"] == "skipped" and reason in run["reason"]


def test_options_that_cannot_be_met(monkeypatch):
    with pytest.raises(fourfold.InputError, match="method=auto"):
        flips(loans(100), {"method": "exact", "rows": 100_000})
    monkeypatch.setattr(module, "find_spec", lambda name: None)
    assert "neural" in check(flips(loans(100), {"method": "gan"}), ID)["reason"]


def test_the_gan_is_shown_beside_transport(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(matching, "by_gan", lambda a, b, rng: gan.by_gan(a, b, rng, steps=30))
    best, learnt = flips(loans()), flips(loans(), {"method": "gan"})
    [row], [exact_row] = (shown(audit, "The matchings")["rows"] for audit in (learnt, best))
    assert row[3] == "GAN" and row[5] == exact_row[4] and 0 < row[6] < 0.3
    for ours, theirs in zip(every(learnt, "flip_rate"), every(best, "flip_rate"), strict=True):
        assert ours["low"] <= theirs["value"] <= ours["high"]


def test_on_adult_marriage_stands_in_for_sex(adult):
    train, test = adult
    model = fit(LogisticRegression(max_iter=300), train[:4000], "income")
    audit = flips(test, model=model, label="income", positive=">50K", effort="quick")
    [excess] = every(audit, "excess_flip_rate", direction="disfavored")
    assert excess["low"] > 0.05
    leading = shown(audit, "Transparency report: sex = Female, disfavored")["rows"][:2]
    assert {row[0].split()[0] for row in leading} == {"relationship", "marital_status"}
