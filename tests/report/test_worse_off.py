"""Every headline states a gap from the side of the group that fares worse, whichever group is the reference."""

import re

import numpy as np
import pandas as pd
import pytest
from planted import decisions, groups, lender, people
from report.test_premises import printed, visible

import fourfold
from fourfold.report.highlights import highlights
from fourfold.report.words import ReportWording
from fourfold.web.pages.details import detail


def selected(**counts):
    """A table from each group's selected and total rows."""
    rows = [(name, int(row < hits)) for name, (hits, total) in counts.items() for row in range(total)]
    return pd.DataFrame(rows, columns=["race", "approved"])


def audited(table, **options):
    return groups(table, **{"label": None, "protected": "race"} | options)


def headlines(audit):
    return [ReportWording(audit._record).sentence(finding) for finding in highlights(audit._record, 5)]


def named(text, names):
    return list(dict.fromkeys(re.findall("|".join(names), text)))


@pytest.fixture(scope="module")
def compas(shared_data):
    table = pd.read_csv(shared_data / "tabular" / "compas" / "compas-scores-two-years.csv")
    return table[["race", "sex", "two_year_recid", "decile_score"]]


def compas_audit(table, **options):
    return groups(
        table, label="two_year_recid", score="decile_score", threshold=5, favorable=0, protected="race,sex", **options
    )


@pytest.mark.parametrize(
    "options",
    [{}, *({"reference": {"race": race}} for race in ("Caucasian", "Hispanic", "Other")), {"policy": "hiring"}],
    ids=str,
)
def test_compas_names_african_american_defendants_against_the_largest_group_that_fares_better(compas, options):
    audit, races = compas_audit(compas, **options), set(compas.race)
    cleared = (compas.decile_score < 5).groupby(compas.race).agg(["sum", "size"])
    assert named(audit.summary, races)[:2] == ["African-American", "Caucasian"]
    for race in ("African-American", "Caucasian"):
        assert "({:,} of {:,})".format(*cleared.loc[race]) in audit.summary
    assert named(headlines(audit)[0], races)[0] == "African-American"
    assert named(audit._record.pillars["fairness"].score_of, races)[0] == "African-American"


def test_compas_with_the_default_reference_has_no_headline_about_a_small_group(compas):
    audit = compas_audit(compas)
    assert "45% of the African-American group (805 of 1,795), against 23% of the Caucasian group" in printed(audit)
    one_page, _, every_failure = audit.report(audience="summary").partition("<h2>Every failure")
    assert "Other" in every_failure
    for text in (printed(audit), audit.report("markdown"), visible(one_page)):
        assert "Other" not in text
        assert "worst group" not in text
    assert "race = African-American, which" in audit.judge("classic")._record.pillars["fairness"].score_of


def test_the_page_of_a_reference_group_shows_the_failures_in_which_it_fares_worse(compas):
    record = compas_audit(compas)._record
    place = [value for value, _ in record.protected[0].groups].index("African-American")
    first = [finding for finding, _ in detail(record, "fairness", "group", f"0-{place}").highlights[:3]]
    assert [(finding.verdict, finding.group) for finding in first] == [("fail", {"race": "Caucasian"})] * 3


@pytest.mark.parametrize(("favorable", "worse"), [(1, "Blue"), (0, "Green")])
@pytest.mark.parametrize("reference", ["Blue", "Green"])
def test_the_favorable_class_and_not_the_reference_says_who_is_worse_off(favorable, worse, reference):
    table = selected(Blue=(600, 2000), Green=(600, 1000))
    audit = audited(table, favorable=favorable, reference={"race": reference})
    assert f"The {worse} group is worse off" in audit.summary
    assert named(headlines(audit)[0], ["Blue", "Green"])[0] == worse


@pytest.mark.parametrize("policy", ["default", "hiring"])
def test_a_majority_that_trails_only_a_favoured_group_is_not_named_first(policy):
    audit = audited(selected(White=(3600, 6000), Asian=(900, 1000), Black=(600, 1500)), policy=policy)
    assert named(audit.summary, ["White", "Asian", "Black"]) == ["Black", "White"]


def test_nobody_is_called_worse_off_under_a_fair_rule():
    audit = audited(selected(Blue=(1000, 2000), Green=(500, 1000)))
    assert audit.verdict == "pass"
    assert "worse" not in audit.summary


