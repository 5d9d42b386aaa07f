"""The wizard that prepares an audit: its answers so far, and the forms and settings that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter
from starlette.datastructures import FormData, UploadFile

from fourfold.core.modality import Modality
from fourfold.demos import demo_modality
from fourfold.web.pages.columns import ask_columns
from fourfold.web.pages.field_errors import attach_error, in_words, labelled, point_to
from fourfold.web.pages.form import Field, Files, Form, Given
from fourfold.web.pages.plan import ask_plan
from fourfold.web.pages.preview import Preview
from fourfold.web.pages.rendering import sentence
from fourfold.web.pages.summarize import summarize_upload
from fourfold.web.pages.uploads import ask_files, ask_reading, misplaced
from fourfold.web.refusal import Refusal
from fourfold.web.service import Draft, Service
from fourfold.web.vetting import upload_roles
from fourfold.web.workspace import State

FormAnswers = dict[str, dict[str, list[str]]]
"""The values that were posted, by step and then by field."""
FIELDS = TypeAdapter(list[Field])
_PREVIEWED = ("data", "train", "images")


@dataclass
class WizardForms:
    """The wizard's forms, and the settings that their answers give."""

    forms: dict[str, Form] = field(default_factory=dict)
    """The form of each step, as far as the answers reach."""
    settings: dict[str, Any] = field(default_factory=dict)
    keep: bool = False

    @property
    def fields(self) -> list[Field]:
        return [form_field for form in self.forms.values() for form_field in form.fields]

    @property
    def first_invalid_step(self) -> str | None:
        """The first step whose form has an error."""
        return next((step for step, form in self.forms.items() if form.faults), None)


