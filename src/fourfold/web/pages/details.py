"""A closer look at one group, one class or one example.

Each is asked for by its place in the record, so that no address holds a person's data.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

from fourfold.record.audit import CheckRun, Counterexample, Record
from fourfold.record.evidence import Change, Evidence, Gallery, Pair, Passage, Passages, Span
from fourfold.record.finding import Finding, group_name, value_name
from fourfold.report.figures import Figure, figures
from fourfold.report.highlights import in_order
from fourfold.report.intervals import Scale, scale_for
from fourfold.report.words import Words
from fourfold.web.refusal import Refusal

_MAX_SENTENCES, _MAX_MEASURES = 8, 300


class Choices(NamedTuple):
    """One list to pick from."""

    kind: str
    label: str
    options: dict[str, str]


@dataclass
class Detail:
    title: str
    about: str
    said: list[tuple[Finding, Scale]] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    measures: dict[str, list[Finding]] = field(default_factory=dict)
    """By the title of their check."""
    left_out: int = 0
    neighbours: dict[str, str] = field(default_factory=dict)
    """The examples on either side, by the words of their links."""


def choices(record: Record, pillar: str) -> list[Choices]:
    """What there is to look at within a pillar."""
    words, own = Words(record), [finding for finding in record.findings if finding.pillar == pillar]
    seen = {pair for finding in own for pair in finding.group.items()}
    groups = {
        f"{at}-{place}": f"{column.name}: {value_name(value)}"
        for at, column in enumerate(record.protected)
        for place, (value, _) in enumerate(column.groups)
        if (column.name, value) in seen
    }
    classes = {
        str(at): words.class_name(name)
        for at, name in enumerate(_classes(record))
        if any(str(finding.params.get("class")) == name for finding in own)
    }
    examples = {
        f"{at}-{place}": f"{run.title}: {title}"
        for at, run in enumerate(record.checks)
        if run.pillar == pillar
        for place, (title, _) in enumerate(_examples(record, run))
    }
    found = Choices("group", "A group", groups), Choices("class", "A class", classes)
    return [each for each in (*found, Choices("example", "An example", examples)) if each.options]


def detail(record: Record, pillar: str, kind: str, which: str) -> Detail:
    if which not in (offered := [key for each in choices(record, pillar) if each.kind == kind for key in each.options]):
        raise Refusal(f"this audit has no such {kind}; choose one on the pillar's page", 404)
    words, places = Words(record), [int(place) for place in which.split("-")]
    if kind == "example":
        run = record.checks[places[0]]
        title, shown = list(_examples(record, run))[places[1]]
        alone = run.model_copy(update={"evidence": [shown()]})
        drawn = figures(record.model_copy(update={"findings": []}), alone, words)
        sides = {"Previous example": offered.index(which) - 1, "Next example": offered.index(which) + 1}
        neighbours = {label: offered[at] for label, at in sides.items() if 0 <= at < len(offered)}
        return Detail(title, f"{run.title}. {run.question}", figures=list(drawn), neighbours=neighbours)
    own = [finding for finding in record.findings if finding.pillar == pillar]
    if kind == "class":
        name = _classes(record)[places[0]]
        own = [finding for finding in own if str(finding.params.get("class")) == name]
        return _of_findings(record, f"The class “{words.class_name(name)}”", "This class against all others.", own)
    column = record.protected[places[0]]
    value, rows = column.groups[places[1]]
    about = f"{rows:,} rows, {rows / sum(count for _, count in column.groups):.1%} of all."
    if any(finding.reference == {column.name: value} and finding.chosen_from == 1 for finding in own):
        about += " It is the reference group, which the others are compared with."
    member = (column.name, value)
    theirs = [finding for finding in own if member in finding.group.items()]
    # A reference group has no comparisons of its own, and may still be the one that fares worse in them.
    as_reference = [
        finding
        for finding in own
        if finding.verdict != "info" and member in (finding.reference or {}).items()
        if member not in finding.group.items()
    ]
    title = f"The group {group_name({column.name: value})}"
    return _of_findings(record, title, about, theirs, as_reference, crossed=False)


def _of_findings(
    record: Record, title: str, about: str, own: list[Finding], related: Sequence[Finding] = (), crossed: bool = True
) -> Detail:
    words, found = Words(record), Detail(title, about)
    gated = in_order((finding for finding in [*own, *related] if finding.verdict != "info"), words.gaps)
    said = [finding for finding in gated if len(finding.group) < 2] or gated
    found.said = [(finding, scale_for([finding], words.metric(finding).unit)) for finding in said[:_MAX_SENTENCES]]
    theirs = record.model_copy(update={"findings": [f for f in gated if f not in said[:_MAX_SENTENCES]]})
    for run in record.checks:
        found.figures += figures(theirs, run.model_copy(update={"evidence": []}), words)
    listed = [finding for finding in own if crossed or len(finding.group) == 1]
    for finding in listed[:_MAX_MEASURES]:
        found.measures.setdefault(record.check(finding.check).title, []).append(finding)
    found.left_out = len(listed[_MAX_MEASURES:])
    return found


def _classes(record: Record) -> list[str]:
    named = (str(finding.params["class"]) for finding in record.findings if "class" in finding.params)
    return list(dict.fromkeys([*record.outcome.classes, *named]))


def _examples(record: Record, run: CheckRun) -> Iterator[tuple[str, Callable[[], Evidence]]]:
    """Its stored counterexamples; or failing those, its evidence about single rows."""

    if run.counterexamples and (record.input_kind != "image" or find_spec("PIL")):
        for place, example in enumerate(run.counterexamples, 1):
            origin = f"row {example.row:,}" if example.row else "constructed"
            yield f"Example {place}, {origin}", partial(_shown, record, run, example)
        return
    for shown in run.evidence:
        if shown.row_level and not shown.about_data and shown.kind in ("pair", "bars", "gallery", "passages"):
            yield shown.title, shown.model_copy


def _shown(record: Record, run: CheckRun, example: Counterexample) -> Evidence:
    words, after = Words(record), example.before | example.changes
    answers = [
        words.class_name(answer) if answer in record.outcome.classes else answer
        for answer in (example.decision_before, example.decision_after)
    ]
    title = f"Row {example.row:,}, before and after" if example.row else "A constructed input, before and after"
    how = words.params(run.id, example.params)
    caption = "The model answered these two differently" + f" ({how})" * bool(how) + "."
    if record.input_kind == "table":
        fields = [
            Change(name=name, before=_cell(old), after=_cell(after[name])) for name, old in example.before.items()
        ]
        outcome = Change(name="The model's answer", before=answers[0], after=answers[1])
        return Pair(title=title, caption=caption, fields=fields, outcome=outcome)
    old, new = (str(next(iter(side.values()))) for side in (example.before, after))
    if record.input_kind == "image":
        from fourfold.inputs.image.space import picture
        from fourfold.inputs.image.store import decode_image

        sides = zip((old, new), ("Before", "After"), answers, strict=True)
        return Gallery(title=title, caption=caption, pictures=[picture(decode_image(x), *said) for x, *said in sides])
    texts = [re.findall(r"\S+|\s+", text) for text in (old, new)]
    spans: tuple[list[Span], list[Span]] = [], []
    for tag, *ends in SequenceMatcher(None, texts[0], texts[1]).get_opcodes():
        for side, text, (start, end) in zip(spans, texts, (ends[:2], ends[2:]), strict=True):
            side += [Span(text="".join(text[start:end]), changed=tag != "equal")] * (end > start)
    labelled = zip(("Before", "After"), spans, answers, strict=True)
    passages = [Passage(label=label, spans=own, outcome=answer) for label, own, answer in labelled]
    return Passages(title=title, caption=caption, passages=passages)


def _cell(value: object) -> str:
    return "(missing)" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
