"""Step 6: the results, drawn by the report's own templates, and the downloads."""

import shlex
from pathlib import PurePath
from typing import Any

from fastapi import APIRouter, Request, Response

from fourfold.errors import InputError
from fourfold.record.audit import Record
from fourfold.record.policy import PILLARS
from fourfold.report.page import contents
from fourfold.web import outputs
from fourfold.web.guard import service_of
from fourfold.web.pages.details import choices, detail
from fourfold.web.pages.drawing import go, page, texts
from fourfold.web.pages.field_errors import without_flags
from fourfold.web.pages.judging import Judged, judge_again
from fourfold.web.refusal import Refusal
from fourfold.web.workspace import State

router = APIRouter()
PAGES = ("data", "performance", *PILLARS, "overall", "downloads")
_DETAILS = ("group", "class", "example")
_OF_SELECTION = ("ll144.md", "adverse-impact.md")
"""The documents that not every audit can give."""


@router.get("/audits/{audit}/{name}")
def result(request: Request, audit: str, name: str) -> Response:
    """`name` is a page's, or a file's."""
    service, query = service_of(request), texts(request.query_params)
    if name not in (*PAGES, *outputs.OUTPUTS):
        raise Refusal("there is nothing at this address", 404)
    if (state := service.state(audit)).status != "done":
        return go(f"/audits/{state.id}")
    judged = judge_again(service.record(audit), query)
    repeated = state.model_copy(update={"settings": judged.settings(state.settings)})
    if name in outputs.OUTPUTS:
        body = outputs.render(name, judged.record, repeated) if judged.changes else service.output(audit, name)
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(body, headers=headers, media_type=outputs.OUTPUTS[name].media_type)

    record = _worded(judged.record)
    pages = [each for each in PAGES if each != "performance" or any(run.pillar == each for run in record.checks)]
    shared: dict[str, Any] = {
        "step": "results",
        "state": state,
        "name": name,
        "pages": pages,
        "judged": judged,
        "flipped": _flipped(judged),
        "link": lambda other: f"/audits/{state.id}/{other}{judged.query}",
    }
    if name == "downloads":
        return page(request, "downloads.html", **shared, record=record, **_downloads(record, repeated))
    if name in ("data", "overall"):
        return page(request, f"{name}.html", **shared, **contents(record))
    shared |= {"choices": choices(record, name), "looking": None}
    if kind := next((kind for kind in _DETAILS if kind in query), None):
        shared |= {"looking": (kind, query[kind][0]), "detail": detail(record, name, kind, query[kind][0])}
        return page(request, "detail.html", **shared, **contents(_within(record, "")))
    drawn = contents(_within(record, name))
    drawn["steps"] = {pillar: own for pillar, own in drawn["steps"].items() if pillar == name}
    return page(request, "pillar.html", **shared, **drawn)


def _worded(record: Record) -> Record:
    checks = [run.model_copy(update={"reason": run.reason and without_flags(run.reason)}) for run in record.checks]
    return record.model_copy(update={"checks": checks})


def _within(record: Record, pillar: str) -> Record:
    findings = [finding for finding in record.findings if finding.pillar == pillar]
    return record.model_copy(update={"findings": findings})


def _flipped(judged: Judged) -> int:
    """How many findings have another verdict than the audit gave them."""

    def verdicts(record: Record) -> dict[str, str]:
        return {repr((f.check, f.metric, f.group, f.params)): f.verdict for f in record.findings}

    if not judged.changes:
        return 0
    before = verdicts(judged.original)
    return sum(before.get(name, "info") != verdict for name, verdict in verdicts(judged.record).items())


def _downloads(record: Record, state: State) -> dict[str, Any]:
    has_policy = isinstance(state.settings.get("policy"), dict)
    documents: dict[str, list[str]] = {}
    for name, output in outputs.OUTPUTS.items():
        if PurePath(name).suffix != ".toml":
            documents.setdefault(output.about, []).append(name)
    for name in _OF_SELECTION:
        try:
            outputs.render(name, record, state)
        except InputError:
            documents[outputs.OUTPUTS[name].about] = []
    return {"documents": documents, "has_policy": has_policy, "command": _command(state, has_policy)}


def _command(state: State, has_policy: bool) -> str:
    if not state.demo:
        return "fourfold audit --config audit.toml --fail-on fail"
    settings: dict[str, Any] = state.settings
    words = ["fourfold", "demo", state.demo, "--effort", settings.get("effort", "standard")]
    words += ["--policy", "policy.toml" if has_policy else settings.get("policy", "default")]
    words += [
        word for name in ("only", "skip") if settings.get(name) for word in (f"--{name}", ",".join(settings[name]))
    ]
    for check, options in settings.get("options", {}).items():
        words += [word for name, value in options.items() for word in ("--set", f"{check}.{name}={value}")]
    return shlex.join(words)
