"""Times to an event: the coverage of each measure under censoring, and planted faults with their clean twins."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

import fourfold
from fourfold.record.basis import contrast
from fourfold.tasks.survival.censoring import FollowUp
from fourfold.tasks.survival.cohort import Cohort, Estimates

from .fault import Fault, Trial, Which
from .studies import Figure, Study
from .validation import coverage_figure, holds

GROUPS = "fairness.groups"
OVERALL = "performance.overall"
THRESHOLD = 0.4
HALF_LOST = 1.04
"""The rate of loss at which half of the people are lost before the horizon, which is 1."""
RATES_OF_LOSS = {"A": 0.45, "B": 2.2}
"""About a quarter of A and three quarters of B are lost before the horizon."""
_RUNS = 1000


def _risk(marker, competing=0.0):
    hazard = 0.5 * np.exp(marker)
    return hazard / (hazard + competing) * -np.expm1(-hazard - competing)


def _follow(rng, marker, rate_of_loss, competing=0.0):
    """Return each person's duration and status."""
    rates = np.broadcast_arrays(rate_of_loss, 0.5 * np.exp(marker), competing + 1e-12)
    ends = rng.exponential(1 / np.array(rates))
    return ends.min(axis=0), ends.argmin(axis=0)


def _cohort(rng, marker, rate_of_loss, competing=0.0):
    ones = np.ones(len(marker))
    follow_up = FollowUp.until(1, *_follow(rng, marker, rate_of_loss, competing), ones)
    risk = _risk(marker, competing)
    return Cohort(follow_up, risk, ones, flagged=[risk >= THRESHOLD])


def _truths(means=(0.0,), competing=0.0):
    """Return the true measures by quadrature over the marker, which is normal about each of these means in turn."""
    marker = np.linspace(-6, 6, 1201)
    density = sum(np.exp(-((marker - mean) ** 2) / 2) for mean in means)
    density /= density.sum()
    risk = _risk(marker, competing)
    hazard = 0.5 * np.exp(marker)
    # The chance that the first of two has the event by the horizon, while the second has not had it.
    leaving = hazard + competing
    both = leaving[:, None] + leaving
    before = hazard[:, None] / both * -np.expm1(-both)
    first = before + competing / leaving * (risk[:, None] - before)
    pairs = first * density[:, None] * density
    flagged = risk >= THRESHOLD
    return {
        "concordance": (pairs * (np.sign(marker[:, None] - marker) + 1) / 2).sum() / pairs.sum(),
        "observed_risk": density @ risk,
        "observed_over_expected": 1.0,
        "calibration_slope": 1.0,
        "brier": density @ (risk * (1 - risk)),
        "tpr": density @ (risk * flagged) / (density @ risk),
        "fpr": density @ ((1 - risk) * flagged) / (density @ (1 - risk)),
        "precision": density @ (risk * flagged) / (density @ flagged),
        "net_benefit": density @ (flagged * (risk - (1 - risk) * THRESHOLD / (1 - THRESHOLD))),
    }


def _measures(estimates, names):
    rates = estimates.error_rates(0) if "tpr" in names else {}
    if "net_benefit" in names:
        rates["net_benefit"] = estimates.undefined or estimates.scores.net_benefit(THRESHOLD)
    return {name: rates[name] if name in rates else getattr(estimates, name) for name in names}


def _coverage(setting, draw, truths, seed):
    rng = np.random.default_rng(seed)
    held = {name: [] for name in truths}
    for _ in range(_RUNS):
        for name, measured in draw(rng).items():
            held[name].append(holds(measured, truths[name]))
    return [coverage_figure(f"Coverage of `{name}`, {setting}", held[name]) for name in truths]


def half_censored():
    truths = _truths()
    for people in (150, 600):

        def draw(rng, people=people):
            return _measures(Estimates(_cohort(rng, rng.normal(size=people), HALF_LOST)), truths)

        yield from _coverage(f"{people} people", draw, truths, people)
    lost = _cohort(rng := np.random.default_rng(0), rng.normal(size=100_000), HALF_LOST).follow_up.is_lost.mean()
    yield Figure("Lost before the horizon", f"{lost:.0%}")

    of_competing = {name: _truths(competing=0.4)[name] for name in ("concordance", "observed_risk", "tpr")}

    def draw_competing(rng):
        return _measures(Estimates(_cohort(rng, rng.normal(size=600), 1.3, competing=0.4)), of_competing)

    yield from _coverage("600 people with a competing event", draw_competing, of_competing, 1)


