"""The routes of steps 1 to 4, from the first page to a submitted audit."""

from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from starlette.datastructures import FormData, UploadFile

from fourfold.demos import demos, missing_extra
from fourfold.record.policy import PILLARS
from fourfold.report.page import QUESTIONS
from fourfold.web.guard import service_of
from fourfold.web.pages.field_errors import attach_error, in_words
from fourfold.web.pages.rendering import page, read_form, redirect, sentence, text_fields
from fourfold.web.pages.uploads import ROLES
from fourfold.web.pages.wizard import Wizard, WizardForms
from fourfold.web.refusal import Refusal

router = APIRouter()
PostedForm = Annotated[FormData, Depends(read_form)]


@router.get("/")
def start(request: Request) -> Response:
    return _start_page(request, None)


@router.post("/drafts")
def begin(request: Request, posted: PostedForm) -> Response:
    service = service_of(request)
    return _choose_demo(Wizard(service, service.new_draft()), posted)


@router.get("/drafts/{draft}/{step}")
def show(request: Request, draft: str, step: str, failed: str = "", check: str = "") -> Response:
    wizard = _open_wizard(request, draft, step)
    if step == "start":
        return _start_page(request, wizard)
    built = wizard.build_forms()
    if step not in built.forms:
        return redirect(wizard.address("data"))
    if not check and step != "data":
        built.forms[step].clear_errors()
    elif not check and "data" not in wizard.draft.uploads:
        built.forms[step].fields[0].error = None
    with suppress(Refusal):  # it may have been deleted since
        if failed and (error := wizard.service.state(failed).error):
            attach_error(error, built.forms)
    return _step_page(request, wizard, built, step)


@router.post("/drafts/{draft}/{step}")
def answer(request: Request, draft: str, step: str, posted: PostedForm) -> Response:
    """Save a step's answers, and go where its button asks: back, onward, or to the same step again."""
    wizard = _open_wizard(request, draft, step)
    if step == "start":
        return _choose_demo(wizard, posted)
    answers = text_fields(posted)
    action = next(iter(answers.pop("go", [])), "next")
    answers.pop("csrf", None)
    built = wizard.build_forms(step, answers)
    if step not in built.forms:
        return redirect(wizard.address("data"))
    if action == "adapt":
        if "check" not in answers:
            built.forms[step].clear_errors()
        return _step_page(request, wizard, built, step)

    wizard.remember(step, answers)
    refused, has_new_preview = _update_uploads(wizard, posted, action) if step == "data" else ({}, False)
    built = wizard.build_forms()
    if refused:
        for field in built.forms[step].fields:
            field.error = refused.get(field.name, field.error)
        return _step_page(request, wizard, built, step)
    if action in wizard.steps[: wizard.steps.index(step)]:
        return redirect(wizard.address(action))
    if action == "stay" or action.startswith("remove-") or (has_new_preview and not built.forms[step].faults):
        anchor = "#preview" if has_new_preview and wizard.preview else ""
        return redirect(wizard.address(step) + anchor)
    if built.first_invalid_step and wizard.steps.index(built.first_invalid_step) <= wizard.steps.index(step):
        return redirect(f"{wizard.address(built.first_invalid_step)}?check=1")
    if step != "settings":
        return redirect(wizard.address(wizard.steps[wizard.steps.index(step) + 1]))
    try:
        return redirect(f"/audits/{wizard.submit(built).id}")
    except Refusal as refusal:
        failed_step = attach_error(str(refusal), built.forms, refusal.field) if refusal.field else None
        return _step_page(request, wizard, built, failed_step or step, None if failed_step else sentence(str(refusal)))


def _open_wizard(request: Request, draft: str, step: str) -> Wizard:
    service = service_of(request)
    wizard = Wizard(service, service.draft(draft))
    if step not in wizard.steps:
        raise Refusal("there is nothing at this address", 404)
    return wizard


def _start_page(request: Request, wizard: Wizard | None) -> Response:
    pillars = {name: QUESTIONS[name] for name in PILLARS}
    return page(
        request, "start.html", step="start", wizard=wizard, cards=demos(), missing_extra=missing_extra, pillars=pillars
    )


def _choose_demo(wizard: Wizard, posted: FormData) -> Response:
    demo = next(iter(text_fields(posted).get("demo", [])), "")
    if demo and (demo not in demos() or missing_extra(demos()[demo])):
        raise Refusal("this server has no such demo; choose one on the first page", 404)
    wizard.draft.answers["demo"] = demo or None
    return redirect(wizard.address(wizard.steps[1]))


def _update_uploads(wizard: Wizard, posted: FormData, action: str) -> tuple[dict[str, str], bool]:
    """Save or remove the posted files. Return the errors by role, and whether there is a new preview to see."""
    refused = {}
    for role in ROLES:
        try:
            if action == f"remove-{role}":
                wizard.service.drop_upload(wizard.draft, role)
            elif isinstance(file := posted.get(role), UploadFile) and file.filename:
                wizard.service.save_upload(wizard.draft, role, file.filename, file.file)
            else:
                continue
        except Refusal as refusal:
            refused[str(role)] = sentence(str(refusal))
        if role != "model" or not wizard.preview:
            wizard.files_changed()
    return refused, wizard.refresh_preview()


def _step_page(request: Request, wizard: Wizard, built: WizardForms, step: str, alert: str | None = None) -> Response:
    form = built.forms[step]
    card = demos()[wizard.demo] if wizard.demo else None
    status = 422 if request.method == "POST" and (form.faults or alert) else 200
    context = {"step": step, "wizard": wizard, "form": form, "card": card, "alert": alert}
    return page(request, "step.html", status, **context, reworded=partial(in_words, fields=form.fields))