@pytest.mark.parametrize("policy", ["clinical", "assistive"])
@pytest.mark.parametrize("favorable", [0, 1])
def test_where_misses_are_the_harm_the_group_that_is_missed_fares_worse(policy, favorable):
    ill = selected(Blue=(900, 1000), Green=(300, 600)).assign(repaid=1)
    well = selected(Blue=(100, 1000), Green=(60, 600)).assign(repaid=0)
    rows = pd.concat([ill, well]).rename(columns={"repaid": "ill", "approved": "found"})
    audit = audited(rows, label="ill", decision="found", favorable=favorable, policy=policy)
    assert "The Green group is worse off" in audit.summary


def test_larger_errors_are_worse_and_a_larger_amount_is_neither():
    rng = np.random.default_rng(0)
    race = np.repeat(["Blue", "Green"], [2000, 1000])
    truth = rng.normal(size=3000)
    noisy = pd.DataFrame(
        {"race": race, "repaid": truth, "said": truth + rng.normal(size=3000) / (1 + 2 * (race != "Blue"))}
    )
    options = {"label": "repaid", "decision": "said", "task": "regression"}
    assert "The Blue group is worse off: mean absolute error" in audited(noisy, **options).summary
    shifted = noisy.assign(repaid=truth + (race == "Blue"), said=truth + (race == "Blue") + rng.normal(size=3000))
    summary = audited(shifted, **options).summary
    assert "The mean of “said” is" in summary
    assert "worse" not in summary


def test_classes_of_which_none_is_favorable_get_neutral_words():
    kinds = np.repeat(["bcc", "mel", "nv", "bcc", "mel", "nv"], [600, 200, 200, 100, 200, 500])
    audit = audited(pd.DataFrame({"race": np.repeat(["Blue", "Green"], [1000, 800]), "approved": kinds}))
    assert "The decision “" in audit.summary
    for text in (printed(audit), visible(audit.report()), audit.report("junit")):
        assert not re.search("favorable decision, “|is worse off:|fares worse|better outcome", text)


@pytest.mark.parametrize(
    ("features", "said"),
    [
        (["income", "debt", "sex"], "The protected column sex is an input of the model."),
        (["income", "debt"], "The model takes no protected column"),
    ],
)
def test_the_first_screen_shows_performance_and_protected_inputs(features, said):
    table = people()
    audit = fourfold.audit(
        table, model=lender, features=features, label="repaid", protected="sex", only="performance,fairness.groups"
    )
    accuracy = ((lender(table) >= 0.5) == table.repaid).mean()
    pages = [audit.report(audience=audience).partition('<div class="tiles">')[0] for audience in ("full", "summary")]
    for text in (printed(audit), audit.report("markdown"), *map(visible, pages)):
        assert all(part in text for part in (said, f"{accuracy:.1%}", "Balanced accuracy", "AUC"))


@pytest.mark.parametrize(("cut", "said"), [({"threshold": 0.37}, "threshold 0.37"), ({"top": "20%"}, "top 20%")])
def test_every_output_states_the_cut_off(cut, said):
    audit = groups(decisions(), score="score", **cut)
    names = ["html", "markdown", "junit", "model-card", "ll144", "adverse-impact", "eu-ai-act", "nist"]
    assert [name for name in names if said not in audit.report(name)] == []
    assert said in audit.report(audience="summary")


def test_a_reference_that_is_never_selected_is_named_as_worse_off():
    audit = audited(selected(Blue=(0, 600), Green=(200, 400)))
    assert "The Blue group is worse off" in audit.summary
    assert "0% of the Blue group (0 of 600), against 50% of the Green group (200 of 400)" in visible(audit.report())


def test_several_favorable_classes_are_all_named():
    kinds = np.repeat(["Hired", "Offered", "Rejected"] * 2, [300, 300, 400, 100, 100, 600])
    table = pd.DataFrame({"race": np.repeat(["Blue", "Green"], [1000, 800]), "approved": kinds})
    audit = audited(table, favorable="Hired,Offered", policy="hiring")
    assert "“Hired” or “Offered”, went to 25% of them (200 of 800)" in audit.summary
    for name in ("ll144", "adverse-impact"):
        assert "Selected means given the decision “Hired” or “Offered”." in audit.report(name)


