"""Do verdicts and intervals hold when a check stops as soon as its gate is settled?

For a rate, every count at every look is put to the default policy's own stopping rule, so the chances are exact. A mean
is simulated, and whole audits are run on a model whose true rate is at the band's edge.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import stats

import fourfold
from fourfold.checks.explainability import scoring
from fourfold.core.job import Result
from fourfold.policy.load import load_policy
from fourfold.policy.stopping import SCORE_MARGIN, PolicyStoppingRule
from fourfold.policy.verdicts import decide
from fourfold.record.basis import Share
from fourfold.stats.looks import plan_looks

from .fault import Which
from .studies import Figure, Study

ALPHA = 0.05
CORRUPTION = "robustness.corruption"
EDGE = 0.8
OTHER_EDGES = (0.5, 0.7, 0.75, 0.85, 0.9, 0.95)
PLANS = ((190, 30), (600, 150), (1000, 30))
"""Caps, each with the size of the smallest round."""
RATES = np.round(np.arange(0.3, 0.9951, 0.005), 3)
GAIN_EDGE = 0.05
MEAN_RUNS = 2000
AUDITS = 80


def default_rule(check):
    rules = [rule for rule in load_policy("default").rules if rule.check == check and not rule.modalities]
    return PolicyStoppingRule("default", rules, (), SCORE_MARGIN["standard"])


class Endings(NamedTuple):
    """Every way in which the sampling of a rate can end."""

    bases: list
    chances: np.ndarray
    """By true rate and ending."""

    def chance_of(self, verdict, edge):
        """Return the chance of a verdict at each true rate. The gate is its pillar's only one, the hardest case."""
        return self.chances @ np.array([decide(basis, (edge, 1), ALPHA) == verdict for basis in self.bases])

    def coverage(self):
        _, lows, highs = np.array([basis.interval(ALPHA) for basis in self.bases]).T
        return (self.chances * ((lows <= RATES[:, None]) & (RATES[:, None] <= highs))).sum(axis=1)

    def mean_size(self):
        return self.chances @ np.array([basis.total for basis in self.bases])


def endings(looks, is_settled):
    """Follow the binomial count from look to look, taking out the paths that stop."""
    going_on = np.ones((len(RATES), 1))
    bases = []
    chances = []
    for look in looks:
        added = look.size - look.start
        steps = stats.binom.pmf(np.arange(added + 1), added, RATES[:, None])
        going_on = np.array([np.convolve(before, step) for before, step in zip(going_on, steps, strict=True)])
        for hits in range(look.size + 1):
            basis = Share(hits=hits, total=look.size, spent=look.spent)
            if look is looks[-1] or is_settled(basis):
                bases.append(basis)
                chances.append(going_on[:, hits].copy())
                going_on[:, hits] = 0
    return Endings(bases, np.array(chances).T)


def worst_errors(plans, edges):
    """Return the highest chances of failing a true rate inside the band, and of passing one outside it."""
    false_failure = max(ends.chance_of("fail", edge)[edge <= RATES].max() for ends in plans for edge in edges)
    false_pass = max(ends.chance_of("pass", edge)[edge >= RATES].max() for ends in plans for edge in edges)
    return false_failure, false_pass


def at_most(measure, value, limit):
    return Figure(measure, f"{value:.1%}", f"at most {limit:.1%}", value <= limit)


def rate_figures():
    rule = default_rule(CORRUPTION)

    def is_settled(basis):
        finding = Result(CORRUPTION).add("retained", basis, int(basis.total), params={"mild": True})
        return not rule.unsettled([finding])

    looks = [plan_looks(*plan) for plan in PLANS]
    sequential = [endings(of_plan, is_settled) for of_plan in looks]
    for what, edges in (("the policy that stopped it", [EDGE]), ("six other bands", OTHER_EDGES)):
        false_failure, false_pass = worst_errors(sequential, edges)
        yield at_most(f"False failures under {what}, at the worst true rate", false_failure, ALPHA)
        yield at_most(f"False passes under {what}, at the worst true rate", false_pass, ALPHA / 2)
    coverage = min(ends.coverage().min() for ends in sequential)
    yield Figure(
        "Coverage of 95% intervals, at the worst true rate", f"{coverage:.1%}", "at least 95%", coverage >= 0.95
    )

    unspent = [look._replace(spent=1) for look in looks[-1]]
    peeking = endings(unspent, lambda basis: decide(basis, (EDGE, 1), ALPHA) != "inconclusive")
    false_failure, false_pass = worst_errors([peeking], [EDGE])
    yield Figure("With the same looks and plain intervals: false failures", f"{false_failure:.1%}")
    yield Figure("With the same looks and plain intervals: false passes", f"{false_pass:.1%}")
    yield Figure("With the same looks and plain intervals: coverage", f"{peeking.coverage().min():.1%}")

    cap = PLANS[-1][0]
    fixed = endings(plan_looks(cap, cap), is_settled)
    for rate in (0.5, 0.75, 0.84, 0.9, 0.99):
        verdict = "pass" if rate > EDGE else "fail"
        at_rate = rate == RATES
        [size] = sequential[-1].mean_size()[at_rate]
        [in_rounds], [at_once] = (ends.chance_of(verdict, EDGE)[at_rate] for ends in (sequential[-1], fixed))
        yield Figure(
            f"A true rate of {rate:.0%}: mean examples of {cap:,}, and how often it is settled",
            f"{size:,.0f}; {in_rounds:.1%}, against {at_once:.1%} with all at once",
        )


