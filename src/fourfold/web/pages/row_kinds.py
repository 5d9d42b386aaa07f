"""What a row can be, and which that likely is. The choices come from the registered input kinds and tasks."""

from fourfold.core.modality import Modality, modalities
from fourfold.core.options import FormField
from fourfold.web.pages import guesses
from fourfold.web.pages.form import Option, Suggestion
from fourfold.web.pages.guesses import Columns
from fourfold.web.pages.option_fields import form_fields
from fourfold.web.pages.preview import Preview


def row_kinds(has_model: bool) -> dict[str, Modality]:
    """Return the modalities that the form offers, by their values in it."""
    plain = [modality for modality in modalities() if modality.task is None]
    with_tasks = [
        modality
        for modality in modalities()
        if modality.task and modality.task.card and (has_model or not modality.task.card.needs_model)
    ]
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


def guess_columns(fields: dict[str, FormField], columns: Columns) -> dict[str, Suggestion | None]:
    """Return the likely column for each field that names one. Those that go by their names choose first."""
    guessed: dict[str, Suggestion | None] = {}
    for name, field in sorted(fields.items(), key=lambda pair: pair[1].likely_names is None):
        if field.column:
            taken = {guess.value for guess in guessed.values() if guess}
            free = [column for column in columns if column.name not in taken]
            guessed[name] = _by_name(field, free) or _by_content(name, field, free)
    return guessed


def _by_name(field: FormField, columns: Columns) -> Suggestion | None:
    if field.likely_names is None:
        return None
    return guesses.named_column(columns, field.likely_names, field.column)


def _by_content(name: str, field: FormField, columns: Columns) -> Suggestion | None:
    if name == "label":
        return guesses.label_of(columns)
    if not field.required or not columns:
        return None
    if field.column == "images":
        return guesses.image_of(columns)
    return guesses.text_of(columns) if field.column == "texts" else None


def likeliest(offered: dict[str, Modality], preview: Preview, has_model: bool) -> str:
    """Return the first input kind whose columns are there, with a task of it if the data or its names point to one."""
    if preview.task and (own := [value for value, modality in offered.items() if modality.name == preview.task]):
        return own[0]
    columns = preview.columns
    for value, modality in sorted(offered.items(), key=lambda pair: (pair[1].input_kind.rank, pair[1].task is None)):
        fields = form_fields(modality, has_model)
        guessed = guess_columns(fields, columns)
        required = [guessed[name] for name, field in fields.items() if field.required and field.column]
        if all(required) and (_is_named_for(modality, fields, columns) if modality.task else required):
            return value
    return next(iter(offered))


def _is_named_for(modality: Modality, fields: dict[str, FormField], columns: Columns) -> bool:
    """Return whether the columns' names point to a task."""
    named = [(field.likely_names, _by_name(field, columns)) for field in fields.values() if field.likely_names]
    if not named or not all(guess for _, guess in named):
        return False
    # Any table may have a column called job or duration, so there it takes two names, and whole ones.
    whole = sum(guesses.is_wholly(guess.value, names) for names, guess in named if guess)
    return bool(modality.input_kind.embedding) or whole >= 2
