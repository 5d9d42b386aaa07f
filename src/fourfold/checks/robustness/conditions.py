"""Pictures of quality under corruption, and the conditions within which the model holds."""

from collections.abc import Mapping, Sequence

from fourfold.checks.robustness.degrade import HOLDS, Curves
from fourfold.checks.robustness.sample import Part
from fourfold.core.corruption import Corruption
from fourfold.core.job import Result
from fourfold.record.base import Scalar
from fourfold.record.evidence import Axis, Curve, Line, Table, View
from fourfold.record.finding import Finding, group_name
from fourfold.stats.arrays import Mask

_MAX_LINES, _MAX_NAMED, _MAX_SINGLES = 6, 3, 30
_SURENESS = ": the probability of its right class"


def draw(result: Result, measured: Sequence[Curves], parts: Sequence[Part], title: str, one_by_one: bool) -> None:
    """A curve for each corruption, and folded away, the same by group."""
    columns = list(dict.fromkeys(column for part in parts for column in part.group))
    for curves in measured:
        corruption = curves.corruption
        own = [finding for finding in result.findings if finding.has({"corruption": corruption.name})]
        x = Axis(title=_capital(corruption.unit))
        singles = _singles(curves) if one_by_one else []
        result.evidence.append(
            Curve(
                title=f"{title} under {corruption.words}",
                caption=f"With its 95% interval. The upright line marks the mild level, {corruption.mild:g}."
                + f" Each thin line is one example{'' if curves.sureness is None else _SURENESS}." * bool(singles),
                x=x,
                y=Axis(title=title, unit="percent", domain=(0, 1)),
                lines=[_line(own, "quality", parts[0]), *singles],
                row_level=bool(singles),
                marks=[corruption.mild],
            )
        )
        for column in columns:
            largest = sorted((part for part in parts if column in part.group), key=lambda part: -part.members.sum())
            result.evidence.append(
                Curve(
                    title=f"Right answers retained under {corruption.words}",
                    caption=f"With 95% intervals.{' These are the largest groups.' * (len(largest) > _MAX_LINES)}",
                    x=x,
                    y=Axis(title="Right answers retained", unit="percent"),
                    lines=[_line(own, "retained", part) for part in largest[:_MAX_LINES]],
                    marks=[corruption.mild],
                    fold=f"By {column}",
                )
            )
    result.evidence += [
        View(title="Tipping points", style="table", metrics=["tipping_point"], columns=[column], fold=f"By {column}")
        for column in columns
    ]
    result.evidence += [
        View(
            title="Every level",
            style="table",
            metrics=["quality", "retained"],
            params={"corruption": curves.corruption.name},
            fold="All figures",
        )
        for curves in measured
    ]


def _singles(curves: Curves) -> list[Line]:
    """A mean falls smoothly even where each example collapses at once."""
    values = curves.quality if curves.sureness is None else curves.sureness
    return [
        Line(name="", x=list(curves.corruption.levels), y=own.round(3).tolist(), faint=True)
        for own in values.T[:: -(-values.shape[1] // _MAX_SINGLES)]
    ]


def _line(findings: Sequence[Finding], metric: str, part: Part) -> Line:
    own = [f for f in findings if f.metric == metric and f.group == part.group and f.value is not None]
    return Line(
        name=group_name(part.group),
        x=[float(finding.params["level"] or 0) for finding in own],
        y=[finding.value or 0 for finding in own],
        low=[finding.low or 0 for finding in own],
        high=[finding.high or 0 for finding in own],
    )


def conclude(
    result: Result,
    measured: Sequence[Curves],
    refused: Sequence[Corruption],
    parts: Sequence[Part],
    classes: Mapping[str, Mask],
) -> None:
    """Ends the notes with a statement, and the evidence in view with the same as a table."""
    rows: list[list[Scalar]] = []
    held, unshown, sooner = [], [corruption.words for corruption in refused], []
    for curves in measured:
        corruption, (holds, tips, _) = curves.corruption, curves.limits(parts[0].members)
        levels = corruption.levels
        # Where one class is most of the rows, a model that gives every row that class retains most right answers.
        lost = [(curves.limits(members).surely_tips, name) for name, members in classes.items()]
        first, name = min(((at, name) for at, name in lost if at is not None), default=(len(levels), ""))
        if holds and first <= holds:
            holds = first - 1
            sooner.append(f"Under {corruption.words} it loses the class “{name}” at {levels[first]:g}.")
        # Only a group that surely tips within what everyone bears is named: a small group's bare value is noise.
        weak = [
            f"{group_name(part.group)} at {levels[at]:g}"
            for part in parts[1:]
            if (at := curves.limits(part.members).surely_tips) is not None and at <= (holds or 0)
        ]
        named = "; ".join(weak[:_MAX_NAMED]) + (f" and {len(weak) - _MAX_NAMED} more" * (len(weak) > _MAX_NAMED))
        if holds:
            held.append(f"{corruption.words} as far as {levels[holds]:g} ({corruption.unit})")
        else:
            unshown.append(corruption.words)
        if weak:
            sooner.append(f"Under {corruption.words} it gives way sooner for {named}.")
        rows.append(
            [
                _capital(corruption.words),
                corruption.unit,
                f"{corruption.mild:g}",
                f"{levels[holds]:g}" if holds else "no level",
                "no level tried" if tips is None else f"{levels[tips]:g}",
                named or "none found",
            ]
        )
    rows += [[_capital(c.words), c.unit, f"{c.mild:g}", "no level", "the model gives no answer", None] for c in refused]
    meaning = f"it keeps at least {HOLDS:.0%} of its right answers, with 95% confidence, and clearly loses no class"
    statement = [f"The model holds ({meaning}) under each of these alone: {'; '.join(held)}."] if held else []
    statement += [f"The model is not shown to hold under any level of {' or '.join(unshown)}."] if unshown else []
    result.notes.append(" ".join([*statement, *sooner]))
    result.evidence.append(
        Table(
            title="Where the model holds",
            caption=f"It holds where {meaning}, and tips where the share measured is less. Each corruption was tried "
            "alone, and nothing is known beyond the harshest level.",
            columns=["Corruption", "A level is the", "Mild", "Holds as far as", "Tips at", "Groups that tip sooner"],
            rows=rows,
        )
    )


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
