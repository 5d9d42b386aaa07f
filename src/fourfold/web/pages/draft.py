"""An audit that is being prepared: its answers so far, and the forms and settings that follow from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from fourfold.demos import demo_modality
from fourfold.web.pages.columns import ask_columns
from fourfold.web.pages.field_errors import blame
from fourfold.web.pages.form import Form, Given
from fourfold.web.pages.plan import ask_plan
from fourfold.web.pages.preview import Glance, look
from fourfold.web.pages.uploads import ask_files
from fourfold.web.refusal import Refusal
from fourfold.web.service import Draft, Service
from fourfold.web.workspace import State

FormAnswers = dict[str, dict[str, list[str]]]
"""By step, then by field."""
_GIVEN = WeakKeyDictionary[Service, dict[str, FormAnswers]]()
"""By audit, for those whose files are kept."""


@dataclass
class Asked:
    forms: dict[str, Form]
    """By step, as far as the answers reach."""
    settings: dict[str, Any]
    keep: bool = False

    @property
    def stuck(self) -> str | None:
        """The first step with a fault."""
        return next((step for step, form in self.forms.items() if form.faults), None)


class Guided:
    def __init__(self, service: Service, draft: Draft) -> None:
        self.service, self.draft = service, draft
        self.answers: FormAnswers = draft.answers.setdefault("steps", {})

    @property
    def demo(self) -> str | None:
        return self.draft.answers.get("demo")

    @property
    def steps(self) -> list[str]:
        return ["start", "settings"] if self.demo else ["start", "data", "columns", "settings"]

    @cached_property
    def glance(self) -> Glance | None:
        seen = self.draft.answers.get("glance")
        return Glance.model_validate(seen) if seen else None

    def address(self, step: str) -> str:
        return f"/drafts/{self.draft.id}/{step}"

    def remember(self, step: str, sent: Given) -> None:
        self.answers[step] = self.answers.get(step, {}) | {name: list(values) for name, values in sent.items()}

    def ask(self, step: str = "", trying: Given | None = None) -> Asked:
        """`trying` are answers to one step that are not to be remembered."""

        def form(own: str) -> Form:
            asked.forms[own] = Form({**self.answers.get(own, {}), **(trying if trying and own == step else {})})
            return asked.forms[own]

        asked = Asked({}, {})
        if self.demo:
            asked.settings, _ = ask_plan(form("settings"), demo_modality(self.demo), has_model=True, demo=True)
            return asked
        reading, model = ask_files(form("data"), self.draft.uploads, self.service.operator.models)
        if fault := self.draft.answers.get("unread"):
            self._blame_reading(asked.forms["data"], fault)
        if not self.glance:
            return asked
        if self.glance.train_fault:
            self._blame_reading(asked.forms["data"], self.service.for_client(self.glance.train_fault), "train")
        has_model = bool(model) or "model" in self.draft.uploads
        roles, modality = ask_columns(form("columns"), self.glance, has_model)
        if "images" in self.draft.uploads and modality.input_kind.name != "image":
            asked.forms["columns"].refuse(
                "kind", "Images were uploaded. Choose an image here, or go back and remove them."
            )
        plan, asked.keep = ask_plan(form("settings"), modality, has_model, demo=False)
        asked.settings = reading | roles | plan | ({"model": model} if model else {})
        return asked

    @staticmethod
    def _blame_reading(form: Form, message: str, upload: str = "data") -> None:
        """Beside the file, unless it is one of the user's own choices that cannot be followed."""
        chosen = [field for field in form.sections[-1].fields if any(field.values)]
        flagged = next((field.name for field in chosen if f"--{field.name}" in message), None)
        blame(message, {"data": form}, flagged or upload)

    def read(self) -> bool:
        """Looks at the files if they, or the way to read them, have changed; and says whether there is news to see."""
        kept, uploads = self.draft.answers, self.draft.uploads
        reading, _ = ask_files(Form(self.answers.get("data", {})), uploads, ())
        if kept.get("read as") == reading:
            return False
        before, seen = self.glance, None
        kept["unread"] = kept["read as"] = None
        try:
            seen = self.service.inspect(self.draft, look, reading) if "data" in uploads else None
            kept["read as"] = reading
        except Refusal as refusal:
            kept["unread"] = str(refusal)
        kept["glance"] = seen
        del self.glance
        if self.glance:
            # Answers name columns by their places, which hold only while the columns stay the same.
            names = [column.name for column in self.glance.columns]
            if kept.setdefault("names", names) != names:
                kept["names"], self.answers["columns"] = names, {}
        return not (before and self.glance and before.reading == self.glance.reading)

    def files_changed(self) -> None:
        self.draft.answers.pop("read as", None)

    def submit(self, asked: Asked) -> State:
        if self.demo:
            state = self.service.submit_demo(self.demo, asked.settings)
            self.service.discard(self.draft)
            return state
        state = self.service.submit(self.draft, asked.settings, keep=asked.keep, reopen=True)
        still = {each.id for each in self.service.states() if each.keep}
        given = _GIVEN.get(self.service, {}) | {state.id: self.answers}
        _GIVEN[self.service] = {audit: answers for audit, answers in given.items() if audit in still}
        return state

    @classmethod
    def again(cls, service: Service, audit: str) -> "Guided":
        """With an audit's kept files; and with its answers too, unless the server has restarted since."""
        guided = cls(service, service.redraft(audit))
        guided.answers.update(_GIVEN.get(service, {}).get(audit, {}))
        guided.read()
        return guided
