"""The estimators against closed forms, scikit-survival, lifelines and brute force."""

import numpy as np
import pytest

from fourfold.record.basis import Undefined, value_of
from fourfold.stats.intervals import wilson
from fourfold.tasks.survival.censoring import COMPETING, EVENT, Censoring, FollowUp, loss_trend
from fourfold.tasks.survival.cohort import Cohort, Estimates
from fourfold.tasks.survival.concordance import concordance


def cohort(times, statuses, risk, horizon, weight=None, **more):
    weight = np.ones(len(times)) if weight is None else weight
    follow_up = FollowUp.until(horizon, np.asarray(times, float), np.asarray(statuses), weight)
    return Cohort(follow_up, np.asarray(risk, float), more.pop("weight2", weight**2), **more)


def simulated(seed, rows=300, step=None, competing=False):
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=rows).round(1)
    other = rng.exponential(3, rows) if competing else np.full(rows, np.inf)
    ends = np.array([rng.exponential(1.5, rows), rng.exponential(np.exp(-risk)), other])
    times = ends.min(axis=0)
    return (times if step is None else np.ceil(times / step) * step), ends.argmin(axis=0), risk


def test_five_people_by_hand():
    estimates = Estimates(cohort([1, 2, 3, 4, 6], [1, 0, 1, 0, 0], [0.8, 0.5, 0.3, 0.4, 0.2], 5))
    assert value_of(estimates.observed_over_expected) == pytest.approx(1.0606, abs=5e-5)
    assert value_of(estimates.concordance) == pytest.approx(0.7647, abs=5e-5)


@pytest.mark.parametrize("seed", range(3))
def test_concordance_equals_scikit_survivals(seed):
    metrics = pytest.importorskip("sksurv.metrics")
    times, statuses, risk = simulated(seed)
    outcomes = np.array(list(zip(statuses == 1, times, strict=True)), [("event", bool), ("time", float)])
    expected = metrics.concordance_index_ipcw(outcomes, outcomes, risk, tau=1.2)[0]
    assert value_of(Estimates(cohort(times, statuses, risk, 1.2)).concordance) == pytest.approx(expected, abs=1e-12)

    stated = 1 / (1 + np.exp(-risk))
    _, [brier] = metrics.brier_score(outcomes, outcomes, 1 - stated, 1.2)
    assert value_of(Estimates(cohort(times, statuses, stated, 1.2)).brier) == pytest.approx(brier)


@pytest.mark.parametrize("step", [None, 0.25])
def test_the_observed_risk_is_kaplan_meiers_with_greenwoods_variance(step):
    lifelines = pytest.importorskip("lifelines")
    times, statuses, risk = simulated(0, step=step)
    fitted = lifelines.KaplanMeierFitter().fit(times, statuses)
    table = fitted.event_table.loc[:1]
    survival = fitted.predict(1)
    variance = survival**2 * (table["observed"] / table["at_risk"] / (table["at_risk"] - table["observed"])).sum()
    observed = Estimates(cohort(times, statuses, risk, 1)).observed_risk
    assert value_of(observed) == pytest.approx(1 - survival)
    assert survival * (1 - survival) / observed.size == pytest.approx(variance)


