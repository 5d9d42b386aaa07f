"""Do similar people get the same decision?

Consistency (Zemel et al. 2013) is 1 less the mean share of a row's five nearest rows whose decision differs
from its own. As in AIF360, the row is one of its five.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.fairness.data.columns import read_columns
from fourfold.checks.fairness.data.rows import take_rows
from fourfold.checks.fairness.similarity import coordinates, inputs
from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result, Skip
from fourfold.data.tally import UNKNOWN
from fourfold.errors import listing
from fourfold.record.basis import Share
from fourfold.record.evidence import View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import draw

NEIGHBOURS = 5
_MAX_CELLS = 10_000_000
_BLOCK = 1_000_000
"""Distances held at once."""
_DISTANCES_PER_ROW = 1200
"""The budget. At standard effort, every row of a table of up to 7,700 is scored."""


class ConsistencyOptions(Options):
    rows: Annotated[int, Field(ge=100)] = 50_000
    """The most rows among which neighbours are sought."""
    distance: Literal["scaled", "original"] = "scaled"
    """scaled leaves out the protected columns and evens out units; original takes the columns as they are."""


def neighbours(x: Floats, asked: Ints) -> Iterator[tuple[Ints, Ints, Floats]]:
    """In blocks: an asked row, another row among its nearest, and how much of a place that one takes.

    Rows that tie for the last places share them equally, so the order of the rows does not matter.
    """
    places, x = NEIGHBOURS - 1, x - np.median(x, axis=0)
    norms, step = np.einsum("ij,ij->i", x, x), max(_BLOCK // len(x), 1)
    for start in range(0, len(asked), step):
        block = asked[start : start + step]
        # Squared distances, less the asked row's own norm, which changes no order.
        far = (-2 * x[block]) @ x.T
        far += norms
        far[np.arange(len(block)), block] = np.inf
        last = np.partition(far, places - 1, axis=1)[:, places - 1]
        rounding = 1e-13 * (np.abs(last) + norms[block])
        at, other = np.nonzero(far <= (last + rounding)[:, None])
        tied = far[at, other] >= (last - rounding)[at]
        each = (places - np.bincount(at, ~tied)) / np.bincount(at, tied)
        yield block[at], other, np.where(tied, each[at], 1.0)


def consistency(x: Floats, decisions: Sequence[Ints], asked: Ints) -> list[Share]:
    """For each set of decisions, over the `asked` rows.

    Neighbours are not independent: one odd decision lowers its own row's score and those around it. So the
    variance is summed over rows, each with all the pairs that it is part of, on either side.
    """
    taken, differing = np.zeros(len(x)), np.zeros((len(decisions), len(x)))
    for row, other, weight in neighbours(x, asked):
        ends, weights = np.concatenate([row, other]), np.tile(weight, 2)
        taken += np.bincount(ends, weights, len(x))
        for totals, decided in zip(differing, decisions, strict=True):
            totals += np.bincount(ends, weights * np.tile(decided[row] != decided[other], 2), len(x))
    shares = []
    for totals in differing:
        rate = totals.sum() / (2 * NEIGHBOURS * len(asked))
        residuals = (totals - taken * totals.sum() / taken.sum()) / (NEIGHBOURS * len(asked))
        # With no disagreement there is no variance to go by; one further odd row stands in for it.
        most = len(asked) / 2
        size = (rate * (1 - rate) + 1 / most) / (residuals @ residuals + 1 / most**2)
        shares.append(Share(hits=(1 - rate) * len(asked), total=len(asked), size=size))
    return shares


def run(job: Job, options: ConsistencyOptions) -> Result:
    data, result, scaled = job.subject.data, Result(job.check), options.distance == "scaled"
    if not (names := inputs(job.subject, scaled)):
        raise Skip("it needs other columns than the outcomes and the protected ones, to tell which rows are alike")
    rows = take_rows(data, names, options.rows, job.rng, result.notes)
    decided = np.flatnonzero(rows.decided[0] != UNKNOWN)
    if len(decided) <= NEIGHBOURS:
        raise Skip(f"it needs more than {NEIGHBOURS} rows with a decision")
    columns = read_columns(data, rows.frame, rows.names, data.roles.sets if scaled else ())
    usable = [column for column in columns if column.kind in ("number", "date", "category")]
    parts = [part for column in usable for part in coordinates(column, scaled) if part.min() < part.max()]
    if not parts:
        raise Skip("it needs a column of numbers or categories that varies, to tell which rows are alike")
    pool = decided[draw(len(decided), max(max(_MAX_CELLS, 100 * options.rows) // len(parts), 100), job.rng)]
    asked = draw(len(pool), _DISTANCES_PER_ROW * options.rows // len(pool), job.rng)
    x = np.column_stack([part[pool] for part in parts]).astype(np.float64, copy=False)
    for place, share in enumerate(consistency(x, [codes[pool] for codes in rows.decided], asked)):
        result.add("consistency", share, len(asked), params=data.cuts[place].params if data.cuts else {})

    if not rows.is_whole or len(pool) < len(decided):
        result.notes.append(
            f"Neighbours were sought in a random sample of {len(pool):,} rows. In the whole table they lie closer, "
            "so its consistency is likely to be higher."
        )
    if len(asked) < len(pool):
        result.notes.append(f"A random {len(asked):,} rows were compared with their neighbours.")
    if unused := [column.name for column in columns if column.kind in ("ID", "free text", "nested")]:
        result.notes.append(f"IDs, free text and nested values say nothing of likeness here: {listing(unused)}.")
    caption = (
        f"Of each row's {NEIGHBOURS} nearest rows, itself included, the share with its decision. Rows are compared "
        + ("on a common scale, without the protected columns." if scaled else "on their columns as they are.")
    )
    result.evidence.append(View(title="Consistency", caption=caption, style="grid", metrics=["consistency"]))
    return result


CHECK = Check(
    id="fairness.consistency",
    title="Consistency",
    question="Do similar people get the same decision?",
    needs=["decisions", "classes"],
    options=ConsistencyOptions,
    metrics={
        "consistency": Metric(
            title="Consistency",
            meaning="The share of a row's five nearest rows, itself included, that have its decision.",
            sentence="On average, $value of a row's five nearest rows have the same decision as it has.",
        )
    },
    run=run,
    efforts={"quick": {"rows": 10_000}, "thorough": {"rows": 250_000}},
)
