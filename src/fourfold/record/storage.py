"""Writing, reading and describing audit.json. Nothing in a record is ever run.

Records are strict about unknown fields, so any change to what is stored is a new format: raise `FORMAT` and the
`format` field in `record.audit`, and add to `_UPGRADES` the step from the format before.
"""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fourfold.errors import InputError, quote
from fourfold.record.audit import FORMAT, Record
from fourfold.record.base import LARGEST
from fourfold.record.directions import add_format_1_directions
from fourfold.record.finding import Finding
from fourfold.record.parsed import dotted, find_invalid_value
from fourfold.record.policy import PILLARS
from fourfold.stats.intervals import ALPHA

_FIRST = ("format", "verdict", "summary", "scores")
_WANTED = "give the audit.json of an audit"


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the record in format 2, which only adds fields. The others' defaults are true of an earlier audit."""
    modality = str(fields.get("modality", "table"))
    fields["input_kind"] = {"segmentation": "image", "qa": "text"}.get(modality, modality)
    if isinstance(outcome := fields.get("outcome"), dict):
        kinds = {"classification": "classes", "regression": "continuous"}
        outcome["kind"] = kinds.get(str(outcome.get("task")), "quality")
        if outcome.get("favorable") is not None:
            outcome["favorable_classes"] = [outcome["favorable"]]
    add_format_1_directions(fields)
    match fields:
        case {"model": {"features": list(features)} as model, "protected": list(protected)}:
            names = [attribute.get("name") for attribute in protected if isinstance(attribute, dict)]
            fields["model"] = dict(model) | {"protected_inputs": [name for name in names if name in features]}
    return fields


_UPGRADES: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {1: _from_format_1}
"""For each earlier format, the step that turns its parsed JSON into that of the next."""


def to_dict(record: Record) -> dict[str, Any]:
    fields = record.model_dump(mode="json")
    return {name: fields[name] for name in _FIRST} | fields


def to_json(record: Record) -> str:
    """Return JSON with a line for each finding and check, which is small and suits grep and diff."""

    def line(value: object) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    def field(name: str, value: Any) -> str:
        if name in ("checks", "findings") and value:
            return f' "{name}": [\n  ' + ",\n  ".join(map(line, value)) + "\n ]"
        return f' "{name}": {line(value)}'

    return "{\n" + ",\n".join(field(name, value) for name, value in to_dict(record).items()) + "\n}\n"


def json_schema() -> dict[str, Any]:
    schema = Record.model_json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema | {"title": "fourfold audit"}


def read_record(path: str | Path) -> Record:
    """Return the record in an audit.json, or in the folder that holds one."""
    path, fields = _parse(Path(path))
    if not isinstance(fields, dict) or type(fields.get("format")) is not int or fields["format"] < 1:
        raise InputError(f"{path} is not a fourfold record; {_WANTED}")
    if fields["format"] > FORMAT:
        raise InputError(
            f"{path} was written by a later fourfold, in record format {quote(fields['format'], 9)[1:-1]}, and this "
            f"one reads up to {FORMAT}; upgrade fourfold"
        )
    if invalid := find_invalid_value(fields, finite=True):
        raise _damaged(path, *invalid)
    for earlier in range(fields["format"], FORMAT):
        fields = _UPGRADES[earlier](fields) | {"format": earlier + 1}
    try:
        record = Record.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise _damaged(path, fault["loc"], fault["msg"].removeprefix("Value error, ")) from None
    if clash := next(_contradictions(record), None):
        raise InputError(f"{path} is damaged: {clash}; run the audit again")
    return record


def _parse(path: Path) -> tuple[Path, Any]:
    try:
        path = path / "audit.json" if path.is_dir() else path
        with path.open("rb") as file:
            # A table given by mistake may be larger than memory.
            if b"{" not in (start := file.read(256)):
                raise ValueError("it does not start with {")
            return path, json.loads(start + file.read(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise InputError(f"cannot open {path} ({error.strerror}); {_WANTED}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}); {_WANTED}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, such as a bad merge leaves. Readers differ on which of the two counts."""
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError(f"it has {quote(Counter(name for name, _ in pairs).most_common(1)[0][0])} twice")
    return fields


def _damaged(path: Path, place: tuple[object, ...], why: str) -> InputError:
    return InputError(f"{path} is damaged at {dotted(place)} ({quote(why, 200)[1:-1]}); run the audit again")


def _contradictions(record: Record) -> Iterator[str]:
    """Yield the faults that no one field shows, and that would otherwise crash a report or be drawn as fact."""
    for name, standing in [*((pillar, record.pillars.get(pillar)) for pillar in PILLARS), ("overall", record.overall)]:
        if standing is None or (standing.score_range is None) != (getattr(record.scores, name) is None):
            yield f"its {name} score is incomplete"
    if len({run.id for run in record.checks}) < len(record.checks):
        yield "a check is listed twice"
    for run in record.checks:
        if any(len(outcomes.rows) != len(outcomes.values) for outcomes in run.outcomes):
            yield f"the outcomes of {quote(run.id)} do not match their rows"
        if run.status != "done" and run.reason is None:
            yield f"{quote(run.id)} did not run, and no reason is given"
    described = {(run.id, metric) for run in record.checks for metric in run.metrics}
    for place, finding in enumerate(record.findings):
        if (finding.check, finding.metric) not in described:
            yield f"no check describes {quote(finding.metric)}"
        if finding.rule is not None and not 0 <= finding.rule < len(record.policy.rules):
            yield f"findings.{place} names a rule that the policy lacks"
        if finding.verdict != "info" and None in (finding.rule, finding.band):
            yield f"findings.{place} has a verdict without a rule or a band"
        if finding.share is not None and not 0 <= finding.share <= 1 + 1e-6:
            yield f"the share of findings.{place} is not between 0 and 1"
        if finding.band and finding.band[0] >= finding.band[1]:
            yield f"findings.{place} has an empty band"
        if not _follows_from_basis(finding):
            yield f"the value of findings.{place} does not follow from its basis"


def _follows_from_basis(finding: Finding) -> bool:
    if finding.basis is None or finding.value is None or finding.low is None:
        return finding.basis is None and finding.value is None
    try:
        value, low, high = finding.basis.interval(ALPHA)
    except (ArithmeticError, ValueError):
        return False
    # Judging again widens the interval, which must then still be finite.
    usable = abs(low) < LARGEST**2 and not math.isnan(high)
    return usable and math.isclose(value, finding.value, rel_tol=1e-6, abs_tol=1e-9)