def test_with_a_competing_event_it_is_aalen_and_johansens():
    lifelines = pytest.importorskip("lifelines")
    times, statuses, risk = simulated(1, competing=True)
    fitted = lifelines.AalenJohansenFitter().fit(times, statuses, event_of_interest=1)
    estimate = Estimates(cohort(times, statuses, risk, 1)).linearized_risk
    assert estimate.value == pytest.approx(fitted.cumulative_density_.loc[:1].iloc[-1, 0])
    assert estimate.influences @ estimate.influences == pytest.approx(fitted.variance_.loc[:1].iloc[-1], rel=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_concordance_equals_a_sum_over_pairs_with_ties_weights_strata_and_competing_events(seed):
    rng = np.random.default_rng(seed)
    times, statuses, risk = simulated(seed, rows=150, step=0.2, competing=True)
    weight = rng.uniform(0.5, 2, 150)
    strata = rng.integers(2, size=150)
    follow_up = FollowUp.until(1, times, statuses, weight)

    def following(stratum, time):
        own = strata == stratum
        chance = 1.0
        for lost_at in np.unique(times[own & (statuses == 0) & (times < time)]):
            lost = own & (statuses == 0) & (times == lost_at)
            chance *= 1 - weight[lost].sum() / weight[lost | (own & (times > lost_at))].sum()
        return chance

    chance = {(stratum, time): following(stratum, time) for stratum in (0, 1) for time in np.unique(times)}
    pairs = np.zeros((150, 150))
    for i in np.flatnonzero((statuses == EVENT) & (times <= 1)):
        for j in range(150):
            is_later = times[j] > times[i] or (times[j] == times[i] and statuses[j] == 0)
            if is_later or statuses[j] == COMPETING:
                both = chance[strata[i], times[i]] * chance[strata[j], times[i if is_later else j]]
                pairs[i, j] = weight[i] * weight[j] / both
    right = pairs * (np.sign(risk[:, None] - risk) + 1) / 2
    expected = right.sum() / pairs.sum()
    residuals = right - expected * pairs
    estimate = concordance(Censoring(follow_up, strata), risk)
    assert estimate.value == pytest.approx(expected)
    assert weight * estimate.influences == pytest.approx((residuals.sum(0) + residuals.sum(1)) / pairs.sum())


def test_a_rates_influences_are_its_derivatives():
    times, statuses, risk = simulated(2, rows=80, step=0.2, competing=True)

    def tpr(weight):
        follow_up = FollowUp.until(1, times, statuses, weight)
        return Censoring(follow_up, (risk > 0).astype(int)).share(risk > 0, follow_up.has_event)

    slopes = [(tpr(1 + 1e-6 * nudge).value - tpr(np.ones(80)).value) / 1e-6 for nudge in np.eye(80)]
    assert tpr(np.ones(80)).influences == pytest.approx(slopes, abs=1e-6)


def test_error_rates_follow_from_each_sides_kaplan_meier():
    lifelines = pytest.importorskip("lifelines")
    times, statuses, risk = simulated(3)
    flagged = risk > 0
    high, low = (
        1 - lifelines.KaplanMeierFitter().fit(times[side], statuses[side]).predict(1) for side in (flagged, ~flagged)
    )
    share = flagged.mean()
    rates = Estimates(cohort(times, statuses, risk, 1, flagged=[flagged])).error_rates(0)
    assert value_of(rates["precision"]) == pytest.approx(high)
    assert value_of(rates["tpr"]) == pytest.approx(share * high / (share * high + (1 - share) * low))
    assert value_of(rates["fpr"]) == pytest.approx(share * (1 - high) / (1 - share * high - (1 - share) * low))


def test_copies_of_a_person_add_nothing_and_counts_add_as_rows_do():
    times, statuses, risk = simulated(4)
    copies = np.repeat(np.arange(300), 4)
    once = Estimates(cohort(times, statuses, risk, 1))
    by_person = Estimates(cohort(times[copies], statuses[copies], risk[copies], 1, person=copies))
    as_rows = Estimates(cohort(times[copies], statuses[copies], risk[copies], 1))
    counted = Estimates(cohort(times, statuses, risk, 1, np.full(300, 4.0), weight2=np.full(300, 4.0)))
    for measure in ("observed_risk", "concordance"):
        intervals = [getattr(each, measure).interval(0.05) for each in (once, by_person, as_rows, counted)]
        assert intervals[1] == pytest.approx(intervals[0], abs=0.002)
        assert intervals[3] == pytest.approx(intervals[2], abs=0.002)
        assert intervals[2].high - intervals[2].low < 0.55 * (intervals[0].high - intervals[0].low)


def test_nothing_is_said_where_few_reach_the_horizon_or_nobody_has_the_event():
    times, statuses, risk = simulated(5)
    thin = Estimates(cohort(times, statuses, risk, np.sort(times)[-3]))
    assert all(isinstance(measure, Undefined) for measure in (thin.concordance, thin.observed_risk, thin.brier))
    eventless = Estimates(cohort(times, np.zeros(300, int), risk, 1))
    assert isinstance(eventless.concordance, Undefined)
    assert eventless.observed_risk.interval(0.05) == pytest.approx(wilson(0, (times >= 1).sum()))


def test_the_trend_in_losses_is_the_log_rank_test():
    statistics = pytest.importorskip("lifelines.statistics")
    times, statuses, risk = simulated(6)
    side = risk > 0
    expected = statistics.logrank_test(times[side], times[~side], statuses[side] == 0, statuses[~side] == 0)
    follow_up = FollowUp.until(1e9, times, statuses, np.ones(300))
    assert loss_trend(follow_up, side.astype(float), np.zeros(300, int)) ** 2 == pytest.approx(expected.test_statistic)
