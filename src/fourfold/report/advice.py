"""What a finding means, and what to do about it. The texts are in advice.toml; backticks mark what to type."""

import math
import shlex
import tomllib
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import chain, zip_longest
from string import Template
from typing import Any, Literal, NamedTuple

from fourfold.record.audit import Record
from fourfold.record.base import Stored
from fourfold.record.finding import Finding
from fourfold.record.names import favorable_classes
from fourfold.record.policy import PILLARS
from fourfold.record.premise import Premise
from fourfold.report import numbers
from fourfold.report.highlights import gravity
from fourfold.report.words import Words

_MAX_STEPS = 4
_TREES = ("tree", "forest", "boost", "lightgbm", "lgbm", "xgb")
Fact = Literal["model", "no model", "trees", "train", "binary", "favorable", "examples", "base rates"]


class Advice(NamedTuple):
    explanation: str
    steps: list[str]


class _Text(Stored):
    checks: list[str]
    metrics: list[str] = ["*"]
    modalities: list[str] = []
    inputs: list[str] = []
    given: list[Fact] = []
    means: str | None = None
    steps: list[str] = []


@cache
def _texts() -> list[_Text]:
    """Return the advice in each task's folder, which is for that task alone, and then the advice for all."""
    written = []
    for folder in sorted((files("fourfold") / "tasks").iterdir(), key=lambda folder: folder.name):
        if (folder / "advice.toml").is_file():
            written += [text | {"modalities": [folder.name]} for text in _read(folder / "advice.toml")]
    written += _read(files(__package__) / "advice.toml")
    return [_Text.model_validate(text) for text in written]


def _read(file: Traversable) -> list[dict[str, Any]]:
    return list(tomllib.loads(file.read_text("utf-8"))["advice"])


def explain(record: Record, finding: Finding) -> Advice:
    """Any finding gets its numbers in words; one that failed or is inconclusive also gets steps."""
    words = Words(record)
    if finding.awaits:
        parts = [words.sentence(finding), _against_band(record, finding, words), words.awaited(finding)]
        awaited = [premise for premise in record.open_premises if premise.id in finding.awaits]
        return Advice(" ".join(filter(None, parts)), [_answer_first(premise) for premise in awaited])
    if finding.verdict == "inconclusive" and finding.value is None:
        step = f"Remove the cause that is given, and audit again with `--only {_typed(finding.check, 'CHECK')}`."
        return Advice(f"{words.sentence(finding)} {finding.note or ''} That is not a pass.", [step])
    parts, steps = [words.sentence(finding), _against_band(record, finding, words)], []
    if finding.verdict == "inconclusive":
        steps += _settling(record, finding)
    if finding.verdict != "info" and finding.classic == "outside":
        texts = _chosen(record, finding)
        parts.append(next((text.means for text in texts if text.means and finding.verdict == "fail"), ""))
        rule = None if finding.rule is None else record.policy.rules[finding.rule]
        own, blanks = [rule.advice] if rule and rule.advice else [], _blanks(finding)
        # A step that needs a name which this finding lacks is about some other finding.
        templates = (Template(step) for text in texts for step in text.steps)
        known = [step.substitute(blanks) for step in templates if set(step.get_identifiers()) <= blanks.keys()]
        steps += [*own, *known] or [f"Read the evidence under {finding.check} in the report for the cause."]
        if record.model:
            steps.append("After a change, audit again and see what else moved: `fourfold compare OLD NEW`.")
    return Advice(" ".join(filter(None, [*parts, finding.note])), list(dict.fromkeys(steps)))


def next_steps(record: Record) -> dict[str, list[str]]:
    """Return the first few things to do, by heading.

    Open questions come first. Then, for each pillar: mend what failed, or else settle what holds back a pass.
    """
    found: dict[str, list[str]] = {}
    if record.open_premises:
        found["first"] = list(dict.fromkeys(_answer_first(premise) for premise in record.open_premises))
    unsettled = (f for f in record.findings if f.verdict == "fail" or (f.holds_back and not f.awaits))
    gated = sorted(unsettled, key=gravity)
    for pillar in ("performance", *PILLARS):
        own = [finding for finding in gated if finding.pillar == pillar]
        failed = {(f.check, f.metric): f for f in reversed(own) if f.verdict == "fail"}
        # Enough rows for the hardest question settle the others too.
        hardest = sorted(own, key=lambda f: -(f.rows_needed or 0) / max(f.n, 1))[:1]
        each = [explain(record, finding).steps for finding in sorted(failed.values(), key=gravity) or hardest]
        steps = list(dict.fromkeys(step for step in chain(*zip_longest(*each)) if step))
        if steps := [*_lacking(record, pillar), *steps][:_MAX_STEPS]:
            found[pillar] = steps
    return found


