"""The list of checks: fourfold's own, and those of plug-ins."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import TypeAdapter

from fourfold.core.check import ANY_MODALITY, Check, Options
from fourfold.core.job import Job, Result
from fourfold.core.subject import NEEDS
from fourfold.errors import InputError, brief, listing, quote
from fourfold.record.evidence import Evidence
from fourfold.record.finding import Metric
from fourfold.record.policy import MODALITIES, PILLARS, ModalityName

SECTIONS = ("performance", *PILLARS)
_OF_TASKS = [
    "fourfold.tasks.segmentation.performance",
    "fourfold.tasks.qa.checks.performance",
    "fourfold.tasks.qa.checks.groups",
    "fourfold.tasks.qa.checks.identity_swaps",
    "fourfold.tasks.qa.checks.memorization",
    "fourfold.tasks.qa.checks.prompt_sensitivity",
    "fourfold.tasks.qa.checks.word_importance",
]


def _own_checks() -> list[Check[Any]]:
    packages = [import_module(f"fourfold.checks.{section}") for section in SECTIONS]
    modules = [f"{package.__name__}.{name}" for package in packages for name in package.CHECK_MODULES]
    checks: list[Check[Any]] = [import_module(module).CHECK for module in [*modules, *_OF_TASKS]]
    ids = list(dict.fromkeys(check.id for check in checks))
    checks.sort(key=lambda check: (SECTIONS.index(check.id.partition(".")[0]), ids.index(check.id)))
    return [_spelled_out(check, checks) for check in checks]


def _spelled_out(check: Check[Any], checks: Sequence[Check[Any]]) -> Check[Any]:
    """Return the check with `ANY_MODALITY` replaced by the modalities that no other variant serves."""
    if check.modalities != ANY_MODALITY:
        return check
    served = {modality for other in checks if other.id == check.id for modality in other.modalities}
    return replace(check, modalities=tuple(modality for modality in MODALITIES if modality not in served))


def variants() -> list[Check[Any]]:
    """fourfold's own checks, then those of installed plug-ins."""
    checks = _own_checks()
    for entry in _entry_points(tuple(sys.path)):
        try:
            checks.append(_vetted(entry.load(), checks))
        except (Exception, SystemExit) as error:
            package = entry.dist.name if entry.dist else entry.module
            fault = f"the plug-in {quote(entry.name)} ({entry.value}) is broken ({brief(error)})"
            raise InputError(f"{fault}; mend or uninstall {package}") from error
    return checks


@cache
def _entry_points(path: tuple[str, ...]) -> list[EntryPoint]:
    """Finding them reads every installed package's metadata, so it is done once for each import path."""
    return sorted(entry_points(group="fourfold.checks"), key=lambda entry: (entry.name, entry.value))


def _vetted(check: object, others: Sequence[Check[Any]]) -> Check[Any]:
    if not isinstance(check, Check):
        raise TypeError(f"it is a {type(check).__name__}, not a fourfold.Check")
    if not re.fullmatch(rf"(performance|{'|'.join(PILLARS)})\.\w+", check.id):
        raise ValueError(f"its id {quote(check.id)} is not PILLAR.NAME, with one of {listing(PILLARS)}")
    if strange := [*set(check.needs) - set(NEEDS), *set(check.modalities) - set(MODALITIES)]:
        raise ValueError(f"there is no need or modality {listing(strange)}")
    if any(other.id == check.id and set(other.modalities) & set(check.modalities) for other in others):
        raise ValueError(f"another check has the id {check.id}")
    if not isinstance(check.options(), Options) or not all(isinstance(m, Metric) for m in check.metrics.values()):
        raise TypeError("its options must be a subclass of fourfold.Options, and each metric a fourfold.Metric")

    def run(job: Job, options: Options) -> Result:
        """A faulty result is this check's error, and must not stop the report from being drawn."""
        result = check.run(job, options)
        if not isinstance(result, Result) or result.check != check.id:
            raise TypeError("its run must return Result(job.check)")
        if undeclared := {finding.metric for finding in result.findings} - set(check.metrics):
            raise ValueError(f"its metrics do not describe {listing(sorted(undeclared))}")
        TypeAdapter(list[Evidence]).validate_python(result.evidence)
        return result

    return replace(check, run=run)


def registry(modality: ModalityName = "table") -> dict[str, Check[Any]]:
    return {check.id: check for check in variants() if modality in check.modalities}
