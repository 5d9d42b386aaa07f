"""Findings in words, with the people counted, and gaps from the side of the group that fares worse."""

from string import Template

from fourfold.record import numbers
from fourfold.record.audit import Measurements
from fourfold.record.base import Scalar
from fourfold.record.basis import Contrast, Share, value_of
from fourfold.record.finding import Finding, Group, Metric, group_name
from fourfold.record.gaps import GROUPS_CHECK, Gap, Gaps, Side, measure_of
from fourfold.record.names import capital, class_name, counted, favorable_classes, people, quoted_classes
from fourfold.record.policy import Policy

_MAX_COLUMNS = 2
_AGAINST = "$rate of $group ($count), against $reference_rate of $reference ($reference_count)."
_IF_NO_SENTENCE = {
    "equal_opportunity_difference": f"Of those whose true outcome is $favorable, that decision went to {_AGAINST}"
}


class Sentences:
    def __init__(self, measured: Measurements, policy: Policy) -> None:
        self._measured = measured
        self._runs = {run.id: run for run in measured.checks}
        self.gaps = Gaps(measured.findings, measured.outcome, policy)

    def metric(self, finding: Finding) -> Metric:
        run = self._runs.get(finding.check)
        metric = run.metrics.get(finding.metric) if run else None
        if metric is None:
            return Metric(title=capital(finding.metric.replace("_", " ")), unit="number")
        if "class" in finding.params and not favorable_classes(self._measured.outcome):
            meaning = metric.meaning.replace("the favorable decision", "this decision")
            metric = metric.model_copy(update={"meaning": meaning})
        unit = next((unit for value, unit in metric.units.items() if value in finding.params.values()), None)
        return metric.model_copy(update={"unit": unit}) if unit else metric

    def class_name(self, value: str | None) -> str:
        return class_name(self._measured.outcome, value)

    def favorable(self, of_class: Scalar = None) -> str:
        """Name, in quotes, the class that a finding is about, or else every favorable class."""
        outcome = self._measured.outcome
        return quoted_classes(outcome, favorable_classes(outcome) if of_class is None else [str(of_class)])

    def param(self, check: str, name: str, value: Scalar) -> str:
        if name == "class":
            return self.class_name(str(value))
        if isinstance(value, bool):
            return name if value else ""
        if name == "epsilon" and self._measured.modality == "image" and isinstance(value, int | float):
            steps = round(value * 255, 6)
            return f"ε = {steps:g}/255" if steps % 0.25 == 0 and 0 < steps <= 64 else f"ε = {value:g}"
        if isinstance(value, str):
            terms = self._runs[check].terms if check in self._runs else {}
            return f"top {value}" if name == "top" else terms.get(value, value)
        return f"{'ε' if name == 'epsilon' else name} = {value:g}" if isinstance(value, int | float) else ""

    def params(self, check: str, params: dict[str, Scalar]) -> str:
        return ", ".join(filter(None, (self.param(check, name, value) for name, value in params.items())))

    def heading(self, finding: Finding) -> str:
        """Return a finding's name, such as "Selection rate ratio, sex = Female"."""
        parts = [self.metric(finding).title, finding.group and group_name(finding.group)]
        return ", ".join(str(part) for part in [*parts, self.params(finding.check, finding.params)] if part)

    def sentence(self, finding: Finding) -> str:
        """Return the finding in words. Of two groups, the one that fares worse is named first."""
        if finding.value is None:
            return f"{self.heading(finding)} could not be measured."
        metric = self.metric(finding)
        value = numbers.value(finding, metric.unit, suffix=True)
        gap = self.gaps.of(finding)
        if gap and (text := self._gap_sentence(gap, people(gap.worse.group))):
            return capital(text)
        if gap and gap.is_turned:
            return (
                f"{capital(people(gap.worse.group))} fares worse than {people(gap.better.group)}. "
                f"{self.heading(finding)}: {value}."
            )
        basis = finding.basis
        own, other = (basis.of, basis.against) if isinstance(basis, Contrast) else (basis, None)
        sides = Side(finding.group, own), Side(finding.reference or {}, other)
        text = self._fill(finding, *sides, people(finding.group))
        return capital(text) if text else f"{self.heading(finding)}: {value}."

    def worse_off(self) -> list[str]:
        """Return a sentence for each of the first protected columns in which a gap fails, large groups first.

        Each names the largest group that fares worse, against the largest group that fares better. Where no gap
        fails, the sentence is about any other failure of fairness, or else a gap that is out of its band, is
        more than chance and holds back a pass, or would if its group were larger.
        """
        fairness = [finding for finding in self._measured.findings if finding.pillar == "fairness"]
        compared = [finding for finding in fairness if finding.reference and not finding.awaits]
        failed = [finding for finding in compared if finding.verdict == "fail"]
        failed = [finding for finding in failed if finding.check == GROUPS_CHECK and not finding.exploratory] or failed
        failed = failed or [finding for finding in fairness if finding.verdict == "fail"]
        clear = [finding for finding in compared if finding.classic == "outside" and _differs(finding)]
        leaning = [finding for finding in clear if finding.holds_back]
        if all(finding.verdict == "info" for finding in fairness):
            return self._ungated(clear)
        candidates = failed + list(filter(self.gaps.is_gravest_error, leaning)) if failed else leaning
        candidates = [finding for finding in candidates if not finding.exploratory] or candidates
        candidates = candidates or list(filter(_is_clear_though_small, clear))
        # The first gate of the policy speaks for a group that trails by several measures.
        candidates.sort(key=lambda finding: (*self.gaps.rank(finding)[:2], finding.rule, self.gaps.rank(finding)))
        candidates.sort(key=lambda finding: (finding.verdict != "fail", not self.gaps.is_gravest_error(finding)))
        by_column: dict[tuple[str, ...], Finding] = {}
        for finding in candidates:
            by_column.setdefault(tuple(finding.group), finding)
        most = _MAX_COLUMNS if failed and not candidates[0].exploratory else 1
        sentences = [self._lead(finding) + self._worse_still(finding) for finding in by_column.values()]
        if sentences and self.is_reading_assumed:
            sentences[0] = f"On that reading, {_lower(sentences[0])}"
        return sentences[:most]

    @property
    def is_reading_assumed(self) -> bool:
        """Whether nothing shows which outcome is good, so that who is worse off is an assumption too."""
        return any(premise.id == "favorable" and premise.settled_by for premise in self._measured.premises)

    def _ungated(self, clear: list[Finding]) -> list[str]:
        """Return the first gap in selection, for an audit whose policy found nothing of fairness to judge."""
        gaps = [finding for finding in clear if finding.metric == "selection_rate_ratio" and not finding.exploratory]
        if not gaps:
            return []
        return [
            f"This policy does not judge selection rates, but {_lower(self.sentence(min(gaps, key=self.gaps.rank)))}"
        ]

    def _worse_still(self, finding: Finding) -> str:
        """Return a sentence about a smaller group that trails farther by the same measure, where there is one."""
        lead = self.gaps.of(finding)
        worst = None if lead is None else self.gaps.worse_still(lead)
        if worst is None or not isinstance(worst.basis, Share):
            return ""
        rate = numbers.rate(value_of(worst.basis) or 0.0)
        return f" For {people(worst.group)} it is {rate} ({counted(worst.basis, self._measured.outcome)})."

    def _lead(self, finding: Finding) -> str:
        gap = self.gaps.of(finding)
        if gap is None:
            return self.sentence(finding)
        gap = self.gaps.against_largest(gap)
        verb = "is" if finding.verdict == "fail" else "may be"
        claim = f"{capital(people(gap.worse.group))} {verb} worse off"
        text = self._gap_sentence(gap, "them")
        if text is None:
            return f"{claim} than {people(gap.better.group)}, by the {_lower(self.metric(finding).title)}."
        return f"{claim}: {_lower(text)}"

    def _gap_sentence(self, gap: Gap, subject: str) -> str | None:
        """Return None where the metric's sentence holds a number that is true of only one order of the groups."""
        template = self._template(gap.finding)
        if not template or "$reference_rate" not in template or "$value" in template or "$n" in template:
            return None
        return self._fill(gap.finding, gap.worse, gap.better, subject)

    def _template(self, finding: Finding) -> str | None:
        template = self.metric(finding).sentence or _IF_NO_SENTENCE.get(finding.metric)
        if template and not favorable_classes(self._measured.outcome):
            return template.replace("The favorable decision, $favorable,", "The decision $favorable")
        return template

    def _fill(self, finding: Finding, own: Side, other: Side, subject: str) -> str | None:
        """Return the metric's sentence with its placeholders filled, or None where it has none that can be."""
        template = self._template(finding)
        if not template or finding.value is None:
            return None
        metric = self.metric(finding)
        of_class = finding.params.get("class")
        words = {name: self.param(finding.check, name, value) for name, value in finding.params.items()} | {
            "value": numbers.value(finding, metric.unit, suffix=True),
            "percent": numbers.rate(finding.value),
            "n": f"{finding.n:,}",
            "group": subject,
            "reference": people(other.group),
            "positive": self.favorable(self._measured.outcome.positive if of_class is None else of_class),
            "favorable": self.favorable(of_class),
        }
        outcome = self._measured.outcome
        has_decisions = self._measured.model or outcome.decision or outcome.score
        if has_decisions and words.get("output", "").startswith(f"“{outcome.label} = "):
            words["output"] = f"the decision {words['output']}"
        if metric.unit == "percent":
            words["value"] = numbers.rate(finding.value)
        if isinstance(epsilon := finding.params.get("epsilon"), int | float):
            words["epsilon_percent"] = numbers.edge(epsilon, "percent")
        run = self._runs.get(finding.check)
        unit = (run.metrics.get(measure_of(finding), metric) if run else metric).unit
        for prefix, side in (("", own), ("reference_", other)):
            if side.basis is not None and (level := value_of(side.basis)) is not None:
                words[f"{prefix}rate"] = numbers.number(level, unit) if unit == "number" else numbers.rate(level)
                words[f"{prefix}count"] = counted(side.basis, self._measured.outcome)
        if "$mean" in template:
            words |= self._means(own.group, other.group)
        try:
            text = Template(template).substitute(words)
        except (KeyError, ValueError):
            return None
        if finding.group and "$group" not in template:
            text = f"for {group_name(finding.group)}: {_lower(text)}"
        if measure_of(finding) in ("mae", "standardized_prediction"):
            text += self._bias(own.group)
        cut = {name: value for name, value in finding.params.items() if name in ("threshold", "top")}
        return text + (f" At {self.params(finding.check, cut)}." if cut else "")

    def _bias(self, group: Group) -> str:
        """Return a sentence on a group's predictions being too high or too low, where they clearly are."""
        for finding in self._measured.findings:
            if finding.metric == "bias" and finding.group == group and finding.value and _differs(finding):
                size = numbers.number(abs(finding.value), "number")
                side = "high" if finding.value > 0 else "low"
                return f" Predictions for {people(group)} are {size} too {side} on average."
        return ""

    def _means(self, group: Group, reference: Group) -> dict[str, str]:
        """Return the placeholders for two groups' mean amounts in their own units, and for what the amount is."""
        outcome = self._measured.outcome
        column = outcome.decision or outcome.score
        words = {"amount": f"of “{column}”" if column else "prediction"}
        for finding in self._measured.findings:
            if finding.metric == "mean_prediction" and finding.value is not None:
                for name, own in (("mean", group), ("reference_mean", reference)):
                    if finding.group == own:
                        words[name] = numbers.number(finding.value, "number")
        return words


def _differs(finding: Finding) -> bool:
    """Return whether a comparison's interval shows that the two groups differ at all."""
    is_ratio = (
        finding.basis.kind == "ratio" if isinstance(finding.basis, Contrast) else finding.metric.endswith("_ratio")
    )
    neutral = 1 if is_ratio else 0
    return (finding.low or 0) > neutral or (finding.high is not None and finding.high < neutral)


def _is_clear_though_small(finding: Finding) -> bool:
    """Return whether a gap that is too small to judge is beyond chance, allowing for all that were looked at."""
    if finding.verdict != "inconclusive" or finding.exploratory or finding.joint is None:
        return False
    return _differs(finding.model_copy(update={"low": finding.joint[0], "high": finding.joint[1]}))


def _lower(text: str) -> str:
    """Put the first letter in lower case, unless it begins an abbreviation such as AUC or F1."""
    return text if text[1:2].isupper() or text[1:2].isdigit() else text[:1].lower() + text[1:]
