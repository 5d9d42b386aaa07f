"""Which findings of two audits ask the same question, and why the others do not."""

import json
from collections.abc import Hashable

from fourfold.errors import InputError, listing, quote
from fourfold.record.audit import Record
from fourfold.record.basis import Estimate
from fourfold.record.finding import Finding, group_name

_HARMLESS = {"rows", "pairs", "comparison_rows", "epsilon", "levels", "intersections", "classes", "reference"}
"""Options that set how many rows are measured, or which findings are, and not what a finding means."""
_BEST_OF_METHODS = ("robustness.attack", "explainability.local")
_BY_THE_DRAW = ("fit", "stability")
"""All rows share one draw of neighbours, whose luck no interval over the rows can show."""
_OF_PROTECTED_INPUTS = ("discrimination_rate", "denied_rate", "consistent_shift_rate")
_INPUT_SETTINGS = ("image_size", "ignore_label", "prompt", "embedder")


def refuse_if_unlike(first: Record, later: Record, names: tuple[str, str]) -> None:
    a, b = first.outcome, later.outcome
    classes = sorted(a.classes), sorted(b.classes)
    nested = set(a.classes) <= set(b.classes) or set(b.classes) <= set(a.classes)
    for what, one, other in (
        ("kind of input", first.modality, later.modality),
        ("task", a.task, b.task),
        ("label", a.label, b.label),
        ("bins of the label", _bins(first, a.label), _bins(later, b.label)),
        ("classes", classes[0], classes[not nested]),
    ):
        if one != other:
            raise InputError(
                f"{quote(names[0])} and {quote(names[1])} cannot be compared: they differ in the {what} "
                f"({_both(one, other)}); audit both models for the same outcome"
            )


def keyed(record: Record) -> dict[Hashable, Finding]:
    """A lone cut-off is part of the model, and so is which explainer suits it best: neither tells findings apart."""
    cuts = {(name, f.params[name]) for f in record.findings for name in ("threshold", "top") if _is_cut(f, name)}

    def key(finding: Finding) -> Hashable:
        params = {
            name: value
            for name, value in finding.params.items()
            if not (len(cuts) == 1 and _is_cut(finding, name))
            and not (name == "method" and finding.metric.startswith("best_"))
        }
        return finding.check, finding.metric, json.dumps([finding.group, params], sort_keys=True)

    return {key(finding): finding for finding in record.findings}


def _is_cut(finding: Finding, name: str) -> bool:
    counted = finding.check in ("performance.overall", "fairness.groups", "fairness.data", "fairness.consistency")
    return counted and name in ("threshold", "top") and name in finding.params


def without_the_input(first: Record, later: Record, finding: Finding) -> Finding | None:
    """Return the finding at exactly 0, where it measures what a protected input does and the later model lacks that.

    A model cannot answer differently for a value that it never sees, so there was nothing for its audit to measure.
    """
    attribute = finding.params.get("attribute")
    if finding.metric not in _OF_PROTECTED_INPUTS or not (finding.basis and first.model and later.model):
        return None
    is_dropped = attribute in first.model.protected_inputs and attribute not in later.model.protected_inputs
    is_protected = any(column.name == attribute for column in later.protected)
    if not (is_dropped and is_protected) or attribute in later.model.features:
        return None
    verdict = "info" if finding.verdict == "info" else "pass"
    return finding.model_copy(update={"basis": Estimate(estimate=0, below=0, above=0), "verdict": verdict})


def obstacle(first: Record, later: Record, finding: Finding, twin: Finding | None) -> str | None:
    """Why a finding of the first audit cannot be set against the later one, where `twin` has the same key."""
    run = next((run for run in later.checks if run.id == finding.check), None)
    if run is None:
        return "the later audit has no such check"
    if run.status != "done":
        return f"the later audit's check {'was skipped' if run.status == 'skipped' else 'crashed'}: {run.reason}"
    if differs := _other_question(first, later, finding):
        return differs
    if finding.metric in _BY_THE_DRAW and first.settings.get("seed") != later.settings.get("seed"):
        return "LIME's fit and stability move with the seed by more than their intervals allow; use the same --seed"
    if twin is None:
        if "tolerance" in finding.params:
            return f"the later audit has no finding at this tolerance; set {finding.check}.tolerance alike in both"
        if finding.check == "fairness.contexts":
            return "the search did not turn up the same subgroups in the later audit"
        return "the later audit has no finding for the same group, budget and method"
    if twin.reference != finding.reference:
        both = _both(*(group_name(side.reference or {}) for side in (finding, twin)))
        return f"the reference groups differ ({both}); name one with --reference"
    return None if twin.basis else f"the later audit could not measure it. {twin.note or ''}".rstrip(". ")


def _other_question(first: Record, later: Record, finding: Finding) -> str | None:
    a, b = first.outcome, later.outcome
    pairs: list[tuple[str, object, object]] = [
        (f"--{name.replace('_', '-')} differs", first.settings.get(name), later.settings.get(name))
        for name in _INPUT_SETTINGS
    ]
    if finding.pillar in ("fairness", "performance"):
        pairs.append(("the sample weights differ", a.weight, b.weight))
    if finding.pillar == "fairness":
        pairs.append(("the favorable class differs", favorable_classes(first), favorable_classes(later)))
        pairs.append(("the positive class differs", a.positive, b.positive))
    own, theirs = ([column.name for column in record.protected] for record in (first, later))
    for column in (name for name in own if name in finding.group or name == finding.params.get("attribute")):
        if column not in theirs:
            return f"{quote(column)} is not a protected column of the later audit"
        pairs.append((f"the bins of {quote(column)} differ", _bins(first, column), _bins(later, column)))
    options = [record.check(finding.check).options for record in (first, later)]
    harmless = _HARMLESS | (set() if finding.check in _BEST_OF_METHODS else {"methods"})
    for name in sorted((options[0].keys() & options[1].keys()) - harmless):
        pairs.append((f"the option {finding.check}.{name} differs", options[0][name], options[1][name]))
    return next((f"{what} ({_both(one, other)})" for what, one, other in pairs if one != other), None)


def favorable_classes(record: Record) -> list[str]:
    outcome = record.outcome
    return sorted(outcome.favorable_classes or ([] if outcome.favorable is None else [outcome.favorable]))


def _bins(record: Record, column: str | None) -> object:
    bins = record.settings.get("bins")
    by_name = {name.casefold(): cuts for name, cuts in bins.items()} if isinstance(bins, dict) else {}
    return by_name.get((column or "").casefold())


def _both(one: object, other: object) -> str:
    return f"{_written(one)} against {_written(other)}"


def _written(value: object) -> str:
    if value in (None, []):
        return "none"
    return listing(value) if isinstance(value, list) else quote(value)
