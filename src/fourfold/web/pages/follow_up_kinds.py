"""What can follow an audit: for each kind, when it applies, its form, and what its results page draws."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from markupsafe import Markup
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from fourfold.core.options import FormField, OptionSet
from fourfold.core.settings import flag_of
from fourfold.errors import InputError
from fourfold.inputs.table.kind import TableOptions
from fourfold.monitoring.options import REFUSED, MonitorOptions
from fourfold.record.audit import Record
from fourfold.record.premise import Premise
from fourfold.report.figures import templates
from fourfold.report.words import ReportWording, capital
from fourfold.web.pages.form import Form, Option, Suggestion
from fourfold.web.pages.option_fields import choices_of
from fourfold.web.workspace import Role, State

Reword = Callable[[str], str]
"""A function that puts a field's label in the place of each flag in a text."""


class Submission(NamedTuple):
    """What a form's answers come to."""

    settings: dict[str, Any]
    """Those that an audit has too."""
    options: dict[str, Any]


class Drawn(NamedTuple):
    """A finished run's results."""

    body: Markup
    questions: list[Premise]


class Kind(ABC):
    """One kind of follow-up of one audit."""

    name: ClassVar[str]
    title: ClassVar[str]
    about: ClassVar[str]
    record_file: ClassVar[str]
    downloads: ClassVar[dict[str, str]]
    """What each file that a run may make is for, by its name."""
    hints: ClassVar[dict[Role, str]] = {}
    """What to say of an upload, where that differs from what is said for an audit."""
    needs_columns: ClassVar[bool] = False

    def __init__(self, state: State, record: Record) -> None:
        self.state = state
        self.record = record

    @property
    @abstractmethod
    def obstacle(self) -> str | None:
        """Why this audit can have no such follow-up, if it cannot."""

    @property
    @abstractmethod
    def roles(self) -> list[Role]:
        """The files that it needs."""

    @abstractmethod
    def ask(self, form: Form, settings: dict[str, Any], columns: Sequence[str]) -> Submission:
        """Ask for its options. `settings` are the audit's, and `columns` those of the data, if it needs them."""

    @abstractmethod
    def draw(self, saved: bytes, reword: Reword) -> Drawn:
        """Return its results, from the content of its `record_file`."""