def mean_figures():
    """Gains are skewed, as comprehensiveness is: most texts gain little, and a few gain much."""
    check = "explainability.local"
    rule = default_rule(check)
    rng = np.random.default_rng(0)
    looks = plan_looks(200, 25)
    for truth in (GAIN_EDGE, 0.15):
        verdicts = []
        covered = []
        for gains in rng.beta(0.6, 1.4, (MEAN_RUNS, looks[-1].size)) - 0.3 + truth:
            for look in looks:
                basis = scoring.mean(gains[: look.size], (-2, 2))
                finding = Result(check).add("best_comprehensiveness_gain", basis, look.size, spent=look.spent)
                if not rule.unsettled([finding]):
                    break
            verdicts.append(decide(finding.basis, (GAIN_EDGE, 2), ALPHA))
            covered.append(finding.low <= truth <= finding.high)
        where = "at the band's edge" if truth == GAIN_EDGE else f"of {truth}"
        runs = f"{MEAN_RUNS:,} runs"
        yield at_most(f"A true gain {where}: false failures in {runs}", verdicts.count("fail") / MEAN_RUNS, ALPHA)
        if truth == GAIN_EDGE:
            yield at_most(f"A true gain {where}: passes in {runs}", verdicts.count("pass") / MEAN_RUNS, ALPHA / 2)
        coverage = np.mean(covered)
        yield Figure(f"A true gain {where}: coverage in {runs}", f"{coverage:.1%}", "at least 94%", coverage >= 0.94)


def brightness(images):
    return images.mean(axis=(1, 2, 3))


def darkened_audit(retained, seed):
    """Return an audit of grey images, of which exactly this share of the population survives the mild darkness."""
    rng = np.random.default_rng(seed)
    greys = np.where(rng.random(600) < retained, rng.choice([40, 220], 600), rng.integers(135, 150, 600))
    images = np.broadcast_to(greys[:, None, None, None], (600, 6, 6, 3)).astype(np.uint8)
    options = {CORRUPTION: {"methods": "darkness", "levels": {"darkness": [0.8]}}}
    return fourfold.audit(images, model=brightness, only=CORRUPTION, effort="quick", options=options, seed=seed)


def audit_figures():
    gate = Which(CORRUPTION, "retained", {}, mild=True)
    for truth in (EDGE, 0.9):
        audits = [darkened_audit(truth, seed) for seed in range(AUDITS)]
        findings = [finding for audit in audits for finding in gate.among(audit.to_dict())]
        where = f"A true rate of {truth:.0%}, in {len(findings)} audits"
        failed = np.mean([finding["verdict"] == "fail" for finding in findings])
        yield at_most(f"{where}: false failures", failed, ALPHA)
        coverage = np.mean([finding["low"] <= truth <= finding["high"] for finding in findings])
        yield Figure(f"{where}: coverage", f"{coverage:.1%}", "at least 93%", coverage >= 0.93)
        yield Figure(f"{where}: mean examples of 500", f"{np.mean([finding['n'] for finding in findings]):.0f}")
        regressions = np.mean([fourfold.compare(*pair).regressed for pair in pairwise(audits)])
        yield at_most(f"{where}: false regressions from one to the next", regressions, ALPHA)


STUDIES = [
    Study(
        name="stopping-rates",
        what="A rate that is gated at 80% and sampled in 3 to 6 rounds, at true rates from 30% to 99.5%; exact chances",
        run=rate_figures,
    ),
    Study(name="stopping-means", what="An explainer's skewed gain, sampled in 4 rounds up to 200", run=mean_figures),
    Study(
        name="stopping-audits",
        what="Quick audits of images that darkness turns at a known rate, each on new images, and their comparisons",
        run=audit_figures,
    ),
]
