"""The shared checks that serve a ranking too: those of the score alone, and the profile of the data."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from fourfold.core.check import Check
from fourfold.core.job import Job, Result
from fourfold.tasks.ranking.task import NAME

_OF_THE_SCORE = ("robustness.stability", "explainability.local")


def _run_without_order(shared: Check[Any], job: Job, options: Any) -> Result:
    """Profile the data without comparing the groups' mean ranks or scores, which would pool unlike queries."""
    data = copy(job.subject.data)
    data.tally = replace(data.tally, decided=[])
    return shared.run(replace(job, subject=replace(job.subject, data=data)), options)


def checks(shared: Sequence[Check[Any]]) -> list[Check[Any]]:
    """Return the task's variant of each shared check that it reuses."""
    variants = []
    for check in shared:
        variant = replace(check, modalities=(NAME,), weighted=False)
        if check.id == "fairness.data":
            variants.append(replace(variant, run=partial(_run_without_order, check)))
        elif check.id in _OF_THE_SCORE and "table" in check.modalities:
            variants.append(variant)
    return variants
