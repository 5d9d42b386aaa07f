"""The detail page of one group, one class or one example.

Each is asked for by its index in the record, so that no address holds a person's data.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

from fourfold.record.audit import CheckRun, Counterexample, Protected, Record
from fourfold.record.evidence import Change, Evidence, Gallery, Pair, Passage, Passages, Span
from fourfold.record.finding import Finding, group_name, value_name
from fourfold.report.figures import Figure, figures
from fourfold.report.highlights import by_severity
from fourfold.report.intervals import Scale, scale_for
from fourfold.report.words import ReportWording
from fourfold.web.refusal import Refusal
from fourfold.web.rows.listing import PILLARS_OF_AUDITED_ROWS

_MAX_SENTENCES = 8
_MAX_MEASURES = 300


class Choices(NamedTuple):
    """One list of groups, classes or examples to pick from."""

    kind: str
    label: str
    options: dict[str, str]


@dataclass
class Detail:
    """The contents of a detail page."""

    title: str
    about: str
    highlights: list[tuple[Finding, Scale]] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    measures: dict[str, list[Finding]] = field(default_factory=dict)
    """The findings to list, by the title of their check."""
    left_out: int = 0
    neighbours: dict[str, str] = field(default_factory=dict)
    """The keys of the previous and the next example, by the text of their links."""


def choices(record: Record, pillar: str) -> list[Choices]:
    """Return the groups, classes and examples that a pillar has details of."""
    words = ReportWording(record)
    findings = [finding for finding in record.findings if finding.pillar == pillar]
    seen = {pair for finding in findings for pair in finding.group.items()}
    groups = {
        f"{index}-{position}": f"{column.name}: {value_name(value)}"
        for index, column in enumerate(record.protected)
        for position, (value, _) in enumerate(column.groups)
        if (column.name, value) in seen
    }
    classes = {
        str(index): words.class_name(name)
        for index, name in enumerate(_classes(record))
        if any(str(finding.params.get("class")) == name for finding in findings)
    }
    examples = {
        f"{index}-{position}": f"{run.title}: {title}"
        for index, run in enumerate(record.checks)
        if run.pillar == pillar
        for position, (title, _) in enumerate(_examples(record, run))
    }
    lists = [
        Choices("group", "A group", groups),
        Choices("class", "A class", classes),
        Choices("example", "An example", examples),
    ]
    return [choice for choice in lists if choice.options]


def detail(record: Record, pillar: str, kind: str, chosen: str) -> Detail:
    """Return the page for one of `choices`, or raise Refusal if there is no such key."""
    offered = [key for choice in choices(record, pillar) if choice.kind == kind for key in choice.options]
    if chosen not in offered:
        raise Refusal(f"this audit has no such {kind}; choose one on the pillar's page", 404)
    indices = [int(index) for index in chosen.split("-")]
    if kind == "example":
        page = _example_detail(record, record.checks[indices[0]], indices[1])
        position = offered.index(chosen)
        sides = {"Previous example": position - 1, "Next example": position + 1}
        page.neighbours = {label: offered[index] for label, index in sides.items() if 0 <= index < len(offered)}
        return page
    findings = [finding for finding in record.findings if finding.pillar == pillar]
    if kind == "class":
        return _class_detail(record, findings, _classes(record)[indices[0]])
    return _group_detail(record, findings, record.protected[indices[0]], indices[1])


def counterexamples_of_row(record: Record, number: int, most: int) -> list[Evidence]:
    """Return the first counterexample that each check stored of this audited row, from up to `most` checks."""
    if record.input_kind == "image" and not find_spec("PIL"):
        return []
    drawn: list[Evidence] = []
    for run in record.checks:
        example = next((example for example in run.counterexamples if example.row == number), None)
        if example and run.pillar in PILLARS_OF_AUDITED_ROWS and len(drawn) < most:
            drawn.append(_as_evidence(record, run, example).model_copy(update={"title": f"Found by: {run.title}"}))
    return drawn


def _example_detail(record: Record, run: CheckRun, index: int) -> Detail:
    title, make_evidence = list(_examples(record, run))[index]
    alone = run.model_copy(update={"evidence": [make_evidence()]})
    drawn = figures(record.model_copy(update={"findings": []}), alone, ReportWording(record))
    return Detail(title, f"{run.title}. {run.question}", figures=list(drawn))


def _class_detail(record: Record, findings: list[Finding], name: str) -> Detail:
    of_class = [finding for finding in findings if str(finding.params.get("class")) == name]
    title = f"The class “{ReportWording(record).class_name(name)}”"
    return _of_findings(record, title, "This class against all others.", of_class)


def _group_detail(record: Record, findings: list[Finding], column: Protected, index: int) -> Detail:
    value, rows = column.groups[index]
    about = f"{rows:,} rows, {rows / sum(count for _, count in column.groups):.1%} of all."
    if any(finding.reference == {column.name: value} and finding.chosen_from == 1 for finding in findings):
        about += " It is the reference group, which the others are compared with."
    member = (column.name, value)
    of_group = [finding for finding in findings if member in finding.group.items()]
    # A reference group has no comparisons of its own, and may still be the one that fares worse in them.
    as_reference = [
        finding
        for finding in findings
        if finding.verdict != "info" and member in (finding.reference or {}).items()
        if member not in finding.group.items()
    ]
    title = f"The group {group_name({column.name: value})}"
    return _of_findings(record, title, about, of_group, as_reference, crossed=False)


def _of_findings(
    record: Record,
    title: str,
    about: str,
    findings: list[Finding],
    related: Sequence[Finding] = (),
    crossed: bool = True,
) -> Detail:
    """Return a page of these findings. `related` ones are only highlighted, and `crossed` lists intersections too."""
    words = ReportWording(record)
    page = Detail(title, about)
    gated = by_severity((finding for finding in [*findings, *related] if finding.verdict != "info"), words.gaps)
    highlights = [finding for finding in gated if len(finding.group) < 2] or gated
    page.highlights = [
        (finding, scale_for([finding], words.metric(finding).unit)) for finding in highlights[:_MAX_SENTENCES]
    ]
    remaining = [finding for finding in gated if finding not in highlights[:_MAX_SENTENCES]]
    to_draw = record.model_copy(update={"findings": remaining})
    for run in record.checks:
        page.figures += figures(to_draw, run.model_copy(update={"evidence": []}), words)
    listed = [finding for finding in findings if crossed or len(finding.group) == 1]
    for finding in listed[:_MAX_MEASURES]:
        page.measures.setdefault(record.check(finding.check).title, []).append(finding)
    page.left_out = len(listed[_MAX_MEASURES:])
    return page


def _classes(record: Record) -> list[str]:
    named = (str(finding.params["class"]) for finding in record.findings if "class" in finding.params)
    return list(dict.fromkeys([*record.outcome.classes, *named]))


def _examples(record: Record, run: CheckRun) -> Iterator[tuple[str, Callable[[], Evidence]]]:
    """Yield a title and a way to draw each counterexample of a check, or else its evidence about single rows."""

    if run.counterexamples and (record.input_kind != "image" or find_spec("PIL")):
        for number, example in enumerate(run.counterexamples, 1):
            origin = f"row {example.row:,}" if example.row else "constructed"
            yield f"Example {number}, {origin}", partial(_as_evidence, record, run, example)
        return
    for evidence in run.evidence:
        if evidence.row_level and not evidence.about_data and evidence.kind in ("pair", "bars", "gallery", "passages"):
            yield evidence.title, evidence.model_copy


def _as_evidence(record: Record, run: CheckRun, example: Counterexample) -> Evidence:
    """Return a counterexample as evidence that sets the two inputs side by side."""
    words = ReportWording(record)
    after = example.before | example.changes
    predictions = [
        words.class_name(prediction) if prediction in record.outcome.classes else prediction
        for prediction in (example.decision_before, example.decision_after)
    ]
    title = f"Row {example.row:,}, before and after" if example.row else "A constructed input, before and after"
    method = words.params(run.id, example.params)
    caption = (
        f"The model answered these two differently ({method})."
        if method
        else "The model answered these two differently."
    )
    if record.input_kind == "table":
        fields = [
            Change(name=name, before=_cell(old), after=_cell(after[name])) for name, old in example.before.items()
        ]
        outcome = Change(name="The model's answer", before=predictions[0], after=predictions[1])
        return Pair(title=title, caption=caption, fields=fields, outcome=outcome)
    old, new = (str(next(iter(side.values()))) for side in (example.before, after))
    if record.input_kind == "image":
        from fourfold.inputs.image.space import picture
        from fourfold.inputs.image.store import decode_image

        sides = zip((old, new), ("Before", "After"), predictions, strict=True)
        pictures = [picture(decode_image(image), label, prediction) for image, label, prediction in sides]
        return Gallery(title=title, caption=caption, pictures=pictures)
    labelled = zip(("Before", "After"), _diff_spans(old, new), predictions, strict=True)
    passages = [Passage(label=label, spans=spans, outcome=prediction) for label, spans, prediction in labelled]
    return Passages(title=title, caption=caption, passages=passages)


def _diff_spans(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """Return each text as spans, with the words that differ between the two marked as changed."""
    old_tokens, new_tokens = (re.findall(r"\S+|\s+", text) for text in (old, new))
    old_spans = []
    new_spans = []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old_tokens, new_tokens).get_opcodes():
        if old_end > old_start:
            old_spans.append(Span(text="".join(old_tokens[old_start:old_end]), changed=tag != "equal"))
        if new_end > new_start:
            new_spans.append(Span(text="".join(new_tokens[new_start:new_end]), changed=tag != "equal"))
    return old_spans, new_spans


def _cell(value: object) -> str:
    if value is None:
        return "(missing)"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