class MitigationKind(Kind):
    name = "mitigation"
    title = "Try remedies"
    about = (
        "Other versions of the model are made and audited, to see whether one narrows a gap or mends a failure, and "
        "what that costs. Your own model is left as it is."
    )
    record_file = "mitigation.json"
    downloads: ClassVar = {
        "mitigation.html": "This report",
        "mitigated.skops": "The chosen model, for whoever builds yours",
        "mitigated.pkl": "The chosen model, as a pickle, which runs code when it is loaded",
        "mitigation.json": "Every number",
        "audits.zip": "Each candidate's whole audit",
    }
    hints: ClassVar = {
        "data": "Rows that the model did not learn from. Half choose the remedy, and half test it.",
        "train": "The rows that the model learnt from. The remedies are trained on them.",
    }

    @property
    def obstacle(self) -> str | None:
        record = self.record
        if record.model is None:
            return "A remedy changes a model, and this audit is of past decisions. Audit the model that made them."
        if record.modality != "table" or not record.outcome.has_classes:
            return "Remedies can be tried only on a model that decides between classes from a row of a table."
        if record.outcome.label is None:
            return "Remedies are trained on the true outcomes. Audit again, and choose their column."
        if not self._targets():
            return "This audit judged no measure that a remedy can move. Audit again with a protected column."
        return None

    @property
    def roles(self) -> list[Role]:
        return [] if self.state.demo else list(dict.fromkeys([*self.state.uploads, "train"]))

    def _targets(self) -> list[Option]:
        from fourfold.remedies.mitigate.methods import TREATABLE
        from fourfold.remedies.mitigate.objective import Objective, gated, verdict_of

        words = ReportWording(self.record)
        standings = {"fail": "fails", "inconclusive": "is inconclusive", "pass": "passes"}
        targets = []
        for objective in dict.fromkeys(map(Objective.of, gated(self.record))):
            if objective.metric in TREATABLE:
                findings = objective.findings(self.record)
                of_whom = f"by {objective.column}" if objective.column else f"in {objective.pillar}"
                label = f"{words.metric(findings[0]).title} {of_whom}, which {standings[verdict_of(findings)]}"
                targets.append(Option(str(objective), label))
        return targets

    def ask(self, form: Form, settings: dict[str, Any], columns: Sequence[str]) -> Submission:
        from fourfold.remedies.mitigate.methods import ALTERNATIVE, ALTERNATIVE_ABOUT, METHODS, validate_methods

        form.section("target", "What should be mended?")
        usual = Option("", "The gravest failure, or under lending and hiring the gap in approvals")
        target = form.choose("target", "Measure", [usual, *self._targets()])

        hint = "With none ticked, those that suit the measure and the policy are tried."
        form.section("methods", "Which remedies?", hint)
        offered = [Option(ALTERNATIVE, capital(ALTERNATIVE), ALTERNATIVE_ABOUT)]
        offered += [
            Option(name, capital(name), f"{method.about} {method.warning or ''}") for name, method in METHODS.items()
        ]
        methods = form.tick("methods", "Remedies", offered)
        try:
            validate_methods(methods)
        except InputError as error:
            form.refuse("methods", f"{capital(str(error))}.")

        form.section("more", "How far to go?")
        efforts = [Option(effort, capital(effort)) for effort in ("quick", "standard", "thorough")]
        changes = {"effort": form.choose("effort", "Effort", efforts, "Every candidate is audited with this effort.")}
        changes |= ask_options(form, TableOptions, ["max_auc_loss"], columns)
        keep_model = True
        if self.record.redacted:
            keeping = Option("yes", "Keep the chosen model, to download", "A model can hold values of training rows.")
            form.line("keep_model")
            keep_model = bool(form.tick("keep_model", "This audit leaves single rows out", [keeping]))
        kept = {name: value for name, value in settings.items() if name not in ("reasons", "fail_on")}
        return Submission(kept | changes, {"target": target or None, "methods": methods, "keep_model": keep_model})

    def draw(self, saved: bytes, reword: Reword) -> Drawn:
        from fourfold.remedies.mitigate import page
        from fourfold.remedies.mitigate.summary import MitigationRecord

        summary = MitigationRecord.model_validate_json(saved)
        reworded = {
            "summary": reword(summary.summary),
            "warnings": list(map(reword, summary.warnings)),
            "skipped": {method: reword(why) for method, why in summary.skipped.items()},
        }
        return Drawn(_body("candidates.html", page.contents(summary.model_copy(update=reworded))), summary.questions)


