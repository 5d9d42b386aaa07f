"""What a row can be, and the fields that each choice brings. Both come from the registered input kinds and tasks."""

from collections.abc import Sequence

from fourfold.core.modality import Modality, modalities
from fourfold.core.options import FormField
from fourfold.web.pages import guesses
from fourfold.web.pages.form import Option, Suggestion
from fourfold.web.pages.preview import ColumnSummary


def row_kinds(has_model: bool) -> dict[str, Modality]:
    """Return the modalities that the form offers, by their values in it. Only inferred tasks do without a model."""
    plain = [modality for modality in modalities() if modality.task is None]
    with_tasks = [modality for modality in modalities() if modality.task and modality.task.card and has_model]
    return {_value(modality): modality for modality in (*plain, *with_tasks)}


def _takes_several_kinds(modality: Modality) -> bool:
    return modality.task is not None and len(modality.task.input_kinds) != 1


def _value(modality: Modality) -> str:
    return f"{modality.name}-{modality.input_kind.name}" if _takes_several_kinds(modality) else modality.name


def as_option(modality: Modality) -> Option:
    card = (modality.task and modality.task.card) or modality.input_kind.card
    if _takes_several_kinds(modality):
        return Option(_value(modality), f"{modality.input_kind.card.label}: {card.label}", card.about)
    return Option(_value(modality), card.label, card.about)


def form_fields(modality: Modality) -> dict[str, FormField]:
    """Return the fields of the input kind and then those of the task, by their settings."""
    fields = {
        name: part
        for options in modality.option_sets
        for name, option in options.model_fields.items()
        for part in option.metadata
        if isinstance(part, FormField)
    }
    if modality.task is None:
        return fields
    # A task that says nothing of its truth takes it from one column.
    return fields | dict(modality.task.form or {"label": FormField("The truth", column="any", required=True)})


def guess_columns(modality: Modality, columns: Sequence[ColumnSummary]) -> dict[str, Suggestion | None]:
    """Return the likely column for each field that names one. Those that go by their names choose first."""
    fields = {name: field for name, field in form_fields(modality).items() if field.column}
    guessed: dict[str, Suggestion | None] = {}
    for name in sorted(fields, key=lambda name: fields[name].likely_names is None):
        taken = {guess.value for guess in guessed.values() if guess}
        guessed[name] = _by_name(fields[name], columns) or _by_content(name, fields[name], columns, taken)
    return guessed


def _by_name(field: FormField, columns: Sequence[ColumnSummary]) -> Suggestion | None:
    if field.likely_names is None:
        return None
    return guesses.named_column(columns, field.likely_names, field.column)


def _by_content(name: str, field: FormField, columns: Sequence[ColumnSummary], taken: set[str]) -> Suggestion | None:
    if name == "label":
        return guesses.label_of(columns)
    if not field.required:
        return None
    if field.column == "images":
        return guesses.image_of(columns, taken)
    return guesses.text_of(columns) if field.column == "texts" else None


def likeliest(offered: dict[str, Modality], columns: Sequence[ColumnSummary]) -> str:
    """Return the first input kind whose columns are there, with a task of it if the columns' names point to one."""
    for value, modality in sorted(offered.items(), key=lambda pair: (pair[1].input_kind.rank, pair[1].task is None)):
        fields = form_fields(modality).values()
        named = [_by_name(field, columns) for field in fields if field.likely_names]
        guessed = guess_columns(modality, columns)
        required = [guessed.get(name) for name, field in form_fields(modality).items() if field.required]
        if (named if modality.task else required) and all([*named, *required]):
            return value
    return next(iter(offered))
