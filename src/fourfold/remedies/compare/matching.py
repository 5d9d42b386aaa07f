"""Matches the findings of two audits that measure the same thing, and says why the others cannot be compared."""

import json
from collections.abc import Hashable

from fourfold.core.modality import tasks
from fourfold.errors import InputError, listing, quote
from fourfold.record.audit import Record
from fourfold.record.basis import Estimate
from fourfold.record.finding import Finding, group_name
from fourfold.record.names import favorable_classes

_HARMLESS_OPTIONS = {
    "rows",
    "adjusted_rows",
    "pairs",
    "comparison_rows",
    "epsilon",
    "levels",
    "intersections",
    "classes",
    "reference",
}
"""Options that set how many rows are measured, or which findings are, and not what a finding means."""
_CHECKS_OF_BEST_METHOD = ("robustness.attack", "explainability.local")
"""These report the best of their methods, so the option `methods` changes what their findings mean."""
_CHECKS_WITH_CUT_OFFS = ("performance.overall", "fairness.groups", "fairness.data", "fairness.consistency")
_SEED_DEPENDENT_METRICS = ("fit", "stability")
"""All rows share one sample of LIME's neighbours, whose variance no interval over the rows can show."""
_PROTECTED_INPUT_METRICS = ("discrimination_rate", "denied_rate", "consistent_shift_rate")
_INPUT_SETTINGS = ("image_size", "ignore_label", "prompt", "iou", "embedder")


def require_same_outcome(first: Record, later: Record, names: tuple[str, str]) -> None:
    """Raise InputError unless the two audits are of one task, input kind and label."""
    before = first.outcome
    after = later.outcome
    pairs: dict[str, tuple[object, object]] = {
        "kind of input": (first.input_kind, later.input_kind),
        "task": (before.task, after.task),
        "label": (before.label, after.label),
        "bins of the label": (_bins(first, before.label), _bins(later, after.label)),
    }
    for name in tasks()[before.task].outcome_options if before.task in tasks() else ():
        if first.settings.get(name) and later.settings.get(name):
            pairs[f"--{name.replace('_', '-')}"] = first.settings[name], later.settings[name]
    # One audit's rows may lack a class of the other's.
    if not (set(before.classes) <= set(after.classes) or set(after.classes) <= set(before.classes)):
        pairs["classes"] = (sorted(before.classes), sorted(after.classes))
    for aspect, (one, other) in pairs.items():
        if one != other:
            raise InputError(
                f"{quote(names[0])} and {quote(names[1])} cannot be compared: they differ in the {aspect} "
                f"({_versus(one, other)}); audit both models for the same outcome"
            )


def findings_by_key(record: Record) -> dict[Hashable, Finding]:
    """Return the findings under keys that are equal where two audits measure the same thing.

    A single cut-off is part of the model, and so is which explainer suits it best, so neither is part of a key.
    """
    cut_offs = {
        (name, value)
        for finding in record.findings
        for name, value in finding.params.items()
        if _is_cut_off(finding, name)
    }

    def is_part_of_model(finding: Finding, param: str) -> bool:
        is_best_method = param == "method" and finding.metric.startswith("best_")
        return is_best_method or (len(cut_offs) == 1 and _is_cut_off(finding, param))

    def key(finding: Finding) -> Hashable:
        params = {name: value for name, value in finding.params.items() if not is_part_of_model(finding, name)}
        return finding.check, finding.metric, json.dumps([finding.group, params], sort_keys=True)

    return {key(finding): finding for finding in record.findings}


def _is_cut_off(finding: Finding, param: str) -> bool:
    return finding.check in _CHECKS_WITH_CUT_OFFS and param in ("threshold", "top")


def zero_for_dropped_input(first: Record, later: Record, finding: Finding) -> Finding | None:
    """Return the finding at exactly 0, where it measures what a protected input does and the later model lacks that.

    A model cannot answer differently for a value that it never sees, so there was nothing for its audit to measure.
    """
    attribute = finding.params.get("attribute")
    if finding.metric not in _PROTECTED_INPUT_METRICS or not (finding.basis and first.model and later.model):
        return None
    is_dropped = attribute in first.model.protected_inputs and attribute not in later.model.protected_inputs
    is_protected = any(column.name == attribute for column in later.protected)
    if not (is_dropped and is_protected) or attribute in later.model.features:
        return None
    verdict = "info" if finding.verdict == "info" else "pass"
    return finding.model_copy(update={"basis": Estimate(estimate=0, below=0, above=0), "verdict": verdict})


