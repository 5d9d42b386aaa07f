"""The arithmetic of the planted-fault benchmark."""

import numpy as np
import pytest
from planted import ROOT, decisions, groups
from scipy.stats import binomtest
from trust import fairness_groups, fairness_truth, studies, tables, trials
from trust.fault import Fault, Trial, Which
from trust.rates import rate

RATIO = Which("fairness.groups", "selection_rate_ratio")


@pytest.mark.parametrize("hits", [0, 7, 40])
def test_independent_audits_get_the_exact_interval(hits):
    exact = binomtest(hits, 40).proportion_ci()
    assert rate([(n < hits, 1) for n in range(40)]) == pytest.approx((hits / 40, exact.low, exact.high, 40))


def test_faults_weigh_alike_and_empty_ones_count_for_nothing():
    found = rate([(1, 1)] * 90, [(0, 1)] * 10, [(0, 0)], [])
    assert (found.value, found.audits) == (pytest.approx(0.5), 100)
    assert rate([(0, 0)]) is None


def test_intervals_that_miss_together_do_not_pass_for_many_trials():
    rng = np.random.default_rng(0)
    # Each audit has its own chance of holding the truth, 0.9 on average.
    found = [rate([(rng.binomial(50, rng.beta(1.8, 0.2)), 50) for _ in range(40)]) for _ in range(300)]
    assert 0.92 <= np.mean([each.low <= 0.9 <= each.high for each in found]) < 1
    assert rate([(50, 50)] * 40) == pytest.approx(rate([(1, 1)] * 40))


def fault(name="made-up", **more):
    def run(strength, size, seed):
        table = decisions(size, seed)
        table.loc[(table.sex == "female") & (table.index < strength * size), "approved"] = 0
        audit = groups(table, label=None)
        [found] = RATIO.among(audit.to_dict())
        return Trial(audit, [(RATIO, found["value"]), (RATIO, -1)], peer=True)

    usual = {"pillar": "fairness", "modality": "table", "what": "", "run": run, "caught": RATIO.fails, "peer": "always"}
    return Fault(name=name, strengths=(0, 0.6), clear=0.6, sizes=(20, 2000), repeats=2, **usual | more)


def test_trials_become_the_tables_of_the_page():
    made = fault()
    found = [(made, [trials.try_once(made, *trial) for trial in trials.planned(made)])]
    pages = [(ROOT / "docs" / name).read_text("utf-8") for name in ("trust.md", "trust-tables.md")]
    page = tables.fill("".join(pages), found)
    assert "| False alarms | 0% (0–60.2) | 4 | at most 5%: met, within chance |" in page
    assert "| Clear faults caught | 100% (15.8–100) | 2 |" in page
    assert "| All faults caught, faint or on few rows too | 50% (6.8–93.2) | 4 |" in page
    assert "at least 93%: **missed**" in page and tables.covered(found).value == 0.5
    assert "| `made-up` | always | 0% (0–60.2) | 100% (39.8–100) |" in page
    assert tables.fill(page, found) == page


def test_any_failure_of_a_clean_twin_is_an_alarm_but_only_the_right_one_catches_a_fault():
    clean, faulty = ({"trial": [strength, 9, 0], "caught": False, "verdict": "fail"} for strength in (0, 1))
    assert (tables.alarm(clean), tables.alarm(faulty)) == (True, False)


def test_kept_trials_outlive_half_a_line(tmp_path):
    trials.keep("f", {"trial": [0, 9, 0]}, tmp_path)
    with (tmp_path / "f.jsonl").open("a") as file:
        file.write('\n{"trial": [0, 9, 1], "coverage": {}')
    trials.keep("f", {"trial": [0.5, 9, 0]}, tmp_path)
    assert list(trials.kept("f", tmp_path)) == [(0, 9, 0), (0.5, 9, 0)]


def test_a_study_is_run_once_and_shows_a_missed_target(tmp_path):
    runs = []

    def run():
        runs.append(1)
        yield studies.Figure("Coverage", "90% of 200", "at least 93%", np.False_)
        yield studies.Figure("The peer's", "60% of 200")

    study = studies.Study(name="made-up", what="A simulation.", run=run)
    assert studies.figures(study, folder=tmp_path) == studies.figures(study, folder=tmp_path)
    assert len(runs) == 1
    table = tables.studies([(study, studies.figures(study, again=True, folder=tmp_path))])
    assert len(runs) == 2
    assert "| Coverage | 90% of 200 | at least 93%: **missed** |" in table
    assert "| The peer's | 60% of 200 |  |" in table


def test_true_values_and_the_peer_follow_a_planted_rule():
    usual = fairness_groups.rule(0.25, 0.6, 0.1)
    pair = fairness_groups.pair(usual, fairness_groups.thinned(usual, 0.35), 4000)
    truths = {which.metric: true for which, true in fairness_truth.truths_of(pair)}
    assert (truths["selection_rate_ratio"], truths["tpr_difference"]) == pytest.approx((0.65, -0.21))
    error = (0.39 * 0.61 / 1000 + 0.6 * 0.4 / 1500) ** 0.5
    assert fairness_truth.past_edge("tpr", *pair[::-1]) == pytest.approx(0.11 / error)
    fair = fairness_groups.pair(usual, usual, 4000)
    drawn = (fairness_truth.sample(each, np.random.default_rng(0)) for each in (fair, pair))
    assert [fairness_truth.fairlearn_alarm(table, "group") for table in drawn] == [False, True]


def test_every_declared_fault_has_a_clean_twin_and_its_own_seeds():
    faults = trials.declared().values()
    assert all(each.strengths[0] == 0 and list(each.strengths) == sorted(set(each.strengths)) for each in faults)
    seeds = [trials.seed_of(each.name, *trial) for each in faults for trial in trials.planned(each)]
    assert len(set(seeds)) == len(seeds)
