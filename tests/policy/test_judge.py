import pandas as pd
import pytest
from planted import decisions, groups, lender, one, people
from scipy.stats import binom

import fourfold
from fourfold.policy.judge import judge
from fourfold.policy.load import load_policy
from fourfold.policy.verdicts import decide, joint
from fourfold.record.audit import CheckRun
from fourfold.record.basis import Share
from fourfold.record.premise import Premise, Scope
from fourfold.record.storage import read_record, to_dict


def selections(**counts):
    return to_dict(selection_record(**counts))


def selection_record(**counts):
    """From each group's selected and total rows."""
    rows = [(name, int(row < hits)) for name, (hits, total) in counts.items() for row in range(total)]
    return groups(pd.DataFrame(rows, columns=["sex", "approved"]), label=None)._record


def judged_with(record, **changes):
    changed = record.model_copy(update=changes)
    return judge(changed, changed.policy)


def with_ratio_changed(record, sex, **changes):
    """Return the findings, with new fields for one group's selection rate ratio."""
    return [
        finding.model_copy(update=changes)
        if (finding.metric, finding.group) == ("selection_rate_ratio", {"sex": sex})
        else finding
        for finding in record.findings
    ]


@pytest.mark.parametrize(
    ("hits", "verdict", "classic"),
    [
        (500, "pass", "inside"),
        (410, "inconclusive", "inside"),
        (390, "inconclusive", "outside"),
        (300, "fail", "outside"),
    ],
)
def test_three_verdicts(hits, verdict, classic):
    audit = selections(a=(1000, 2000), b=(hits, 1000))
    finding = one(audit, "selection_rate_ratio", {"sex": "b"})
    assert (audit["verdict"], finding["verdict"], finding["classic"], finding["band"]) == (
        verdict,
        verdict,
        classic,
        [0.8, 1.25],
    )


def test_a_failure_must_hold_jointly():
    alone = selections(a=(1000, 2000), b=(360, 1000))
    among_many = selections(a=(1000, 2000), b=(360, 1000), **dict.fromkeys("cdefghijk", (500, 1000)))
    assert (alone["verdict"], among_many["verdict"]) == ("fail", "inconclusive")
    finding = one(among_many, "selection_rate_ratio", {"sex": "b"})
    assert finding["high"] < 0.8 < finding["joint"][1]


def test_a_failure_must_hold_jointly_with_the_candidates_that_it_was_chosen_from():
    record = selection_record(a=(1000, 2000), b=(360, 1000))
    chosen = judged_with(record, findings=with_ratio_changed(record, "b", chosen_from=10))
    assert (record.verdict, chosen.verdict) == ("fail", "inconclusive")


@pytest.fixture(scope="module")
def passing():
    record = selection_record(a=(1000, 2000), b=(500, 1000), c=(500, 1000))
    assert judged_with(record).verdict == "pass"
    return record


def test_an_open_premise_bars_a_pass_though_no_gated_finding_rests_on_it(passing):
    premise = Premise(id="doubt", status="open", sentence="It is in doubt.", scope=[Scope(check="privacy.*")])
    judged = judged_with(passing, premises=[premise])
    assert (judged.pillars["fairness"].verdict, judged.verdict) == ("pass", "inconclusive")


@pytest.mark.parametrize("check", ["fairness.data", "privacy.membership", "performance.overall"])
def test_an_error_in_any_check_bars_a_pass(passing, check):
    crashed = CheckRun(id=check, title="", question="", status="error", reason="RuntimeError")
    judged = judged_with(passing, checks=[*(run for run in passing.checks if run.id != check), crashed])
    assert judged.verdict == "inconclusive"


@pytest.mark.parametrize("judge_by", ["interval", "value"])
def test_an_undefined_gated_finding_bars_a_pass_though_all_others_pass(passing, judge_by):
    policy = passing.policy.model_copy(update={"judge_by": judge_by})
    findings = with_ratio_changed(passing, "c", value=None, low=None, high=None, basis=None)
    assert judged_with(passing, policy=policy).verdict == "pass"
    assert judged_with(passing, policy=policy, findings=findings).verdict == "inconclusive"


@pytest.mark.parametrize(("hits", "settled"), [(44, "pass"), (34, "fail")])
def test_the_rows_said_to_settle_a_finding_do(hits, settled):
    times = one(selections(a=(100, 200), b=(hits, 100)), "selection_rate_ratio", {"sex": "b"})["rows_needed"] / 100
    more, fewer = int(times) + 1, int(times * 0.85)
    assert selections(a=(100 * more, 200 * more), b=(hits * more, 100 * more))["verdict"] == settled
    assert selections(a=(100 * fewer, 200 * fewer), b=(hits * fewer, 100 * fewer))["verdict"] == "inconclusive"


def test_a_small_group_can_fail_but_cannot_hold_back_a_pass():
    large = {"a": (1500, 3000), "b": (1000, 2000)}
    audit = selections(**large, tiny=(4, 10))
    assert audit["verdict"] == "pass" and "Too small to judge: sex = tiny" in audit["summary"]
    assert selections(**large, tiny=(0, 60))["verdict"] == "fail"


