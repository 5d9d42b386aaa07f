"""The registry of checks: those of the pillars, those of tasks, and those of plug-ins."""

import re
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from pydantic import TypeAdapter

from fourfold.core.check import ANY_MODALITY, Check, Options
from fourfold.core.job import Job, Result
from fourfold.core.modality import input_kinds, modality_titles, resolve, tasks
from fourfold.core.subject import NEEDS
from fourfold.errors import listing, quote
from fourfold.plugins import load_plugins
from fourfold.record.evidence import Evidence
from fourfold.record.finding import Metric
from fourfold.record.sections import SECTIONS


def registry(modality: str = "table", input_kind: str | None = None) -> dict[str, Check[Any]]:
    """Return the checks of one modality by their ids, in the order in which they run."""
    serving = [check for check in variants(modality) if modality in check.modalities]
    return {check.id: check for check in serving if not check.inputs or input_kind in (None, *check.inputs)}


def variants(modality: str | None = None) -> list[Check[Any]]:
    """Return every variant of every check: those of the pillars and the tasks, and then those of plug-ins.

    For a `modality` whose task is inferred, the checks of the other tasks are left out, and so are not imported.
    """
    declaring = [task for task in tasks().values() if task.is_inferred or modality not in input_kinds()]
    packages = [import_module(f"fourfold.checks.{section}") for section in (*SECTIONS, "drift")]
    references = [f"{package.__name__}.{name}:CHECK" for package in packages for name in package.CHECK_MODULES]
    shared: list[Check[Any]] = [resolve(reference) for reference in references]
    checks = list(shared)
    for declared in (resolve(reference) for task in declaring for reference in task.checks):
        checks += declared(shared) if callable(declared) else [declared]
    ids = list(dict.fromkeys(check.id for check in checks))
    checks.sort(key=lambda check: (SECTIONS.index(check.id.partition(".")[0]), ids.index(check.id)))

    load_plugins("fourfold.checks", lambda check: checks.append(_vetted(check, checks)))
    modalities = list(modality_titles())
    spelled_out = [_spelled_out(check, checks, modalities) for check in checks]
    return [check for check in spelled_out if check.modalities]


def _spelled_out(check: Check[Any], checks: Sequence[Check[Any]], modalities: Sequence[str]) -> Check[Any]:
    """Return the check with `ANY_MODALITY` replaced by the modalities that no other variant serves."""
    if tuple(check.modalities) != ANY_MODALITY:
        return check
    served = {modality for other in checks if other.id == check.id for modality in other.modalities}
    return replace(check, modalities=tuple(modality for modality in modalities if modality not in served))


def _overlap(first: Check[Any], second: Check[Any]) -> bool:
    """Return whether some audit would get both of two variants."""
    if first.id != second.id or (first.inputs and second.inputs and set(first.inputs).isdisjoint(second.inputs)):
        return False
    return not set(first.modalities).isdisjoint(second.modalities)


def _vetted(check: object, others: Sequence[Check[Any]]) -> Check[Any]:
    """Return a plug-in's check with its results validated, or raise an error that says what is wrong with it."""
    if not isinstance(check, Check):
        raise TypeError(f"it is a {type(check).__name__}, not a fourfold.Check")
    if not re.fullmatch(rf"({'|'.join(SECTIONS)})\.\w+", check.id):
        raise ValueError(f"its id {quote(check.id)} is not PILLAR.NAME, with one of {listing(SECTIONS)}")
    if strange := [*set(check.needs) - set(NEEDS), *set(check.modalities) - {*modality_titles(), *ANY_MODALITY}]:
        raise ValueError(f"there is no need or modality {listing(strange)}")
    if strange := sorted(set(check.inputs) - set(input_kinds())):
        raise ValueError(f"there is no input kind {listing(strange)}")
    if any(_overlap(check, other) for other in others):
        raise ValueError(f"another check has the id {check.id}")
    if not isinstance(check.options(), Options) or not all(isinstance(m, Metric) for m in check.metrics.values()):
        raise TypeError("its options must be a subclass of fourfold.Options, and each metric a fourfold.Metric")

    def run(job: Job, options: Options) -> Result:
        """Make a faulty result this check's error, so that it cannot stop the report from being drawn."""
        result = check.run(job, options)
        if not isinstance(result, Result) or result.check != check.id:
            raise TypeError("its run must return Result(job.check)")
        if undeclared := {finding.metric for finding in result.findings} - set(check.metrics):
            raise ValueError(f"its metrics do not describe {listing(sorted(undeclared))}")
        TypeAdapter(list[Evidence]).validate_python(result.evidence)
        return result

    return replace(check, run=run)
