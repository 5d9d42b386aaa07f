"""The sequential tests of one distribution, as findings and evidence."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fourfold.checks.fairness.verify import sequential
from fourfold.checks.fairness.verify.distributions import (
    NOT_AN_INPUT,
    TOO_FEW_GROUPS,
    Draws,
    InputDistribution,
    finding_params,
    sample_sizes,
    testable_groups,
)
from fourfold.checks.fairness.verify.options import ProcedureOptions
from fourfold.checks.fairness.verify.sequential import GapTest, RateTest
from fourfold.core.job import Result
from fourfold.record.base import Scalar
from fourfold.record.basis import Undefined, from_interval
from fourfold.record.evidence import Axis, Curve, CurveLine, Table
from fourfold.stats.arrays import Ints, Mask
from fourfold.stats.intervals import ALPHA, Interval

GAPS = {"demographic_parity_difference": "Demographic parity", "equal_opportunity_difference": "Equal opportunity"}
_INDIVIDUAL = "Individual discrimination"
_MAX_POINTS = 300
_MAX_LINES = 5


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def points(share: float) -> str:
    return f"{round(100 * share, 1):g} points"


def _truly_favorable(draws: Draws, favorable: tuple[int, ...]) -> Mask:
    """Return which draws have a favorable true outcome."""
    return np.zeros(len(draws.x), bool) if draws.truth is None else np.isin(draws.truth, favorable)


class GapPath(NamedTuple):
    column: str
    metric: str
    test: GapTest


@dataclass
class SequentialTests:
    """A runner of sequential tests, which records their findings and keeps their paths to draw."""

    options: ProcedureOptions
    result: Result
    table_rows: list[list[Scalar]] = field(default_factory=list)
    rate_tests: dict[str, RateTest] = field(default_factory=dict)
    gap_paths: list[GapPath] = field(default_factory=list)

    def _record_untested(self, distribution: InputDistribution, attribute: int, metric: str, reason: str) -> None:
        params = finding_params(distribution, attribute, "sequential" if metric in GAPS else "sprt")
        self.result.add(metric, Undefined(reason), 0, params=params)
        self.table_rows.append([params["attribute"], GAPS.get(metric, _INDIVIDUAL), "Not tested", reason, None, None])

    def test_individual(self, distribution: InputDistribution, attribute: int) -> None:
        """Test the rate of individual discrimination against the threshold, by the SPRT."""
        options = self.options
        flipped = np.zeros(0, bool)
        for count in sample_sizes(distribution):
            further = distribution.flips(attribute, len(flipped), count)
            if isinstance(further, str):
                self._record_untested(distribution, attribute, "discrimination_rate", further)
                return
            flipped = np.concatenate([flipped, further])
            test = sequential.sprt(flipped, options.threshold, options.indifference, options.alpha, options.beta)
            if test.outcome != "undecided" or len(flipped) < count:
                break

        column = distribution.attributes[attribute].name
        draws = len(test.path)
        remedy = distribution.how_to_get_more if draws == distribution.max_draws else "raise rows"
        fair_rate = options.threshold - options.indifference
        unfair_rate = options.threshold + options.indifference
        meaning = {
            "fair": f"the rate is under {percent(unfair_rate)}, the threshold plus its margin",
            "unfair": f"the rate is over {percent(fair_rate)}, the threshold less its margin",
            "undecided": f"the draws ran out; {remedy}",
        }[test.outcome]
        self.result.add(
            "discrimination_rate",
            from_interval(sequential.rate_interval(test.hits, draws, ALPHA), 0, 1),
            draws,
            params=finding_params(distribution, attribute, "sprt"),
            note=f"{_INDIVIDUAL} by {column} came out {test.outcome}: {meaning}.",
        )
        observed = f"{test.hits:,} ({percent(test.hits / draws)})"
        self.table_rows.append([column, _INDIVIDUAL, test.outcome.capitalize(), meaning, draws, observed])
        self.rate_tests[column] = test

    def test_gap(
        self, distribution: InputDistribution, attribute: int, metric: str, favorable: tuple[int, ...]
    ) -> None:
        """Test the widest gap between groups in demographic parity or equal opportunity, by a confidence sequence."""
        sizes = distribution.group_sizes(attribute)
        if sizes is None:
            self._record_untested(distribution, attribute, metric, NOT_AN_INPUT)
            return
        only_truly_favorable = metric == "equal_opportunity_difference"
        if only_truly_favorable:
            everyone = distribution.take(distribution.max_draws)
            sizes = np.bincount(everyone.groups[attribute], _truly_favorable(everyone, favorable)).astype(np.float64)
        codes = testable_groups(sizes)
        if len(codes) < 2:
            self._record_untested(distribution, attribute, metric, TOO_FEW_GROUPS)
            return
        test = self._run_gap_test(distribution, attribute, codes, favorable, only_truly_favorable)
        if test is None:
            self._record_untested(distribution, attribute, metric, "no draw fell in the groups")
            return

        column = distribution.attributes[attribute].name
        meaning = {
            "fair": f"no gap is over {points(self.options.gap)}",
            "unfair": f"a gap is over {points(self.options.gap)}",
            "undecided": f"the draws ran out, with {test.totals.min():,} in the smallest group; "
            f"{distribution.how_to_get_more}",
        }[test.outcome]
        if len(codes) < np.count_nonzero(sizes):
            meaning += f" (only the largest {len(codes)} of {np.count_nonzero(sizes):,} groups were compared)"
        gap = Interval(*map(float, sequential.gap_limits(test.hits, test.totals, ALPHA / 2, ALPHA / 2)))
        draws = int(test.draws[-1])
        self.result.add(
            metric,
            from_interval(gap, 0, 1),
            draws,
            params=finding_params(distribution, attribute, "sequential"),
            note=f"{GAPS[metric]} by {column} came out {test.outcome}: {meaning}.",
        )
        self.table_rows.append([column, GAPS[metric], test.outcome.capitalize(), meaning, draws, points(gap.value)])
        self.gap_paths.append(GapPath(column, metric, test))

    def _run_gap_test(
        self,
        distribution: InputDistribution,
        attribute: int,
        codes: Ints,
        favorable: tuple[int, ...],
        only_truly_favorable: bool,
    ) -> GapTest | None:
        """Draw until the test decides or the draws run out. Return None if no draw fell in the groups `codes`."""
        options = self.options
        test = None
        for count in sample_sizes(distribution):
            if count < distribution.free_draws:
                continue
            draws = distribution.take(count)
            counted = np.isin(draws.groups[attribute], codes)
            if only_truly_favorable:
                counted &= _truly_favorable(draws, favorable)
            if counted.any():
                groups = np.searchsorted(codes, draws.groups[attribute][counted])
                favored = np.isin(draws.predictions.decisions[counted], favorable)
                test = sequential.gap_test(groups, favored, len(codes), options.gap, options.alpha, options.beta)
                if test.outcome != "undecided":
                    break
        return test

    def table(self, description: str, fold: str | None) -> Table:
        """Return the outcome of every test. `description` says what the draws are."""
        options = self.options
        return Table(
            title="Sequential tests",
            caption=f"These are about {description}. Each test draws until it can decide, and wrongly says "
            f"unfair with a chance of at most {percent(options.alpha)}, or fair with at most {percent(options.beta)}. "
            "What it saw by then is rough.",
            columns=["Column", "Test", "Outcome", "Meaning", "Draws", "Seen"],
            rows=self.table_rows,
            fold=fold,
        )

    def rate_curve(self, fold: str | None) -> Curve:
        options = self.options
        lines = []
        for column, test in list(self.rate_tests.items())[:_MAX_LINES]:
            path = np.append(0.0, test.path)
            draws = np.unique(np.linspace(0, len(path) - 1, _MAX_POINTS).round().astype(np.int64))
            lines.append(CurveLine(name=column, x=draws.tolist(), y=path[draws].round(3).tolist()))
        ends = [0.0, max(line.x[-1] for line in lines)]
        for name, level in zip(("Fair", "Unfair"), sequential.boundaries(options.alpha, options.beta), strict=True):
            lines.append(CurveLine(name=f"{name} at {level:.1f}", x=ends, y=[level, level], guide=True))
        return Curve(
            title=f"Individual discrimination, tested against {percent(options.threshold)}",
            caption="A path climbs with each draw whose answer changes with the protected value, and sinks with each "
            "other. It ends as unfair at the upper line, and as fair at the lower.",
            x=Axis(title="Draws"),
            y=Axis(title="Evidence (log likelihood ratio)"),
            lines=lines,
            fold=fold,
        )

    def gap_curve(self, path: GapPath, fold: str | None) -> Curve:
        test = path.test
        threshold = self.options.gap
        draws = test.draws.tolist()
        gap, low, high = (values.round(4).tolist() for values in (test.gap, test.low, test.high))
        return Curve(
            title=f"{GAPS[path.metric]} by {path.column}: {test.outcome}",
            caption="The widest gap between groups as the draws come in. The test ends when the shaded limits, which "
            "hold at every draw at once, lie on one side of the threshold.",
            x=Axis(title="Draws"),
            y=Axis(title="Gap", unit="points", domain=(0, min(max(5 * threshold, 1.5 * gap[-1]), 1))),
            lines=[
                CurveLine(name="Widest gap", x=draws, y=gap, low=low, high=high),
                CurveLine(name="Threshold", x=[0, draws[-1]], y=[threshold, threshold], guide=True),
            ],
            fold=fold,
        )