class Wizard:
    """The steps of one draft."""

    def __init__(self, service: Service, draft: Draft) -> None:
        self.service = service
        self.draft = draft

    @property
    def answers(self) -> FormAnswers:
        steps: FormAnswers = self.draft.answers.setdefault("steps", {})
        return steps

    @property
    def demo(self) -> str | None:
        return self.draft.answers.get("demo")

    @property
    def steps(self) -> list[str]:
        return ["start", "data", "settings"] if self.demo else ["start", "data", "columns", "settings"]

    @cached_property
    def preview(self) -> Preview | None:
        if self.demo:
            return Preview.model_validate(self.service.inspect_demo(self.demo, summarize_upload))
        raw_preview = self.draft.transient.get("preview")
        return Preview.model_validate(raw_preview) if raw_preview else None

    @property
    def submitted(self) -> str | None:
        """The address of the audit that this draft has become, unless that failed or was cancelled."""
        audit = self.draft.audit
        return f"/audits/{audit}" if audit and not self.service.reopened(audit) else None

    def address(self, step: str) -> str:
        return f"/drafts/{self.draft.id}/{step}"

    def remember(self, step: str, posted: Given) -> None:
        """Save a step's answers over its earlier ones. Those to questions that it no longer asks stay too."""
        key = self._key(step)
        self.answers[key] = self._given(step) | {name: list(values) for name, values in posted.items()}
        if step == "columns" and self.preview:
            tables = self.draft.answers.setdefault("tables", {})
            tables.pop(key, None)
            tables[key] = [column.name for column in self.preview.columns]
        self.service.save_draft(self.draft)

    def _given(self, step: str) -> dict[str, list[str]]:
        return self.answers.get(self._key(step), {})

    def _key(self, step: str) -> str:
        """Return what a step's answers are saved under.

        Tables that share half of their columns share their answers. Any other has its own, so a wrong file costs none.
        """
        if step != "columns":
            return step
        tables: dict[str, list[str]] = self.draft.answers.get("tables", {})
        # With no file to go by, the answers are about the table that was last seen.
        names = {column.name for column in self.preview.columns} if self.preview else set()
        for key, earlier in reversed(tables.items()):
            if 2 * len(names.intersection(earlier)) >= min(len(names), len(earlier)):
                return key
        return f"columns-{len(tables)}"

    def build_forms(self, step: str = "", unsaved: Given | None = None) -> WizardForms:
        """Return the forms and settings for the answers so far. `unsaved` are answers to `step` that are not saved."""
        built = WizardForms()
        files = Files({role: upload.name for role, upload in self.draft.uploads.items()}, self.draft.awaited)

        def form(name: str) -> Form:
            given: dict[str, Sequence[str]] = dict(self._given(name))
            if unsaved and name == step:
                given.update(unsaved)
            built.forms[name] = Form(given, name, files)
            return built.forms[name]

        if self.demo:
            form("data")
            built.settings, _ = ask_plan(form("settings"), demo_modality(self.demo), has_model=True, demo=True)
        else:
            model = self._ask_data(form("data"), built)
            if self.preview:
                has_model = bool(model) or "model" in self.draft.filenames
                roles, modality = self._ask_columns(form("columns"), self.preview, has_model)
                if model:
                    point_to(["template", "model_name"], built.fields)
                plan, built.keep = ask_plan(form("settings"), modality, has_model, demo=False)
                built.settings |= roles | plan
        self._annotate(built.fields)
        return built

    def _ask_data(self, form: Form, built: WizardForms) -> str | None:
        """Ask step 2's questions, and return the operator's model if one was chosen."""
        model = ask_files(form, self.service.operator.models, self.service.operator.trust_pickle)
        built.settings = ask_reading(form) | ({"model": model} if model else {})
        if error := self.draft.transient.get("read error"):
            _attach_reading_error(form, error, "data")
        if self.preview and self.preview.train_fault:
            _attach_reading_error(form, self.service.for_client(self.preview.train_fault), "train")
        return model

    def _ask_columns(self, form: Form, preview: Preview, has_model: bool) -> tuple[dict[str, Any], Modality]:
        settings, modality = ask_columns(form, preview, has_model, self.service.operator.models)
        if "images" in self.draft.uploads and modality.input_kind.name != "image":
            form.refuse("kind", "Images were uploaded. Choose an image here, or remove them in the step Data.")
        held = [form_field for form_field in form.fields if form_field.style == "file" and form_field.values]
        if preview.option_fault and held:
            message = self.service.for_client(preview.option_fault)
            at_fault = next((other for other in held if other.values[0] in message), held[-1])
            at_fault.notice = at_fault.error = in_words(message, form.fields)
        return settings, modality

    def _annotate(self, fields: list[Field]) -> None:
        """Reword the hints that name flags, unfold what the user came to change, and show which files were refused."""
        point_to(self.draft.answers.get("changing", []), fields)
        refused = self.draft.transient.get("refused", {})
        for form_field in fields:
            if " --" in form_field.hint:
                form_field.hint = labelled(form_field.hint, fields)
            if form_field.style == "file":
                form_field.error = refused.get(form_field.name, form_field.error)

    def update_files(self, posted: FormData, action: str = "") -> bool:
        """Save the posted files or remove the one that `action` names, and return whether there is a new preview."""
        refused = self.draft.transient["refused"] = {}
        for role in () if self.demo else upload_roles():
            file = posted.get(role)
            try:
                if action == f"remove-{role}":
                    self.service.drop_upload(self.draft, role)
                elif isinstance(file, UploadFile) and file.filename:
                    if elsewhere := misplaced(role, file.filename):
                        raise Refusal(elsewhere)
                    self.service.save_upload(self.draft, role, file.filename, file.file)
                else:
                    continue
            except Refusal as refusal:
                refused[role] = sentence(str(refusal))
                continue
            if role in _PREVIEWED or (self.preview and self.preview.task):
                self.draft.transient.pop("read as", None)
        self.service.save_draft(self.draft)
        return self.refresh_preview()

    def refresh_preview(self) -> bool:
        """Preview the files again if they or their reading options changed, and return whether the preview is new."""
        learnt = self.draft.transient
        reading = ask_reading(Form(self._given("data")))
        if self.demo or learnt.get("read as") == reading:
            return False
        previous = self.preview
        learnt |= {"preview": None, "read error": None, "read as": reading}
        try:
            if "data" in self.draft.uploads:
                learnt["preview"] = self.service.inspect(self.draft, summarize_upload, reading)
        except Refusal as refusal:
            learnt["read error"] = str(refusal)
            if refusal.status == 429:
                del learnt["read as"]
        del self.preview
        return _outline(self.preview) not in (None, _outline(previous))

    def submit(self, built: WizardForms) -> State:
        # The results ask their open questions with these fields, when the files that they came from are gone.
        fields = [form_field for form_field in built.fields if form_field.about is None]
        if built.settings.get("redact"):
            fields = [replace(form_field, hint="") for form_field in fields]
        self.draft.answers["fields"] = FIELDS.dump_python(fields, mode="json")
        self.draft.answers.pop("changing", None)
        if self.demo:
            return self.service.submit_demo(self.demo, built.settings, self.draft)
        for role in self.draft.filenames.keys() - {form_field.name for form_field in fields}:
            self.service.drop_upload(self.draft, role)
        return self.service.submit(self.draft, built.settings, keep=built.keep, reopen=True)

    def start_from(self, audit: str) -> None:
        """Take over an audit's answers, and its files if they were kept."""
        self.service.reuse_files(self.draft, audit)
        self.draft.answers |= self.service.answers_of(audit) | {"demo": self.service.state(audit).demo}
        self.draft.answers.pop("fields", None)
        self.service.save_draft(self.draft)

    @classmethod
    def again(cls, service: Service, audit: str) -> "Wizard":
        """Return the wizard of a new audit that starts as a copy of an earlier one."""
        wizard = cls(service, service.new_draft())
        wizard.start_from(audit)
        return wizard


def _outline(preview: Preview | None) -> object:
    return preview and (preview.reading, [column.name for column in preview.columns])


def _attach_reading_error(form: Form, message: str, upload: str) -> None:
    """Put a reading error beside the file, or beside the user's own choice if that is what cannot be followed."""
    chosen = [form_field.name for form_field in form.sections[-1].fields if any(form_field.values)]
    flagged = next((name for name in chosen if f"--{name.replace('_', '-')}" in message), None)
    attach_error(message, {"data": form}, flagged or upload)