def test_rows_that_share_a_person_are_counted_and_not_called_weighted():
    table = selected(Blue=(600, 1000), Green=(200, 800)).assign(applicant=range(1800))
    audit = audited(pd.concat([table] * 3), person="applicant", policy="hiring")
    assert "(600 of 2,400)" in audit.summary
    assert "0.417" in audit.report("ll144")
    assert "Fisher's test needs independent rows" in visible(audit.report("adverse-impact"))


@pytest.mark.parametrize(("green", "verdict", "ratio"), [(400, "pass", "1.000"), (200, "fail", "0.500")])
def test_new_yorks_verdict_agrees_with_its_table(green, verdict, ratio, tmp_path):
    table = selected(Blue=(400, 1000), Green=(green, 1000), blank=(900, 1500)).replace({"blank": None})
    audit = audited(table, policy="hiring")
    text = audit.report("ll144", out=tmp_path / "ll144.md")
    assert audit.verdict == verdict
    assert f"{verdict.capitalize()}** The hiring policy" in text
    assert f"| {green / 1000:.1%} | {ratio} |" in text
    assert "race is unknown: 1,500 of 3,500" in text


@pytest.mark.parametrize(("dismissed", "is_said"), [(240, True), (110, False)])
def test_a_pass_names_a_rare_harm_that_falls_unevenly(dismissed, is_said):
    outcomes = [1] * dismissed + [0] * (4000 - dismissed) + [1] * 125 + [0] * 4875
    table = pd.DataFrame({"sex": ["female"] * 4000 + ["male"] * 5000, "dismissed": outcomes})
    audit = fourfold.audit(table, decision="dismissed", favorable=0, protected="sex", only="fairness.groups")
    assert audit.verdict == "pass"
    assert ("went to 6.0% of the female group, against 2.5% of the male group" in audit.summary) == is_said


def test_of_several_groups_with_lower_amounts_the_lowest_is_named_too():
    country = ["US"] * 2000 + ["UK"] * 1000 + ["India"] * 400
    noise = np.random.default_rng(0).normal(0, 9, len(country))
    table = pd.DataFrame(
        {"country": country, "salary": pd.Series(country).map({"US": 98, "UK": 55, "India": 30}) + noise}
    )
    audit = fourfold.audit(table, decision="salary", task="regression", protected="country", only="fairness.groups")
    assert named(audit.summary, ["UK", "India"]) == ["UK", "India"]
    assert "2 groups fail so, and the gap is widest for the India group" in audit.summary


def test_a_headline_against_the_largest_group_also_gives_the_rate_that_was_judged_against():
    sizes = {"young": (131, 26), "middle": (344, 112), "old": (211, 108)}
    rows = [(age, int(row < hired)) for age, (count, hired) in sizes.items() for row in range(count)]
    table = pd.DataFrame(rows, columns=["age", "hired"])
    audit = groups(table, label=None, decision="hired", protected="age", policy="hiring")
    assert "20% of them" in audit.summary and "against which that is judged, it is 51%" in audit.summary


def test_a_failing_tile_takes_no_side_from_a_gap_that_did_not_fail():
    rng = np.random.default_rng(0)
    is_female = np.arange(400) < 100
    predicted = 600 - 90 * is_female + rng.normal(0, 60, 400)
    wage = predicted + np.resize([-1, 1], 400) * rng.exponential(1, 400) * np.where(is_female, 28, 40)
    table = pd.DataFrame({"sex": np.where(is_female, "female", "male"), "predicted": predicted, "wage": wage})
    audit = groups(table, decision="predicted", label="wage")
    [errors] = audit.findings.filter(metric="mae_ratio").to_dicts()
    assert (audit.verdict, errors["verdict"]) == ("fail", "inconclusive") and errors["value"] < 0.8
    assert "worse" not in audit._record.pillars["fairness"].score_of


def test_the_two_extremes_are_named_where_the_reference_lies_between_them():
    audit = audited(selected(Best=(54, 59), Middle=(60, 77), Worst=(46, 64)))
    assert audit.verdict == "inconclusive"
    assert "72% of the Worst group (46 of 64), against 92% of the Best group (54 of 59)" in audit.summary


def test_a_failing_tile_is_about_the_pair_that_failed():
    audit = audited(selected(Large=(70, 145), Unsettled=(5, 24), Failing=(2, 20)))
    failed = {finding.group["race"] for finding in audit._record.findings if finding.verdict == "fail"}
    assert failed == {"Failing"}
    assert named(audit._record.pillars["fairness"].score_of, ["Failing", "Unsettled"]) == ["Failing"]


