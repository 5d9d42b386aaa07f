"""What is shown of a flipset: what sets it apart, whom it holds, and a pair of its people."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fourfold.checks.fairness.data.columns import MIN_CELL_ROWS, Column
from fourfold.checks.fairness.flips.matching import Matching
from fourfold.checks.fairness.flips.points import apart
from fourfold.checks.fairness.flips.rates import Direction
from fourfold.checks.fairness.flips.transparency import Difference, differences, levels_of
from fourfold.data.dataset import Sample
from fourfold.data.target import Target
from fourfold.data.values import text
from fourfold.record.evidence import Axis, Bar, Bars, Change, Counts, Evidence, Histogram, Pair, Table
from fourfold.stats.arrays import Floats, Ints

_BARS, _HISTOGRAMS, _BINS, _LISTED = 6, 2, 16, 30


@dataclass(frozen=True, eq=False)
class Flipset:
    column: str
    group: str
    reference: str
    direction: Direction
    columns: Sequence[Column]
    matching: Matching
    flipped: Floats
    """Each pair's mass, or 0 where it does not flip this way."""

    @property
    def name(self) -> str:
        return f"{self.column} = {self.group}, {self.direction}"

    @cached_property
    def members(self) -> Floats:
        """For each row of the group, the share of it that is in the flipset."""
        rows = len(self.matching.own)
        shares: Floats = np.bincount(self.matching.plan.source, self.flipped, rows).astype(float) * rows
        return shares

    @cached_property
    def report(self) -> list[Difference]:
        """Empty for a flipset so small that its means would give away its rows."""
        return (
            differences(self.columns, self.matching, self.flipped) if self.members.sum() > MIN_CELL_ROWS - 1e-6 else []
        )


def leading_columns(flipset: Flipset, fold: str | None) -> Bars:
    bars = [
        Bar(label=difference.label, series=series, value=value)
        for difference in flipset.report[:_BARS]
        for series, value in (("By mean", difference.scaled), ("By sign", difference.sign))
    ]
    caption = (
        f"About {flipset.members.sum():,.0f} of {len(flipset.members):,} people got a "
        f"{'better' if flipset.direction == 'favored' else 'worse'} decision than their counterpart in "
        f"{flipset.column} = {flipset.reference}. By mean: how far they differ from them, in standard deviations or, "
        "for a category, in its share. By sign: how regularly, where 1 is higher in every pair."
    )
    sides = ("lower", "higher")
    return Bars(title=f"What sets them apart: {flipset.name}", caption=caption, bars=bars, sides=sides, fold=fold)


def transparency_table(flipset: Flipset, fold: str) -> Table:
    by_sign = np.argsort(np.argsort([-abs(difference.sign) for difference in flipset.report], kind="stable"))
    return Table(
        title=f"Transparency report: {flipset.name}",
        caption="Each person's value less their counterpart's, averaged over the flipset.",
        columns=["Column", "Mean, in its units", "Mean, scaled", "Rank by mean", "Mean sign", "Rank by sign"],
        rows=[
            [d.label, float(d.mean), float(d.scaled), by_mean + 1, float(d.sign), int(by_sign[by_mean]) + 1]
            for by_mean, d in enumerate(flipset.report)
            if min(by_mean, by_sign[by_mean]) < _LISTED
        ],
        fold=fold,
    )


