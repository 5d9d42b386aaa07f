"""The routes of steps 1 to 4, from the first page to a submitted audit."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from starlette.datastructures import FormData

from fourfold.demos import demos, missing_extra
from fourfold.record.policy import PILLARS
from fourfold.report.page import QUESTIONS
from fourfold.web.drafts import ANSWER_DAYS
from fourfold.web.guard import service_of
from fourfold.web.pages.field_errors import attach_error, in_words
from fourfold.web.pages.form import Given, as_number
from fourfold.web.pages.rendering import page, read_form, redirect, text_fields
from fourfold.web.pages.wizard import Wizard, WizardForms
from fourfold.web.refusal import Refusal

router = APIRouter()
PostedForm = Annotated[FormData, Depends(read_form)]
_LAST_DRAFT = "fourfold-draft"
"""The cookie by which the first page offers the draft that this browser left."""


@router.get("/")
def start(request: Request) -> Response:
    return _start_page(request, None)


@router.post("/drafts")
def begin(request: Request, posted: PostedForm) -> Response:
    service = service_of(request)
    return _choose_demo(Wizard(service, service.new_draft()), posted)


@router.get("/drafts/{draft}/{step}")
def show(request: Request, draft: str, step: str, failed: str = "", check: str = "") -> Response:
    with _open_wizard(request, draft, step) as wizard:
        if wizard.submitted:
            return redirect(wizard.submitted)
        if step == "start":
            return _start_page(request, wizard)
        wizard.refresh_preview()
        built = wizard.build_forms()
        if step not in built.forms:
            return redirect(wizard.address("data"))
        for field in () if check else built.forms[step].fields:
            # What is wrong with a file that is there needs no check to be shown.
            if field.step != "data" or field.notice or (field.style == "file" and not field.values):
                field.error = None
        with suppress(Refusal):  # it may have been deleted since
            if failed and (error := wizard.service.state(failed).error):
                attach_error(error, built.forms)
        return _step_page(request, wizard, built, step, wizard.draft.transient.pop("alert", None))


@router.post("/drafts/{draft}/{step}")
def answer(request: Request, draft: str, step: str, posted: PostedForm) -> Response:
    """Save a step's answers, and go where its button asks: back, onward, or to the same step again."""
    answers = text_fields(posted)
    action = next(iter(answers.pop("go", [])), "next")
    answers.pop("csrf", None)
    with _open_wizard(request, draft, step) as wizard:
        if action == "save":
            _save_typing(wizard, step, answers)
            return Response(status_code=204)
        if wizard.submitted:
            return redirect(wizard.submitted)
        if step == "start":
            return _choose_demo(wizard, posted)
        if action == "adapt":
            return _adapt(request, wizard, step, answers)

        wizard.remember(step, answers)
        has_new_preview = wizard.update_files(posted, action)
        built = wizard.build_forms()
        if step not in built.forms:
            return redirect(wizard.address("data"))
        if wizard.draft.transient["refused"]:
            return redirect(f"{wizard.address(step)}?check=1")
        if action in wizard.steps[: wizard.steps.index(step)]:
            return redirect(wizard.address(action))
        if has_new_preview and step == "data" and not built.forms[step].faults:
            return redirect(f"{wizard.address(step)}#preview")
        if has_new_preview and step == "columns":
            return redirect(wizard.address(step))
        if action == "stay" or action.startswith("remove-"):
            return redirect(wizard.address(step))
        return go_on(wizard, built, step)


def go_on(wizard: Wizard, built: WizardForms, step: str) -> Response:
    """Go to the first error up to this step, or else to the next step. After the last, start the audit."""
    invalid = built.first_invalid_step
    if invalid and wizard.steps.index(invalid) <= wizard.steps.index(step):
        return redirect(f"{wizard.address(invalid)}?check=1")
    if step != wizard.steps[-1]:
        return redirect(wizard.address(wizard.steps[wizard.steps.index(step) + 1]))
    try:
        return redirect(f"/audits/{wizard.submit(built).id}")
    except Refusal as refusal:
        wizard.draft.transient["alert"] = (str(refusal), refusal.field)
        at_fault = attach_error(str(refusal), built.forms, refusal.field) if refusal.field else None
        return redirect(wizard.address(at_fault or step))


@contextmanager
def _open_wizard(request: Request, draft: str, step: str) -> Iterator[Wizard]:
    service = service_of(request)
    wizard = Wizard(service, service.draft(draft))
    with wizard.draft.lock:
        if step not in wizard.steps:
            raise Refusal("there is nothing at this address", 404)
        yield wizard


def _save_typing(wizard: Wizard, step: str, answers: dict[str, list[str]]) -> None:
    """Save what the page's script sends at every keystroke. Its requests may overtake each other."""
    typed_at = as_number(next(iter(answers.pop("at", [])), "")) or 0
    if not wizard.submitted and typed_at >= wizard.draft.transient.get("typed at", 0):
        wizard.draft.transient["typed at"] = typed_at
        wizard.remember(step, answers)


def _adapt(request: Request, wizard: Wizard, step: str, answers: Given) -> Response:
    """Return the step as it would be with these answers, for the page's script to take the changes from."""
    built = wizard.build_forms(step, answers)
    if step not in built.forms:
        return redirect(wizard.address("data"))
    if "check" not in answers:
        built.forms[step].clear_errors()
    return _step_page(request, wizard, built, step)


def _start_page(request: Request, wizard: Wizard | None) -> Response:
    service = service_of(request)
    draft = None if wizard else service.find_draft(request.cookies.get(_LAST_DRAFT, ""))
    left = Wizard(service, draft) if draft and "data" in draft.filenames else None
    context = {
        "wizard": wizard,
        "left": left if left and not left.submitted and not left.demo else None,
        "cards": demos(),
        "missing_extra": missing_extra,
        "pillars": {name: QUESTIONS[name] for name in PILLARS},
    }
    return page(request, "start.html", step="start", **context)


def _choose_demo(wizard: Wizard, posted: FormData) -> Response:
    demo = next(iter(text_fields(posted).get("demo", [])), "")
    if demo and (demo not in demos() or missing_extra(demos()[demo])):
        raise Refusal("this server has no such demo; choose one on the first page", 404)
    # A demo gets a draft of its own, so that its answers never take the place of those about the user's files.
    if (demo or None) != wizard.demo and wizard.draft.answers:
        wizard = Wizard(wizard.service, wizard.service.new_draft())
    wizard.draft.answers["demo"] = demo or None
    wizard.service.save_draft(wizard.draft)
    return redirect(wizard.address("data"))


def _step_page(
    request: Request, wizard: Wizard, built: WizardForms, step: str, refusal: tuple[str, str | None] | None = None
) -> Response:
    """Return a step's page. `refusal` is the message with which the audit could not start, and its setting."""
    alert = None
    if refusal and not (refusal[1] and attach_error(refusal[0], built.forms, refusal[1])):
        alert = in_words(refusal[0], built.fields)
    context = {
        "step": step,
        "wizard": wizard,
        "form": built.forms[step],
        "card": demos()[wizard.demo] if wizard.demo else None,
        "alert": alert,
        "answer_days": ANSWER_DAYS,
        "reworded": partial(in_words, fields=built.fields),
    }
    response = page(request, "step.html", **context)
    if not wizard.demo:
        response.set_cookie(_LAST_DRAFT, wizard.draft.id, ANSWER_DAYS * 24 * 3600, httponly=True, samesite="strict")
    return response
