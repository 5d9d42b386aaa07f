"""A check's gated findings, arranged in blocks that share a scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fourfold.record.audit import Record
from fourfold.record.finding import Finding, Group, Metric, value_name
from fourfold.report.highlights import in_order
from fourfold.report.intervals import Scale, scale_for
from fourfold.report.words import Words, capital

_MAX_ROWS, _MAX_FOLDED = 12, 50
_MINOR = "A small group or sample, an intersection, or what a search found, can fail, but cannot hold back a pass."


class Row(NamedTuple):
    label: str
    detail: str
    finding: Finding
    marks: list[int]
    """Its footnotes."""


@dataclass(frozen=True)
class Block:
    title: str
    fold: str | None
    metric: Metric
    band: tuple[float, float] | None
    why: str | None
    scale: Scale
    rows: list[Row]
    """The gravest, column by column."""
    folded: list[Row]
    left_out: int
    notes: list[str]


def blocks(record: Record, findings: Sequence[Finding], words: Words) -> list[Block]:
    alike: dict[tuple[object, ...], list[Finding]] = {}
    for finding in findings:
        if finding.verdict != "info":
            crossed = tuple(finding.group) if len(finding.group) > 1 else ()
            alike.setdefault((finding.metric, finding.rule, crossed), []).append(finding)
    return [_block(record, own, words) for own in alike.values()]


def _block(record: Record, findings: list[Finding], words: Words) -> Block:
    first, columns = findings[0], list(dict.fromkeys(tuple(finding.group) for finding in findings))
    metric, crossed = words.metric(first), " and ".join(first.group) if len(first.group) > 1 else None
    shown = in_order(findings, words.gaps)[: _MAX_ROWS + _MAX_FOLDED]

    notes: dict[str, int] = {}

    def row(finding: Finding) -> Row:
        minor = finding.verdict == "inconclusive" and not finding.holds_back
        marks = sorted(notes.setdefault(note, len(notes) + 1) for note in (finding.note, minor and _MINOR) if note)
        label = " · ".join(filter(None, [_values(finding.group), words.params(finding.check, finding.params)]))
        against = f", against {_values(finding.reference)}" if finding.reference else ""
        column = f"{next(iter(finding.group))}: " if len(finding.group) == 1 else ""
        return Row(
            column + label if finding.group else capital(label) or "Everyone",
            f"{finding.n:,} rows{against}",
            finding,
            marks,
        )

    return Block(
        title=metric.title + (f" by {crossed}" if crossed else ""),
        fold=crossed and f"Intersections of {crossed}",
        metric=metric,
        band=first.band,
        why=None if first.rule is None else record.policy.rules[first.rule].why,
        scale=scale_for(shown, metric.unit),
        rows=[row(f) for f in sorted(shown[:_MAX_ROWS], key=lambda f: columns.index(tuple(f.group)))],
        folded=[row(finding) for finding in shown[_MAX_ROWS:]],
        left_out=len(findings) - len(shown),
        notes=list(notes),
    )


def _values(group: Group) -> str:
    return ", ".join(map(value_name, group.values()))
