"""What a finding means, and what to do about it. The texts are in advice.toml."""

import math
import re
import shlex
import tomllib
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from string import Template
from typing import Any, Literal, NamedTuple

from fourfold.record.audit import Record
from fourfold.record.base import Stored
from fourfold.record.finding import Finding
from fourfold.record.names import favorable_classes
from fourfold.record.premise import Premise
from fourfold.record.sections import SECTIONS
from fourfold.report import numbers
from fourfold.report.highlights import severity
from fourfold.report.plain_words import without_flags
from fourfold.report.words import ReportWording
from fourfold.stats.arrays import round_robin

_MAX_STEPS = 4
_TREES = ("tree", "forest", "boost", "lightgbm", "lgbm", "xgb")
_COMMAND = re.compile(r"(?P<text>.*[.?!]) `(?P<command>[^`]+)`", re.DOTALL)
_CHECK = re.compile(r"\[(\w+\.\w+)\]")
Fact = Literal["model", "no model", "trees", "train", "binary", "favorable", "examples", "base rates"]
"""Something true of an audit, which a piece of advice may require."""


class Step(NamedTuple):
    """One thing to do. Paper shows its text, a terminal adds its command, and the web app makes a link of it."""

    text: str
    command: str = ""
    """What to type: a whole command, or the options to add to this audit's."""
    evidence: str = ""
    """The check whose evidence the text sends the reader to."""

    def __str__(self) -> str:
        return f"{self.text} `{self.command}`" if self.command else self.text


class Advice(NamedTuple):
    explanation: str
    steps: list[Step]


class _AdviceEntry(Stored):
    """One entry of an advice.toml: the findings that it applies to, what they mean, and the steps to take."""

    checks: list[str]
    metrics: list[str] = ["*"]
    modalities: list[str] = []
    inputs: list[str] = []
    given: list[Fact] = []
    means: str | None = None
    steps: list[str] = []
    is_complete: bool = False
    """Whether later entries are passed over, as a task's may ask where the shared steps do not apply to it."""


@cache
def _entries() -> list[_AdviceEntry]:
    """Return the advice in each task's folder, which is for that task alone, and then the advice for all."""
    entries = []
    for folder in sorted((files("fourfold") / "tasks").iterdir(), key=lambda folder: folder.name):
        if (folder / "advice.toml").is_file():
            entries += [entry | {"modalities": [folder.name]} for entry in _read(folder / "advice.toml")]
    entries += _read(files(__package__) / "advice.toml") + _read(files(__package__) / "data_advice.toml")
    return [_AdviceEntry.model_validate(entry) for entry in entries]


def _read(file: Traversable) -> list[dict[str, Any]]:
    return list(tomllib.loads(file.read_text("utf-8"))["advice"])


def explain(record: Record, finding: Finding) -> Advice:
    """Return a finding's numbers in words, with steps to take if it failed or is inconclusive."""
    words = ReportWording(record)
    if finding.awaits:
        parts = [words.sentence(finding), _against_band(record, finding, words), words.awaited(finding)]
        awaited = [premise for premise in record.open_premises if premise.id in finding.awaits]
        return Advice(" ".join(filter(None, parts)), [_answer_first(premise) for premise in awaited])
    if finding.verdict == "inconclusive" and finding.value is None:
        step = Step("Remove the cause that is given, and audit again.", f"--only {_for_shell(finding.check, 'CHECK')}")
        return Advice(f"{words.sentence(finding)} {finding.note or ''} That is not a pass.", [step])
    parts = [words.sentence(finding), _against_band(record, finding, words)]
    steps: list[Step] = []
    if finding.verdict == "inconclusive":
        steps += _steps_to_settle(record, finding)
    if finding.verdict != "info" and finding.classic == "outside":
        entries = _matching_entries(record, finding)
        parts.append(next((entry.means for entry in entries if entry.means and finding.verdict == "fail"), ""))
        steps += _remedies(record, finding, entries)
        if record.model:
            steps.append(Step("After a change, audit again and see what else moved.", "fourfold compare OLD NEW"))
    return Advice(" ".join(filter(None, [*parts, finding.note])), list(dict.fromkeys(steps)))


