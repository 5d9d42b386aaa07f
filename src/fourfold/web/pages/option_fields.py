"""A form field for any option that an input kind or a task declares, made from its type, `Flag` and `FormField`."""

from dataclasses import replace
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from fourfold.core.language_options import LanguageModelOptions
from fourfold.core.modality import Modality, resolve
from fourfold.core.options import MODEL_PANEL, FormField, split
from fourfold.core.settings import flag_of, option_fields
from fourfold.errors import InputError
from fourfold.report.words import capital
from fourfold.runner.config import resolve_settings
from fourfold.web.pages.column_form import ColumnForm
from fourfold.web.pages.form import Form, Option, Suggestion
from fourfold.web.vetting import allowed_settings, options_by_request

NOT_ASKED = {
    "fail_on": "It sets the exit status of a command, and a page has none.",
    "max_auc_loss": "It belongs to mitigation, and an audit does not read it.",
}
"""Why the wizard has no field for these settings, although a request may set them."""
_TRUTH_FIELD = FormField("The truth", column="any", required=True)


def inapplicable(modality: Modality, has_model: bool) -> set[str]:
    """Return the settings that such an audit would refuse, so that its form has no field for them."""
    if (task := modality.own_task) is None:
        return set()
    refused = set(resolve(task.reader).inapplicable)
    refused |= LanguageModelOptions.model_fields.keys() - task.options.model_fields.keys()
    return refused | past_predictions(modality) if has_model else refused


def past_predictions(modality: Modality) -> set[str]:
    """Return the options by which a task's form takes what a model once answered, in place of the model."""
    task = modality.own_task
    return {*task.past_predictions, *task.form.keys() & {"decision", "score"}} if task else set()


def form_fields(modality: Modality, has_model: bool) -> dict[str, FormField]:
    """Return how to ask for each option of the input kind and of the task that a request may set."""
    offered = {*allowed_settings(), *options_by_request("upload")} - NOT_ASKED.keys()
    fields = {
        name: _declared(name, option)
        for options in modality.option_sets
        for name, option in options.model_fields.items()
        if name in offered
    }
    if modality.task:
        # A task that says nothing of its truth takes it from one column.
        fields |= modality.task.form or {"label": _TRUTH_FIELD}
    refused = inapplicable(modality, has_model)
    return {
        name: replace(field, usual=True) if name in ("label", *past_predictions(modality)) else field
        for name, field in fields.items()
        if name not in refused and (has_model or not (field.needs_model or panel_of(name) == MODEL_PANEL))
    }


def _declared(name: str, option: FieldInfo) -> FormField:
    """Return the option's `FormField`, or else one that is made of its name and its help."""
    flag = flag_of(option)
    default = FormField(capital(name.replace("_", " ")), " ".join((option.description or "").split()))
    field = next((part for part in option.metadata if isinstance(part, FormField)), default)
    return replace(field, column="any") if flag and flag.metavar == "COL" and not field.column else field


def panel_of(name: str) -> str:
    flag = flag_of(option_fields()[name])
    return flag.panel if flag else ""


def choices_of(annotation: Any) -> list[str]:
    """Return the values of a type that is one fixed choice or None. Any other type has none."""
    if get_origin(annotation) is Literal:
        return [str(value) for value in get_args(annotation)]
    members = [member for member in get_args(annotation) if member is not NoneType]
    is_optional = NoneType in get_args(annotation) and len(members) == 1
    return choices_of(members[0]) if is_optional or get_origin(annotation) is Annotated else []


def ask_option(ask: ColumnForm, name: str, field: FormField, guess: Suggestion | None = None) -> None:
    """Add the field of one option, and put its answer into the settings."""
    form = ask.form
    option = option_fields()[name]
    flag = flag_of(option)
    assert flag
    if flag.by_request == "upload":
        if not form.upload(name, field.label, field.hint) and field.required:
            form.refuse(name, "Choose this file.")
    elif flag.by_request == "listed" or flag.holds == "model":
        models = [model for model in ask.listed_models if flag.by_request or model.startswith("hf:")]
        if models:
            offered = [Option("", "None"), *(Option(model, model) for model in models)]
            ask.settings[name] = form.choose(name, field.label, offered, field.hint)
    elif field.column and (field.required or field.usual):
        ask.setting(name, field.label, field.hint, guess, needed=field.required)
    elif field.column:
        ask.settings[name] = ask.column(name, field.label, field.hint, guess)
    else:
        ask.settings[name] = ask_value(form, name, field)


def ask_value(form: Form, name: str, field: FormField) -> Any:
    """Add the field of an option that names no column, file or model. Return its answer, which the library has read."""
    option = option_fields()[name]
    flag = flag_of(option)
    assert flag
    value: Any
    if flag.takes == "switch":
        return bool(form.tick(name, field.label, [Option("on", "Yes")], field.hint)) or None
    if choices := field.choices or [(choice, choice) for choice in choices_of(option.annotation)]:
        offered = [Option("", "Choose one" if field.required else "Not stated"), *(Option(*pair) for pair in choices)]
        value = form.choose(name, field.label, offered, field.hint)
    else:
        value = form.write(name, field.label, field.hint, style="lines" if flag.metavar == "TEXT" else "text")
    if not value:
        if field.required:
            form.refuse(name, "This is needed.")
        return None
    if flag.takes == "pairs":
        value = {left.strip(): right.strip() for left, _, right in (pair.partition("=") for pair in split(value))}
    try:
        resolve_settings({"data": "", name: value}, None, lambda _: "this")
    except InputError as error:
        form.refuse(name, f"{capital(str(error))}.")
    return value
