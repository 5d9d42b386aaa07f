"""Puts findings into words, with the people counted, and each gap from the side of the group that fares worse."""

from string import Template

from fourfold.record import numbers
from fourfold.record.adjusted import AdjustedWording
from fourfold.record.audit import Measurements
from fourfold.record.base import Scalar
from fourfold.record.basis import Contrast, value_of
from fourfold.record.finding import PART_PARAMS, Finding, Group, Metric, group_name
from fourfold.record.gaps import Disparities, Disparity, GroupValue, is_significant, measure_of
from fourfold.record.names import (
    capital,
    class_name,
    count_phrase,
    favorable_classes,
    group_phrase,
    lower_first,
    quoted_classes,
)
from fourfold.record.policy import Policy

_AGAINST = "$rate of $group ($count), against $reference_rate of $reference ($reference_count)."
_FALLBACK_TEMPLATES = {
    "equal_opportunity_difference": f"Of those whose true outcome is $favorable, that decision went to {_AGAINST}"
}


class Sentences:
    """The wording of one audit's findings."""

    def __init__(self, measurements: Measurements, policy: Policy) -> None:
        self._measurements = measurements
        self._outcome = measurements.outcome
        self._runs = {run.id: run for run in measurements.checks}
        self.gaps = Disparities(measurements, policy)
        self.adjusted = AdjustedWording(measurements)

    def metric(self, finding: Finding) -> Metric:
        """Return the description of the finding's metric, with the unit and the meaning that fit its params."""
        run = self._runs.get(finding.check)
        metric = run.metrics.get(finding.metric) if run else None
        if metric is None:
            return Metric(title=capital(finding.metric.replace("_", " ")), unit="number")
        if "class" in finding.params and not favorable_classes(self._outcome):
            meaning = metric.meaning.replace("the favorable decision", "this decision")
            metric = metric.model_copy(update={"meaning": meaning})
        unit = next((unit for value, unit in metric.units.items() if value in finding.params.values()), None)
        return metric.model_copy(update={"unit": unit}) if unit else metric

    def class_name(self, value: str | None) -> str:
        return class_name(self._outcome, value)

    def favorable(self, of_class: Scalar = None) -> str:
        """Name, in quotes, the class that a finding is about, or else every favorable class."""
        classes = favorable_classes(self._outcome) if of_class is None else [str(of_class)]
        return quoted_classes(self._outcome, classes)

    def param(self, check: str, name: str, value: Scalar) -> str:
        """Return one param in words, such as "ε = 8/255", or nothing for one that is off."""
        if name == "class":
            return self.class_name(str(value))
        if name == "target":
            return f"towards {self.class_name(str(value))}"
        if name in PART_PARAMS:
            return self.adjusted.part_name(name, str(value))
        if value is None:
            return ""
        if isinstance(value, bool):
            return name if value else ""
        if isinstance(value, str):
            terms = self._runs[check].terms if check in self._runs else {}
            return f"top {value}" if name == "top" else terms.get(value, value)
        if name != "epsilon":
            return f"{name} = {value:g}"
        pixel_levels = round(value * 255, 6)
        if self._measurements.input_kind == "image" and pixel_levels % 0.25 == 0 and 0 < pixel_levels <= 64:
            return f"ε = {pixel_levels:g}/255"
        return f"ε = {value:g}"

    def params(self, check: str, params: dict[str, Scalar]) -> str:
        return ", ".join(filter(None, (self.param(check, name, value) for name, value in params.items())))

    def heading(self, finding: Finding) -> str:
        """Return a finding's name, such as "Selection rate ratio, sex = Female"."""
        group = group_name(finding.group) if finding.group else ""
        return ", ".join(filter(None, [self.metric(finding).title, group, self.params(finding.check, finding.params)]))

    def sentence(self, finding: Finding) -> str:
        """Return the finding in words. Of two groups, the one that fares worse is named first."""
        if finding.value is None:
            return f"{self.heading(finding)} could not be measured."
        return self._placed(finding, self._unplaced_sentence(finding))

    def _placed(self, finding: Finding, sentence: str) -> str:
        """Return the sentence, led by the finding's stage and stratum where it has any."""
        where = self.adjusted.where(finding)
        return f"{capital(where)}, {lower_first(sentence)}" if where else sentence

    def _unplaced_sentence(self, finding: Finding) -> str:
        if finding.judged_as:
            return self.adjusted.sentence(finding, self.metric(finding).unit)
        gap = self.gaps.of(finding)
        if gap and (text := self._gap_sentence(gap, group_phrase(gap.worse.group))):
            return capital(text)
        if gap and gap.is_reference_worse:
            worse = capital(group_phrase(gap.worse.group))
            return f"{worse} fares worse than {group_phrase(gap.better.group)}. {self._bare_value(finding)}"
        basis = finding.basis
        of_group, of_reference = (basis.of, basis.against) if isinstance(basis, Contrast) else (basis, None)
        group = GroupValue(finding.group, of_group)
        reference = GroupValue(finding.reference or {}, of_reference)
        text = self._fill_template(finding, group, reference, group_phrase(finding.group))
        return capital(text) if text else self._bare_value(finding)

    @property
    def is_favorable_assumed(self) -> bool:
        """Whether nothing shows which outcome is good, so that who is worse off is an assumption too."""
        return any(premise.id == "favorable" and premise.settled_by for premise in self._measurements.premises)

    def _bare_value(self, finding: Finding) -> str:
        return f"{self.heading(finding)}: {numbers.value(finding, self.metric(finding).unit, suffix=True)}."

    def _gap_sentence(self, gap: Disparity, subject: str) -> str | None:
        """Return the metric's sentence with the worse group first, or None if it is true of only one order."""
        template = self._template(gap.finding)
        if not template or "$reference_rate" not in template or "$value" in template or "$n" in template:
            return None
        return self._fill_template(gap.finding, gap.worse, gap.better, subject)

    def _template(self, finding: Finding) -> str | None:
        template = self.metric(finding).sentence or _FALLBACK_TEMPLATES.get(finding.metric)
        if template and not favorable_classes(self._outcome):
            return template.replace("The favorable decision, $favorable,", "The decision $favorable")
        return template

    def _fill_template(self, finding: Finding, group: GroupValue, reference: GroupValue, subject: str) -> str | None:
        """Return the metric's sentence with its placeholders filled, or None where it has none that can be."""
        template = self._template(finding)
        if not template or finding.value is None:
            return None
        placeholders = self._finding_placeholders(finding, finding.value)
        placeholders |= {"group": subject, "reference": group_phrase(reference.group)}
        placeholders |= self._rate_placeholders(finding, group, reference)
        if "$shift" in template:
            placeholders |= self._shift_placeholder(finding)
        if "$mean" in template:
            placeholders |= self._mean_placeholders(finding, group.group, reference.group)
        try:
            text = Template(template).substitute(placeholders)
        except (KeyError, ValueError):
            return None
        if finding.group and "$group" not in template:
            text = f"for {group_name(finding.group)}: {lower_first(text)}"
        if measure_of(finding) in ("mae", "standardized_prediction") and not finding.part:
            text += self._bias_sentence(group.group)
        if cut_off := {name: value for name, value in finding.params.items() if name in ("threshold", "top")}:
            text += f" At {self.params(finding.check, cut_off)}."
        return text

    def _finding_placeholders(self, finding: Finding, estimate: float) -> dict[str, str]:
        """Return the placeholders for the finding's params, its value, its sample size and the classes."""
        outcome = self._outcome
        unit = self.metric(finding).unit
        of_class = finding.params.get("class")
        placeholders = {name: self.param(finding.check, name, value) for name, value in finding.params.items()}
        placeholders |= {
            "value": numbers.rate(estimate) if unit == "percent" else numbers.value(finding, unit, suffix=True),
            "percent": numbers.rate(estimate),
            "n": f"{finding.n:,}",
            "positive": self.favorable(outcome.positive if of_class is None else of_class),
            "favorable": self.favorable(of_class),
            "of_class": "" if of_class is None else f" of the class {self.favorable(of_class)}",
        }
        has_decisions = self._measurements.model or outcome.decision or outcome.score
        if has_decisions and placeholders.get("output", "").startswith(f"“{outcome.label} = "):
            placeholders["output"] = f"the decision {placeholders['output']}"
        if isinstance(epsilon := finding.params.get("epsilon"), int | float):
            placeholders["epsilon_percent"] = numbers.edge(epsilon, "percent")
        return placeholders

    def _rate_placeholders(self, finding: Finding, group: GroupValue, reference: GroupValue) -> dict[str, str]:
        """Return the placeholders for each group's own rate or mean, and for the people counted in it."""
        run = self._runs.get(finding.check)
        measure = run.metrics.get(measure_of(finding)) if run else None
        unit = (measure or self.metric(finding)).unit
        placeholders = {}
        for prefix, side in (("", group), ("reference_", reference)):
            if side.basis is not None and (value := value_of(side.basis)) is not None:
                placeholders[f"{prefix}rate"] = numbers.number(value, unit) if unit == "number" else numbers.rate(value)
                placeholders[f"{prefix}count"] = count_phrase(side.basis, self._outcome)
        return placeholders

    def _mean_placeholders(self, comparison: Finding, group: Group, reference: Group) -> dict[str, str]:
        """Return the placeholders for two groups' mean predictions in their own units, and for what is predicted."""
        column = self._outcome.decision or self._outcome.score
        placeholders = {"amount": f"of “{column}”" if column else "prediction"}
        for finding in self._measurements.findings:
            if finding.metric != "mean_prediction" or finding.value is None or finding.part != comparison.part:
                continue
            if finding.group == group:
                placeholders["mean"] = numbers.number(finding.value, "number")
            if finding.group == reference:
                placeholders["reference_mean"] = numbers.number(finding.value, "number")
        return placeholders

    def _shift_placeholder(self, finding: Finding) -> dict[str, str]:
        """Return the placeholder for the size of the mean shift over the same pairs of rows."""
        pairs = (finding.check, finding.group, finding.reference, finding.params)
        for other in self._measurements.findings:
            if other.metric == "paired_shift" and (other.check, other.group, other.reference, other.params) == pairs:
                shift = abs(other.value or 0.0)
                is_chance = self._outcome.has_classes
                return {"shift": f"{100 * shift:.2g} points" if is_chance else numbers.number(shift, "number")}
        return {}

    def _bias_sentence(self, group: Group) -> str:
        """Return a sentence on a group's predictions being too high or too low, where they clearly are."""
        in_doubt = [scope for premise in self._measurements.premises for scope in premise.explains_failure_of]
        for finding in self._measurements.findings:
            if finding.metric == "bias" and finding.group == group and finding.value and is_significant(finding):
                if any(scope.covers(finding) for scope in in_doubt):
                    return ""
                size = numbers.number(abs(finding.value), "number")
                side = "high" if finding.value > 0 else "low"
                return f" Predictions for {group_phrase(group)} are {size} too {side} on average."
        return ""
