"""Flip rates and their intervals.

A flip rate is no share of independent rows: chance in either group's sample moves the whole map. Its error is taken
to be that of the gap between the two groups' rates of favorable decisions. That is exact where decisions follow one
column, and errs on the wide side where they do not.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from fourfold.checks.fairness.flips.transport import Plan
from fourfold.record.basis import Contrast, Estimate, Share
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Mask
from fourfold.stats.intervals import ALPHA, critical

Direction = Literal["favored", "disfavored"]
DIRECTIONS: tuple[Direction, ...] = ("favored", "disfavored")
_TIES = 0.1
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


def flipset(plan: Plan, own: Mask, other: Mask, direction: Direction) -> Floats:
    """Each pair's mass where it flips that way, else 0. `own` and `other` mark the favorable decisions."""
    ours, theirs = own[plan.source], other[plan.target]
    return plan.mass * (ours & ~theirs if direction == "favored" else ~ours & theirs)


def net_rate(plan: Plan, own: Mask, other: Mask) -> Contrast:
    received = np.bincount(plan.target, plan.mass, len(other))
    return Contrast(
        kind="difference",
        of=Share(hits=int(own.sum()), total=len(own)),
        against=Share(hits=len(other) * received[other].sum(), total=len(other), size=1 / (received @ received)),
    )


def flip_rate(plan: Plan, own: Mask, other: Mask, direction: Direction, check: Plan | None = None) -> Estimate:
    """Where a `check` matches the same rows in another way, the interval reaches over to its rate too."""
    rates = {way: min(float(flipset(plan, own, other, way).sum()), 1.0) for way in DIRECTIONS}
    error = math.hypot(_gap_error(plan, own, other), _TIES * min(rates.values()))
    beyond = (
        0.0 if check is None else (flipset(check, own, other, direction).sum() - rates[direction]) / critical(ALPHA)
    )
    below, above = error + max(-beyond, 0.0), error + max(beyond, 0.0)
    return Estimate(estimate=rates[direction], below=below, above=above, floor=0, ceiling=1)


def null_rate(halves: Sequence[tuple[Plan, Mask, Mask]]) -> Estimate:
    """The mean over both directions, and over the groups that were each matched with themselves."""
    rate = float(np.mean([flipset(*matched, way).sum() for matched in halves for way in DIRECTIONS]))
    error = math.hypot(*(_gap_error(*matched) / 2 for matched in halves)) / len(halves)
    return Estimate(estimate=rate, below=error, above=error, floor=0, ceiling=1)


def excess_rate(flips: Estimate, null: Estimate) -> Contrast:
    """Where flips are real, chance adds less to them than it gives alone, and may add nothing. So the upper limit
    reaches that of the flip rate itself."""
    reach = flips.above + null.estimate / critical(ALPHA)
    chance = Estimate(estimate=null.estimate, below=math.sqrt(reach**2 - flips.above**2), above=null.above)
    return Contrast(kind="difference", of=flips, against=chance)


def _gap_error(plan: Plan, own: Mask, other: Mask) -> float:
    value, low, high = net_rate(plan, own, other).interval(ALPHA)
    return max(value - low, high - value) / critical(ALPHA)
