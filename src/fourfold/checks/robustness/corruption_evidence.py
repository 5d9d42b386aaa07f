"""Showing quality under corruption: curves, examples at their tipping points, and where the model holds."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from fourfold.checks.robustness.corruption_curves import MIN_RETAINED, QualityCurves
from fourfold.checks.robustness.sample import SampleSlice
from fourfold.core.corruption import Corruption
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples, Grader
from fourfold.models.outputs import Predictions
from fourfold.record.base import Scalar
from fourfold.record.evidence import Axis, Curve, CurveLine, Evidence, Gallery, Picture, Table, View
from fourfold.record.finding import Finding, group_name
from fourfold.stats.arrays import Mask

MAX_GROUP_LINES = 6
MAX_EXAMPLE_LINES = 30
MAX_NAMED_GROUPS = 3
MAX_GALLERIES_IN_VIEW = 3
GALLERY_TRIES = 2
_HOLDS_MEANS = (
    f"it keeps at least {MIN_RETAINED:.0%} of its right answers, with 95% confidence, "
    "and no class of a classifier is clearly lost"
)


def quality_charts(
    findings: Sequence[Finding],
    measured: Sequence[QualityCurves],
    slices: Sequence[SampleSlice],
    title: str,
    with_examples: bool,
) -> list[Evidence]:
    """Return a curve for each corruption and, folded away, the same by group and the tables of all figures.

    The first of `slices` is the whole sample. `with_examples` adds a thin line for each of some examples.
    """
    columns = list(dict.fromkeys(column for part in slices for column in part.group))
    evidence: list[Evidence] = []
    for curves in measured:
        of_corruption = [finding for finding in findings if finding.has({"corruption": curves.corruption.name})]
        evidence.append(_quality_curve(of_corruption, curves, slices[0], title, with_examples))
        for column in columns:
            groups = [part for part in slices if column in part.group]
            evidence.append(_retained_by_group(of_corruption, curves.corruption, groups, column))
    for column in columns:
        evidence.append(
            View(
                title="Tipping points", style="table", metrics=["tipping_point"], columns=[column], fold=f"By {column}"
            )
        )
    for curves in measured:
        params: dict[str, Scalar] = {"corruption": curves.corruption.name}
        metrics = ["quality", "retained"]
        evidence.append(View(title="Every level", style="table", metrics=metrics, params=params, fold="All figures"))
    return evidence


def _quality_curve(
    findings: Sequence[Finding], curves: QualityCurves, everyone: SampleSlice, title: str, with_examples: bool
) -> Curve:
    corruption = curves.corruption
    example_lines = _example_lines(curves.complete()) if with_examples else []
    caption = f"With its 95% interval. The upright line marks the mild level, {corruption.mild:g}."
    if example_lines:
        what = "" if curves.confidence is None else ": the probability of its right class"
        caption += f" Each thin line is one example{what}."
    return Curve(
        title=f"{title} under {corruption.words}",
        caption=caption,
        x=Axis(title=_capitalized(corruption.unit)),
        y=Axis(title=title, unit="percent", domain=(0, 1)),
        lines=[_line(findings, "quality", everyone), *example_lines],
        row_level=bool(example_lines),
        marks=[corruption.mild],
    )


def _retained_by_group(
    findings: Sequence[Finding], corruption: Corruption, groups: Sequence[SampleSlice], column: str
) -> Curve:
    largest = sorted(groups, key=lambda group: -group.members.sum())[:MAX_GROUP_LINES]
    caption = "With 95% intervals."
    if len(largest) < len(groups):
        caption += " These are the largest groups."
    return Curve(
        title=f"Right answers retained under {corruption.words}",
        caption=caption,
        x=Axis(title=_capitalized(corruption.unit)),
        y=Axis(title="Right answers retained", unit="percent"),
        lines=[_line(findings, "retained", group) for group in largest],
        marks=[corruption.mild],
        fold=f"By {column}",
    )


def _example_lines(curves: QualityCurves) -> list[CurveLine]:
    """Return the curves of some single examples, since a mean falls smoothly even where each collapses at once."""
    by_example = (curves.quality if curves.confidence is None else curves.confidence).T
    stride = -(-len(by_example) // MAX_EXAMPLE_LINES)
    levels = list(curves.corruption.levels)
    return [CurveLine(name="", x=levels, y=values.round(3).tolist(), faint=True) for values in by_example[::stride]]


def _line(findings: Sequence[Finding], metric: str, part: SampleSlice) -> CurveLine:
    drawn = [f for f in findings if f.metric == metric and f.group == part.group and f.value is not None]
    return CurveLine(
        name=group_name(part.group),
        x=[float(finding.params["level"] or 0) for finding in drawn],
        y=[finding.value or 0 for finding in drawn],
        low=[finding.low or 0 for finding in drawn],
        high=[finding.high or 0 for finding in drawn],
    )


def state_where_model_holds(
    result: Result,
    measured: Sequence[QualityCurves],
    rejected: Sequence[Corruption],
    slices: Sequence[SampleSlice],
    classes: Mapping[str, Mask],
) -> None:
    """Add a note that says how far the model holds under each corruption, and the same as a table."""
    everyone, *groups = slices
    rows: list[list[Scalar]] = []
    holds_under = []
    never_holds_under = [corruption.words for corruption in rejected]
    caveats = []
    for curves in measured:
        corruption = curves.corruption
        levels = corruption.levels
        holds, tips, _ = curves.tipping_levels(everyone.members)
        # Where one class is most of the rows, a model that gives every row that class retains most right answers.
        lost_at, lost_class = _first_class_lost(curves, classes)
        if holds and lost_at <= holds:
            holds = lost_at - 1
            caveats.append(f"Under {corruption.words} it loses the class “{lost_class}” at {levels[lost_at]:g}.")
        if weak_groups := _groups_that_tip_by(curves, groups, holds or 0):
            caveats.append(f"Under {corruption.words} it gives way sooner for {weak_groups}.")
        if holds:
            holds_under.append(f"{corruption.words} as far as {levels[holds]:g} ({corruption.unit})")
        else:
            never_holds_under.append(corruption.words)
        holds_cell = f"{levels[holds]:g}" if holds else "no level"
        tips_cell = "no level tried" if tips is None else f"{levels[tips]:g}"
        rows.append([*_describe(corruption), holds_cell, tips_cell, weak_groups or "none found"])
    rows += [[*_describe(corruption), "no level", "the model gives no answer", None] for corruption in rejected]

    sentences = []
    if holds_under:
        sentences.append(f"The model holds ({_HOLDS_MEANS}) under each of these alone: {'; '.join(holds_under)}.")
    if never_holds_under:
        sentences.append(f"The model is not shown to hold under any level of {' or '.join(never_holds_under)}.")
    result.notes.append(" ".join([*sentences, *caveats]))
    result.evidence.append(
        Table(
            title="Where the model holds",
            caption=f"It holds where {_HOLDS_MEANS}, and tips where the share measured is less. Each corruption was "
            "tried alone, and nothing is known beyond the harshest level.",
            columns=["Corruption", "A level is the", "Mild", "Holds as far as", "Tips at", "Groups that tip sooner"],
            rows=rows,
        )
    )


def _first_class_lost(curves: QualityCurves, classes: Mapping[str, Mask]) -> tuple[int, str]:
    """Return the first level at which a class surely tips, with its name, or else one past the last level."""
    levels = [(curves.tipping_levels(members).surely_tips, name) for name, members in classes.items()]
    return min(((level, name) for level, name in levels if level is not None), default=(len(curves.quality), ""))


def _groups_that_tip_by(curves: QualityCurves, groups: Sequence[SampleSlice], last_level: int) -> str:
    """Name the groups that surely tip by this level. The bare value of a small group would be noise."""
    names = []
    for group in groups:
        level = curves.tipping_levels(group.members).surely_tips
        if level is not None and level <= last_level:
            names.append(f"{group_name(group.group)} at {curves.corruption.levels[level]:g}")
    named = "; ".join(names[:MAX_NAMED_GROUPS])
    return named if len(names) <= MAX_NAMED_GROUPS else f"{named} and {len(names) - MAX_NAMED_GROUPS} more"


def _describe(corruption: Corruption) -> list[str]:
    return [_capitalized(corruption.words), corruption.unit, f"{corruption.mild:g}"]


def _capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


@runtime_checkable
class DrawsPredictions(Protocol):
    """An input space that can draw a prediction over its input, as a segmenter's mask is drawn."""

    @property
    def key(self) -> str:
        """How to read such a picture."""

    def show(self, item: Any, output: Any, label: str, detail: str, /) -> Picture: ...