def _answer_first(premise: Premise) -> str:
    # A backtick in a user's name would turn the rest of a step into a command.
    asked = (premise.question or premise.sentence).replace("`", "'")
    return f"Answer this first, and audit again: {asked}"


def _lacking(record: Record, pillar: str) -> list[str]:
    """For what bars a pass by not having been measured."""
    runs, steps = {run.id: run for run in record.checks}, []
    for what in record.overall.missing:
        check = what.partition(" of ")[2].partition(" ")[0] or what
        if check.partition(".")[0] != pillar:
            continue
        run = runs.get(check)
        if run is None:
            fix = (
                "This audit has no such check: install it if it is a plug-in, or choose a policy for this kind of data."
            )
        elif run.status == "done":
            fix = f"Audit again with the columns or options that give it (`fourfold checks {_typed(check, 'CHECK')}`)."
        else:
            fix = f"It did not run, because {run.reason}." if run.status == "skipped" else "It ended in an error."
        steps.append(f"Measure {what}, which the policy asks for. {fix}")
    crashed = (run.id for run in record.checks if run.status == "error" and run.pillar == pillar)
    return steps + [f"Mend the error in {check} and audit again; until then there is no pass." for check in crashed]


def _against_band(record: Record, finding: Finding, words: Words) -> str:
    if finding.value is None or finding.band is None:
        return ""
    metric = words.metric(finding)
    stated = (
        f"{metric.title}: {words.measured(finding)}, where the policy allows {numbers.band(finding.band, metric.unit)}."
    )
    if finding.verdict == "fail":
        by_interval = record.policy.judge_by == "interval" or finding.exploratory
        return stated + (" That is too far out to be chance." if by_interval else " The policy goes by the bare value.")
    if finding.verdict != "inconclusive" or finding.awaits:
        return stated
    leans = "pass" if finding.classic == "inside" else "fail"
    minor = "" if finding.holds_back else " It does not hold back a pass."
    return f"{stated} It leans to {leans}, but {finding.n:,} rows cannot tell.{minor}"


def _settling(record: Record, finding: Finding) -> list[str]:
    if finding.rows_needed is None:
        return ["More rows will not settle it: treat it as on the limit, and move the model clear of that."]
    times, rows = finding.rows_needed / max(finding.n, 1), record.data.rows
    sampled = _sample_size(record, finding)
    wanted = _round_up(min(sampled, rows) * times)
    option = f"`--set {_typed(f'{finding.check}.rows={wanted}', 'CHECK.rows=N')}`"
    if wanted <= rows:
        return [f"Only a sample was tried. To settle it, audit again with {option}."]
    step = f"To settle it, audit about {wanted:,} rows like these, where there are {rows:,}"
    step += f", with {option}." if sampled < wanted else "."
    return [step + " Give more of the training rows too, if there are any." * (finding.check == "privacy.membership")]


def _sample_size(record: Record, finding: Finding) -> float:
    """The most rows that the check would try, however many there were."""
    run = record.check(finding.check)
    most = run.options.get("rows")
    # The group audit counts every row, and samples only for AUCs.
    if not isinstance(most, int) or (run.id == "fairness.groups" and not finding.metric.startswith("auc")):
        return math.inf
    # For a costly network, the effort cuts the option down.
    tried = max((len(each.rows) for each in run.outcomes if record.input_kind != "table"), default=most)
    return min(most, tried)


def _round_up(rows: float) -> int:
    step: int = 10 ** max(len(str(int(rows))) - 2, 0)
    return math.ceil(rows / step) * step


def _chosen(record: Record, finding: Finding) -> list[_Text]:
    band, perfect = finding.band or (-math.inf, math.inf), finding.if_perfect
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
    return [
        text
        for text in _texts()
        if finding.check in text.checks
        and any(fnmatchcase(finding.metric, pattern) for pattern in text.metrics)
        and record.modality in (text.modalities or [record.modality])
        and record.input_kind in (text.inputs or [record.input_kind])
        and all(facts[fact] for fact in text.given)
    ]


def _blanks(finding: Finding) -> dict[str, str]:
    column = next(iter(finding.group), None) or finding.params.get("attribute") or finding.params.get("protected")
    named = {"column": column and f"“{column}”", "corruption": finding.params.get("corruption")}
    # A backtick in a user's name would turn the rest of a step into a command.
    blanks = {name: str(value).replace("`", "'") for name, value in named.items() if value}
    if not finding.exploratory:
        target = _typed(finding.metric + f":{column}" * bool(column), "METRIC")
        blanks["mitigate"] = f"fourfold mitigate DATA ... --target {target}"
    return blanks


def _typed(text: str, stand_in: str) -> str:
    """Fit for a shell, and for a pair of backticks."""
    return shlex.quote(text) if text.isprintable() and "`" not in text else stand_in
