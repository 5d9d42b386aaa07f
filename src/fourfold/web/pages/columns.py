"""Step 3: which column is what. The usual questions come first, and the rare ones are folded."""

from collections.abc import Sequence
from typing import Any

from fourfold.core.modality import Modality
from fourfold.core.options import CLASSES_FIELD, GROUPS_PANEL, MODEL_PANEL, FormField
from fourfold.web.pages.column_form import ColumnForm
from fourfold.web.pages.comparisons import ask_conditions, ask_probabilities
from fourfold.web.pages.form import Form, Option, Suggestion
from fourfold.web.pages.groups import ask_groups, ask_sets
from fourfold.web.pages.option_fields import (
    ask_option,
    ask_value,
    form_fields,
    inapplicable,
    panel_of,
    past_predictions,
)
from fourfold.web.pages.outcome import ask_outcome
from fourfold.web.pages.premises import ask_premises
from fourfold.web.pages.preview import Preview
from fourfold.web.pages.row_kinds import as_option, guess_columns, likeliest, row_kinds

_OUTPUTS = [
    Option("", "Detect it"),
    Option("label", "Labels"),
    Option("probability", "Probabilities"),
    Option("logit", "Logits"),
    Option("value", "Amounts"),
]
_DEVICES = [Option("", "A GPU, if the server has one"), Option("cpu", "The processor")]
_TIMEOUT_FIELD = FormField("Longest wait for an answer", "In seconds, for one call of the model.")
_UNREAD_FIELD = FormField("A reply with no decision means", "For a language model: the class that such a reply gets.")


def ask_columns(
    form: Form, preview: Preview, has_model: bool, listed_models: Sequence[str] = ()
) -> tuple[dict[str, Any], Modality]:
    """Return the settings that the answers so far give, and the modality that was chosen."""
    ask = ColumnForm(form, preview, has_model, listed_models)
    modality = _ask_kind(ask)
    rare = _ask_inputs(ask, modality)
    if modality.task is None:
        ask_outcome(ask)
    ask_groups(ask)
    ask_sets(ask)
    refused = inapplicable(modality, has_model)
    if "group_probabilities" not in refused:
        ask_probabilities(ask)
        _ask_panel(ask, rare, GROUPS_PANEL)
    rare = {name: field for name, field in rare.items() if panel_of(name) != GROUPS_PANEL}
    ask_conditions(ask, takes_controls="controls" not in refused)
    ask_premises(ask)
    if has_model:
        _ask_model(ask, modality, rare)
    _ask_more(ask, modality, rare)

    settings = {name: value for name, value in ask.settings.items() if value not in (None, "", [], {})}
    past = past_predictions(modality)
    if past and not has_model and not past & {*settings, *form.files.held}:
        labels = " or ".join(f"“{field.label}”" for field in form.fields if field.name in past)
        first = next(field.name for field in form.fields if field.name in past)
        form.refuse(first, f"Fill in {labels}, or add a model in the step Data.")
    has_decisions = settings.keys() & {"decision", "score", "stages"}
    if has_decisions and not settings.keys() & {"label", "protected", "group_probabilities", "surname"}:
        form.refuse("protected-0", "With no model, an audit compares groups. Choose a column, such as sex or age.")
    return settings, modality


def _ask_kind(ask: ColumnForm) -> Modality:
    offered = row_kinds(ask.has_model)
    ask.form.section("inputs", "What is in a row?")
    guess = Suggestion(likeliest(offered, ask.preview, ask.has_model), "from what the columns hold")
    options = [as_option(modality) for modality in offered.values()]
    modality = offered[ask.form.choose("kind", "Each row is", options, guess=guess, style="cards")]
    # A message may advise an option that only another choice here would bring.
    fields = [form_fields(other, ask.has_model) for other in offered.values()]
    elsewhere = {name for own in fields for name, field in own.items() if field.required or field.likely_names}
    here = {"label", "score", *form_fields(modality, ask.has_model)}
    ask.form.last.settings = sorted({"kind", "task", *elsewhere} - here)
    if modality.task:
        ask.settings["task"] = modality.task.name
    return modality


def _ask_inputs(ask: ColumnForm, modality: Modality) -> dict[str, FormField]:
    """Ask for the options that a modality usually needs, and return the fields of the others."""
    fields = form_fields(modality, ask.has_model)
    guessed = guess_columns(fields, ask.preview.columns)
    ask.form.line("media")
    rare = {}
    for name, field in fields.items():
        if field.required or field.usual or field.likely_names:
            ask_option(ask, name, field, guessed.get(name))
        else:
            rare[name] = field
    return rare


def _ask_panel(ask: ColumnForm, rare: dict[str, FormField], panel: str) -> None:
    """Ask for the rare options of one panel of the command line's help, and take them out of `rare`."""
    for name in [name for name in rare if panel_of(name) == panel]:
        ask_option(ask, name, rare.pop(name))


def _ask_model(ask: ColumnForm, modality: Modality, rare: dict[str, FormField]) -> None:
    form = ask.form
    form.section("model", "More about the model", folded=True)
    if modality.task is None:
        ask.settings["classes"] = ask_value(form, "classes", CLASSES_FIELD)
    if "model_output" not in inapplicable(modality, has_model=True):
        ask.settings["model_output"] = form.choose("model_output", "The model answers with", _OUTPUTS)
    form.line("own")
    _ask_panel(ask, rare, MODEL_PANEL)
    if modality.task is None and ask.settings.get("template"):
        ask.settings["blank_decision"] = ask_value(form, "blank_decision", _UNREAD_FIELD)
    form.line("running")
    ask.settings["model_timeout"] = ask_value(form, "model_timeout", _TIMEOUT_FIELD)
    if modality.input_kind.embedding:
        ask.settings["device"] = form.choose("device", "A network runs on", _DEVICES)


def _ask_more(ask: ColumnForm, modality: Modality, rare: dict[str, FormField]) -> None:
    form = ask.form
    form.section("more", "More options", folded=True)
    if "weight" not in inapplicable(modality, ask.has_model):
        ask.setting("weight", "Sample weights", "How much each row counts for.")
    codes = [column for column in ask.columns.values() if column.whole and len(column.values) > 2]
    if not modality.input_kind.embedding and codes:
        ask.settings["categorical"] = ask.several("categorical", "Numbers that are codes, not amounts", codes)
    form.line("particular")
    for name, field in rare.items():
        ask_option(ask, name, field)
