"""A View's findings, pivoted to a row for each group and a column for each metric."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fourfold.record.audit import CheckRun
from fourfold.record.evidence import View
from fourfold.record.finding import Finding, Group, Metric, Verdict, group_name, value_name
from fourfold.report.highlights import gravity
from fourfold.report.words import Words, capital

MAX_ROWS = {"table": 30, "grid": 30, "bars": 12, "treemap": 40}


@dataclass
class Row:
    label: str
    group: Group
    size: int | None
    is_reference: bool = False
    cells: dict[str, Finding] = field(default_factory=dict)
    said: dict[str, Verdict] = field(default_factory=dict)
    """By metric, how its comparison with the reference came out: the gated one, or else the ratio."""


@dataclass(frozen=True)
class Pivot:
    metrics: dict[str, Metric]
    rows: list[Row]
    left_out: int
    reference: str | None
    notes: list[str]


def pivot(view: View, run: CheckRun, findings: Sequence[Finding], words: Words) -> Pivot | None:
    """None where the check has no such findings."""
    wanted = [[], view.columns] if view.style == "table" else [view.columns]
    own = [
        finding
        for finding in findings
        if list(finding.group) in wanted
        and all(finding.params.get(name, value) == value for name, value in view.params.items())
    ]
    shown = [finding for finding in own if finding.metric in view.metrics]
    if not any(list(finding.group) == view.columns for finding in shown):
        return None
    total = max((finding.n for finding in own if finding.metric == "group_share"), default=0)
    references = {tuple(finding.reference.items()) for finding in own if finding.reference and finding.chosen_from == 1}
    rows: dict[tuple[object, ...], Row] = {}
    if view.style == "treemap":
        shown = [finding for finding in own if finding.metric == "group_share"] + shown
    for finding in shown:
        rest = {name: value for name, value in finding.params.items() if name not in view.params}
        parts = [", ".join(map(value_name, finding.group.values())), words.params(run.id, rest)]
        label = " · ".join(filter(None, parts))
        row = Row(
            label=label if finding.group or "class" in rest else capital(label) or "Everyone",
            group=finding.group,
            size=round((1 if finding.share is None else finding.share) * total) if total and view.columns else None,
            is_reference=tuple(finding.group.items()) in references,
        )
        rows.setdefault((*finding.group.items(), *rest.items()), row).cells[finding.metric] = finding
    kept = _most_telling(list(rows.values()), MAX_ROWS[view.style])
    by_group = {tuple(row.group.items()): row for row in kept}
    for finding in sorted(own, key=lambda f: (f.verdict != "info", f.metric.endswith("_ratio"))):
        if finding.indication and (compared := by_group.get(tuple(finding.group.items()))):
            compared.said[finding.metric.rpartition("_")[0]] = finding.indication
    cells = [finding for row in kept for finding in row.cells.values()]
    return Pivot(
        metrics={name: run.metrics[name] for name in view.metrics if any(f.metric == name for f in cells)},
        rows=sorted(kept, key=lambda row: not row.group) if view.columns else kept,
        left_out=len(rows) - len(kept),
        reference=group_name(dict(next(iter(references)))) if len(references) == 1 else None,
        notes=list(dict.fromkeys(finding.note for finding in cells if finding.note and finding.verdict == "info"))[:6],
    )


def _most_telling(rows: list[Row], most: int) -> list[Row]:
    """Everyone and the reference, then groups that are clearly out of band, then the largest."""
    if len(rows) <= most:
        return rows

    def rank(row: Row) -> tuple[bool, bool, int]:
        clear = min(gravity(finding)[0] for finding in row.cells.values()) == 0
        return bool(row.group) and not row.is_reference, not clear, -(row.size or 0)

    return sorted(rows, key=rank)[:most]


def tiles(
    rows: Sequence[Row], box: tuple[float, float, float, float] = (0, 0, 100, 100)
) -> list[tuple[Row, str, bool]]:
    """A treemap by halving: each row with its place as CSS, and whether it has room for a label."""
    rows = sorted(rows, key=lambda row: -(row.size or 0))
    left, top, width, height = box
    if len(rows) == 1:
        return [
            (
                rows[0],
                f"left:{left:.2f}%;top:{top:.2f}%;width:{width:.2f}%;height:{height:.2f}%",
                width > 9 and height > 17,
            )
        ]
    sizes = [max(row.size or 0, 1) for row in rows]
    count = min(range(1, len(rows)), key=lambda n: abs(2 * sum(sizes[:n]) - sum(sizes)))
    part = sum(sizes[:count]) / sum(sizes)
    # The map is about twice as wide as it is high.
    if 2 * width >= height:
        boxes = (left, top, width * part, height), (left + width * part, top, width * (1 - part), height)
    else:
        boxes = (left, top, width, height * part), (left, top + height * part, width, height * (1 - part))
    return tiles(rows[:count], boxes[0]) + tiles(rows[count:], boxes[1])
