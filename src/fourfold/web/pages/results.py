"""Step 6: the results, drawn by the report's own templates, and the downloads."""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from fastapi import APIRouter, Request, Response

from fourfold.errors import InputError
from fourfold.record.audit import Record
from fourfold.record.marking import SHEET
from fourfold.record.policy import PILLARS
from fourfold.report.page import contents
from fourfold.report.plain_words import in_plain_words
from fourfold.report.sheet import exports
from fourfold.web import outputs
from fourfold.web.guard import service_of
from fourfold.web.pages.advice_links import links_for
from fourfold.web.pages.details import choices, detail
from fourfold.web.pages.field_errors import in_words
from fourfold.web.pages.form import Form, Option
from fourfold.web.pages.guide import PostedForm
from fourfold.web.pages.judging import Judged, judge_again
from fourfold.web.pages.open_questions import ask_open_premises
from fourfold.web.pages.rendering import page, redirect, text_fields
from fourfold.web.refusal import Refusal
from fourfold.web.workspace import State

router = APIRouter()
PAGES = ("data", "performance", *PILLARS, "overall", "downloads")
FURTHER_PAGES = ("rows", "mitigation", "monitor")
"""The tabs that have routes of their own."""
_DETAILS = ("group", "class", "example")
_NARRATED = ("executive.html", "auditor.html", "engineer.html", "report.html")
_SELECTION_DOCUMENTS = ("ll144.md", "adverse-impact.md")
"""The documents that not every audit can give."""


class Results:
    """A finished audit, judged again as the request's query asks."""

    def __init__(self, request: Request, audit: str) -> None:
        service = service_of(request)
        self.state = service.state(audit)
        self.judged = judge_again(service.record(audit), text_fields(request.query_params))
        self.record = in_plain_words(self.judged.record)

    @property
    def repeated(self) -> State:
        """The audit's state, with the settings that would repeat it as it is now judged."""
        return self.state.model_copy(update={"settings": self.judged.settings(self.state.settings)})

    def contents(self, name: str) -> dict[str, Any]:
        """Return the variables of the template result.html, for the tab of this name."""
        has_performance = any(run.pillar == "performance" for run in self.record.checks)
        return {
            "step": "results",
            "state": self.state,
            "record": self.record,
            "name": name,
            "pages": [tab for tab in (*PAGES, *FURTHER_PAGES) if tab != "performance" or has_performance],
            "judged": self.judged,
            "link": self._link,
            "flags": False,
            "act": partial(links_for, audit=self.state.id, link=self._link, lists=exports(self.record)),
        }

    def _link(self, name: str) -> str:
        return f"/audits/{self.state.id}/{name}{self.judged.query}"


@router.get("/audits/{audit}/{name}")
def result(request: Request, audit: str, name: str) -> Response:
    """Return the page or the download called `name`, judged again as the query asks."""
    service = service_of(request)
    query = text_fields(request.query_params)
    if name not in (*PAGES, *outputs.DOWNLOADS):
        raise Refusal("there is nothing at this address", 404)
    if (state := service.state(audit)).status != "done":
        return redirect(f"/audits/{state.id}")
    results = Results(request, audit)
    judged = results.judged
    if name in outputs.DOWNLOADS:
        body = outputs.render(name, judged.record, results.repeated) if judged.changes else service.output(audit, name)
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(body, headers=headers, media_type=outputs.DOWNLOADS[name].media_type)

    if name == "downloads":
        return _downloads_page(request, results, Form({}))
    record = results.record
    shared = _shared(request, results, name)
    if name in ("data", "overall"):
        return page(request, f"{name}.html", **(shared | contents(record)))
    shared |= {"choices": choices(record, name), "looking": None}
    if kind := next((kind for kind in _DETAILS if kind in query), None):
        shared |= {"looking": (kind, query[kind][0]), "detail": detail(record, name, kind, query[kind][0])}
        return page(request, "detail.html", **(shared | contents(_only_pillar(record, ""))))
    context = contents(_only_pillar(record, name))
    context["steps"] = {pillar: steps for pillar, steps in context["steps"].items() if pillar == name}
    return page(request, "pillar.html", **(shared | context))


