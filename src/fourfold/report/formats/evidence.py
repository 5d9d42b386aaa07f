"""What an audit holds on a topic, such as membership inference, and what it lacks. The topics are in topics.toml."""

import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from fourfold.record.audit import Record
from fourfold.record.base import Scalar, Stored
from fourfold.record.finding import Finding
from fourfold.record.questions import conclusion
from fourfold.report import numbers
from fourfold.report.formats import common
from fourfold.report.formats.document import Block, Items, Marked, Text
from fourfold.report.highlights import in_order
from fourfold.report.words import Words


class Topic(Stored):
    title: str
    check: str
    metrics: list[str]
    """Shown where none is gated, or beside those that are."""
    gated: bool = False
    """Whatever the policy gates in the check belongs here too."""
    by_group: bool = False
    without: dict[str, Scalar] = {}
    """Findings with one of these params are controls, and no evidence."""
    prefer: dict[str, Scalar] = {}
    """Where a metric comes in kinds that cannot be compared, the kind to show."""
    needs: str = "what its notes in the full report name"
    """Where the check ran, and measured none of these."""


def read(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "provisions" / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def topics() -> dict[str, Topic]:
    return {name: Topic.model_validate(fields) for name, fields in read("topics").items()}


@dataclass
class Gathered:
    held: list[Text] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def blocks(self, evidence: str = "") -> list[Block]:
        lists = [Items(self.held, evidence), Items(self.missing, "Not measured")]
        return [shown for shown in lists if shown.items]


def gather(record: Record, names: Sequence[str], words: Words, applicable: bool = False) -> Gathered:
    """With `applicable`, topics that have no check for this kind of model are passed over."""
    gathered, runs = Gathered(), {run.id: run for run in record.checks}
    for name in names:
        if name in FACTS:
            gathered.held.append(FACTS[name](record))
            continue
        topic = topics()[name]
        run, found = runs.get(topic.check), [finding for finding in record.findings if _belongs(finding, topic)]
        if run is None:
            gathered.missing += [f"{topic.title}: fourfold has no such check for this kind of model."] * (
                not applicable
            )
        elif run.status != "done":
            gathered.missing.append(
                f"{topic.title}: {run.id} {'was ' * (run.status == 'skipped')}{common.why_not(run)}."
            )
        elif all(finding.value is None for finding in found):
            gathered.missing.append(f"{topic.title}: {run.id} ran without measuring this; it needs {topic.needs}.")
        else:
            gathered.held += _held(topic, found, words)
            gathered.findings += found
    return gathered


def _belongs(finding: Finding, topic: Topic) -> bool:
    if finding.check != topic.check:
        return False
    if topic.gated and finding.verdict != "info":
        return True
    is_control = any(finding.has({name: value}) for name, value in topic.without.items())
    whom = bool(finding.group) and not finding.exploratory if topic.by_group else not finding.group
    return finding.metric in topic.metrics and whom and not is_control


def _held(topic: Topic, found: list[Finding], words: Words) -> Iterator[Text]:
    """The gravest gated finding; or else each metric's value, or its lowest and highest."""
    if gated := [finding for finding in found if finding.verdict != "info"]:
        gravest = min(
            in_order(gated, words.gaps), key=lambda finding: (finding.verdict != "fail", not finding.holds_back)
        )
        told = common.told(gravest, words)
        counts = f"{topic.check}; {'the gravest of ' * (len(gated) > 1)}{common.gated_counts(gated)}"
        yield Marked(f"{topic.title}. {told.text}", told.verdict, counts)
        return
    parts = []
    for metric in topic.metrics:
        own = sorted((f for f in found if f.metric == metric and f.value is not None), key=lambda f: f.value or 0)
        own = [finding for finding in own if finding.has(topic.prefer)] or own
        own = [finding for finding in own if "class" not in finding.params] or own
        if len(own) > 1:
            ends = (f"{_value(finding, words)} for {_whom(finding, words)}" for finding in (own[0], own[-1]))
            parts.append(f"{words.metric(own[0]).title} runs from {' to '.join(ends)}.")
        elif own:
            parts.append(f"{words.heading(own[0])}: {_value(own[0], words)}.")
    yield Marked(f"{topic.title}. {' '.join(parts)}", small=f"{topic.check}; no gated finding")


def _whom(finding: Finding, words: Words) -> str:
    return words.heading(finding).removeprefix(words.metric(finding).title).lstrip(", ") or "all rows"


def _value(finding: Finding, words: Words) -> str:
    unit = words.metric(finding).unit
    if unit == "number" and finding.low == finding.high:
        return f"{finding.value:,g}"
    return f"{numbers.value(finding, unit, True)} ({numbers.span(finding.low, finding.high, unit)})"


def _policy(record: Record) -> Text:
    gates = sum(rule.gate for rule in record.policy.rules)
    text = f"The policy “{record.policy.name}” sets the thresholds, in {gates:,} gating rules. {conclusion(record)}"
    return Marked(text, record.verdict, common.policy(record).small)


def _runs(record: Record) -> Text:
    done = sum(run.status == "done" for run in record.checks)
    return f"{done} of {len(record.checks)} checks ran. “Checks run and not run” lists each."


def _intervals(record: Record) -> Text:
    undefined, unsettled = (sum(f.value is None for f in record.findings), sum(f.holds_back for f in record.findings))
    return (
        f"Of {len(record.findings):,} findings, {undefined:,} are undefined and say why; the rest have 95% intervals. "
        f"Gated findings that hold back a pass because these rows cannot settle them: {unsettled:,}."
    )


def _labelled(label: str, text: Text) -> Text:
    return Marked(f"{label}: {text.text}.", small=text.small) if isinstance(text, Marked) else f"{label}: {text}."


FACTS: dict[str, Callable[[Record], Text]] = {
    "policy": _policy,
    "runs": _runs,
    "intervals": _intervals,
    "data": lambda record: _labelled("Test data", common.described(record.data)),
    "model": lambda record: _labelled("Model", common.model(record)),
    "software": lambda record: _labelled(f"Tested on {record.created[:10]} with", common.software(record)),
}
"""Evidence that every record holds."""
