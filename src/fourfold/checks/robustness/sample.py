"""The examples that the robustness checks try, the groups that they belong to, and shares of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.errors import quote
from fourfold.record.base import Scalar
from fourfold.record.basis import Share
from fourfold.record.finding import Finding, Group
from fourfold.stats.arrays import Ints, Mask
from fourfold.stats.sampling import MIN_EXAMPLES

MAX_GROUPS = 50
KINDS_OF_GROUP: list[Group] = [{}, {"column": "group"}, {"column": None}]
"""Everyone, a known group and the unknown one, which is all that a rule can tell of a finding's group."""


class SampleSlice(NamedTuple):
    """Some of the sampled examples: those of one protected group, or, with no group, any others."""

    group: Group
    members: Mask
    share: float | None = None
    """The group's share of all the data's rows."""


def has_labels(job: Job) -> bool:
    return job.subject.data.roles.label is not None


def no_labels_note(noun: str) -> str:
    return f"With no true outcomes, the model's own answer to each {noun} counts as the right one."


def random_order(job: Job) -> Ints:
    """Return the positions of the bench's usable examples, in the one random order that all robustness checks take."""
    examples = job.bench.examples
    pool = np.flatnonzero(examples.truth >= 0) if has_labels(job) else np.arange(len(examples))
    return pool[job.shared_rng("robustness").permutation(len(pool))]


def sample(job: Job, rows: int) -> Examples:
    """Return random examples. Every robustness check draws the same, and a smaller sample lies within a larger one."""
    return job.bench.examples[np.sort(random_order(job)[:rows])]


def sorted_within(positions: Ints, sizes: Sequence[int]) -> Ints:
    """Return as many positions as the last of these rising sizes, sorted between each size and the next.

    The first so many, for each size, are then still a random sample, and each round reads its examples in order.
    """
    return np.concatenate([np.sort(part) for part in np.split(positions, sizes)[:-1]])


def is_correct(job: Job, sampled: Examples) -> Mask:
    """Return which examples the model classifies correctly: all of them without labels, and in a regression."""
    if not has_labels(job):
        return np.ones(len(sampled), bool)
    return np.equal(sampled.answers.decisions, sampled.truth)


def group_slices(job: Job, result: Result, sampled: Examples) -> list[SampleSlice]:
    """Return each protected column's largest groups, with their members among the sampled examples."""
    data = job.subject.data
    if not data.attributes:
        return []
    everyone = data.sample(data.source.height, job.shared_rng("robustness.groups"))
    sampled_rows = np.searchsorted(everyone.numbers, sampled.numbers)
    slices = []
    for attribute, codes in zip(data.attributes, everyone.coded.groups, strict=True):
        sizes = np.bincount(codes, minlength=len(attribute.groups))
        if len(sizes) > MAX_GROUPS:
            result.notes.append(f"Of the groups of {quote(attribute.name)}, the {MAX_GROUPS} largest are measured.")
        for code in np.sort(np.argsort(-sizes, kind="stable")[:MAX_GROUPS]):
            group = {attribute.name: attribute.groups[code]}
            slices.append(SampleSlice(group, codes[sampled_rows] == code, float(sizes[code] / len(codes))))
    return slices


def blank_finding(job: Job, metric: str, params: dict[str, Scalar], group: Group) -> Finding:
    """Return a finding that is yet to be measured, with which to ask the stopping rule whether it will be watched."""
    return Finding(check=job.check, metric=metric, group=group, params=params, value=None, n=0)


def cautious_share(hits: int, total: int, undecided: int = 0) -> Share:
    """Return the share, with an interval too wide to pass or fail where there is only a handful of examples.

    A handful is seldom a random sample, and Wilson's interval would fail a model on two. Each then counts as a tenth
    of an example, so that the handful counts as less than one and the interval spans at least 19% to 81%.
    """
    size = total / MIN_EXAMPLES if total < MIN_EXAMPLES else None
    return Share(hits=hits, total=total, size=size, undecided=undecided)
