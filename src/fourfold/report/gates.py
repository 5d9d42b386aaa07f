"""A check's gated findings, arranged in blocks that share a scale."""

from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.record.audit import Record
from fourfold.record.finding import Finding, Metric, value_name
from fourfold.report.highlights import gravity
from fourfold.report.intervals import Scale, scale_for
from fourfold.report.words import Words, capital

MOST_ROWS = 10
MOST_FOLDED = 50


@dataclass(frozen=True)
class Block:
    title: str
    metric: Metric
    band: tuple[float, float] | None
    why: str | None
    scale: Scale
    rows: list[tuple[str, Finding]]
    """A label and its finding, the gravest first."""
    left_out: int
    exploratory: bool


def blocks(record: Record, findings: Sequence[Finding], words: Words) -> list[Block]:
    alike: dict[tuple[object, ...], list[Finding]] = {}
    for finding in findings:
        if finding.verdict != "info":
            alike.setdefault((finding.metric, finding.rule, *finding.group), []).append(finding)
    return [_block(record, sorted(own, key=gravity), words) for own in alike.values()]


def _block(record: Record, findings: list[Finding], words: Words) -> Block:
    first, shown = findings[0], findings[: MOST_ROWS + MOST_FOLDED]
    metric, one_reference = words.metric(first), all(f.reference == first.reference for f in findings)
    title = metric.title + (f" by {' and '.join(first.group)}" if first.group else "")
    if first.reference and one_reference:
        title += f", against {_values(first.reference)}"

    def label(finding: Finding) -> str:
        against = f" against {_values(finding.reference)}" if finding.reference and not one_reference else ""
        parts = [_values(finding.group) + against, words.params(finding.check, finding.params)]
        text = " · ".join(filter(None, parts))
        return text if finding.group else capital(text) or "Everyone"

    return Block(
        title=title,
        metric=metric,
        band=first.band,
        why=None if first.rule is None else record.policy.rules[first.rule].why,
        scale=scale_for(shown, metric.unit),
        rows=[(label(finding), finding) for finding in shown],
        left_out=len(findings) - len(shown),
        exploratory=first.exploratory,
    )


def _values(group: dict[str, str | None]) -> str:
    return ", ".join(map(value_name, group.values()))
