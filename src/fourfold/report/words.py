"""Findings in words, with the people counted."""

import re
from string import Template

from fourfold.record.audit import Record
from fourfold.record.base import Scalar
from fourfold.record.basis import Basis, Contrast, Share, value_of
from fourfold.record.finding import Finding, Group, Metric, group_name
from fourfold.report import numbers

_SAYS_NOTHING_ALONE = re.compile(r"[^A-Za-z]*|.|yes|no|true|false|other|unknown|none|.*\d.*", re.IGNORECASE)
_CODE = re.compile(r"-?\d+|yes|no|true|false", re.IGNORECASE)


def capital(text: str) -> str:
    return text if text.startswith("ε") else text[:1].upper() + text[1:]


class Words:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._runs = {run.id: run for run in record.checks}

    def metric(self, finding: Finding) -> Metric:
        metric = self._runs[finding.check].metrics[finding.metric]
        unit = next((unit for value, unit in metric.units.items() if value in finding.params.values()), None)
        return metric.model_copy(update={"unit": unit}) if unit else metric

    def class_name(self, value: str | None) -> str:
        outcome = self._record.outcome
        if value is None or value in outcome.class_names:
            return outcome.class_names.get(value or "", "")
        column = outcome.label or outcome.decision
        return f"{column} = {value}" if column and _CODE.fullmatch(value) else value

    def param(self, check: str, name: str, value: Scalar) -> str:
        if name == "class":
            return self.class_name(str(value))
        if isinstance(value, bool):
            return name * value
        if name == "epsilon" and self._record.modality == "image" and isinstance(value, int | float):
            steps = round(value * 255, 6)
            return f"ε = {steps:g}/255" if steps % 0.25 == 0 and 0 < steps <= 64 else f"ε = {value:g}"
        if isinstance(value, str):
            return f"top {value}" if name == "top" else self._runs[check].terms.get(value, value)
        return f"{'ε' if name == 'epsilon' else name} = {value:g}" if isinstance(value, int | float) else ""

    def params(self, check: str, params: dict[str, Scalar]) -> str:
        return ", ".join(filter(None, (self.param(check, name, value) for name, value in params.items())))

    def heading(self, finding: Finding) -> str:
        """Such as "Selection rate ratio, sex = Female"."""
        parts = [self.metric(finding).title, finding.group and group_name(finding.group)]
        return ", ".join(str(part) for part in [*parts, self.params(finding.check, finding.params)] if part)

    def sentence(self, finding: Finding) -> str:
        metric, outcome = self.metric(finding), self._record.outcome
        if finding.value is None:
            return f"{self.heading(finding)} could not be measured."
        plain = f"{self.heading(finding)}: {numbers.value(finding, metric.unit, suffix=True)}."
        basis, of_class = finding.basis, finding.params.get("class")
        own, other = (basis.of, basis.against) if isinstance(basis, Contrast) else (basis, None)
        unit = self._runs[finding.check].metrics.get(finding.metric.rpartition("_")[0], metric).unit
        words = {name: self.param(finding.check, name, value) for name, value in finding.params.items()} | {
            "value": numbers.rate(finding.value)
            if metric.unit == "percent"
            else numbers.value(finding, metric.unit, True),
            "percent": numbers.rate(finding.value),
            "n": f"{finding.n:,}",
            "group": _people(finding.group),
            "reference": _people(finding.reference or {}),
            "positive": f"“{self.class_name(outcome.positive if of_class is None else str(of_class))}”",
            "favorable": f"“{self.class_name(outcome.favorable if of_class is None else str(of_class))}”",
        }
        if isinstance(epsilon := finding.params.get("epsilon"), int | float):
            words["epsilon_percent"] = numbers.edge(epsilon, "percent")
        for prefix, part in (("", own), ("reference_", other)):
            if part is not None and (level := value_of(part)) is not None:
                words[f"{prefix}rate"] = numbers.number(level, unit) if unit == "number" else numbers.rate(level)
                words[f"{prefix}count"] = _count(part)
        try:
            text = Template(metric.sentence).substitute(words) if metric.sentence else plain
        except (KeyError, ValueError):
            return plain
        if finding.group and metric.sentence and "$group" not in metric.sentence:
            text = f"for {group_name(finding.group)}: {text[:1].lower()}{text[1:]}"
        cut = {name: value for name, value in finding.params.items() if name in ("threshold", "top")}
        return capital(text) + (f" At {self.params(finding.check, cut)}." if cut else "")

    def reading(self, finding: Finding, brief: bool = False) -> str:
        """The number, its interval and its band; and for an inconclusive one, what would settle it."""
        metric = self.metric(finding)
        if finding.value is None or finding.band is None:
            return finding.note or ""
        text = (
            f"{metric.title} {numbers.value(finding, metric.unit, suffix=True)} "
            f"(95% interval {numbers.span(finding.low, finding.high, metric.unit)}): "
            f"{finding.classic} its band, {numbers.band(finding.band, metric.unit)}."
        )
        if brief:
            return f"{text} It awaits the answer to an open question." if finding.awaits else text
        return " ".join(filter(None, [text, self.awaited(finding) or self._leaning(finding), finding.note]))

    def awaited(self, finding: Finding) -> str:
        """Return why an open premise keeps the finding from a verdict, or nothing where none does."""
        premises = [premise for premise in self._record.open_premises if premise.id in finding.awaits]
        asked = " ".join(dict.fromkeys(premise.question or premise.sentence for premise in premises))
        return f"Its verdict awaits an answer: {asked}" if asked else ""

    def unscored(self, pillar: str) -> str:
        """Why a pillar has no score."""
        runs = [run for run in self._record.checks if run.pillar == pillar]
        unrun = sorted((run for run in runs if run.reason), key=lambda run: run.status != "error")
        ran = [f"“{run.title}”" for run in runs if run.status == "done"]
        parts = [f"{' and '.join(ran)} ran, with nothing to score."] * bool(ran)
        for run in unrun[:1]:
            ending = "was skipped" if run.status == "skipped" else "ended in an error"
            parts.append(f"“{run.title}” {ending}: {run.reason}." if ran else f"{capital(str(run.reason))}.")
        return " ".join(parts) or "fourfold has no such check for this kind of model."

    def _leaning(self, finding: Finding) -> str:
        if finding.verdict != "inconclusive" or finding.classic is None:
            return ""
        leans = f"It leans to {'pass' if finding.classic == 'inside' else 'fail'}"
        if finding.rows_needed is None:
            return f"{leans}, but is too near the edge for more rows to settle."
        return f"{leans}; about {finding.rows_needed:,} rows, where there are {finding.n:,}, would settle it."


def _people(group: Group) -> str:
    if not group:
        return "everyone"
    names = [
        group_name({column: value}) if value is None or _SAYS_NOTHING_ALONE.fullmatch(value) else value
        for column, value in group.items()
    ]
    return (
        f"the {names[0]} group" if len(names) == 1 and names[0] in group.values() else f"the group “{', '.join(names)}”"
    )


def _count(basis: Basis) -> str:
    if not isinstance(basis, Share):
        return "a mean"
    if basis.size is not None:
        return f"weighted, worth about {basis.size:,.0f} rows"
    return f"{basis.hits:,.0f} of {basis.total:,.0f}"