def _remedies(record: Record, finding: Finding, entries: list[_AdviceEntry]) -> list[Step]:
    """Return the steps that may bring a finding inside its band: the policy's own advice first."""
    rule = None if finding.rule is None else record.policy.rules[finding.rule]
    steps = [_split(rule.advice)] if rule and rule.advice else []
    values = _placeholders(finding)
    titles = {run.id: run.title for run in record.checks}
    for template in (step for entry in entries for step in entry.steps):
        # A step that needs a name which this finding lacks is about some other finding.
        if set(Template(template).get_identifiers()) <= values.keys() and set(_CHECK.findall(template)) <= set(titles):
            steps.append(_filled(template, values, titles))
    return steps or [Step(f"Read the evidence under “{titles[finding.check]}” for the cause.", evidence=finding.check)]


def _split(written: str) -> Step:
    """Return a step as it is written in a file, with any command at its end set apart."""
    parts = _COMMAND.fullmatch(written)
    return Step(parts["text"], parts["command"]) if parts else Step(written)


def _filled(template: str, values: dict[str, str], titles: dict[str, str]) -> Step:
    """Return the step with its placeholders filled. Users' names go in last, so that none is read as markup."""
    step = _split(template)
    text = _CHECK.sub(lambda check: f"“{titles[check[1]].replace('$', '$$')}”", step.text)
    evidence = next(iter(_CHECK.findall(step.text)), "")
    return Step(Template(text).substitute(values), Template(step.command).substitute(values), evidence)


def next_steps(record: Record) -> dict[str, list[Step]]:
    """Return the first few things to do, by heading.

    Open questions come first. Then, for each pillar: mend what failed, or else settle what holds back a pass.
    """
    by_heading: dict[str, list[Step]] = {}
    if record.open_premises:
        by_heading["first"] = list(dict.fromkeys(_answer_first(premise) for premise in record.open_premises))
    unsettled = (
        finding
        for finding in record.findings
        if finding.verdict == "fail" or (finding.holds_back and not finding.awaits)
    )
    gated = sorted(unsettled, key=severity)
    for pillar in SECTIONS:
        findings = [finding for finding in gated if finding.pillar == pillar]
        failed = {
            (finding.check, finding.metric): finding for finding in reversed(findings) if finding.verdict == "fail"
        }
        # Enough rows for the hardest question settle the others too.
        hardest = sorted(findings, key=lambda finding: -(finding.rows_needed or 0) / max(finding.n, 1))[:1]
        step_lists = [explain(record, finding).steps for finding in sorted(failed.values(), key=severity) or hardest]
        # Take each finding's first step, then each one's second, so that no finding crowds out the others.
        steps = list(dict.fromkeys(filter(None, round_robin(step_lists))))
        if steps := [*_steps_for_missing(record, pillar), *steps][:_MAX_STEPS]:
            by_heading[pillar] = steps
    return by_heading


def _answer_first(premise: Premise) -> Step:
    # A backtick in a user's name would turn the rest of a step into a command.
    question = (premise.question or premise.sentence).replace("`", "'")
    return Step(f"Answer this first, and audit again: {question}")


def _steps_for_missing(record: Record, pillar: str) -> list[Step]:
    """Return the steps for whatever bars a pillar's pass by not having been measured."""
    runs = {run.id: run for run in record.checks}
    steps = []
    for missing in record.overall.missing:
        check = missing.partition(" of ")[2].partition(" ")[0] or missing
        if check.partition(".")[0] != pillar:
            continue
        run = runs.get(check)
        command = f"fourfold checks {_for_shell(check, 'CHECK')}"
        if run is None:
            fix = (
                "This audit has no such check: install it if it is a plug-in, or choose a policy for this kind of data."
            )
            command = ""
        elif run.status == "done":
            fix = "Audit again with the columns or options that give it."
        elif run.status == "skipped":
            fix = f"It did not run, because {without_flags(str(run.reason), record)}."
            command = next(iter(re.findall(r"\((--[^()`]+)\)", str(run.reason))), command)
        else:
            fix = "It ended in an error."
            command = ""
        steps.append(Step(f"Measure {without_flags(missing, record)}, which the policy asks for. {fix}", command))
    for run in record.checks:
        if run.status == "error" and run.pillar == pillar:
            text = f"Mend the error in “{run.title}” and audit again; until then there is no pass."
            steps.append(Step(text, evidence=run.id))
    return steps


