"""Everything that can be downloaded of a finished audit."""

import re
from pathlib import Path
from typing import NamedTuple

import tomli_w

from fourfold.errors import InputError
from fourfold.record import storage
from fourfold.record.audit import Record
from fourfold.record.marking import SHEET
from fourfold.report import sheet
from fourfold.report.formats import FORMATS, PAGES, Format
from fourfold.report.marking_sheet import marking_csv
from fourfold.web.operator import is_pickle
from fourfold.web.refusal import Refusal
from fourfold.web.vetting import with_files, without_nulls
from fourfold.web.workspace import State


class Download(NamedTuple):
    """One file that can be downloaded."""

    media_type: str
    about: str
    format: Format | None = None


_MEDIA_TYPES = {".html": "text/html", ".md": "text/markdown", ".xml": "application/xml"}
_DESCRIPTIONS = {
    "html": "The full report",
    "markdown": "A short report, for a pull request",
    "junit": "Each gate as a test, for CI",
    "model-card": "A model card",
    "ll144": "The tables of New York City's Local Law 144",
    "adverse-impact": "An adverse-impact analysis",
    "eu-ai-act": "The evidence, by the articles of the EU AI Act",
    "nist": "The evidence, by the NIST AI Risk Management Framework",
    "model-risk": "The evidence for a model validation",
}
_ONE_PAGE = "For an executive: one page on whether to go ahead"
OUTPUTS = {
    **{
        report_format.stem + suffix: Download(_MEDIA_TYPES[suffix], _DESCRIPTIONS.get(name, name), report_format)
        for name, report_format in FORMATS.items()
        for suffix in report_format.suffixes
        if suffix in _MEDIA_TYPES
    },
    "executive.html": Download("text/html", _ONE_PAGE, PAGES["executive"]),
    "summary.html": Download("text/html", _ONE_PAGE, PAGES["summary"]),
    "auditor.html": Download("text/html", "For an auditor: scope, criteria and every exception", PAGES["auditor"]),
    "engineer.html": Download("text/html", "For an engineer: what to change first", PAGES["engineer"]),
    "audit.json": Download("application/json", "The whole record"),
    "findings.csv": Download("text/csv", "A row for each finding"),
    "audit.toml": Download("application/toml", "The settings that repeat this audit"),
    "policy.toml": Download("application/toml", "The policy, where it is not a preset"),
}
LISTS = {name: Download("text/csv", "The rows that the checks list") for name in sheet.EXPORT_FILES.values()}
"""The downloads that an audit has only where one of its checks listed rows."""
DOWNLOADS = OUTPUTS | LISTS | {SHEET: Download("text/csv", "Answers for people to mark, which correct the grader")}


def render(name: str, record: Record, state: State) -> str:
    """Return the text of one of `DOWNLOADS`, or raise Refusal if this audit cannot give it."""
    if name == SHEET and (to_mark := marking_csv(record)):
        return to_mark
    if name not in OUTPUTS:
        lists = sheet.exports(record)
        if name not in lists:
            raise Refusal(f"there is no such output; choose from {', '.join([*OUTPUTS, *lists])}", 404)
        return sheet.table_csv(lists[name].columns, lists[name].rows)
    if report_format := OUTPUTS[name].format:
        try:
            return report_format.render(record, Path(name))
        except InputError as error:
            raise Refusal(str(error), 409) from None
    if name == "audit.json":
        return storage.to_json(record)
    if name == "findings.csv":
        return sheet.to_csv(record)
    if name == "audit.toml":
        return _config(state)
    if not isinstance(policy := state.settings.get("policy"), dict):
        raise Refusal("this audit was judged by a preset, which needs no file; audit.toml names it", 404)
    return tomli_w.dumps(policy)


def _config(state: State) -> str:
    """Return the audit.toml that repeats the audit on the command line."""
    settings = without_nulls(state.settings)
    if isinstance(settings.get("policy"), dict):
        settings["policy"] = "policy.toml"
    if state.demo:
        return f"# A demo makes its own data and model. Run: fourfold demo {state.demo}\n{tomli_w.dumps(settings)}"
    if "model" in state.uploads and is_pickle(state.uploads["model"].name):
        settings["trust_pickle"] = True
    files: dict[str, str] = {}
    notes = ["Put your files beside this one, and run: fourfold audit --config audit.toml"]
    for role, upload in state.uploads.items():
        path = upload.name if role == "images" else re.sub(r"(?i)\.zip$", "", upload.name)
        if path != upload.name:
            notes.append(f"Unpack {upload.name}, and point {role} at the folder, or at the one table or model in it.")
        if path.casefold() in map(str.casefold, files.values()):
            notes.append(f"Two files have one name, so put the one for {role} in a folder named {role}.")
            path = f"{role}/{path}"
        files[role] = path
    return "".join(f"# {note}\n" for note in notes) + tomli_w.dumps(with_files(settings, files))
