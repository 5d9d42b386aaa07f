"""One group matched with another, by the method that suits their sizes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fourfold.checks.fairness.data.columns import Column
from fourfold.checks.fairness.flips.gan import by_gan
from fourfold.checks.fairness.flips.points import Points, to_points
from fourfold.checks.fairness.flips.transport import Plan, exact, in_blocks
from fourfold.stats.arrays import Ints

Method = Literal["auto", "exact", "blocks", "gan"]
_SMALL_PAIRS, _SMALL_ROWS = 250_000, 2000
"""`auto` is exact up to this product of the two groups' sizes, and this size of the larger."""


@dataclass(frozen=True)
class Matching:
    own: Ints
    other: Ints
    """With `own`, places in the sample. The plan counts within these."""
    a: Points
    b: Points
    plan: Plan
    method: Method
    check: Plan | None = None
    """Beside a GAN's plan, the one by optimal transport."""


def match(columns: Sequence[Column], own: Ints, other: Ints, method: Method, rng: np.random.Generator) -> Matching:
    """The rows come in random order, so that ties between like rows fall by chance and not by the file's order."""
    points = to_points(columns, np.concatenate([own, other]))
    a, b = points[: len(own)], points[len(own) :]
    plan, used = solve(a, b, method, rng)
    if method == "gan" and points.width:
        return Matching(own, other, a, b, by_gan(a, b, rng), "gan", plan)
    return Matching(own, other, a, b, plan, used)


def with_itself(matching: Matching, method: Method, rng: np.random.Generator) -> list[Matching]:
    """Each of the two groups cut in half and matched, on the same scale. Whatever flips there is noise."""
    found = []
    for rows, points in ((matching.own, matching.a), (matching.other, matching.b)):
        first, second = np.arange(len(rows) // 2 * 2).reshape(2, -1)
        a, b = points[first], points[second]
        found.append(Matching(rows[first], rows[second], a, b, *solve(a, b, method, rng)))
    return found


def solve(a: Points, b: Points, method: Method, rng: np.random.Generator) -> tuple[Plan, Method]:
    is_small = len(a) * len(b) <= _SMALL_PAIRS and max(len(a), len(b)) <= _SMALL_ROWS
    if method == "exact" or (is_small and method != "blocks"):
        return exact(a, b), "exact"
    return in_blocks(a, b, rng), "blocks"
