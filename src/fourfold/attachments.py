"""Adds what a mitigation or a monitor found to an audit's evidence, so that one document can show them together."""

import hashlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from fourfold.errors import InputError
from fourfold.record.audit import Record
from fourfold.record.evidence import Table
from fourfold.record.storage import read_record
from fourfold.report.formats import FORMATS, PAGES, Format
from fourfold.report.formats.topics import ALTERNATIVES_FOLD


def with_attached(
    record: Record, folders: str | PathLike[str] | Sequence[str | PathLike[str]], report_format: Format
) -> Record:
    """Return the record with the tables of each folder's result. Raise InputError for a folder that has none."""
    for folder in map(Path, [folders] if isinstance(folders, str | PathLike) else folders):
        if report_format not in (PAGES["full"], PAGES["auditor"], PAGES["engineer"], FORMATS["model-risk"]):
            raise InputError("only the formats html and model-risk show what is attached; leave out --attach")
        if (folder / "mitigation.json").is_file():
            record = _with_tables(record, _search_tables(record, folder))
        elif (folder / "monitor.json").is_file():
            # This imports the checks, which drawing a report otherwise does without.
            from fourfold.monitoring.attachment import monitor_tables, read_monitor

            monitor = read_monitor(folder / "monitor.json")
            if record.redacted and not monitor.redacted:
                raise InputError(
                    f"the audit is redacted, and {folder} (--attach) is not; run the monitor with --redact"
                )
            record = _with_tables(record, monitor_tables(monitor))
        else:
            raise InputError(f"{folder} (--attach) is not the --out folder of fourfold mitigate or fourfold monitor")
    return record


def _with_tables(record: Record, tables: Sequence[Table]) -> Record:
    """Return the record with the tables beside its group fairness, or else with the first check that ran."""
    host = min(record.checks, key=lambda run: (run.status != "done", run.id != "fairness.groups"))
    evidence = [*host.evidence, *tables]
    checks = [run.model_copy(update={"evidence": evidence}) if run is host else run for run in record.checks]
    return record.model_copy(update={"checks": checks})


def _search_tables(record: Record, folder: Path) -> list[Table]:
    """Return the tables of a mitigation's search, which must be of the audited model or have produced it."""
    original = read_record(folder / "original")
    evidence = (item for run in original.checks for item in run.evidence)
    tables = [item for item in evidence if isinstance(item, Table) and item.fold == ALTERNATIVES_FOLD]
    if not tables:
        raise InputError(f"{folder} (--attach) holds no search for alternatives; mitigate with --methods alternative")
    if any(item.fold == ALTERNATIVES_FOLD for run in record.checks for item in run.evidence):
        raise InputError(f"the audit holds a search for alternatives already; leave out --attach {folder}")
    audited = record.model.sha256 if record.model else None
    searched = original.model.sha256 if original.model else None
    saved = [hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.glob("mitigated.*") if path.is_file()]
    if audited in saved:
        remark = "The audited model is this search's alternative."
    elif not audited or not searched:
        remark = "There is no hash to show that this search is of the audited model."
    elif audited == searched:
        remark = "The audited model is this search's original."
    else:
        raise InputError(f"{folder} (--attach) is a mitigation of another model file; attach that of the audited one")
    outcome, *others = tables
    return [outcome.model_copy(update={"rows": [*outcome.rows, [remark]]}), *others]
