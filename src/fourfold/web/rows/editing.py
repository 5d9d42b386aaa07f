"""Offering an example's inputs for editing, and asking the model about the edited example."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from fourfold.core.subject import Bench
from fourfold.data.encoding import Encoding, Feature
from fourfold.data.values import key
from fourfold.errors import InputError, quote
from fourfold.models.engine import Engine
from fourfold.personal import mask
from fourfold.record.evidence import Change, Pair, Passage, Passages, Span
from fourfold.stats.arrays import Floats, Items, as_objects
from fourfold.web.pages.form import as_number
from fourfold.web.rows.answers import MAX_CHARACTERS, in_words, written
from fourfold.web.rows.stored import InputField, WhatIf
from fourfold.web.rows.views import MAX_SHOWN_COLUMNS

_MAX_OPTIONS = 50
_MISSING = "(missing)"
_TITLE = "With your changes"
_SIDES = ("As audited", "Edited")


@runtime_checkable
class HoldsQuestion(Protocol):
    """An example that holds more than the text which can be edited, as a conversation does."""

    @property
    def question(self) -> str: ...

    def asking(self, question: str) -> Any: ...


def input_fields(bench: Bench, position: int) -> list[InputField]:
    """Return the example's inputs that can be typed, with their personal data masked. An image has none."""
    example = bench.examples.x[position]
    if isinstance(bench.model.codec, Encoding):
        return list(map(_feature_field, bench.model.codec.features[:MAX_SHOWN_COLUMNS], example))
    wording = _text_of(example)
    if wording is None or len(wording) > MAX_CHARACTERS:
        return []
    column = bench.model.codec.columns[0]
    return [InputField(name=column, value=mask(wording, column), is_text=True)]


def ask_edited(bench: Bench, position: int, edits: Mapping[int, str]) -> WhatIf:
    """Return the model's answers to the example and to a copy with these fields, by index, changed."""
    example = bench.examples.x[position]
    if isinstance(bench.model.codec, Encoding):
        return _ask_about_row(bench, example, edits)
    if not edits[0].strip():
        return WhatIf(errors={0: "Write a text for the model to answer."})
    edited = example.asking(edits[0]) if isinstance(example, HoldsQuestion) else edits[0]
    wordings = [_text_of(example) or "", edits[0]]
    passages = [
        Passage(label=side, spans=[Span(text=wording)], outcome=answer)
        for side, wording, answer in zip(_SIDES, wordings, _answers(bench, as_objects([example, edited])), strict=True)
    ]
    return WhatIf(evidence=[Passages(title=_TITLE, passages=passages)])


def _text_of(example: object) -> str | None:
    if isinstance(example, HoldsQuestion):
        return example.question
    return example if isinstance(example, str) else None


def _feature_field(feature: Feature, value: float) -> InputField:
    if feature.levels is None:
        return InputField(name=feature.name, value=mask(written(value) or "", feature.name))
    levels = [level or _MISSING for level in feature.levels]
    is_listed = len(levels) <= _MAX_OPTIONS and all(mask(level, feature.name) == level for level in levels)
    options = sorted(levels) if is_listed else []
    return InputField(name=feature.name, value=mask(levels[int(value)], feature.name), options=options)


def _ask_about_row(bench: Bench, row: Floats, edits: Mapping[int, str]) -> WhatIf:
    space = bench.space
    edited = row.copy()
    errors = {}
    notes = []
    for index, typed in edits.items():
        feature = space.features[index]
        try:
            edited[index] = _read_number(bench, row, index, typed) if feature.numeric else _read_level(feature, typed)
        except InputError as error:
            errors[index] = str(error)
        if feature.numeric and (edited[index] < space.lowest[index] or edited[index] > space.highest[index]):
            notes.append(f"That {feature.name} is outside the range of the rows at hand, so the model may guess.")
    if errors:
        return WhatIf(errors=errors)
    before, after = _answers(bench, np.stack([row, edited]))
    outcome = Change(name="The model's answer", before=before, after=after)
    pair = Pair(title=_TITLE, fields=space.changes(row, edited), outcome=outcome, sides=_SIDES)
    return WhatIf(evidence=[pair], notes=notes)


def _read_level(feature: Feature, typed: str) -> float:
    levels = [level or _MISSING for level in feature.levels or ()]
    if typed in levels:
        return levels.index(typed)
    keys = list(map(key, levels))
    if (typed_key := key(typed) or _MISSING) not in keys:
        raise InputError(f"No row at hand has {quote(typed)} here. Write a value that the data holds.")
    return keys.index(typed_key)


def _read_number(bench: Bench, row: Floats, index: int, typed: str) -> float:
    if not typed.strip() and np.isnan(bench.examples.x[:, index]).any():
        return np.nan
    feature = bench.space.features[index]
    if (value := as_number(typed)) is None:
        raise InputError("Write one number, with a point for decimals and no commas, such as 1500 or 0.5.")
    if feature.whole and not value.is_integer():
        raise InputError("This input holds only whole numbers. Write one.")
    if not _survives_decoding(bench.model.encoding, row, index, value):
        raise InputError("This column cannot hold so large a number. Write one nearer to 0.")
    return value


def _survives_decoding(encoding: Encoding, row: Floats, index: int, value: float) -> bool:
    """Return whether the model would be handed this value, which a narrow type such as int8 would wrap around."""
    from polars.exceptions import InvalidOperationError

    edited = row.copy()
    edited[index] = value
    try:
        with np.errstate(all="ignore"):
            cells = np.asarray(encoding.decode(edited[None]))[0]
    except (InvalidOperationError, OverflowError, TypeError, ValueError):
        return False
    return bool(np.isclose(float(cells[encoding.columns.index(encoding.features[index].columns[0])]), value, 1e-3))


def _answers(bench: Bench, x: Items) -> list[str]:
    predictions = Engine(bench.model).ask(x)
    return [in_words(bench, predictions[[index]]) or "(it cannot be put into words)" for index in range(len(x))]
