"""Answering a finished audit's open premises on its own page, which starts a new audit with the same other answers."""

import re
import shlex
from dataclasses import dataclass, replace

from fastapi import APIRouter, Request, Response

from fourfold.core.options import join
from fourfold.record.audit import Record
from fourfold.record.premise import Premise
from fourfold.web.guard import service_of
from fourfold.web.pages.field_errors import settings_in
from fourfold.web.pages.form import Field, Form, Option, named
from fourfold.web.pages.guide import PostedForm, go_on
from fourfold.web.pages.rendering import redirect, text_fields
from fourfold.web.pages.wizard import FIELDS, Wizard
from fourfold.web.service import Service
from fourfold.web.vetting import MAIN_UPLOADS
from fourfold.web.workspace import State, new_id

router = APIRouter()
_MERGE = re.compile(r"""--merge ((?:'[^']*'|"'")+|\S*[^\s,])""")
"""An entry of --merge as `shlex.quote` writes it."""
_BROAD = {"options", "only", "skip", "task"}
"""Settings whose fields do far more than answer one question."""


@dataclass(frozen=True)
class Answering:
    """The form that answers an audit's open premises. It has a section for each, and one for the files."""

    form: Form
    draft: str
    """The id that the new audit's draft will have, so that a double click makes only one."""


def ask_open_premises(service: Service, state: State, record: Record, threshold: float | None) -> Answering:
    """Return the wizard's fields for what the open premises ask. `threshold` is a moved one, if the page has it."""
    form = Form({})
    fields = _fields_of(service, state.id) if record.open_premises else []
    for number, premise in enumerate(record.open_premises):
        asked = {field.name for field in form.fields}
        form.section(str(number), "")
        for field in _answering(premise, fields):
            if field.name == "merge":
                _ask_spellings(form, premise)
            elif field.name not in asked:
                form.add(_as_question(field, threshold))

    asked = {field.name for field in form.fields}
    erased = [field for field in fields if field.style == "file" and field.values and field.name not in asked]
    form.section("files", "")
    if asked and not state.kept:
        form.line("again", "Choose your files again", "They were erased when the audit ended. Your answers were kept.")
        for field in erased:
            form.upload(field.name, field.label.removesuffix(" (optional)"), f"It was {field.values[0]}.")
    return Answering(form, new_id())


def _as_question(field: Field, threshold: float | None) -> Field:
    """Return a field of the wizard as the results show it."""
    question = replace(field, guessed=None, values=[] if field.style == "file" else field.values)
    if threshold is not None and field.name.partition("-")[0] == "threshold":
        question.values = [f"{threshold:.12g}"]
    return question


def _ask_spellings(form: Form, premise: Premise) -> None:
    """Ask what each doubtful value is. The choices are the merges that the premise offers to the command line."""
    meanings: dict[str, list[Option]] = {}
    for entry in _MERGE.findall(premise.answer or ""):
        value, _, meaning = shlex.split(entry)[0].rpartition("=")
        label = {value: "A value of its own", "": "Missing"}.get(meaning, f"The same as “{meaning}”")
        if meaning != "VALUE":
            meanings.setdefault(value, []).append(Option(join([f"{value}={meaning}"]), label))
    for value, options in meanings.items():
        form.choose(named("merge", value), f"“{value}” is", [Option("", "Choose one"), *options])


def _fields_of(service: Service, audit: str) -> list[Field]:
    """Return the wizard's fields as they were when it started the audit. One that a program sent has none."""
    return FIELDS.validate_python(service.answers_of(audit).get("fields", []))


def _answering(premise: Premise, fields: list[Field]) -> list[Field]:
    """Return the fields of the premise's setting, and of any other that its answer names."""
    # A file or a column is replaced only where that is the answer, and not where the answer merely mentions it.
    mentioned = set(settings_in(premise.answer or "")) - {*MAIN_UPLOADS, "label", "protected"}
    settings = {premise.setting, *mentioned} - _BROAD
    by_name = [field for field in fields if field.name.partition("-")[0] in settings]
    return by_name or [field for field in fields if settings.intersection(field.settings) and field.style == "ticks"]


@router.post("/again/{audit}")
def answer_premises(request: Request, audit: str, posted: PostedForm) -> Response:
    """Start a new audit with the posted answers in place of this one's. A mistake leads to its step of the wizard."""
    service = service_of(request)
    answers = text_fields(posted)
    fields = _fields_of(service, service.state(audit).id)
    if merges := [value for name, values in answers.items() if name.startswith("merge-") for value in values if value]:
        earlier = [value for field in fields if field.name == "merge" for value in field.values if value]
        answers["merge"] = [", ".join([*earlier, *merges])]
    wizard = Wizard(service, service.new_draft(next(iter(answers.get("draft", [])), "")))
    with wizard.draft.lock:
        if wizard.submitted:
            return redirect(wizard.submitted)
        wizard.start_from(audit)
        for step in wizard.steps:
            own = {field.name for field in fields if field.step == step}
            wizard.remember(step, {name: values for name, values in answers.items() if name in own})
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
