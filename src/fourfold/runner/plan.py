"""Which checks to run, and with which options. Mistakes show here, before any data is read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from fourfold.core.check import Check, Options
from fourfold.core.job import Effort, StoppingRule
from fourfold.core.modality import Modality, tasks
from fourfold.core.registry import registry, variants
from fourfold.core.settings import Settings
from fourfold.data.databases.address import DatabaseTable
from fourfold.errors import InputError, quote, suggest
from fourfold.policy.stopping import stopping_rule
from fourfold.record.audit import Measurements
from fourfold.record.policy import Policy
from fourfold.record.sections import DATA_SECTION
from fourfold.record.toml_input import describe_validation_error

MAX_DATABASE_ROWS = 200_000
"""The largest sample that a check fetches from a database, unless the user asks for more. Counts cover every row."""


@dataclass(frozen=True)
class PlannedCheck:
    """One check of an audit, with its validated options."""

    check: Check[Any]
    options: Options
    left_out_by: str | None
    """The flag that leaves it out, if one does."""
    scale: float = 1
    """The share of its usual sample that a ration of requests affords."""
    stopping: StoppingRule | None = None


def plan(settings: Settings, modality: Modality) -> list[PlannedCheck]:
    """Return a step for each check of the modality, or raise InputError for a wrong name or option."""
    checks = registry(modality.name, modality.input_kind.name)
    switches = {check.id: check.switch for check in variants(modality.name) if check.switch}
    switched_on = [name for name, switch in switches.items() if getattr(settings, switch, False)]
    named = [*settings.options, *settings.only, *switched_on]
    # Listing the checks of every task imports them all, which only a name that is not this audit's calls for.
    own_names = {*checks, *(name.partition(".")[0] for name in checks)}
    is_foreign = not own_names.issuperset([*named, *settings.skip])
    of_other_modalities = {check.id for check in variants()} - checks.keys() if is_foreign else set()
    if inapplicable := next((name for name in named if name in of_other_modalities), None):
        raise InputError(f"{inapplicable} does not apply to {modality.title}; leave it out")
    if unknown := next((name for name in settings.options if name not in checks), None):
        raise InputError(f"there is no check {quote(unknown)} to set options of; {suggest(unknown, checks)}")
    only = select(settings.only, checks, "--only")
    skip = select(settings.skip, [*checks, *of_other_modalities], "--skip")
    steps = []
    for name, check in checks.items():
        if check.switch and name not in named:
            continue
        left_out_by = None
        if name in skip:
            left_out_by = "--skip"
        elif only and name not in only and name not in switched_on:
            left_out_by = "--only"
        steps.append(PlannedCheck(check, _options(check, settings), left_out_by))
    if all(step.left_out_by for step in steps):
        raise InputError("--only and --skip leave no check to run; change one of them")
    return steps


def with_stopping_rules(
    steps: Sequence[PlannedCheck], policy: Policy, audit: Measurements, effort: Effort
) -> list[PlannedCheck]:
    """Return the steps, each with the rule by which the policy would end its sampling in this audit."""
    measuring = {step.check.id for step in steps if step.check.is_dependable and not step.left_out_by}
    return [
        replace(step, stopping=stopping_rule(policy, audit, step.check.id, step.check.metrics, effort, measuring))
        for step in steps
    ]


def select(names: Sequence[str], checks: Collection[str], flag: str) -> set[str]:
    """Return the ids that some pillars and ids stand for."""
    selectors = {check: {check, check.partition(".")[0]} for check in checks}
    known = sorted(set().union(*selectors.values()))
    if unknown := next((name for name in names if name not in known), None):
        raise InputError(f"there is no pillar or check {quote(unknown)} ({flag}); {suggest(unknown, known)}")
    return {check for check, check_selectors in selectors.items() if check_selectors.intersection(names)}


def is_focused_on_data(settings: Settings) -> bool:
    """Return whether the audit is about the data: --only asks for its scans, or there are no answers to audit."""
    if DATA_SECTION in settings.only or {name.partition(".")[0] for name in settings.only} == {DATA_SECTION}:
        return True
    of_tasks = [name for task in tasks().values() for name in task.past_predictions]
    return all(getattr(settings, name, None) is None for name in ("model", "decision", "score", *of_tasks))


def _options(check: Check[Any], settings: Settings) -> Options:
    """Return a check's options: the effort's, then those that it borrows from other checks, then the user's own."""
    model: type[Options] = check.options
    borrowed = {
        name: value
        for other, names in check.borrows.items()
        for name, value in settings.options.get(other, {}).items()
        if name in names and name in model.model_fields
    }
    try:
        return model.model_validate({**_effort(check, settings), **borrowed, **settings.options.get(check.id, {})})
    except ValidationError as error:
        raise InputError(f"{check.id}: {describe_validation_error(error, model)}") from None


def _effort(check: Check[Any], settings: Settings) -> dict[str, Any]:
    """Return the options that the effort sets, with a smaller sample where its rows must come from a database."""
    is_large = settings.effort in ("thorough", "exhaustive")
    options: dict[str, Any] = dict(check.efforts.get("thorough", {})) if is_large else {}
    options |= check.efforts.get(settings.effort, {})
    if check.focused and is_focused_on_data(settings):
        return options | dict(check.focused)
    field = check.options.model_fields.get("rows")
    is_bounded = isinstance(settings.data, DatabaseTable) and settings.model is None and not is_large
    if is_bounded and field and (options.get("rows", field.default) or 0) > MAX_DATABASE_ROWS:
        options["rows"] = MAX_DATABASE_ROWS
    return options
