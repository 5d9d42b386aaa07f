"""Are people treated differently from comparable members of another group?

FlipTest (Black, Yeom and Fredrikson 2020) maps a group onto its reference by optimal transport. Those whose decision
differs from their counterpart's make up the flipsets, one in each direction. The two can be large and cancel out,
which no comparison of averages shows.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.checks.fairness.comparison import Grouping, Params, groupings
from fourfold.checks.fairness.flips import rates
from fourfold.checks.fairness.flips.matching import Matching, Method, match, with_itself
from fourfold.checks.fairness.flips.people import Comparison, People, gather
from fourfold.checks.fairness.flips.section import lay_out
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
    method: Method = "auto"
    """auto is exact for small groups and works in blocks for large ones; gan needs the neural extra."""


def run(job: Job, options: FlipOptions) -> Result:
    data, result = job.subject.data, Result(job.check)
    if options.method == "exact" and options.rows > _MAX_EXACT_ROWS:
        raise InputError(
            f"{job.check}: the exact method holds the cost of every pair, so it takes at most "
            f"{_MAX_EXACT_ROWS:,} rows; lower rows, or set method=auto"
        )
    if options.method == "gan" and not find_spec("torch"):
        raise Skip(f"its GAN needs torch; {install('torch')}")
    if len(data.target.classes) == 2:
        data.target.need_positive()
    elif not data.target.favored:
        raise Skip("it needs to know which class is good for the person (--favorable)")

    found = groupings(data, 1, result)
    for grouping in found:
        if len(grouping.groups) == 1:
            alone = Undefined("there is no other group to compare with")
            result.add("flip_rate", alone, grouping.rows[0], **grouping.about(0, {}) | {"exploratory": True})
    chosen = _in_turns(found)
    if left := [group_name(grouping.groups[group]) for grouping, group in chosen[options.groups :]]:
        result.notes.append(
            f"Only the {options.groups} largest groups were compared, and not {listing(left, 5)}; "
            f"--set {job.check}.groups=N compares more."
        )
    people = gather(job, chosen[: options.groups], options.rows, result.notes)
    advance, matched = job.progress(len(people.comparisons)), []
    for comparison in people.comparisons:
        if matching := _measure(result, data, people, comparison, options.method, job.rng):
            matched.append((comparison, matching))
        advance(1)
    lay_out(result, data, people, found, matched)
    return result


def _in_turns(found: Sequence[Grouping]) -> list[tuple[Grouping, int]]:
    """Every group but the references: the largest first, with the protected columns taking turns."""
    ranked = [(rank, g, group) for g in found for rank, group in enumerate(g.largest(len(g.groups))[1:])]
    return [(grouping, group) for _, grouping, group in sorted(ranked, key=lambda entry: entry[0])]


def _measure(
    result: Result, data: Dataset, people: People, comparison: Comparison, method: Method, rng: np.random.Generator
) -> Matching | None:
    """Everyone, and then for equalized odds those of each true outcome apart."""
    own, other, grouping = comparison.own, comparison.other, comparison.grouping
    strata: list[tuple[Params, Ints, Ints]] = [({}, own, other)]
    if data.roles.label and len(data.target.classes) <= _MAX_LABELS and min(len(own), len(other)) >= MIN_MATCHED:
        strata += [
            ({"label": name}, *comparison.within(people.truth == label))
            for label, name in enumerate(data.target.classes)
        ]
    whole = None
    for params, ours, theirs in strata:
        matching = None
        if min(len(ours), len(theirs)) >= MIN_MATCHED:
            matching = match(people.columns, ours, theirs, method, rng)
        halves = with_itself(matching, method, rng) if matching and not params else []
        for place, decided in enumerate(people.decided):
            cut = data.cuts[place].params if data.cuts else {}
            for metric, way, measured in _rates(matching, halves, np.isin(decided, data.target.favored)):
                about = grouping.about(comparison.group, cut | params | way) | {"exploratory": True}
                result.add(metric, measured, len(ours), **about, reference=grouping.groups[grouping.reference])
        whole = whole if params else matching
    return whole


def _rates(matching: Matching | None, halves: Sequence[Matching], favored: Mask) -> list[tuple[str, Params, Measured]]:
    if matching is None:
        few = Undefined(f"matching needs {MIN_MATCHED} rows with a decision in the group and in its reference")
        ways: list[Params] = [{"direction": way} for way in rates.DIRECTIONS]
        return [*(("flip_rate", way, few) for way in ways), ("net_flip_rate", {}, few)]
    decisions = favored[matching.own], favored[matching.other]
    flips = {way: rates.flip_rate(matching.plan, *decisions, way, matching.check) for way in rates.DIRECTIONS}
    found: list[tuple[str, Params, Measured]] = [("flip_rate", {"direction": way}, flips[way]) for way in flips]
    found.append(("net_flip_rate", {}, rates.net_rate(matching.plan, *decisions)))
    if halves:
        null = rates.null_rate([(half.plan, favored[half.own], favored[half.other]) for half in halves])
        for way, rate in flips.items():
            found.append(("null_flip_rate", {"direction": way}, null))
            found.append(("excess_flip_rate", {"direction": way}, rates.excess_rate(rate, null)))
    return found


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
