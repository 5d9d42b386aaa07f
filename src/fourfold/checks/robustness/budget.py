"""What attacks and certificates share: which rows are tried, how far they may move, and how survivors are counted."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from fourfold.checks.robustness.sample import sample
from fourfold.checks.robustness.sweep import withstood
from fourfold.core.check import Options, Several
from fourfold.core.job import Job, Skip
from fourfold.core.subject import Examples
from fourfold.record.base import LARGEST
from fourfold.record.evidence import Table
from fourfold.stats.arrays import Floats

__all__ = ["BudgetOptions", "Chosen", "budget_table", "choose", "withstood"]

_Size = Annotated[float, Field(ge=0, le=LARGEST)]


class BudgetOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 1000
    """How many rows to try."""
    epsilon: Annotated[Several[_Size], Field(min_length=1)] = [0.01, 0.02, 0.05, 0.1]
    """How far each numeric feature may move, as a share of its spread."""
    scale: Literal["percentile", "range"] | dict[str, _Size] = "percentile"
    """The spread: the 1st to 99th percentile, the whole range, or your own by column."""
    immutable: Several[str] = Field(default_factory=list)
    """Columns that an attacker cannot change. Protected ones never move."""


class Chosen(NamedTuple):
    epsilons: list[float]
    reaches: list[Floats]
    """For each epsilon, how far each feature may move."""
    sampled: Examples
    right: Examples
    """Those of the sample that the model answers rightly; without true outcomes, all of it."""


def choose(job: Job, options: BudgetOptions, categories_move: bool = False) -> Chosen:
    bench, labelled = job.bench, job.subject.data.roles.label is not None
    spread = bench.space.spread(options.scale, options.immutable, job.check)
    if not spread.any() and not categories_move:
        raise Skip("it needs a numeric input that varies and is neither protected nor immutable")
    epsilons = sorted(set(options.epsilon))
    sampled = sample(job, options.rows)
    right = sampled[sampled.answers.decisions == sampled.truth] if labelled else sampled
    return Chosen(epsilons, [bench.space.reach(spread, epsilon) for epsilon in epsilons], sampled, right)


def budget_table(job: Job, epsilons: Sequence[float], reaches: Sequence[Floats]) -> Table:
    features = job.bench.space.features
    return Table(
        title="What each budget allows",
        caption="In each column's own units. Whole numbers stay whole and values stay within the data's range. "
        "Numeric columns not listed never move.",
        columns=["Column", *(f"ε = {epsilon:g}" for epsilon in epsilons)],
        rows=[
            [feature.name, *(f"±{feature.show(reach[at], 3)}" if reach[at] else "–" for reach in reaches)]
            for at, feature in enumerate(features)
            if reaches[-1][at]
        ],
    )
