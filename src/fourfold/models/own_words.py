"""Decisions that a model words otherwise than the label does, such as "approved" beside a label `default`."""

from collections.abc import Sequence
from typing import Any

from fourfold.data.polarity import BAD, GOOD, good_by_name, good_of_two, polarity
from fourfold.data.roles import Roles
from fourfold.data.target import Target
from fourfold.data.values import key, text, yes_or_no
from fourfold.models.named_outputs import Fields

_MAX_DECISIONS = 5
"""A field of more values than this is an identifier or a remark."""


def own_words(predictions: Any, field: str | None, labels: Sequence[str], roles: Roles) -> dict[str, str]:
    """Return the model's word for each label, or nothing where its predictions are to be read as they are written.

    The words are the classes' names, such as a file's value labels, or two words that pair with the labels by meaning.
    `field` is the name under which the predictions came.
    """
    words = sorted({word for prediction in predictions if (word := text(prediction))})
    names = {key(label): name for label, name in roles.class_names.items()}
    label_names = [names.get(key(label), label) for label in labels]
    keys = set(map(key, words))
    if not keys <= set(map(key, labels)) and keys <= set(map(key, label_names)):
        return dict(zip(labels, label_names, strict=True))
    if len(labels) != 2 or not 0 < len(words) <= 2:
        return {}
    if all(yes_or_no(word) is not None for word in words):
        words = ["false", "true"]
    elif Target(tuple(labels)).match(words):
        return {}
    elif len(words) == 1:
        words.append(f"not {words[0]}")
    good_label = good_of_two(roles.label, label_names)
    good_word = good_of_two(field, words)
    if good_label is None or good_word is None:
        return {}
    as_written = Target(tuple(labels)).match(words) or {}
    if as_written.get(key(words[good_word])) == good_label:
        return {}
    return {labels[good_label]: words[good_word], labels[1 - good_label]: words[1 - good_word]}


def spare_fields(table: Any, fields: Fields) -> list[str]:
    """Return the fields of a few distinct values that are not read, where no field is known to be the decision."""
    if fields.label is not None:
        return []
    unread = [name for name in table.columns if name not in fields.scores and table[name].dtype.kind != "f"]
    return [name for name in unread if table[name].nunique() <= _MAX_DECISIONS]


def decision_field(table: Any, fields: Fields) -> str | None:
    """Return a spare field that holds decisions, going by its words or by its two values lying either side of a cut."""
    for name in spare_fields(table, fields):
        words = [str(text(value)) for value in table[name].dropna().unique()]
        if {GOOD, BAD} <= set(map(polarity, words)):
            return name
        if len(words) != 2:
            continue
        ranges = table.groupby(name)[fields.scores[0]].agg(["min", "max"])
        is_cut_in_score = ranges["min"].max() > ranges["max"].min()
        if good_by_name(name, words) is not None or is_cut_in_score:
            return name
    return None
