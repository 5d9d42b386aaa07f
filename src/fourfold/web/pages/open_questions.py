"""Answering a finished audit's open premises on its own page, which starts a new audit with the same other answers."""

from dataclasses import dataclass, replace

from fastapi import APIRouter, Request, Response

from fourfold.record.audit import Record
from fourfold.record.premise import Premise
from fourfold.record.questions import how_to_answer
from fourfold.web.guard import service_of
from fourfold.web.pages.field_errors import settings_in
from fourfold.web.pages.form import Field, Form
from fourfold.web.pages.guide import PostedForm, go_on
from fourfold.web.pages.rendering import redirect, text_fields
from fourfold.web.pages.wizard import FIELDS, Wizard
from fourfold.web.service import Service
from fourfold.web.vetting import MAIN_UPLOADS
from fourfold.web.workspace import State, new_id

router = APIRouter()
_BROAD = {"options", "only", "skip", "task"}
"""Settings whose fields do far more than answer one question."""


@dataclass(frozen=True)
class Answering:
    """The form that answers an audit's open premises."""

    form: Form
    draft: str
    """The id that the new audit's draft will have, so that a double click makes only one."""


def ask_open_premises(service: Service, state: State, record: Record, threshold: float | None) -> Answering:
    """Return the wizard's fields for what the open premises ask. `threshold` is a moved one, if the page has it."""
    form = Form({})
    form.section("answer", "")
    fields = _fields_of(service, state.id) if record.open_premises else []
    for number, premise in enumerate(record.open_premises):
        asked = {field.name for field in form.fields}
        title = premise.question if len(record.open_premises) > 1 else None
        form.line(str(number), title or "")
        for field in _answering(premise, fields):
            if field.name not in asked:
                form.add(_as_question(field, premise, threshold))

    asked = {field.name for field in form.fields}
    erased = [field for field in fields if field.style == "file" and field.values and field.name not in asked]
    if asked and erased and not state.kept:
        form.line("files", "Choose your files again", "They were erased when the audit ended. Your answers were kept.")
        for field in erased:
            form.upload(field.name, field.label.removesuffix(" (optional)"), f"It was {field.values[0]}.")
    return Answering(form, new_id())


def _as_question(field: Field, premise: Premise, threshold: float | None) -> Field:
    """Return a field of the wizard as the results show it."""
    question = replace(field, guessed=None, values=[] if field.style == "file" else field.values)
    if threshold is not None and field.name.partition("-")[0] == "threshold":
        question.values = [f"{threshold:.12g}"]
    # Only the premise knows which values its question is about.
    if field.name == "merge":
        question.hint = how_to_answer(premise).replace("Answer with", "Write").replace("--merge ", "").replace("'", "")
    return question


def _fields_of(service: Service, audit: str) -> list[Field]:
    """Return the wizard's fields as they were when it started the audit. One that a program sent has none."""
    return FIELDS.validate_python(service.answers_of(audit).get("fields", []))


def _answering(premise: Premise, fields: list[Field]) -> list[Field]:
    """Return the fields of the premise's setting, and of any other that its answer names."""
    settings = dict.fromkeys([premise.setting or "", *settings_in(premise.answer or "")])
    by_name = [field for field in fields if field.name.partition("-")[0] in settings.keys() - _BROAD]
    # A file is replaced only where that is the answer, and not where the answer merely mentions it.
    replaced = [field for field in fields if field.style == "file" and MAIN_UPLOADS.get(field.name) == premise.setting]
    own = [field for field in by_name if field.name not in MAIN_UPLOADS and field.name != "protected-0"]
    indirect = [field for field in fields if premise.setting in field.settings and premise.setting not in _BROAD]
    return [*replaced, *own] or indirect[:1]


@router.post("/again/{audit}")
def answer_premises(request: Request, audit: str, posted: PostedForm) -> Response:
    """Start a new audit with the posted answers in place of this one's. A mistake leads to its step of the wizard."""
    service = service_of(request)
    answers = text_fields(posted)
    fields = _fields_of(service, service.state(audit).id)
    wizard = Wizard(service, service.new_draft(next(iter(answers.get("draft", [])), "")))
    with wizard.draft.lock:
        if wizard.submitted:
            return redirect(wizard.submitted)
        wizard.start_from(audit)
        for step in wizard.steps:
            wizard.remember(step, {f.name: answers[f.name] for f in fields if f.step == step and f.name in answers})
        wizard.update_files(posted)
        return go_on(wizard, wizard.build_forms(), wizard.steps[-1])


@router.get("/again/{audit}")
def change(request: Request, audit: str, setting: str = "") -> Response:
    """Open the wizard on a copy of an audit's answers, at the field of `setting` if its files are still here."""
    service = service_of(request)
    wizard = Wizard.again(service, service.state(audit).id)
    wizard.draft.answers["changing"] = [setting]
    field = next((field for field in _fields_of(service, audit) if setting in field.settings), None)
    return redirect(f"{wizard.address(field.step)}#field-{field.name}" if field else wizard.address("data"))