def histograms(flipset: Flipset, fold: str) -> Iterator[Evidence]:
    """The flipset beside its whole group: where it stands out most, and on the column that leads its report.

    A penalty on one town's women shows only here, since their counterparts are from the same town.
    """
    own, weights = flipset.matching.own, flipset.members
    series = {flipset.direction.capitalize(): weights, "The whole group": np.ones(len(own))}
    reported = [difference.column for difference in flipset.report]
    standing_out = sorted(reported, key=lambda column: -_stands_out(column, own, weights))
    for column in {column.name: column for column in [*standing_out[:_HISTOGRAMS], reported[0]]}.values():
        title = f"{column.name}: {flipset.name}"
        caption = "Who is in the flipset, beside everyone in the group."
        if column.kind == "category":
            codes, names = levels_of(column, own)
            shares = {name: np.bincount(codes[own], w, len(names)) / w.sum() for name, w in series.items()}
            most = np.max(list(shares.values()), axis=0)
            bars = [
                Bar(label=names[level], series=name, value=share[level])
                for level in np.argsort(-most, kind="stable")[:_BARS]
                for name, share in shares.items()
                if most[level]
            ]
            yield Bars(title=title, caption=caption, unit="percent", bars=bars, fold=fold)
            continue
        values = column.values[own] / (12 if column.kind == "date" else 1)
        known = np.abs(values) < 1e100
        if known.sum() >= MIN_CELL_ROWS:
            edges = _edges(values[known])
            inside = np.clip(values[known], edges[0], edges[-1])
            yield Histogram(
                title=title,
                caption=f"{caption} The end bars take in all values beyond them.",
                x=Axis(title=column.name),
                edges=edges.tolist(),
                series=[
                    Counts(name=name, counts=np.histogram(inside, edges, weights=w[known])[0].round(3).tolist())
                    for name, w in series.items()
                ],
                fold=fold,
            )


def _stands_out(column: Column, own: Ints, weights: Floats) -> float:
    """The widest gap between the two in the share of one category, or of the rows below some number."""
    values = levels_of(column, own)[0] if column.kind == "category" else column.values
    gaps = np.bincount(np.unique(values[own], return_inverse=True)[1], weights / weights.sum() - 1 / len(own))
    return float(np.abs(gaps if column.kind == "category" else gaps.cumsum()).max())


def _edges(values: Floats) -> Floats:
    """Round numbers, since the least and the greatest value are single rows' own."""
    low, high = np.quantile(values, [0.01, 0.99])
    least = max((high - low) / _BINS, 1e-9 * abs(high), float((values == values.round()).all())) or 1.0
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
    edges: Floats = step * np.arange(math.floor(low / step), math.floor(high / step) + 2, dtype=float)
    return edges


def pairs(flipset: Flipset, sample: Sample, places: Ints, decided: Ints, target: Target, fold: str) -> Iterator[Pair]:
    """The closest pair and a middling one. `places` leads from the matched rows to those of the sample."""
    matching, plan, flips = flipset.matching, flipset.matching.plan, np.flatnonzero(flipset.flipped)
    flips = flips[np.argsort(apart(matching.a[plan.source[flips]], matching.b[plan.target[flips]]), kind="stable")]
    for at, kind in {len(flips) // 2: "a typical", 0: "the closest"}.items() if len(flips) else ():
        rows = matching.own[plan.source[flips[at]]], matching.other[plan.target[flips[at]]]
        ours, theirs = (int(places[row]) for row in rows)
        fields = [Change(name=flipset.column, before=flipset.group, after=flipset.reference)]
        for column in flipset.columns:
            before, after = (_cell(column, row, sample, int(places[row])) for row in rows)
            fields.append(Change(name=column.name, before=before, after=after))
        yield Pair(
            title=f"Rows {sample.numbers[ours]:,} and {sample.numbers[theirs]:,}: {flipset.name}",
            caption=f"Two real rows, {kind} pair of this flipset.",
            sides=("Member", "Counterpart"),
            fields=fields,
            outcome=Change(name="Decision", before=target.name(decided[rows[0]]), after=target.name(decided[rows[1]])),
            fold=fold,
        )


def _cell(column: Column, row: int, sample: Sample, place: int) -> str:
    if np.isnan(value := column.values[row]):
        return "(missing)"
    if column.kind == "category":
        return column.levels[int(value)]
    cell = sample.frame.get_column(column.name)[place]
    return f"{cell:.6g}" if isinstance(cell, float) and not cell.is_integer() else str(text(cell))