def tipping_galleries(job: Job, examples: Examples, measured: Sequence[QualityCurves]) -> list[Gallery]:
    """Return, for each corruption, an example with a typical tipping point, before and after that point."""
    space = job.bench.input_space
    grader = job.bench.grader
    if grader is None or not isinstance(space, DrawsPredictions):
        return []
    galleries: list[Gallery] = []
    already_shown: set[int] = set()
    for curves in measured:
        levels = list(curves.corruption.levels)
        is_correct = curves.complete().is_correct
        tips_at = {
            index: levels.index(point)
            for index, point in enumerate(curves.tipping_points())
            if point is not None and is_correct[index]
        }
        median = np.median(list(tips_at.values()) or [0])
        most_typical = sorted(tips_at, key=lambda index: (abs(tips_at[index] - median), index in already_shown))
        for index in most_typical[:GALLERY_TRIES]:
            if pictures := _tipping_pictures(job, space, grader, examples[[index]], curves.corruption, tips_at[index]):
                already_shown.add(index)
                galleries.append(
                    Gallery(
                        title=f"Where row {examples.numbers[index]:,} tips under {curves.corruption.words}",
                        caption=f"Of the {int(is_correct.sum()):,} answered rightly, {len(tips_at):,} lose over half "
                        f"their {grader.title} at some level; this one is typical. {space.key}",
                        pictures=pictures,
                        fold="More tipping points" if len(galleries) >= MAX_GALLERIES_IN_VIEW else None,
                    )
                )
                break
    return galleries


def _tipping_pictures(
    job: Job, space: DrawsPredictions, grader: Grader, example: Examples, corruption: Corruption, tips_at: int
) -> list[Picture]:
    """Put one example to the model again. Return no pictures if, under fresh noise, it does not tip again."""
    seed = int(job.rng.integers(2**32))
    stages: list[tuple[str, Any, Predictions]] = [("As it is", example.x, example.answers)]
    for label, level in (("Before", tips_at - 1), ("After", tips_at)):
        if level > 0:
            x = corruption.apply(example.x, corruption.levels[level], np.random.default_rng(seed))
            stages.append((f"{label}: {corruption.levels[level]:g} ({corruption.unit})", x, job.engine.ask(x)))
    qualities = [float(grader.grade(example, prediction)[0]) for _, _, prediction in stages]
    half = qualities[0] / 2
    if qualities[-1] >= half or min(qualities[:-1]) < half:
        return []
    return [
        space.show(x[0], prediction.outputs[0], label, f"{grader.title} {quality:.0%}")
        for (label, x, prediction), quality in zip(stages, qualities, strict=True)
        if prediction.outputs is not None
    ]
