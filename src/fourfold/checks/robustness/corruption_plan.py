"""How many examples each level of a corruption gets.

A policy gates and scores few levels, usually each corruption's mild one. Those are sampled in rounds. The others only
draw the curves, and get one smaller sample.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from fourfold.checks.robustness.sample import KINDS_OF_GROUP, blank_finding
from fourfold.core.corruption import Corruption
from fourfold.core.job import MIN_SIDE_SAMPLE, SIDE_SHARE, Job
from fourfold.record.base import Scalar
from fourfold.record.finding import Finding

MIN_SAMPLE = 4
MIN_ROUND = 30
WATCHED_SHARE = 0.5
"""The share of the effort's allowance that the rounds may spend."""

Level = tuple[str, float]
"""A corruption's name, and one of its levels."""


class CorruptionPlan(NamedTuple):
    corruptions: Sequence[Corruption]
    """Each with the levels that are tried."""
    curve_size: int
    """How many examples are tried at every level."""
    watched: Sequence[Level]
    """The levels that go on in rounds."""
    cap: int
    """The most examples that those may get."""
    is_lean: bool = False
    """Whether the levels that only draw the curves were left out."""


def level_params(corruption: Corruption, level: float | None = None) -> dict[str, Scalar]:
    """Return the params of a finding at one level, or of one about all the levels."""
    params: dict[str, Scalar] = {"corruption": corruption.name}
    if level is not None:
        params["level"] = level
    if level == corruption.mild:
        params["mild"] = True
    return params


def levels_of(findings: Sequence[Finding], corruptions: Sequence[Corruption]) -> list[Level]:
    """Return the levels that these findings are about, in order."""
    named = {(finding.params["corruption"], finding.params.get("level")) for finding in findings}
    levels = [(corruption.name, level) for corruption in corruptions for level in corruption.levels]
    return [level for level in levels if level in named]


def make_plan(job: Job, corruptions: Sequence[Corruption], rows: int) -> CorruptionPlan:
    """Return the plan, which never costs more than trying every level on as many examples as the effort affords."""
    n_levels = sum(len(corruption.levels) for corruption in corruptions)
    at_every_level = job.afford(rows, n_levels, MIN_SAMPLE)
    watched = _watched_levels(job, corruptions)
    if not watched:
        return CorruptionPlan(corruptions, at_every_level, [], at_every_level)

    side_size = int(SIDE_SHARE * at_every_level)
    is_lean = job.is_lean(side_size) and "levels" not in job.given and len(watched) < n_levels
    curve_size = max(side_size, min(at_every_level, MIN_SIDE_SAMPLE))
    saved_passes = (at_every_level - (0 if is_lean else curve_size)) * (n_levels - len(watched))
    affordable = job.afford(rows, len(watched) / WATCHED_SHARE, MIN_SAMPLE)
    cap = max(min(affordable, at_every_level + saved_passes // len(watched)), at_every_level)
    if is_lean:
        corruptions = [_without_side_levels(corruption, watched) for corruption in corruptions]
        curve_size = min(cap, MIN_ROUND)
    return CorruptionPlan(corruptions, curve_size, watched, cap, is_lean)


def _watched_levels(job: Job, corruptions: Sequence[Corruption]) -> list[Level]:
    """Return the levels whose findings the stopping rule will ask about, or none if the sample's size is fixed."""
    if job.stopping is None or not job.may_stop_early:
        return []
    blanks = [
        blank_finding(job, metric, level_params(corruption, level), group)
        for corruption in corruptions
        for level in [None, *corruption.levels]
        for metric in (["tipping_point"] if level is None else ["quality", "retained"])
        for group in KINDS_OF_GROUP
    ]
    watched = job.stopping.watched(blanks)
    # A tipping point is read off a whole curve, so every level then needs the whole sample.
    if any(finding.metric == "tipping_point" for finding in watched):
        return []
    return levels_of(watched, corruptions)


def _without_side_levels(corruption: Corruption, watched: Sequence[Level]) -> Corruption:
    needed = (corruption.levels[0], corruption.mild)
    levels = [level for level in corruption.levels if level in needed or (corruption.name, level) in watched]
    return replace(corruption, levels=levels)
