"""Reading and describing audit.json. Nothing in a record is ever run."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fourfold.errors import InputError
from fourfold.record.audit import FORMAT, Record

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
    described = {(run.id, metric) for run in record.checks for metric in run.metrics}
    if stray := next((f for f in record.findings if (f.check, f.metric) not in described), None):
        raise InputError(f"{path} is damaged: no check describes {stray.metric!r}; run the audit again")
    return record