def test_no_pass_where_small_groups_hold_many_rows_or_are_all_there_is():
    assert (
        selections(a=(1500, 3000), b=(1000, 2000), **{f"g{n}": (20, 40) for n in range(20)})["verdict"]
        == "inconclusive"
    )
    assert selections(a=(1500, 3000), tiny=(4, 10))["verdict"] == "inconclusive"


def test_nothing_gated_is_no_pass():
    audit = fourfold.audit(decisions(), label="repaid", decision="approved")
    assert audit.verdict == "inconclusive" and audit.scores["overall"] is None


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    fourfold.audit(
        people(), model=lender, label="repaid", protected="sex", train=people(seed=1), effort="quick", out=folder
    )
    return read_record(folder)


def test_scores_follow_their_formulas(saved):
    audit = to_dict(saved)
    scores, strongest = (
        audit["scores"],
        max(
            f["value"] for f in audit["findings"] if f["metric"] == "auc" and [*f["params"], *f["group"]] == ["attack"]
        ),
    )

    def allowed(score, verdict):
        least, most = {"fail": (0, 4.9), "inconclusive": (5, 7.9), "pass": (8, 10)}[verdict]
        return pytest.approx(min(max(score, least), most))

    worst = max(one(audit, "score_shift")["value"] / 0.2, one(audit, "backtracking")["value"] / 0.35)
    assert scores["privacy"] == allowed(20 * (1 - strongest), audit["pillars"]["privacy"]["verdict"])
    assert scores["robustness"] == allowed(10 - 2 * worst, audit["pillars"]["robustness"]["verdict"])
    assert scores["overall"] == allowed(sum(scores[pillar] for pillar in audit["pillars"]) / 4, audit["verdict"])
    for pillar, standing in audit["pillars"].items():
        assert standing["score_range"][0] <= scores[pillar] <= standing["score_range"][1]


def test_the_fairness_score_is_the_worst_groups_share_of_measures_in_band():
    assert selections(a=(1000, 2000), b=(500, 1000), c=(230, 1000))["scores"]["fairness"] == 0
    half = selections(a=(200, 2000), b=(50, 1000), tiny=(10, 10))
    assert half["pillars"]["fairness"]["score_of"].startswith("1 of 2 measures")
    assert (half["verdict"], half["scores"]["fairness"]) == ("fail", 4.9)


def test_the_fairness_score_is_of_nine_measures_of_a_group(saved):
    assert (
        "of 9 measures" in saved.pillars["fairness"].score_of and "sex = female" in saved.pillars["fairness"].score_of
    )


def test_a_saved_audit_can_be_judged_again(saved, tmp_path):
    (tmp_path / "strict.toml").write_text(
        '[[rules]]\ncheck = "performance.overall"\nmetrics = ["accuracy"]\nband = [0.99, 1]\ngate = true'
    )
    strict = judge(saved, load_policy(tmp_path / "strict.toml"))
    assert (strict.verdict, strict.policy.name) == ("fail", "strict")
    assert [finding.metric for finding in strict.findings if finding.verdict != "info"] == ["accuracy"]
    assert judge(strict, load_policy("default")) == saved


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('metrics = ["tpr_diference"]', 'did you mean "tpr_difference"'),
        ('metrics = ["tpr"]\nband = [1, 0]', "first number must be below"),
        ('metrics = ["tpr"]\ngate = true', "needs a band"),
        ('metrics = ["tpr"]\ngated = true', 'did you mean "gate"'),
        ("metrics = [", "not valid TOML"),
    ],
)
def test_a_faulty_policy_is_refused(tmp_path, rule, message):
    (tmp_path / "own.toml").write_text(f'[[rules]]\ncheck = "fairness.groups"\n{rule}')
    with pytest.raises(fourfold.InputError, match=message):
        groups(decisions(), policy=tmp_path / "own.toml")


@pytest.mark.parametrize(("rate", "rows"), [(0.02, 300), (0.005, 1000), (0.01, 2000), (0.3, 100), (0.9, 200)])
def test_a_joint_interval_misses_no_more_often_than_its_level(rate, rows):
    """Exactly, over the binomial; averaged over sizes, since a count's tail moves in steps."""
    alpha, band, missed, failed = 0.05 / 7, (0, 0.02), [], []
    for n in range(rows, rows * 3 // 2, rows // 20):
        counts = range(int(binom.ppf(1e-6, n, rate)), int(binom.isf(1e-6, n, rate)) + 1)
        bases, chances = [Share(hits=hits, total=n) for hits in counts], binom.pmf(counts, n, rate)
        limits = [joint(basis, band, alpha) for basis in bases]
        missed.append(chances @ [not low <= rate <= high for _, low, high in limits])
        failed.append(chances @ [decide(basis, band, alpha) == "fail" for basis in bases])
    assert sum(missed) / len(missed) <= 1.05 * alpha
    if rate == band[1]:
        # An interval with equal tails would spend only half of the level here.
        assert 0.7 * alpha < sum(failed) / len(failed) <= alpha
