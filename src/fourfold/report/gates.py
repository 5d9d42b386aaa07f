"""Arranges a check's gated findings in blocks that share a scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fourfold.record.audit import Record
from fourfold.record.finding import Finding, Group, Metric, value_name
from fourfold.record.names import capital
from fourfold.report.highlights import by_severity
from fourfold.report.intervals import Scale, scale_for
from fourfold.report.words import ReportWording

_MAX_ROWS = 12
_MAX_FOLDED_ROWS = 50
_MINOR_NOTE = "A small group or sample, an intersection, or what a search found, can fail, but cannot hold back a pass."


class GateRow(NamedTuple):
    label: str
    detail: str
    finding: Finding
    footnotes: list[int]


@dataclass(frozen=True)
class GateBlock:
    """The findings of one metric that one rule gates."""

    title: str
    fold: str | None
    metric: Metric
    band: tuple[float, float] | None
    why: str | None
    scale: Scale
    rows: list[GateRow]
    """The most severe findings, grouped by protected column."""
    folded: list[GateRow]
    """The next most severe, which a collapsed section holds."""
    left_out: int
    notes: list[str]


def blocks(record: Record, findings: Sequence[Finding], words: ReportWording) -> list[GateBlock]:
    """Return a block for each metric and rule. Each intersection of columns gets blocks of its own."""
    families: dict[tuple[object, ...], list[Finding]] = {}
    for finding in findings:
        if finding.verdict != "info":
            intersection = tuple(finding.group) if len(finding.group) > 1 else ()
            families.setdefault((finding.metric, finding.rule, intersection), []).append(finding)
    return [_block(record, members, words) for members in families.values()]


def _block(record: Record, findings: list[Finding], words: ReportWording) -> GateBlock:
    first = findings[0]
    metric = words.metric(first)
    intersection = " and ".join(first.group) if len(first.group) > 1 else None
    column_order = list(dict.fromkeys(tuple(finding.group) for finding in findings))
    shown = by_severity(findings, words.gaps)[: _MAX_ROWS + _MAX_FOLDED_ROWS]
    in_view = sorted(shown[:_MAX_ROWS], key=lambda finding: column_order.index(tuple(finding.group)))
    note_numbers: dict[str, int] = {}
    rows = [_row(finding, words, note_numbers) for finding in in_view]
    folded = [_row(finding, words, note_numbers) for finding in shown[_MAX_ROWS:]]
    return GateBlock(
        title=f"{metric.title} by {intersection}" if intersection else metric.title,
        fold=f"Intersections of {intersection}" if intersection else None,
        metric=metric,
        band=first.band,
        why=None if first.rule is None else record.policy.rules[first.rule].why,
        scale=scale_for(shown, metric.unit),
        rows=rows,
        folded=folded,
        left_out=len(findings) - len(shown),
        notes=list(note_numbers),
    )


def _row(finding: Finding, words: ReportWording, note_numbers: dict[str, int]) -> GateRow:
    """Return a finding's row, and add any new footnote to `note_numbers`."""
    notes = [finding.note] if finding.note else []
    if finding.verdict == "inconclusive" and not finding.holds_back:
        notes.append(_MINOR_NOTE)
    footnotes = sorted(note_numbers.setdefault(note, len(note_numbers) + 1) for note in notes)
    label = " · ".join(filter(None, [_group_values(finding.group), words.params(finding.check, finding.params)]))
    if not finding.group:
        label = capital(label) or "Everyone"
    elif len(finding.group) == 1:
        label = f"{next(iter(finding.group))}: {label}"
    detail = f"{finding.n:,} rows"
    if finding.reference:
        detail += f", against {_group_values(finding.reference)}"
    return GateRow(label, detail, finding, footnotes)


def _group_values(group: Group) -> str:
    return ", ".join(map(value_name, group.values()))
