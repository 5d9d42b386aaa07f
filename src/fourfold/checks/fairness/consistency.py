"""Consistency: whether similar people get the same decision (Zemel et al. 2013).

It is 1 less the mean share of a row's five nearest neighbours whose decision differs from its own. As in AIF360,
the row is one of its five.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.columns import coordinates, input_columns, read_columns, take_rows
from fourfold.checks.fairness.comparison import cut_params
from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result, Skip
from fourfold.data.tally import UNKNOWN
from fourfold.errors import listing
from fourfold.record.basis import Share
from fourfold.record.evidence import View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import sample_indices

NEIGHBOURS = 5
_MAX_CELLS = 10_000_000
_DISTANCES_PER_BLOCK = 1_000_000
_DISTANCES_PER_ROW = 1200
"""The budget of distances. At standard effort, every row of a table of up to 7,700 is scored."""


class ConsistencyOptions(Options):
    rows: Annotated[int, Field(ge=100)] = 50_000
    """The most rows among which neighbours are sought."""
    distance: Literal["scaled", "original"] = "scaled"
    """scaled leaves out the protected columns and evens out units; original takes the columns as they are."""


def neighbours(x: Floats, queries: Ints) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Yield the nearest neighbours of the rows `queries` in blocks, as arrays of rows, neighbours and weights.

    Neighbours that tie for the last places share their weight equally, so the order of the rows does not matter.
    """
    k = NEIGHBOURS - 1
    x = x - np.median(x, axis=0)
    norms = np.einsum("ij,ij->i", x, x)
    block_size = max(_DISTANCES_PER_BLOCK // len(x), 1)
    for start in range(0, len(queries), block_size):
        block = queries[start : start + block_size]
        # Squared distances, less the query's own norm, which changes no order.
        distances = (-2 * x[block]) @ x.T
        distances += norms
        distances[np.arange(len(block)), block] = np.inf
        kth_distance = np.partition(distances, k - 1, axis=1)[:, k - 1]
        rounding = 1e-13 * (np.abs(kth_distance) + norms[block])
        query, neighbour = np.divmod(np.flatnonzero(distances <= (kth_distance + rounding)[:, None]), len(x))
        tied = distances[query, neighbour] >= (kth_distance - rounding)[query]
        tie_weights = (k - np.bincount(query, ~tied)) / np.bincount(query, tied)
        yield block[query], neighbour, np.where(tied, tie_weights[query], 1.0)


def consistency(x: Floats, decisions: Sequence[Ints], queries: Ints) -> list[Share]:
    """Return the consistency of each set of decisions over the rows `queries`.

    Neighbours are not independent: one odd decision lowers its own row's score and those around it. So the
    variance is summed over rows, each with all the pairs that it is part of, on either side.
    """
    pair_weights = np.zeros(len(x))
    disagreements = np.zeros((len(decisions), len(x)))
    for row, neighbour, weight in neighbours(x, queries):
        ends = np.concatenate([row, neighbour])
        weights = np.tile(weight, 2)
        pair_weights += np.bincount(ends, weights, len(x))
        for totals, decided in zip(disagreements, decisions, strict=True):
            totals += np.bincount(ends, weights * np.tile(decided[row] != decided[neighbour], 2), len(x))
    shares = []
    for totals in disagreements:
        rate = totals.sum() / (2 * NEIGHBOURS * len(queries))
        residuals = (totals - pair_weights * totals.sum() / pair_weights.sum()) / (NEIGHBOURS * len(queries))
        # With no disagreement there is no variance to go by; one further odd row stands in for it.
        max_size = len(queries) / 2
        effective_size = (rate * (1 - rate) + 1 / max_size) / (residuals @ residuals + 1 / max_size**2)
        shares.append(Share(hits=(1 - rate) * len(queries), total=len(queries), size=effective_size))
    return shares


def run(job: Job, options: ConsistencyOptions) -> Result:
    result = Result(job.check)
    data = job.subject.data
    scaled = options.distance == "scaled"
    names = input_columns(job.subject, without_protected=scaled)
    if not names:
        raise Skip("it needs other columns than the outcomes and the protected ones, to tell which rows are alike")
    rows = take_rows(data, names, options.rows, job.rng, result.notes)
    decided = np.flatnonzero(rows.decided[0] != UNKNOWN)
    if len(decided) <= NEIGHBOURS:
        raise Skip(f"it needs more than {NEIGHBOURS} rows with a decision")
    columns = read_columns(data, rows.frame, rows.names, data.roles.sets if scaled else ())
    usable = [column for column in columns if column.kind in ("number", "date", "category")]
    dimensions = [values for column in usable for values in coordinates(column, scaled) if values.min() < values.max()]
    if not dimensions:
        raise Skip("it needs a column of numbers or categories that varies, to tell which rows are alike")

    max_cells = max(_MAX_CELLS, 100 * options.rows)
    pool = decided[sample_indices(len(decided), max(max_cells // len(dimensions), 100), job.rng)]
    queries = sample_indices(len(pool), _DISTANCES_PER_ROW * options.rows // len(pool), job.rng)
    x = np.column_stack([values[pool] for values in dimensions]).astype(np.float64, copy=False)
    for cut, share in enumerate(consistency(x, [codes[pool] for codes in rows.decided], queries)):
        result.add("consistency", share, len(queries), params=cut_params(data, cut))

    if not rows.is_whole or len(pool) < len(decided):
        result.notes.append(
            f"Neighbours were sought in a random sample of {len(pool):,} rows. In the whole table they lie closer, "
            "so its consistency is likely to be higher."
        )
    if len(queries) < len(pool):
        result.notes.append(f"A random {len(queries):,} rows were compared with their neighbours.")
    if unused := [column.name for column in columns if column.kind in ("ID", "free text", "nested")]:
        result.notes.append(f"IDs, free text and nested values say nothing of likeness here: {listing(unused)}.")
    result.evidence.append(_view(scaled))
    return result


def _view(scaled: bool) -> View:
    how = "on a common scale, without the protected columns" if scaled else "on their columns as they are"
    caption = (
        f"Of each row's {NEIGHBOURS} nearest rows, itself included, the share with its decision. "
        f"Rows are compared {how}."
    )
    return View(title="Consistency", caption=caption, style="grid", metrics=["consistency"])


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
            direction="higher",
        )
    },
    run=run,
    efforts={"quick": {"rows": 10_000}, "thorough": {"rows": 250_000}},
)
