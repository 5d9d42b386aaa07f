"""The examples that the robustness checks try, and the groups that they belong to."""

from typing import NamedTuple

import numpy as np

from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.errors import quote
from fourfold.record.finding import Group
from fourfold.stats.arrays import Mask

_MAX_GROUPS = 50


class Part(NamedTuple):
    group: Group
    members: Mask
    share: float | None = None
    """Of all the data's rows."""


def sample(job: Job, rows: int) -> Examples:
    """Every robustness check draws the same rows, and a smaller sample lies within a larger one."""
    examples = job.bench.examples
    pool = np.flatnonzero(examples.truth >= 0) if job.subject.data.roles.label else np.arange(len(examples))
    return examples[pool[np.sort(job.shared_rng("robustness").permutation(len(pool))[:rows])]]


def groups(job: Job, result: Result, sampled: Examples) -> list[Part]:
    """Each protected column's groups, with their members among the sampled examples."""
    data, parts = job.subject.data, []
    if not data.attributes:
        return []
    everyone = data.sample(data.source.height, job.shared_rng("robustness.groups"))
    places = np.searchsorted(everyone.numbers, sampled.numbers)
    for attribute, codes in zip(data.attributes, everyone.coded.groups, strict=True):
        sizes = np.bincount(codes, minlength=len(attribute.groups))
        if len(sizes) > _MAX_GROUPS:
            result.notes.append(f"Of the groups of {quote(attribute.name)}, the {_MAX_GROUPS} largest are measured.")
        parts += [
            Part({attribute.name: attribute.groups[code]}, codes[places] == code, float(sizes[code] / len(codes)))
            for code in np.sort(np.argsort(-sizes, kind="stable")[:_MAX_GROUPS])
        ]
    return parts
