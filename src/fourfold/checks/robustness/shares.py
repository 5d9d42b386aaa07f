"""The share of some examples that withstood a change."""

from fourfold.record.basis import Share
from fourfold.stats.sampling import MIN_EXAMPLES


def cautious_share(hits: int, total: int, undecided: int = 0) -> Share:
    """Return the share, with an interval too wide to pass or fail where there is only a handful of examples.

    A handful is seldom a random sample, and Wilson's interval would fail a model on two. Each then counts as a tenth
    of an example, so that the handful counts as less than one and the interval spans at least 19% to 81%.
    """
    size = total / MIN_EXAMPLES if total < MIN_EXAMPLES else None
    return Share(hits=hits, total=total, size=size, undecided=undecided)
