"""The sequential tests, run on one population and put into words and pictures."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fourfold.checks.fairness.verify import sequential
from fourfold.checks.fairness.verify.draws import Draws, Population, compared, growing
from fourfold.checks.fairness.verify.options import ProcedureOptions
from fourfold.checks.fairness.verify.sequential import GapTest, RateTest
from fourfold.core.job import Job, Result
from fourfold.record.base import Scalar
from fourfold.record.basis import Undefined, within
from fourfold.record.evidence import Axis, Curve, Line, Table
from fourfold.stats.arrays import Mask
from fourfold.stats.intervals import ALPHA, Interval

GAPS = {"demographic_parity_difference": "Demographic parity", "equal_opportunity_difference": "Equal opportunity"}
_INDIVIDUAL = "Individual discrimination"
_MAX_POINTS = 300
_MAX_LINES = 5


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def points(share: float) -> str:
    return f"{round(100 * share, 1):g} points"


def _deserving(draws: Draws, favorable: tuple[int, ...]) -> Mask:
    """Return which draws have a favorable true outcome."""
    return np.zeros(len(draws.x), bool) if draws.truth is None else np.isin(draws.truth, favorable)


class GapPath(NamedTuple):
    column: str
    metric: str
    test: GapTest


@dataclass
class Trials:
    job: Job
    options: ProcedureOptions
    result: Result
    population: Population
    lines: list[list[Scalar]] = field(default_factory=list)
    rates: dict[str, RateTest] = field(default_factory=dict)
    gaps: list[GapPath] = field(default_factory=list)

    def _params(self, column: str, method: str) -> dict[str, Scalar]:
        return {"attribute": column, "method": method, "distribution": self.population.name}

    def _undefined(self, column: str, metric: str, reason: str) -> None:
        method = "sequential" if metric in GAPS else "sprt"
        self.result.add(metric, Undefined(reason), 0, params=self._params(column, method))
        self.lines.append([column, GAPS.get(metric, _INDIVIDUAL), "Not tested", reason, None, None])

    def individual(self, attribute: int) -> None:
        options, column, hits = self.options, self.population.columns[attribute].name, np.zeros(0, bool)
        for count in growing(self.population):
            more = self.population.flips(attribute, len(hits), count)
            if isinstance(more, str):
                return self._undefined(column, "discrimination_rate", more)
            hits = np.concatenate([hits, more])
            test = sequential.sprt(hits, options.threshold, options.indifference, options.alpha, options.beta)
            if test.outcome != "undecided" or len(hits) < count:
                break
        self.rates[column], draws = test, len(test.path)
        more = self.population.more if draws == self.population.most else "raise rows"
        least, most = options.threshold - options.indifference, options.threshold + options.indifference
        meaning = {
            "fair": f"the rate is under {percent(most)}, the threshold plus its margin",
            "unfair": f"the rate is over {percent(least)}, the threshold less its margin",
            "undecided": f"the draws ran out; {more}",
        }[test.outcome]
        basis = within(sequential.rate_interval(test.hits, draws, ALPHA), 0, 1)
        note = f"{_INDIVIDUAL} by {column} came out {test.outcome}: {meaning}."
        self.result.add("discrimination_rate", basis, draws, params=self._params(column, "sprt"), note=note)
        seen = f"{test.hits:,} ({percent(test.hits / draws)})"
        self.lines.append([column, _INDIVIDUAL, test.outcome.capitalize(), meaning, draws, seen])
        return None

    def gap(self, attribute: int, metric: str, favorable: tuple[int, ...]) -> None:
        options, population = self.options, self.population
        column, sizes = self.population.columns[attribute].name, population.sizes(attribute)
        if sizes is None:
            return self._undefined(column, metric, "it is no input of the model")
        deserving = metric == "equal_opportunity_difference"
        if deserving:
            everyone = population.take(population.most)
            sizes = np.bincount(everyone.groups[attribute], _deserving(everyone, favorable)).astype(np.float64)
        if len(kept := compared(sizes)) < 2:
            return self._undefined(column, metric, "fewer than two groups have 30 draws")
        test = None
        for count in (count for count in growing(population) if count >= population.at_hand):
            draws = population.take(count)
            counted = np.isin(draws.groups[attribute], kept) & (_deserving(draws, favorable) if deserving else True)
            if counted.any():
                groups = np.searchsorted(kept, draws.groups[attribute][counted])
                favored = np.isin(draws.answers.decisions[counted], favorable)
                test = sequential.gap_test(groups, favored, len(kept), options.gap, options.alpha, options.beta)
                if test.outcome != "undecided":
                    break
        if test is None:
            return self._undefined(column, metric, "no draw fell in the groups")
        self.gaps.append(GapPath(column, metric, test))
        meaning = {
            "fair": f"no gap is over {points(options.gap)}",
            "unfair": f"a gap is over {points(options.gap)}",
            "undecided": f"the draws ran out, with {test.totals.min():,} in the smallest group; {population.more}",
        }[test.outcome]
        if len(kept) < np.count_nonzero(sizes):
            meaning += f" (only the largest {len(kept)} of {np.count_nonzero(sizes):,} groups were compared)"
        limits = Interval(*map(float, sequential.gap_limits(test.hits, test.totals, ALPHA / 2, ALPHA / 2)))
        note, total = f"{GAPS[metric]} by {column} came out {test.outcome}: {meaning}.", int(test.draws[-1])
        self.result.add(metric, within(limits, 0, 1), total, params=self._params(column, "sequential"), note=note)
        self.lines.append([column, GAPS[metric], test.outcome.capitalize(), meaning, total, points(limits.value)])
        return None

    def table(self, fold: str | None) -> Table:
        options = self.options
        return Table(
            title="Sequential tests",
            caption=f"These are about {self.population.words}. Each test draws until it can decide, and wrongly says "
            f"unfair with a chance of at most {percent(options.alpha)}, or fair with at most {percent(options.beta)}. "
            "What it saw by then is rough.",
            columns=["Column", "Test", "Outcome", "Meaning", "Draws", "Seen"],
            rows=self.lines,
            fold=fold,
        )

    def rate_curve(self, fold: str | None) -> Curve:
        options, lines = self.options, []
        for column, test in list(self.rates.items())[:_MAX_LINES]:
            path = np.append(0.0, test.path)
            places = np.unique(np.linspace(0, len(path) - 1, _MAX_POINTS).round().astype(np.int64))
            lines.append(Line(name=column, x=places.tolist(), y=path[places].round(3).tolist()))
        ends = [0.0, max(line.x[-1] for line in lines)]
        for name, level in zip(("Fair", "Unfair"), sequential.boundaries(options.alpha, options.beta), strict=True):
            lines.append(Line(name=f"{name} at {level:.1f}", x=ends, y=[level, level], guide=True))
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
        test, threshold = path.test, self.options.gap
        x, (y, low, high) = test.draws.tolist(), (part.round(4).tolist() for part in (test.gap, test.low, test.high))
        return Curve(
            title=f"{GAPS[path.metric]} by {path.column}: {test.outcome}",
            caption="The widest gap between groups as the draws come in. The test ends when the shaded limits, which "
            "hold at every draw at once, lie on one side of the threshold.",
            x=Axis(title="Draws"),
            y=Axis(title="Gap", unit="points", domain=(0, min(max(5 * threshold, 1.5 * y[-1]), 1))),
            lines=[
                Line(name="Widest gap", x=x, y=y, low=low, high=high),
                Line(name="Threshold", x=[0, x[-1]], y=[threshold, threshold], guide=True),
            ],
            fold=fold,
        )
