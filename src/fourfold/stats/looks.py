"""Looking at a growing sample several times, with one error rate spent across the looks.

An interval at each look misses with its share of the error rate, and the shares add up to 1. So all of them hold at
once, and the last holds whatever made the sampling stop: they are the repeated confidence intervals of Jennison and
Turnbull (1989). The shares are Bonferroni's, which need no normal law and serve any confidence level.
"""

from typing import NamedTuple

EARLY_SHARE = 0.25
"""A look before the last spends this share of the error rate, times the share of the cap that it has seen. The sizes
halve, so the early looks together spend less than this, and the last look keeps the rest."""
MAX_LOOKS = 6


class Look(NamedTuple):
    """One look at a sample that is drawn in a fixed random order."""

    start: int
    """How many examples the earlier looks have seen."""
    size: int
    spent: float
    """This look's share of the error rate."""

    @property
    def new(self) -> slice:
        """The examples that this look adds."""
        return slice(self.start, self.size)


def plan_looks(cap: int, least: int) -> list[Look]:
    """Return looks at the whole cap, at half of it, at a quarter and so on, from the smallest of at least `least` up.

    They depend on nothing that is measured. A cap of under twice `least` gives one look, which spends everything.
    """
    sizes = [size for halvings in range(MAX_LOOKS - 1, 0, -1) if (size := cap >> halvings) >= max(least, 1)]
    shares = [EARLY_SHARE * size / cap for size in sizes]
    return list(map(Look, [0, *sizes], [*sizes, cap], [*shares, 1 - sum(shares)]))
