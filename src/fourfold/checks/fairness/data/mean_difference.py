"""Is a group worse off than everyone else, in its true outcomes or its decisions?

The mean difference and its normalised form, as in Themis-ML (Bantilan 2017). The gap is everyone else's
favorable rate less the group's, so a positive one means that the group is worse off.
"""

import math
from collections.abc import Iterator

import numpy as np

from fourfold.checks.fairness.comparison import Grouping, Params
from fourfold.core.job import Result
from fourfold.data.tally import UNKNOWN, Mass, Split
from fourfold.record.basis import Estimate, Measured, Undefined, contrast, sample_mean, within
from fourfold.record.evidence import View
from fourfold.stats.arrays import Ints, Mask
from fourfold.stats.intervals import ALPHA, Interval

_MAX_COMPARISONS = 6000
_MAX_DRAWN = 8
_NO_ROW, _ALONE = "no row of the group has this value", "there is nobody else to compare with"


def mean_difference(own: Mass, own_hits: Mass, rest: Mass, rest_hits: Mass) -> Measured:
    """With the pooled t interval, or a score interval where neither side varies."""
    if not own.rows or not rest.rows:
        return Undefined(_ALONE if own.rows else _NO_ROW)
    sides = [(_rate(rest_hits, rest), rest.size), (_rate(own_hits, own), own.size)]
    squares, dof = sum((size - 1) * p * (1 - p) for p, size in sides), own.size + rest.size - 2
    if squares < 1e-12 or dof < 1:
        return contrast("difference", rest.share(rest_hits, ""), own.share(own_hits, ""))
    error = math.sqrt(squares / dof * (1 / own.size + 1 / rest.size))
    return Estimate(estimate=sides[0][0] - sides[1][0], below=error, above=error, dof=dof, floor=-1, ceiling=1)


def normalized(gap: Measured, favorable: float, share: float) -> Measured:
    """Against the widest gap that the overall `favorable` rate and the group's `share` allow."""
    if isinstance(gap, Undefined) or not (most := min(favorable / (1 - share), (1 - favorable) / share)):
        return gap
    if isinstance(gap, Estimate):
        scaled = {name: getattr(gap, name) / most for name in ("estimate", "below", "above", "floor", "ceiling")}
        return gap.model_copy(update=scaled)
    return within(Interval(*(end / most for end in gap.interval(ALPHA))), -1 / most, 1 / most)


def _rate(hits: Mass, whole: Mass) -> float:
    return min(hits.weight / whole.weight, 1.0)


def _of_others(values: np.ndarray) -> np.ndarray:
    """For each group, the sum over the others. Subtracting from the total would lose a light group's digits."""
    zero = np.zeros_like(values[:1])
    before, after = np.cumsum(values[:-1], axis=0), np.cumsum(values[:0:-1], axis=0)[::-1]
    return np.asarray(np.concatenate([zero, before]) + np.concatenate([after, zero]))


def _sides(split: Split, where: Mask) -> list[tuple[Mass, Mass]]:
    masses = split.masses(where)
    others = _of_others(np.array([[mass.rows, mass.weight, mass.weight2] for mass in masses]))
    return [(mass, Mass(*rest)) for mass, rest in zip(masses, others.tolist(), strict=True)]


def _of_class(result: Result, grouping: Grouping, outcome: Ints, wanted: tuple[int, ...], params: Params) -> None:
    known, hits = _sides(grouping.split, outcome != UNKNOWN), _sides(grouping.split, np.isin(outcome, wanted))
    for group, ((own, rest), (own_hits, rest_hits)) in enumerate(zip(known, hits, strict=True)):
        scaled = gap = mean_difference(own, own_hits, rest, rest_hits)
        if not isinstance(gap, Undefined):
            share = min(max(_rate(own, own + rest), 1e-15), 1 - 1e-15)
            scaled = normalized(gap, _rate(own_hits + rest_hits, own + rest), share)
        result.add("mean_difference", gap, int(own.rows), **grouping.about(group, params))
        result.add("normalized_mean_difference", scaled, int(own.rows), **grouping.about(group, params))


def _of_amount(result: Result, grouping: Grouping, known: Mask, name: str, params: Params) -> None:
    split = grouping.split
    moments = np.column_stack([split.total(split.tally.sums[moment], known) for moment in (name, f"{name}2")])

    def mean(mass: Mass, first: float, second: float, if_empty: str) -> Measured:
        if not mass.rows:
            return Undefined(if_empty)
        return sample_mean(first / mass.weight, second / mass.weight - (first / mass.weight) ** 2, mass.size)

    both = zip(_sides(split, known), moments.tolist(), _of_others(moments).tolist(), strict=True)
    for group, ((own, rest), own_sums, rest_sums) in enumerate(both):
        gap = mean(own, own_sums[0], own_sums[1], _NO_ROW)
        if not isinstance(gap, Undefined):
            gap = contrast("difference", mean(rest, rest_sums[0], rest_sums[1], _ALONE), gap)
        result.add("mean_difference", gap, int(own.rows), **grouping.about(group, params))


def _outcomes(grouping: Grouping) -> Iterator[tuple[Ints, Params]]:
    data = grouping.data
    if data.roles.label:
        yield data.tally.truth, {"of": "label"}
    for place, decided in enumerate(data.tally.decided):
        yield decided, {"of": "decision"} | (data.cuts[place].params if data.cuts else {})


def _classes(result: Result, grouping: Grouping, outcome: Ints) -> dict[tuple[int, ...], Params]:
    target, tally = grouping.data.target, grouping.data.tally
    if len(target.classes) == 2:
        return {target.favored or (target.need_positive(),): {}}
    known, most = outcome != UNKNOWN, _MAX_COMPARISONS // len(grouping.groups)
    sizes = np.bincount(outcome[known], tally.rows[known], len(target.classes))
    note = f"Mean differences by {grouping.columns[0]} are given for the {most:,} commonest classes only."
    if len(sizes) > most and note not in result.notes:
        result.notes.append(note)
    commonest = sorted(np.argsort(-sizes, kind="stable")[:most].tolist())
    together: dict[tuple[int, ...], Params] = {target.favored: {}} if len(target.favored) > 1 else {}
    return together | {(index,): {"class": target.classes[index]} for index in commonest}


def measure_gaps(result: Result, grouping: Grouping) -> None:
    amounts, variants = not grouping.data.target.has_classes, []
    for outcome, params in _outcomes(grouping):
        if amounts:
            name = "actual" if params["of"] == "label" else "predicted"
            _of_amount(result, grouping, outcome != UNKNOWN, name, params)
            variants.append(params)
            continue
        for wanted, of_class in _classes(result, grouping, outcome).items():
            _of_class(result, grouping, outcome, wanted, params | of_class)
            variants.append(params | of_class)
    name = grouping.columns[0]
    for place, params in enumerate(variants[:_MAX_DRAWN] or [{}]):
        if amounts:
            caption = "Everyone else's mean less the group's."
        elif "class" not in params:
            caption = "Everyone else's favorable rate less the group's. Above zero, the group is worse off."
        else:
            caption = "Everyone else's rate of the class less the group's. Above zero, the group has it less often."
        view = View(
            title=f"Groups of {name}",
            caption=caption if variants else "",
            style="table",
            metrics=["group_share", "mean_difference", "normalized_mean_difference"],
            columns=[name],
            params=params,
            fold="More gaps between each group and everyone else" if place else None,
        )
        result.evidence.append(view)