class MonitorKind(Kind):
    name = "monitor"
    title = "Watch over time"
    about = (
        "The rows are divided by their dates, and each period is measured, to show when fairness or performance left "
        "its band and whether the data has drifted."
    )
    record_file = "monitor.json"
    downloads: ClassVar = {
        "report.html": "This report",
        "report.md": "A short report, for a pull request",
        "junit.xml": "Each measure as a test, for CI",
        "monitor.json": "Every number",
    }
    hints: ClassVar = {"data": "The audited table, or a longer log with the same columns. Each row needs its date."}
    needs_columns = True

    @property
    def obstacle(self) -> str | None:
        return "A demo's rows have no dates. Audit a log of your own, and come back here." if self.state.demo else None

    @property
    def roles(self) -> list[Role]:
        return list(self.state.uploads)

    def ask(self, form: Form, settings: dict[str, Any], columns: Sequence[str]) -> Submission:
        first = ["time", "period"]
        form.section("time", "When was each row decided?")
        options = ask_options(form, MonitorOptions, first, columns)
        # What the audit left out of its checks says nothing of what to watch.
        dropped = {*REFUSED, "only", "skip", "fail_on", "title"}
        changed = {name: value for name, value in settings.items() if name not in dropped}
        if self.record.outcome.has_classes and self._has_moving_cut_off(settings):
            changed |= {"top": None, "threshold": self._ask_threshold(form)}
        if (model := self.record.model) and self.record.input_kind == "table" and "template" not in settings:
            # A model that does not name its inputs would be handed the log's dates too.
            changed["features"] = model.features

        unused = [name.replace("_", " ") for name in REFUSED if settings.get(name)]
        hint = f"A monitor does not use this audit's {' or '.join(unused)}." if unused else ""
        form.sections[-1].hint = hint
        form.section("more", "More options", folded=True)
        others = [name for name in MonitorOptions.model_fields if name not in first]
        return Submission(changed, options | ask_options(form, MonitorOptions, others, columns))

    @staticmethod
    def _has_moving_cut_off(settings: dict[str, Any]) -> bool:
        """Return whether the scores were cut at their top or their median, which would move from period to period."""
        is_uncut = not any(map(settings.get, ("threshold", "decision")))
        return bool(settings.get("top") or (settings.get("score") and is_uncut))

    def _ask_threshold(self, form: Form) -> list[float] | None:
        used = self.record.model and self.record.model.threshold
        guess = Suggestion(repr(used), "from the audit's cut-off") if used else None
        hint = "A score of at least this is positive. A cut at the top or the median would move with every period."
        threshold = form.number("threshold", "Decision threshold", hint, guess, settings=["threshold", "top"])
        return None if threshold is None else [threshold]

    def draw(self, saved: bytes, reword: Reword) -> Drawn:
        from fourfold.monitoring import outputs
        from fourfold.monitoring.result import MonitorRecord

        record = MonitorRecord.model_validate_json(saved)
        reworded = {
            "summary": reword(record.summary),
            "warnings": list(map(reword, record.warnings)),
            "notes": list(map(reword, record.notes)),
        }
        questions = [premise for premise in record.premises if premise.status == "open"]
        contents = outputs.contents(record.model_copy(update=reworded), flags=False)
        return Drawn(_body("timeline.html", contents), questions)


def _body(template: str, contents: dict[str, Any]) -> Markup:
    return Markup(templates().get_template(template).render(contents))


KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (MitigationKind, MonitorKind)}


def ask_options(form: Form, options: type[OptionSet], names: Sequence[str], columns: Sequence[str]) -> dict[str, Any]:
    """Ask for those of these options that a request may set, and return the ones that were given, as JSON."""
    given: dict[str, Any] = {}
    for name in names:
        field = options.model_fields[name]
        flag = flag_of(field)
        if flag is None or flag.holds != "value" or not (answer := _ask_option(form, name, field, columns)):
            continue
        try:
            given |= options.model_validate({name: answer}).model_dump(mode="json", include={name})
        except ValidationError as error:
            form.refuse(name, f"{error.errors()[0]['msg'].replace('Input', 'This', 1)}.")
    return given


def _ask_option(form: Form, name: str, field: FieldInfo, columns: Sequence[str]) -> str:
    wording = next((part for part in field.metadata if isinstance(part, FormField)), None)
    wording = wording or FormField(capital(name.replace("_", " ")))
    hint = wording.hint or field.description or ""
    if field.annotation is bool:
        return next(iter(form.tick(name, wording.label, [Option("true", hint)])), "")
    if wording.column:
        likely = [column for column in columns if re.search(wording.likely_names or "(?!)", column, re.IGNORECASE)]
        guess = Suggestion(likely[0], "from its name") if likely else None
        none = Option("", "Choose a column" if wording.required else "None")
        answer = form.choose(name, wording.label, [none, *(Option(each, each) for each in columns)], hint, guess)
        if wording.required and not answer:
            form.refuse(name, "Choose a column.")
        return answer
    if choices := [Option(value, value) for value in choices_of(field.annotation)]:
        return form.choose(name, wording.label, [Option("", "The usual"), *choices], hint)
    return form.write(name, wording.label, hint)
