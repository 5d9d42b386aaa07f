"""Does the top of each list keep its rows when their inputs are damaged by accident?"""

from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.checks.fairness.individual.trial import UNSTEADY
from fourfold.core.check import Check, Options, Several
from fourfold.core.corruption import Corruption
from fourfold.core.job import Job, Result, Skip
from fourfold.errors import ModelError, OutageError
from fourfold.record.base import Scalar
from fourfold.record.basis import Measured, Undefined
from fourfold.record.evidence import Axis, Curve, CurveLine, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import sample_clusters
from fourfold.tasks.ranking.estimators import clustered_share
from fourfold.tasks.ranking.lists import ranked
from fourfold.tasks.ranking.places import places_by_score
from fourfold.tasks.ranking.task import NAME

_METRIC = "top_retained"
METRICS = {
    _METRIC: Metric(
        title="Top retained",
        meaning="Of the rows in the top of a list, the share that are still there when every row's inputs are damaged.",
        sentence="Of $n rows in the top of their lists, $value stayed there under $corruption at $level.",
        direction="higher",
    )
}


class TopRobustnessOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 10_000
    """About how many rows to try, in whole queries."""
    immutable: Several[str] = Field(default_factory=list)
    """Columns to leave alone, as are protected ones and those that are the same throughout a query."""


def run(job: Job, options: TopRobustnessOptions) -> Result:
    result = Result(job.check)
    data = ranked(job)
    top = data.reading.tops[0]
    places = data.lists.places
    competing = np.flatnonzero(places.length > places.cut_off(top))
    if not len(competing):
        raise Skip(f"no list has more rows than the top {top}; give a smaller --top")
    wanted = max(options.rows, int(places.length.max()))
    rows = competing[sample_clusters(data.lists.query[competing], wanted, job.rng)]
    lists = data.lists[rows]
    x = job.bench.examples.x[rows]
    corruptions = _corruptions(job, result, [*options.immutable, *_inputs_of_queries(job, x, lists.query)])
    selected = lists.places.selected(top)
    seed = int(job.rng.integers(2**32))
    advance = job.progress(sum(len(corruption.levels) - 1 for corruption in corruptions))

    def retained(corruption: Corruption, level: float) -> Measured:
        if job.bench.model.random:
            return Undefined(f"{UNSTEADY}; fix its seed")
        try:
            scores = job.engine.ask(corruption.apply(x, level, np.random.default_rng(seed))).scores[:, 0]
        except ModelError as error:
            if not corruption.may_be_refused or isinstance(error, OutageError):
                raise
            # A model that has died answers nothing, and that is an error, not a rejection of these inputs.
            job.engine.ask(x[:1])
            return Undefined(f"the model rejects {corruption.words}")
        still_selected = places_by_score(lists.query, data.reading.score_sign * scores).selected(top)
        return clustered_share(np.minimum(selected, still_selected), selected, lists.query, lists.people)

    for corruption in corruptions:
        for level in corruption.levels[1:]:
            params: dict[str, Scalar] = {"corruption": corruption.name, "level": level}
            params |= {"mild": True, "top": top} if level == corruption.mild else {"top": top}
            result.add(_METRIC, retained(corruption, level), round(float(selected.sum())), params=params)
            advance(1)
    result.notes.append(f"{len(np.unique(lists.query)):,} random lists were sorted again at every level.")
    result.evidence += _evidence(result, corruptions, top)
    return result


def _inputs_of_queries(job: Job, x: Floats, query: Ints) -> list[str]:
    """Return the inputs that describe the query. Damage to them would be the same for all of a list's rows."""
    _, first, of_row = np.unique(query, return_index=True, return_inverse=True)
    of_first = x[first[of_row]]
    is_constant = ((x == of_first) | (np.isnan(x) & np.isnan(of_first))).all(axis=0)
    return [job.bench.space.features[column].name for column in np.flatnonzero(is_constant)]


def _corruptions(job: Job, result: Result, immutable: list[str]) -> list[Corruption]:
    """Return the corruptions that apply, and say why the others do not. Raise `Skip` if none does."""
    known = job.bench.space.corruptions(immutable)
    reasons = [f"test of {corruption.words} cannot run: {corruption.lacks}" for corruption in known if corruption.lacks]
    if len(reasons) == len(known):
        raise Skip("; ".join(f"the {reason}" for reason in reasons))
    result.notes += [f"The {reason}." for reason in reasons]
    return [corruption for corruption in known if not corruption.lacks]


def _evidence(result: Result, corruptions: list[Corruption], top: str) -> list[Curve | View]:
    lines = []
    for corruption in corruptions:
        points = [
            (finding.params["level"], finding.value, finding.low, finding.high)
            for finding in result.findings
            if finding.params["corruption"] == corruption.name and finding.value is not None
        ]
        if points:
            x, y, low, high = map(list, zip((0, 1, 1, 1), *points, strict=True))
            lines.append(CurveLine(name=corruption.words, x=x, y=y, low=low, high=high))
    units = "; ".join(f"for {corruption.words}, the {corruption.unit}" for corruption in corruptions)
    curve = Curve(
        title=f"Who stays in the top {top}",
        caption=f"With 95% intervals. The level is, {units}.",
        x=Axis(title="Level of damage", unit="percent"),
        y=Axis(title="Top retained", unit="percent", domain=(0, 1)),
        lines=lines,
        band_of=_METRIC,
    )
    table = View(title="Every level", style="table", metrics=[_METRIC], params={"top": top}, fold="All figures")
    return [curve, table] if lines else [table]


CHECK = Check(
    id="robustness.corruption",
    title="Corrupted inputs",
    question="Does the top of a list keep its rows when their inputs are damaged by accident?",
    needs=["model"],
    options=TopRobustnessOptions,
    metrics=METRICS,
    run=run,
    terms={"missing": "missing values", "swap": "swapped categories"},
    modalities=(NAME,),
    efforts={"quick": {"rows": 3000}, "thorough": {"rows": 100_000}},
    clustered=True,
)
