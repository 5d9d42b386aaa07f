"""Steps 1 to 4: from the first page to an audit that has been sent."""

from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from starlette.datastructures import FormData, UploadFile

from fourfold.demos import demos, missing_extra
from fourfold.record.policy import PILLARS
from fourfold.report.page import QUESTIONS
from fourfold.web.guard import service_of
from fourfold.web.pages.draft import Asked, Guided
from fourfold.web.pages.drawing import go, page, posted, sentence, texts
from fourfold.web.pages.field_errors import blame, in_words
from fourfold.web.pages.uploads import ROLES
from fourfold.web.refusal import Refusal

router = APIRouter()
Sent = Annotated[FormData, Depends(posted)]


@router.get("/")
def start(request: Request) -> Response:
    return _start(request, None)


@router.post("/drafts")
def begin(request: Request, sent: Sent) -> Response:
    service = service_of(request)
    return _choose(Guided(service, service.new_draft()), sent)


@router.get("/drafts/{draft}/{step}")
def show(request: Request, draft: str, step: str, failed: str = "", check: str = "") -> Response:
    guided = _open(request, draft, step)
    if step == "start":
        return _start(request, guided)
    asked = guided.ask()
    if step not in asked.forms:
        return go(guided.address("data"))
    if not check and step != "data":
        asked.forms[step].forgive()
    elif not check and "data" not in guided.draft.uploads:
        asked.forms[step].fields[0].error = None
    with suppress(Refusal):  # it may have been deleted since
        if failed and (error := guided.service.state(failed).error):
            blame(error, asked.forms)
    return _step(request, guided, asked, step)


@router.post("/drafts/{draft}/{step}")
def answer(request: Request, draft: str, step: str, sent: Sent) -> Response:
    guided = _open(request, draft, step)
    if step == "start":
        return _choose(guided, sent)
    answers = texts(sent)
    wish = next(iter(answers.pop("go", [])), "next")
    answers.pop("csrf", None)
    if step not in (asked := guided.ask(step, answers)).forms:
        return go(guided.address("data"))
    if wish == "adapt":
        if "check" not in answers:
            asked.forms[step].forgive()
        return _step(request, guided, asked, step)

    guided.remember(step, answers)
    refused, news = _take_files(guided, sent, wish) if step == "data" else ({}, False)
    asked = guided.ask()
    if refused:
        for field in asked.forms[step].fields:
            field.error = refused.get(field.name, field.error)
        return _step(request, guided, asked, step)
    if wish in guided.steps[: guided.steps.index(step)]:
        return go(guided.address(wish))
    if wish == "stay" or wish.startswith("remove-") or (news and not asked.forms[step].faults):
        return go(guided.address(step) + "#preview" * (news and bool(guided.glance)))
    if asked.stuck and guided.steps.index(asked.stuck) <= guided.steps.index(step):
        return go(f"{guided.address(asked.stuck)}?check=1")
    if step != "settings":
        return go(guided.address(guided.steps[guided.steps.index(step) + 1]))
    try:
        return go(f"/audits/{guided.submit(asked).id}")
    except Refusal as refusal:
        at_fault = blame(str(refusal), asked.forms, refusal.field) if refusal.field else None
        return _step(request, guided, asked, at_fault or step, None if at_fault else sentence(str(refusal)))


def _open(request: Request, draft: str, step: str) -> Guided:
    service = service_of(request)
    if step not in (guided := Guided(service, service.draft(draft))).steps:
        raise Refusal("there is nothing at this address", 404)
    return guided


def _start(request: Request, guided: Guided | None) -> Response:
    pillars = {name: QUESTIONS[name] for name in PILLARS}
    return page(
        request, "start.html", step="start", guided=guided, cards=demos(), missing_extra=missing_extra, pillars=pillars
    )


def _choose(guided: Guided, sent: FormData) -> Response:
    demo = next(iter(texts(sent).get("demo", [])), "")
    if demo and (demo not in demos() or missing_extra(demos()[demo])):
        raise Refusal("this server has no such demo; choose one on the first page", 404)
    guided.draft.answers["demo"] = demo or None
    return go(guided.address(guided.steps[1]))


def _take_files(guided: Guided, sent: FormData, wish: str) -> tuple[dict[str, str], bool]:
    """What was refused, by role; and whether there is a new preview to see."""
    refused = {}
    for role in ROLES:
        try:
            if wish == f"remove-{role}":
                guided.service.drop_upload(guided.draft, role)
            elif isinstance(file := sent.get(role), UploadFile) and file.filename:
                guided.service.save_upload(guided.draft, role, file.filename, file.file)
            else:
                continue
        except Refusal as refusal:
            refused[str(role)] = sentence(str(refusal))
        if role != "model" or not guided.glance:
            guided.files_changed()
    return refused, guided.read()


def _step(request: Request, guided: Guided, asked: Asked, step: str, alert: str | None = None) -> Response:
    form, card = asked.forms[step], demos()[guided.demo] if guided.demo else None
    status = 422 if request.method == "POST" and (form.faults or alert) else 200
    shown = {"step": step, "guided": guided, "form": form, "card": card, "alert": alert}
    return page(request, "step.html", status, **shown, reworded=partial(in_words, fields=form.fields))