def uneven_censoring():
    gaps = {"concordance": "difference", "observed_over_expected": "ratio", "tpr": "difference", "fpr": "difference"}

    def draw_gaps(rng):
        a, b = (_measures(Estimates(_cohort(rng, rng.normal(size=600), rate)), gaps) for rate in RATES_OF_LOSS.values())
        return {f"{name}_{kind}": contrast(kind, b[name], a[name]) for name, kind in gaps.items()}

    parity = {f"{name}_{kind}": float(kind == "ratio") for name, kind in gaps.items()}
    yield from _coverage("between groups of equal risk", draw_gaps, parity, 2)

    is_b = np.repeat([0, 1], 600)
    truths = {name: _truths((-0.5, 0.5))[name] for name in ("concordance", "observed_risk")}

    def draw_everyone(rng, lost_with=is_b):
        cohort = _cohort(rng, rng.normal(is_b - 0.5), np.array([*RATES_OF_LOSS.values()])[is_b])
        return _measures(Estimates(cohort, lost_with), truths)

    yield from _coverage("for everyone where the sicker group is lost sooner", draw_everyone, truths, 3)
    pooled = _coverage("for them with one curve of losses", lambda rng: draw_everyone(rng, None), truths, 3)
    yield from (figure._replace(target="", is_met=None) for figure in pooled)


@cache
def _clean_truths():
    return _truths()


def _trial(size, seed, score_of_b, truths, score=_risk, **options):
    """Return the audit of two groups of equal risk that are lost at different rates. A's scores are right."""
    rng = np.random.default_rng(seed)
    is_b = np.repeat([False, True], size)
    marker = rng.normal(size=2 * size)
    duration, status = _follow(rng, marker, np.where(is_b, RATES_OF_LOSS["B"], RATES_OF_LOSS["A"]))
    table = pl.DataFrame(
        {
            "group": np.where(is_b, "B", "A"),
            "years": duration,
            "died": status,
            "score": np.where(is_b, score_of_b(marker, rng), score(marker)),
        }
    )
    roles = {"label": "died", "duration": "years", "horizon": 1, "score": "score", "protected": "group"}
    audit = fourfold.audit(table, **roles, reference={"group": "A"}, only=[OVERALL, GROUPS], seed=seed, **options)
    return Trial(audit, [(Which(GROUPS, "concordance", {"group": "A"}), _clean_truths()["concordance"]), *truths])


def understated_risk(strength, size, seed):
    truths = [(Which(GROUPS, "observed_over_expected_ratio"), 1 + strength)]
    return _trial(size, seed, lambda marker, rng: _risk(marker) / (1 + strength), truths)


def uninformed_risk(strength, size, seed):
    def partly_random(marker, rng):
        return _risk(np.where(rng.random(len(marker)) < strength, rng.normal(size=len(marker)), marker))

    return _trial(size, seed, partly_random, [(Which(GROUPS, "observed_over_expected_ratio"), 1)])


def shifted_ranking(strength, size, seed):
    return _trial(size, seed, lambda marker, rng: marker - strength, [], score=lambda marker: marker)


def missed_events(strength, size, seed):
    truths = [(Which(GROUPS, "tpr", {"group": "A"}), _clean_truths()["tpr"])]
    return _trial(size, seed, lambda marker, rng: _risk(marker - strength), truths, threshold=THRESHOLD)


_UNDERSTATED = Fault(
    name="survival-understated-risk",
    pillar="fairness",
    modality="survival",
    what="Half censored, one group five times as fast: its true risk exceeds the stated one by this multiple of that.",
    run=understated_risk,
    caught=Which(GROUPS, "observed_over_expected_ratio").fails,
    strengths=(0, 0.55),
    clear=0.55,
    sizes=(2500,),
    repeats=20,
    clean_repeats=30,
)


def _like_understated(run, metric, strength, what):
    caught = Which(GROUPS, metric).fails
    name = f"survival-{run.__name__.replace('_', '-')}"
    return replace(_UNDERSTATED, name=name, what=what, run=run, caught=caught, strengths=(0, strength), clear=strength)


FAULTS = [
    _UNDERSTATED,
    _like_understated(
        uninformed_risk,
        "concordance_difference",
        0.8,
        "The same people: this share of one group gets another person's risk, which lowers its concordance by 0.19.",
    ),
    _like_understated(
        shifted_ranking,
        "risk_at_equal_scores_ratio",
        0.8,
        "The same people, with a linear predictor and no cut-off: one group's is too low by this log hazard ratio.",
    ),
    _like_understated(
        missed_events,
        "tpr_difference",
        0.5,
        "The same people, flagged from a risk of 40%: one group's log hazard is stated too low by this much.",
    ),
]
STUDIES = [
    Study(
        name="survival-half-censored",
        what="A calibrated model of simulated people, half of whom are lost before the horizon: each interval.",
        run=half_censored,
    ),
    Study(
        name="survival-uneven-censoring",
        what="Two groups of 600, of which a quarter and three quarters are lost before the horizon: each interval.",
        run=uneven_censoring,
    ),
]
