"""The wizard that prepares an audit: its answers so far, and the forms and settings that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from fourfold.demos import demo_modality
from fourfold.web.pages.columns import ask_columns
from fourfold.web.pages.field_errors import attach_error
from fourfold.web.pages.form import Form, Given
from fourfold.web.pages.plan import ask_plan
from fourfold.web.pages.preview import Preview
from fourfold.web.pages.summarize import summarize_upload
from fourfold.web.pages.uploads import ask_files
from fourfold.web.refusal import Refusal
from fourfold.web.service import Draft, Service
from fourfold.web.workspace import State

FormAnswers = dict[str, dict[str, list[str]]]
"""The values that were posted, by step and then by field."""
_ANSWERS_BY_AUDIT = WeakKeyDictionary[Service, dict[str, FormAnswers]]()
"""The answers of each audit whose files are kept, by the audit's id."""


@dataclass
class WizardForms:
    """The wizard's forms, and the settings that their answers give."""

    forms: dict[str, Form]
    """The form of each step, as far as the answers reach."""
    settings: dict[str, Any]
    keep: bool = False

    @property
    def first_invalid_step(self) -> str | None:
        """The first step whose form has an error."""
        return next((step for step, form in self.forms.items() if form.faults), None)


class Wizard:
    """The steps of one draft."""

    def __init__(self, service: Service, draft: Draft) -> None:
        self.service = service
        self.draft = draft
        self.answers: FormAnswers = draft.answers.setdefault("steps", {})

    @property
    def demo(self) -> str | None:
        return self.draft.answers.get("demo")

    @property
    def steps(self) -> list[str]:
        return ["start", "settings"] if self.demo else ["start", "data", "columns", "settings"]

    @cached_property
    def preview(self) -> Preview | None:
        raw_preview = self.draft.answers.get("preview")
        return Preview.model_validate(raw_preview) if raw_preview else None

    def address(self, step: str) -> str:
        return f"/drafts/{self.draft.id}/{step}"

    def remember(self, step: str, posted: Given) -> None:
        self.answers[step] = self.answers.get(step, {}) | {name: list(values) for name, values in posted.items()}

    def build_forms(self, step: str = "", unsaved: Given | None = None) -> WizardForms:
        """Return the forms and settings for the answers so far. `unsaved` are answers to `step` that are not saved."""

        def form(name: str) -> Form:
            given: dict[str, Sequence[str]] = dict(self.answers.get(name, {}))
            if unsaved and name == step:
                given.update(unsaved)
            built.forms[name] = Form(given)
            return built.forms[name]

        built = WizardForms({}, {})
        if self.demo:
            built.settings, _ = ask_plan(form("settings"), demo_modality(self.demo), has_model=True, demo=True)
            return built
        operator = self.service.operator
        reading, model = ask_files(form("data"), self.draft.uploads, operator.models, operator.trust_pickle)
        if error := self.draft.answers.get("read error"):
            self._attach_reading_error(built.forms["data"], error)
        if not self.preview:
            return built
        if self.preview.train_fault:
            self._attach_reading_error(built.forms["data"], self.service.for_client(self.preview.train_fault), "train")
        has_model = bool(model) or "model" in self.draft.uploads
        roles, modality = ask_columns(form("columns"), self.preview, has_model)
        if "images" in self.draft.uploads and modality.input_kind.name != "image":
            built.forms["columns"].refuse(
                "kind", "Images were uploaded. Choose an image here, or go back and remove them."
            )
        plan, built.keep = ask_plan(form("settings"), modality, has_model, demo=False)
        built.settings = reading | roles | plan
        if model:
            built.settings["model"] = model
        return built

    @staticmethod
    def _attach_reading_error(form: Form, message: str, upload: str = "data") -> None:
        """Put a reading error beside the file, or beside the user's own choice if that is what cannot be followed."""
        chosen = [field for field in form.sections[-1].fields if any(field.values)]
        flagged = next((field.name for field in chosen if f"--{field.name}" in message), None)
        attach_error(message, {"data": form}, flagged or upload)

    def refresh_preview(self) -> bool:
        """Preview the files again if they or their reading options changed, and return whether the preview is new."""
        saved = self.draft.answers
        uploads = self.draft.uploads
        reading, _ = ask_files(Form(self.answers.get("data", {})), uploads, ())
        if saved.get("read as") == reading:
            return False
        previous = self.preview
        raw_preview = None
        saved["read error"] = saved["read as"] = None
        try:
            raw_preview = self.service.inspect(self.draft, summarize_upload, reading) if "data" in uploads else None
            saved["read as"] = reading
        except Refusal as refusal:
            saved["read error"] = str(refusal)
        saved["preview"] = raw_preview
        del self.preview
        if self.preview:
            # Answers name columns by their indices, which hold only while the columns stay the same.
            names = [column.name for column in self.preview.columns]
            if saved.setdefault("names", names) != names:
                saved["names"] = names
                self.answers["columns"] = {}
        return not (previous and self.preview and previous.reading == self.preview.reading)

    def files_changed(self) -> None:
        self.draft.answers.pop("read as", None)

    def submit(self, built: WizardForms) -> State:
        if self.demo:
            state = self.service.submit_demo(self.demo, built.settings)
            self.service.discard(self.draft)
            return state
        state = self.service.submit(self.draft, built.settings, keep=built.keep, reopen=True)
        kept_audits = {other.id for other in self.service.states() if other.keep}
        given = _ANSWERS_BY_AUDIT.get(self.service, {}) | {state.id: self.answers}
        _ANSWERS_BY_AUDIT[self.service] = {audit: answers for audit, answers in given.items() if audit in kept_audits}
        return state

    @classmethod
    def again(cls, service: Service, audit: str) -> "Wizard":
        """Return a wizard with an audit's kept files, and with its answers too unless the server has restarted."""
        wizard = cls(service, service.redraft(audit))
        wizard.answers.update(_ANSWERS_BY_AUDIT.get(service, {}).get(audit, {}))
        wizard.refresh_preview()
        return wizard