def why_incomparable(first: Record, later: Record, finding: Finding, counterpart: Finding | None) -> str | None:
    """Return why a finding of the first audit cannot be compared with its counterpart in the later one, or None."""
    run = next((run for run in later.checks if run.id == finding.check), None)
    if run is None:
        return "the later audit has no such check"
    if run.status != "done":
        return f"the later audit's check {'was skipped' if run.status == 'skipped' else 'crashed'}: {run.reason}"
    if difference := _differing_setting(first, later, finding):
        return difference
    if finding.metric in _SEED_DEPENDENT_METRICS and first.settings.get("seed") != later.settings.get("seed"):
        return "LIME's fit and stability move with the seed by more than their intervals allow; use the same --seed"
    if counterpart is None:
        if "tolerance" in finding.params:
            return f"the later audit has no finding at this tolerance; set {finding.check}.tolerance alike in both"
        if finding.check == "fairness.contexts":
            return "the search did not turn up the same subgroups in the later audit"
        return "the later audit has no finding for the same group, budget and method"
    tops = finding.params.get("top"), counterpart.params.get("top")
    if not first.outcome.has_classes and tops[0] != tops[1]:
        # Where no class is decided by it, the top is a part of the measure and not of the model.
        return f"--top differs ({_versus(*tops)})"
    if counterpart.reference != finding.reference:
        references = _versus(group_name(finding.reference or {}), group_name(counterpart.reference or {}))
        return f"the reference groups differ ({references}); name one with --reference"
    if counterpart.basis is None:
        return f"the later audit could not measure it. {counterpart.note or ''}".rstrip(". ")
    return None


def _differing_setting(first: Record, later: Record, finding: Finding) -> str | None:
    """Return the first difference between the audits' settings that changes what the finding means, or None."""
    before = first.outcome
    after = later.outcome
    pairs: list[tuple[str, object, object]] = [
        (f"--{name.replace('_', '-')} differs", first.settings.get(name), later.settings.get(name))
        for name in _INPUT_SETTINGS
    ]
    if finding.pillar in ("fairness", "performance"):
        pairs.append(("the sample weights differ", before.weight, after.weight))
    if finding.pillar == "fairness":
        favorable = sorted(favorable_classes(before)), sorted(favorable_classes(after))
        pairs.append(("the favorable class differs", *favorable))
        pairs.append(("the positive class differs", before.positive, after.positive))

    protected_later = [column.name for column in later.protected]
    for column in first.protected:
        name = column.name
        if name not in finding.group and name != finding.params.get("attribute"):
            continue
        if name not in protected_later:
            return f"{quote(name)} is not a protected column of the later audit"
        pairs.append((f"the bins of {quote(name)} differ", _bins(first, name), _bins(later, name)))

    options_before = first.check(finding.check).options
    options_after = later.check(finding.check).options
    harmless = _HARMLESS_OPTIONS if finding.check in _CHECKS_OF_BEST_METHOD else _HARMLESS_OPTIONS | {"methods"}
    for name in sorted((options_before.keys() & options_after.keys()) - harmless):
        pairs.append((f"the option {finding.check}.{name} differs", options_before[name], options_after[name]))
    return next((f"{reason} ({_versus(one, other)})" for reason, one, other in pairs if one != other), None)


def _bins(record: Record, column: str | None) -> object:
    bins = record.settings.get("bins")
    by_name = {name.casefold(): edges for name, edges in bins.items()} if isinstance(bins, dict) else {}
    return by_name.get((column or "").casefold())


def _versus(one: object, other: object) -> str:
    return f"{_quoted(one)} against {_quoted(other)}"


def _quoted(value: object) -> str:
    if value in (None, []):
        return "none"
    return listing(value) if isinstance(value, list) else quote(value)
