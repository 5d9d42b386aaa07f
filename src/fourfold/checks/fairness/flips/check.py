"""The check of whether people are treated differently from comparable members of another group.

FlipTest (Black, Yeom and Fredrikson 2020) maps a group onto its reference by optimal transport. Those whose decision
differs from their counterpart's make up the flipsets, one in each direction. The two can be large and cancel out,
which no comparison of averages shows.
"""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.checks.fairness.comparison import Grouping, Params, cut_params, groupings
from fourfold.checks.fairness.flips import rates
from fourfold.checks.fairness.flips.evidence import add_evidence
from fourfold.checks.fairness.flips.matching import (
    FlipSample,
    GroupPair,
    Matching,
    TransportMethod,
    match,
    match_halves,
    sample_groups,
)
from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result, Skip
from fourfold.data.dataset import Dataset
from fourfold.errors import InputError, listing
from fourfold.models.extras import install
from fourfold.record.basis import Measured, Undefined
from fourfold.record.finding import group_name
from fourfold.stats.arrays import Ints, Mask

MIN_MATCHED = 20
_MAX_EXACT_ROWS = 5000
_MAX_LABELS = 5


class FlipOptions(Options):
    rows: Annotated[int, Field(ge=MIN_MATCHED)] = 2000
    """The most rows of each group that are matched."""
    groups: Annotated[int, Field(ge=1)] = 8
    """The most groups that are compared with their reference, the largest first."""
    method: TransportMethod = "auto"
    """auto is exact for small groups and works in blocks for large ones; gan needs the neural extra."""


def run(job: Job, options: FlipOptions) -> Result:
    result = Result(job.check)
    data = job.subject.data
    _check_can_run(job, options)
    protected = groupings(data, 1, result)
    for grouping in protected:
        if len(grouping.groups) == 1:
            alone = Undefined("there is no other group to compare with")
            result.add("flip_rate", alone, grouping.rows[0], **grouping.about(0, {}) | {"exploratory": True})
    groups = _groups_by_priority(protected)
    if left_out := [group_name(grouping.groups[group]) for grouping, group in groups[options.groups :]]:
        result.notes.append(
            f"Only the {options.groups} largest groups were compared, and not {listing(left_out, 5)}; "
            f"--set {job.check}.groups=N compares more."
        )
    sample = sample_groups(job, groups[: options.groups], options.rows, result.notes)
    advance = job.progress(len(sample.pairs))
    matched = []
    for pair in sample.pairs:
        if matching := _measure_pair(result, data, sample, pair, options.method, job.rng):
            matched.append((pair, matching))
        advance(1)
    add_evidence(result, data, sample, protected, matched)
    return result


def _check_can_run(job: Job, options: FlipOptions) -> None:
    """Raise `InputError` or `Skip` unless the method can run, and the favorable class is known."""
    if options.method == "exact" and options.rows > _MAX_EXACT_ROWS:
        raise InputError(
            f"{job.check}: the exact method holds the cost of every pair, so it takes at most "
            f"{_MAX_EXACT_ROWS:,} rows; lower rows, or set method=auto"
        )
    if options.method == "gan" and not find_spec("torch"):
        raise Skip(f"its GAN needs torch; {install('torch')}")
    target = job.subject.data.target
    if len(target.classes) == 2:
        target.need_positive()
    elif not target.favored:
        raise Skip("it needs to know which class is good for the person (--favorable)")


def _groups_by_priority(protected: Sequence[Grouping]) -> list[tuple[Grouping, int]]:
    """Return every group but the references: the largest first, with the protected columns taking turns."""
    ranked = [
        (rank, grouping, group)
        for grouping in protected
        for rank, group in enumerate(grouping.largest(len(grouping.groups))[1:])
    ]
    return [(grouping, group) for _, grouping, group in sorted(ranked, key=lambda entry: entry[0])]


def _measure_pair(
    result: Result,
    data: Dataset,
    sample: FlipSample,
    pair: GroupPair,
    method: TransportMethod,
    rng: np.random.Generator,
) -> Matching | None:
    """Record a group's flip rates, overall and for equalized odds within each true outcome.

    Return the overall matching, or None if there are too few rows for one.
    """
    grouping = pair.grouping

    def match_rows(group_rows: Ints, reference_rows: Ints) -> Matching | None:
        if min(len(group_rows), len(reference_rows)) < MIN_MATCHED:
            return None
        return match(sample.columns, group_rows, reference_rows, method, rng)

    def record(matching: Matching | None, halves: Sequence[Matching], rows: int, stratum: Params) -> None:
        for cut, decided in enumerate(sample.decided):
            for metric, direction, measured in _rates(matching, halves, np.isin(decided, data.target.favored)):
                about = grouping.about(pair.group, cut_params(data, cut) | stratum | direction) | {"exploratory": True}
                result.add(metric, measured, rows, **about, reference=grouping.groups[grouping.reference])

    overall = match_rows(pair.group_rows, pair.reference_rows)
    record(overall, match_halves(overall, method, rng) if overall else [], len(pair.group_rows), {})
    if overall and data.roles.label and len(data.target.classes) <= _MAX_LABELS:
        for label, name in enumerate(data.target.classes):
            group_rows, reference_rows = pair.within(sample.truth == label)
            record(match_rows(group_rows, reference_rows), [], len(group_rows), {"label": name})
    return overall


def _rates(
    matching: Matching | None, halves: Sequence[Matching], favored: Mask
) -> Iterator[tuple[str, Params, Measured]]:
    """Yield each metric with its direction and value. The null rate comes from the matched `halves`, if any."""
    if matching is None:
        too_few = Undefined(f"matching needs {MIN_MATCHED} rows with a decision in the group and in its reference")
        for direction in rates.DIRECTIONS:
            yield "flip_rate", {"direction": direction}, too_few
        yield "net_flip_rate", {}, too_few
        return
    source, target = matching.sides(favored)
    flip_rates = {
        direction: rates.flip_rate(matching.plan, source, target, direction, matching.cross_check)
        for direction in rates.DIRECTIONS
    }
    for direction, rate in flip_rates.items():
        yield "flip_rate", {"direction": direction}, rate
    yield "net_flip_rate", {}, rates.net_rate(matching.plan, source, target)
    if halves:
        null = rates.null_rate([(half.plan, *half.sides(favored)) for half in halves])
        for direction, rate in flip_rates.items():
            yield "null_flip_rate", {"direction": direction}, null
            yield "excess_flip_rate", {"direction": direction}, rates.excess_rate(rate, null)


CHECK = Check(
    id="fairness.flips",
    title="Comparable people",
    question="Are people treated differently from comparable members of another group?",
    needs=["decisions", "protected", "classes"],
    options=FlipOptions,
    metrics=rates.METRICS,
    run=run,
    efforts={"quick": {"rows": 500, "groups": 4}, "thorough": {"rows": 20_000, "groups": 30}},
)