def test_an_inconclusive_tile_says_what_is_unsettled_where_every_measure_is_in_band():
    tile = audited(selected(Large=(50, 100), Small=(29, 60)))._record.pillars["fairness"]
    assert tile.verdict == "inconclusive"
    assert tile.score_of.startswith("Selection rate ratio, race = Small: 0.97 (0.")


def test_a_brief_reading_gives_the_ratio_from_the_side_of_its_sentence():
    record = audited(selected(Large=(300, 1000), Favoured=(300, 500)))._record
    [finding] = highlights(record, 1)
    assert finding.value == pytest.approx(2)
    expected = f"Selection rate ratio 0.50 (95% interval {1 / finding.high:.2f} to {1 / finding.low:.2f}): outside"
    assert ReportWording(record).reading(finding, brief=True).startswith(expected)


def test_a_rare_harm_is_stated_for_every_column_with_the_widest_first():
    cells = [("young", "a", 10, 20_000), ("young", "b", 10, 20_000), ("old", "a", 50, 2000), ("old", "b", 270, 8000)]
    rows = [(age, site, int(row >= harmed)) for age, site, harmed, total in cells for row in range(total)]
    audit = audited(pd.DataFrame(rows, columns=["age", "site", "approved"]), protected="site,age")
    assert audit.verdict == "pass"
    assert "to 3.2% of the old group, against 0.05% of the young group; and to 1.0% of the group" in audit.summary


def test_the_question_about_a_cut_score_offers_the_lowest_scores_too():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"net": rng.normal(size=2000) + np.repeat([0, 1], 1000), "sex": np.repeat(["F", "M"], 1000)})
    audit = fourfold.audit(table, score="net", top="10%", protected="sex", only="fairness.groups")
    assert "--score-order lower --favorable 1 if the lowest are chosen" in audit.summary


def test_the_widest_gap_is_put_down_to_chance_only_where_chance_could_make_it():
    few = audited(selected(Best=(22, 30), Middle=(26, 40), Worst=(17, 30)))
    many = audited(selected(Best=(399, 551), Middle=(750, 1213), Worst=(292, 515)))
    assert "The widest gap may be due to chance" in few.summary
    assert "The widest gap is more than chance" in many.summary


def test_a_small_group_that_fails_is_named_and_is_not_called_too_small_to_judge():
    counts = {"Large": (6000, 3500, 50), "Middle": (2000, 600, 15), "Small": (120, 5, 1)}
    rows = [
        (name, "officer" if row < officers else "warrant" if row < officers + warrants else "enlisted")
        for name, (total, officers, warrants) in counts.items()
        for row in range(total)
    ]
    table = pd.DataFrame(rows, columns=["race", "grade"])
    assert "Too small to judge" not in audited(table, decision="grade").summary
    assert "For the Small group it is 4.2% (5 of 120)" in audited(table, decision="grade", favorable="officer").summary


def test_with_no_favorable_outcome_the_widest_gap_of_any_is_stated():
    counts = {"Middle": (700, 1100, 200), "Young": (900, 900, 60), "Old": (0, 1000, 200)}
    rows = [(age, risk) for age, sizes in counts.items() for risk in np.repeat(["low", "medium", "high"], sizes)]
    summary = audited(pd.DataFrame(rows, columns=["race", "risk"]), decision="risk").summary
    assert "0% of the Old group (0 of 1,200)" in summary
    assert "No outcome was named as favorable" in summary


def test_the_advice_for_indicators_works_where_one_is_called_other():
    table = selected(black=(200, 1000), other=(200, 400), white=(1500, 3000))
    indicators = pd.get_dummies(table["race"], dtype=int).assign(approved=table["approved"])
    warning = audited(indicators, protected="black,other,white").to_dict()["warnings"][0]
    advised = re.search(r"--one-hot group=(\S+)", warning)[1].split(",")
    for values in (advised, ["black", "other", "white", "other"]):
        assert "20% of them (200 of 1,000)" in audited(indicators, one_hot={"group": values}, protected="group").summary


def test_a_real_gap_that_is_just_inside_its_band_is_stated():
    audit = audited(selected(Large=(608, 800), Behind=(434, 700)))
    assert audit.verdict == "inconclusive"
    assert "more than chance" in audit.summary and "62% of the Behind group (434 of 700)" in audit.summary
