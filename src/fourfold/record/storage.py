"""Reading and describing audit.json. Nothing in a record is ever run."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fourfold.errors import InputError, quote
from fourfold.record.audit import FORMAT, Record
from fourfold.record.finding import Finding
from fourfold.record.policy import PILLARS
from fourfold.stats.intervals import ALPHA

_FIRST = ("format", "verdict", "summary", "scores")


def to_dict(record: Record) -> dict[str, Any]:
    fields = record.model_dump(mode="json")
    return {name: fields[name] for name in _FIRST} | fields


def to_json(record: Record) -> str:
    """A line for each finding and check: small, and friendly to grep and diff."""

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
    """From an audit.json, or the folder that holds one."""
    path = Path(path)
    if path.is_dir():
        path /= "audit.json"
    try:
        fields = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot open {path} ({error.strerror}); give the audit.json of an audit") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}); give the audit.json of an audit") from None
    if not isinstance(fields, dict) or not isinstance(fields.get("format"), int):
        raise InputError(f"{path} is not a fourfold record; give the audit.json of an audit")
    if fields["format"] > FORMAT:
        raise InputError(
            f"{path} has record format {fields['format']}, and this fourfold reads up to {FORMAT}; upgrade it"
        )
    try:
        record = Record.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise InputError(f"{path} is damaged at {place} ({fault['msg']}); run the audit again") from None
    if clash := next(_contradictions(record), None):
        raise InputError(f"{path} is damaged: {clash}; run the audit again")
    return record


def _contradictions(record: Record) -> Iterator[str]:
    """Faults that no one field shows, and that would otherwise crash a report or be drawn as fact."""
    for name, standing in [*((pillar, record.pillars.get(pillar)) for pillar in PILLARS), ("overall", record.overall)]:
        if standing is None or (standing.score_range is None) != (getattr(record.scores, name) is None):
            yield f"its {name} score is incomplete"
    for run in record.checks:
        if run.status != "done" and run.reason is None:
            yield f"{quote(run.id)} did not run, and no reason is given"
    described = {(run.id, metric) for run in record.checks for metric in run.metrics}
    for place, finding in enumerate(record.findings):
        if (finding.check, finding.metric) not in described:
            yield f"no check describes {quote(finding.metric)}"
        if finding.rule is not None and not 0 <= finding.rule < len(record.policy.rules):
            yield f"findings.{place} names a rule that the policy lacks"
        if finding.band and finding.band[0] >= finding.band[1]:
            yield f"findings.{place} has an empty band"
        if not _follows_from_basis(finding):
            yield f"the value of findings.{place} does not follow from its basis"


def _follows_from_basis(finding: Finding) -> bool:
    if finding.basis is None or finding.value is None or finding.low is None:
        return finding.basis is None and finding.value is None
    try:
        return math.isclose(finding.basis.interval(ALPHA).value, finding.value, rel_tol=1e-6, abs_tol=1e-9)
    except (ArithmeticError, ValueError):
        return False