@router.post("/audits/{audit}/downloads")
def narrated(request: Request, audit: str, posted: PostedForm) -> Response:
    """Return a report with a narrative by a language model, or the form again with what went wrong."""
    results = Results(request, audit)
    record = results.judged.record
    service = service_of(request)
    form = Form(text_fields(posted))
    report, model_name = _ask_narrator(form, service.operator.models)
    try:
        # The form would put the first of its choices in place of one that is not on offer.
        narrative = service.narrate(record, str(posted.get("narrator")), model_name)
    except Refusal as refusal:
        error = in_words(str(refusal).removeprefix("--narrator: "), form.fields)
        return _downloads_page(request, results, Form(form.given), error)
    report_format = outputs.OUTPUTS[report].format
    assert report_format
    headers = {"Content-Disposition": f'attachment; filename="narrated-{report}"'}
    text = report_format.render(record, Path(report), narrative)
    return Response(text.encode(errors="replace"), headers=headers, media_type="text/html")


def _ask_narrator(form: Form, models: Sequence[str]) -> tuple[str, str | None]:
    """Add the fields of a narrative, and return the report's name and which of an endpoint's models to ask."""
    form.section("narrative", "")
    form.choose("narrator", "Language model", [Option(model, model) for model in models] or [Option("", "None")])
    name = form.write("narrator_name", "Model's name (optional)", "Where that address serves several models.")
    report = form.choose("report", "Report", [Option(file, outputs.OUTPUTS[file].about) for file in _NARRATED])
    return report, name or None


def _downloads_page(request: Request, results: Results, form: Form, error: str | None = None) -> Response:
    _ask_narrator(form, service_of(request).operator.models)
    shared = _shared(request, results, "downloads") | _downloads(results.record, results.repeated)
    return page(request, "downloads.html", 422 if error else 200, **shared, narrating=form, narrating_error=error)


def _shared(request: Request, results: Results, name: str) -> dict[str, Any]:
    """Return the variables that every tab up to Downloads has."""
    judged = results.judged
    answering = ask_open_premises(service_of(request), results.state, results.record, judged.threshold)
    return results.contents(name) | {"answering": answering, "flipped": _changed_verdicts(judged)}


def _only_pillar(record: Record, pillar: str) -> Record:
    """Return the record with only one pillar's findings."""
    findings = [finding for finding in record.findings if finding.pillar == pillar]
    return record.model_copy(update={"findings": findings})


def _changed_verdicts(judged: Judged) -> int:
    """Return how many findings have another verdict than the audit gave them."""

    def verdicts(record: Record) -> dict[str, str]:
        return {
            repr((finding.check, finding.metric, finding.group, finding.params)): finding.verdict
            for finding in record.findings
        }

    if not judged.changes:
        return 0
    before = verdicts(judged.original)
    return sum(before.get(name, "info") != verdict for name, verdict in verdicts(judged.record).items())


def _downloads(record: Record, state: State) -> dict[str, Any]:
    has_policy = isinstance(state.settings.get("policy"), dict)
    documents: dict[str, list[str]] = {}
    to_mark = [SHEET] if any(run.to_mark for run in record.checks) else []
    for name in (*outputs.OUTPUTS, *exports(record), *to_mark):
        if PurePath(name).suffix != ".toml":
            documents.setdefault(outputs.DOWNLOADS[name].about, []).append(name)
    for name in _SELECTION_DOCUMENTS:
        try:
            outputs.render(name, record, state)
        except InputError:
            documents[outputs.OUTPUTS[name].about] = []
    return {"documents": documents, "has_policy": has_policy, "command": _command(state, has_policy)}


def _command(state: State, has_policy: bool) -> str:
    """Return the command line that repeats the audit."""
    if not state.demo:
        return "fourfold audit --config audit.toml --fail-on fail"
    settings: dict[str, Any] = state.settings
    words = ["fourfold", "demo", state.demo, "--effort", settings.get("effort", "standard")]
    words += ["--policy", "policy.toml" if has_policy else settings.get("policy", "default")]
    for name in ("only", "skip"):
        if settings.get(name):
            words += [f"--{name}", ",".join(settings[name])]
    for check, options in settings.get("options", {}).items():
        for name, value in options.items():
            words += ["--set", f"{check}.{name}={value}"]
    return shlex.join(words)
