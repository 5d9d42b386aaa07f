"""A policy by its name, or from a TOML file."""

from importlib.resources import files
from pathlib import Path

from pydantic import ValidationError

from fourfold.check import variants
from fourfold.errors import InputError, listing, quote, suggest
from fourfold.record.policy import Criterion, Policy, Rule
from fourfold.record.written import describe, read_toml

_PRESETS = files(__package__) / "presets"


def load_policy(name: str | Path) -> Policy:
    presets = {path.name.removesuffix(".toml"): path for path in _PRESETS.iterdir()}
    path = Path(str(presets.get(str(name), name)))
    if not path.is_file():
        raise InputError(f"policy {quote(name, 200)} not found; give a TOML file, or one of {listing(presets)}")
    try:
        policy = Policy.model_validate({"name": path.stem} | read_toml(path))
    except ValidationError as error:
        raise InputError(f"policy {path.name}: {describe(error, Policy)}") from None
    if str(name) not in presets:
        parts: list[Rule | Criterion] = [*policy.rules, *policy.criteria]
        for part in parts:
            _check_names(part, path.name)
    return policy


def _check_names(part: Rule | Criterion, file: str) -> None:
    """A misspelt name would match nothing, and so gate nothing."""
    checks = list(dict.fromkeys(check.id for check in variants()))
    if part.check not in checks:
        raise InputError(f"policy {file}: there is no check {quote(part.check)}; {suggest(part.check, checks)}")
    known = [metric for check in variants() if check.id == part.check for metric in check.metrics]
    for pattern in part.metrics:
        rule = Rule(check=part.check, metrics=[pattern])
        if not any(rule.names(part.check, metric) for metric in known):
            raise InputError(f"policy {file}: {part.check} has no metric {quote(pattern)}; {suggest(pattern, known)}")
