"""Flip rates and their intervals.

A flip rate is no share of independent rows: chance in either group's sample moves the whole map. Its error is taken
to be that of the gap between the two groups' rates of favorable decisions. That is exact where decisions follow one
column, and errs on the wide side where they do not.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from fourfold.checks.fairness.flips.transport import TransportPlan
from fourfold.record.basis import Contrast, Estimate, Share
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Mask
from fourfold.stats.intervals import ALPHA, critical_value

Direction = Literal["favored", "disfavored"]
DIRECTIONS: tuple[Direction, ...] = ("favored", "disfavored")
_TIE_ERROR = 0.1
"""Matchings of all but equal cost differ in the flips that cancel out, with a standard error of about this share."""

METRICS = {
    "flip_rate": Metric(
        title="Flip rate",
        meaning="The share of a group whose decision differs, in this direction, from their counterpart's.",
        sentence="Of $n people in $group, $value were $direction beside a comparable member of $reference.",
    ),
    "null_flip_rate": Metric(
        title="Flips by chance",
        meaning="The flip rate in one direction when half of a group is matched with its other half.",
    ),
    "excess_flip_rate": Metric(
        title="Flips beyond chance",
        meaning="The flip rate less the flips by chance.",
        unit="points",
        sentence="In $group, $rate were $direction beside a comparable member of $reference; "
        "chance alone gives $reference_rate.",
    ),
    "net_flip_rate": Metric(
        title="Net flips",
        meaning="The favored less the disfavored: the gap in favorable decisions between the matched rows.",
        unit="points",
    ),
}


def flipset(plan: TransportPlan, source: Mask, target: Mask, direction: Direction) -> Floats:
    """Return each pair's mass where it flips that way, else 0. `source` and `target` mark the favorable decisions."""
    member = source[plan.source]
    counterpart = target[plan.target]
    return plan.mass * (member & ~counterpart if direction == "favored" else ~member & counterpart)


def net_rate(plan: TransportPlan, source: Mask, target: Mask) -> Contrast:
    """Return the favored flip rate less the disfavored, which is the gap in favorable decisions."""
    received = np.bincount(plan.target, plan.mass, len(target))
    return Contrast(
        kind="difference",
        of=Share(hits=int(source.sum()), total=len(source)),
        against=Share(hits=len(target) * received[target].sum(), total=len(target), size=1 / (received @ received)),
    )


def flip_rate(
    plan: TransportPlan, source: Mask, target: Mask, direction: Direction, cross_check: TransportPlan | None = None
) -> Estimate:
    """Return the flip rate. Where `cross_check` matches the same rows otherwise, the interval reaches its rate too."""
    rates = {way: min(float(flipset(plan, source, target, way).sum()), 1.0) for way in DIRECTIONS}
    error = math.hypot(_gap_error(plan, source, target), _TIE_ERROR * min(rates.values()))
    widening = 0.0
    if cross_check is not None:
        widening = (flipset(cross_check, source, target, direction).sum() - rates[direction]) / critical_value(ALPHA)
    below = error + max(-widening, 0.0)
    above = error + max(widening, 0.0)
    return Estimate(estimate=rates[direction], below=below, above=above, floor=0, ceiling=1)


def null_rate(halves: Sequence[tuple[TransportPlan, Mask, Mask]]) -> Estimate:
    """Return the mean flip rate over both directions, and over the groups that were each matched with themselves."""
    rate = float(np.mean([flipset(*matched, way).sum() for matched in halves for way in DIRECTIONS]))
    error = math.hypot(*(_gap_error(*matched) / 2 for matched in halves)) / len(halves)
    return Estimate(estimate=rate, below=error, above=error, floor=0, ceiling=1)


def excess_rate(flips: Estimate, null: Estimate) -> Contrast:
    """Return the flip rate less the null rate.

    Where flips are real, chance adds less to them than it gives alone, and may add nothing. So the upper limit reaches
    that of the flip rate itself.
    """
    upper_error = flips.above + null.estimate / critical_value(ALPHA)
    chance = Estimate(estimate=null.estimate, below=math.sqrt(upper_error**2 - flips.above**2), above=null.above)
    return Contrast(kind="difference", of=flips, against=chance)


def _gap_error(plan: TransportPlan, source: Mask, target: Mask) -> float:
    value, low, high = net_rate(plan, source, target).interval(ALPHA)
    return max(value - low, high - value) / critical_value(ALPHA)