def _against_band(record: Record, finding: Finding, words: ReportWording) -> str:
    """Return the sentences that set a finding's value against the policy's band."""
    if finding.value is None or finding.band is None:
        return ""
    metric = words.metric(finding)
    band = numbers.band(finding.band, metric.unit)
    stated = f"{metric.title}: {words.measured(finding)}, where the policy asks for {band}."
    if finding.verdict == "fail":
        by_interval = record.policy.judge_by == "interval" or finding.exploratory
        return stated + (" That is too far out to be chance." if by_interval else " The policy goes by the bare value.")
    if finding.verdict != "inconclusive" or finding.awaits:
        return stated
    leans = "pass" if finding.classic == "inside" else "fail"
    minor = "" if finding.holds_back else " It does not hold back a pass."
    return f"{stated} It leans to {leans}, but {finding.n:,} rows cannot tell.{minor}"


def _steps_to_settle(record: Record, finding: Finding) -> list[Step]:
    """Return the step that would settle an inconclusive finding, which is usually to audit more rows."""
    if finding.rows_needed is None:
        return [Step("More rows will not settle it: treat it as on the limit, and move the model clear of that.")]
    factor = finding.rows_needed / max(finding.n, 1)
    rows = record.data.rows
    sampled = _sample_size(record, finding)
    wanted = _round_up(min(sampled, rows) * factor)
    assignment = _for_shell(f"{finding.check}.rows={wanted}", "CHECK.rows=N")
    option = f"--set {assignment}" if sampled < wanted else ""
    if wanted <= rows:
        return [Step(f"Only a sample was tried. To settle it, audit again with a sample of {wanted:,} rows.", option)]
    text = f"To settle it, audit about {wanted:,} rows like these, where there are {rows:,}."
    if finding.check == "privacy.membership":
        text += " Give more of the training rows too, if there are any."
    return [Step(text, option)]


def _sample_size(record: Record, finding: Finding) -> float:
    """Return the most rows that the check would try, however many there were."""
    run = record.check(finding.check)
    max_rows = run.options.get("rows")
    # The group audit counts every row, and samples only for AUCs.
    if not isinstance(max_rows, int) or (run.id == "fairness.groups" and not finding.metric.startswith("auc")):
        return math.inf
    # For a costly network, the effort cuts the option down.
    tried = max((len(outcome.rows) for outcome in run.outcomes if record.input_kind != "table"), default=max_rows)
    return min(max_rows, tried)


def _round_up(rows: float) -> int:
    """Round up to two significant digits."""
    step: int = 10 ** max(len(str(int(rows))) - 2, 0)
    return math.ceil(rows / step) * step


def _matching_entries(record: Record, finding: Finding) -> list[_AdviceEntry]:
    """Return the entries of advice that apply to this finding."""
    band = finding.band or (-math.inf, math.inf)
    perfect = finding.if_perfect
    facts: dict[Fact, object] = {
        "model": record.model,
        "no model": not record.model,
        "trees": record.model and any(word in record.model.kind.lower() for word in _TREES),
        "train": record.train,
        "binary": len(record.outcome.classes) == 2 and record.outcome.label,
        "favorable": not record.outcome.has_classes or favorable_classes(record.outcome),
        "examples": record.check(finding.check).counterexamples,
        "base rates": perfect is not None and not band[0] <= perfect <= band[1],
    }
    matching = [
        entry
        for entry in _entries()
        if finding.check in entry.checks
        and any(fnmatchcase(finding.metric, pattern) for pattern in entry.metrics)
        and record.modality in (entry.modalities or [record.modality])
        and record.input_kind in (entry.inputs or [record.input_kind])
        and all(facts[fact] for fact in entry.given)
    ]
    return next((matching[: place + 1] for place, entry in enumerate(matching) if entry.is_complete), matching)


def _placeholders(finding: Finding) -> dict[str, str]:
    """Return the values for the placeholders in a step's template."""
    column = next(iter(finding.group), None) or finding.params.get("attribute") or finding.params.get("protected")
    named = {"column": column and f"“{column}”", "corruption": finding.params.get("corruption")}
    # A backtick in a user's name would turn the rest of a step into a command.
    placeholders = {name: str(value).replace("`", "'") for name, value in named.items() if value}
    if not finding.exploratory:
        target = _for_shell(f"{finding.metric}:{column}" if column else finding.metric, "METRIC")
        placeholders["mitigate"] = f"fourfold mitigate DATA ... --target {target}"
    return placeholders


def _for_shell(text: str, stand_in: str) -> str:
    """Return the text quoted for a shell, or `stand_in` if it cannot be shown between backticks."""
    return shlex.quote(text) if text.isprintable() and "`" not in text else stand_in
