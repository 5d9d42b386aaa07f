"""The shared checks that serve a ranking too: those of the score alone, and the profile of the data."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fourfold.core.check import Check
from fourfold.core.job import Job, Result
from fourfold.stats.arrays import Floats
from fourfold.tasks.ranking.lists import ranked
from fourfold.tasks.ranking.task import NAME
from fourfold.tasks.ranking.thinning import nearly_independent

_OF_THE_SCORE = ("robustness.stability", "explainability.local")


def _run_on_score(shared: Check[Any], job: Job, options: Any) -> Result:
    examples = job.bench.examples
    return _run_thinned(shared, job, options, np.column_stack([examples.x, examples.answers.scores]))


def _run_on_data(shared: Check[Any], job: Job, options: Any) -> Result:
    data = ranked(job)
    relevance = np.zeros(len(data.lists.query)) if data.lists.relevance is None else data.lists.relevance
    values = np.column_stack([relevance, *data.by_row().tally.groups])
    return _run_thinned(replace(shared, run=partial(_run_without_order, shared)), job, options, values)


def _run_without_order(shared: Check[Any], job: Job, options: Any) -> Result:
    """Profile the data without comparing the groups' mean ranks or scores, which would pool unlike queries."""
    data = copy(job.subject.data)
    data.tally = replace(data.tally, decided=[])
    return shared.run(replace(job, subject=replace(job.subject, data=data)), options)


def _run_thinned(shared: Check[Any], job: Job, options: Any, values: Floats) -> Result:
    """Run a check that takes rows to be independent, on as many as are nearly so in their `values`."""
    data = ranked(job)
    rows = nearly_independent(values, [*data.lists.people, data.lists.query], job.shared_rng("thinning"))
    if len(rows) == len(values):
        return shared.run(job, options)
    bench = job.subject.bench and replace(job.bench, examples=job.bench.examples[rows])
    result = shared.run(replace(job, subject=replace(job.subject, data=data.subset(rows), bench=bench)), options)
    result.notes.append(
        f"The rows of one query or person are alike, so this check is of {len(rows):,} random rows of the "
        f"{len(values):,}, with few of each."
    )
    return result


def checks(shared: Sequence[Check[Any]]) -> list[Check[Any]]:
    """Return the task's variant of each shared check that it reuses."""
    variants = []
    for check in shared:
        variant = replace(check, modalities=(NAME,), weighted=False)
        if check.id == "fairness.data":
            variants.append(replace(variant, run=partial(_run_on_data, check)))
        elif check.id in _OF_THE_SCORE and "table" in check.modalities:
            variants.append(replace(variant, run=partial(_run_on_score, check)))
    return variants
