"""Judging again gives a new audit's verdict or no pass, and follows the policy that was chosen."""

import gzip
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from planted import ROOT, band_field, decisions, groups, lender

import fourfold
from fourfold.core.modality import modalities
from fourfold.policy.load import load_policy
from fourfold.policy.rejudge import judge_saved
from fourfold.report.formats import choose
from fourfold.web.pages.form import Form
from fourfold.web.pages.judging import judge_again
from fourfold.web.pages.plan import ask_plan
from fourfold.web.vetting import policy_of


def sent(form, **typed):
    """What a browser sends back: every field as it was drawn, but for those that were typed in."""
    return {field.name: field.values for field in form.fields} | {name: [value] for name, value in typed.items()}


@pytest.fixture(scope="module")
def crossed():
    """Each sex and each race is selected alike, and two of their four crossings half as often as the others."""
    rng = np.random.default_rng(0)
    sex, race = rng.integers(0, 2, (2, 6000))
    score = rng.random(6000) ** np.where(sex == race, 0.6, 1.7)
    table = pd.DataFrame({"sex": np.array(["f", "m"])[sex], "race": np.array(["a", "b"])[race], "score": score})
    return groups(table, label=None, score="score", threshold=0.5, favorable=1, protected="sex,race")._record


def test_the_same_threshold_gives_the_same_audit(crossed):
    assert {len(finding.group) for finding in crossed.findings if finding.verdict == "fail"} == {2}
    judged = judge_again(crossed, {"threshold": ["0.5"]})
    assert judged.record is crossed and not judged.changes


def test_a_models_own_cut_off_is_the_same_threshold_too():
    record = groups(decisions(3000), model=lender, features="income,debt")._record
    assert record.verdict == judge_again(record, {"threshold": ["0.5"]}).record.verdict == "pass"


@pytest.mark.parametrize("more", [{}, {"policy": ["hiring"]}, {band_field("selection_rate_ratio") + "-low": ["0.7"]}])
def test_a_failed_intersection_does_not_become_a_pass_at_a_moved_threshold(crossed, more):
    moved = judge_again(crossed, {"threshold": ["0.52"]} | more).record
    assert moved.verdict == moved.pillars["fairness"].verdict == "inconclusive"
    assert "not intersections" in moved.summary
    cases = list(ElementTree.fromstring(choose("junit", "full").render(moved)).iter("testcase"))
    assert all(case.find("skipped") is not None for case in cases)


def test_a_threshold_that_flags_everyone_is_no_pass():
    table = decisions(3000).assign(score=lambda t: (0.3 + t.score / 2).where(t.index > 0, 0))
    record = groups(table, score="score", threshold=0.55)._record
    assert record.verdict == "pass" and groups(table, score="score", threshold=0.1).verdict == "inconclusive"
    judged = judge_again(record, {"threshold": ["0.1"]})
    assert judged.threshold == 0.1 and judged.record.verdict == "inconclusive"


def test_scores_cut_at_their_median_pass_only_under_a_policy_that_allows_it():
    record = groups(decisions(3000), label=None, score="score", favorable=1, policy="hiring")._record
    again = judge_saved(record, load_policy("default"))
    assert (record.verdict, again.verdict) == ("pass", "inconclusive") and "--threshold" in again.summary
    assert judge_saved(again, load_policy("hiring")).verdict == "pass"


def test_an_audit_that_tested_no_premises_does_not_pass_when_judged_again(tmp_path):
    (tmp_path / "audit.json").write_bytes(
        gzip.decompress((ROOT / "tests/released/1/records/table.json.gz").read_bytes())
    )
    lax = policy_of(
        {"rules": [{"check": "performance.overall", "metrics": ["accuracy"], "band": [0, 1], "gate": True}]}
    )
    assert judge_saved(fourfold.load(tmp_path)._record, lax).verdict == "inconclusive"
    assert judge_saved(groups(decisions(), only="performance")._record, lax).verdict == "pass"


@pytest.mark.parametrize("typed", [{}, {"weight-privacy": "3", "weight-fairness": "1"}])
def test_choosing_lending_brings_its_weights(typed):
    ask_plan(drawn := Form({}), modalities()[0], has_model=True, demo=False)
    settings, _ = ask_plan(Form(sent(drawn, policy="lending", **typed)), modalities()[0], has_model=True, demo=False)
    expected = {"fairness": 1, "explainability": 2, "privacy": 3} if typed else {"fairness": 2, "explainability": 2}
    assert policy_of(settings["policy"]).weights == expected


def band_of(record, metric):
    return next(f.band for f in record.findings if f.metric == metric and f.verdict != "info")


def test_changing_the_policy_on_a_result_brings_its_weights_and_keeps_a_typed_band():
    record = groups(decisions(1000))._record
    drawn = judge_again(record, {}).form
    assert judge_again(record, sent(drawn, policy="lending")).record.policy == load_policy("lending")
    low = next(line for section in drawn.sections for line in section.lines if "Selection" in line.title).fields[0]
    judged = judge_again(record, sent(drawn, policy="lending", **{low.name: "0.97"}))
    assert judged.record.policy.weights == load_policy("lending").weights and not judged.form.faults
    assert band_of(judged.record, "selection_rate_ratio") == (0.97, 1.25)
    linked = judge_again(record, {name: [value] for name, value in judged.changes.items()})
    assert linked.record == judged.record
    back = judge_again(record, sent(judged.form, policy=""))
    assert band_of(back.record, "selection_rate_ratio") == (0.97, 1.25) and back.record.policy.weights == {}
    hiring = judge_again(record, sent(drawn, policy="hiring", **{low.name: "0.97"}))
    assert band_of(hiring.record, "four_fifths_ratio") == (0.97, 1.25)
    errors = next(line for section in drawn.sections for line in section.lines if "alse positive" in line.title)
    [fault] = judge_again(record, sent(drawn, policy="hiring", **{errors.fields[-1].name: "3"})).form.faults
    assert "fpr difference was not used" in fault.error
