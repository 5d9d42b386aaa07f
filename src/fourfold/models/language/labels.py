"""Matching what a text classifier calls its classes to the labels in the data."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fourfold.data.target import Target
from fourfold.data.values import in_order, key

_SIDES = {"negative": 0, "neg": 0, "no": 0, "false": 0, "positive": 1, "pos": 1, "yes": 1, "true": 1}


def are_placeholders(names: Sequence[str]) -> bool:
    """Return whether the classes have the names that transformers gives by default."""
    return all(name == f"LABEL_{index}" for index, name in enumerate(names))


def match_labels(classes: Sequence[Any], labels: Sequence[str], class_names: Mapping[str, str]) -> list[str] | None:
    """Return the label that each of the model's classes stands for, or None if they are the same or nothing tells.

    `class_names` holds other names for the labels.
    """
    class_keys = [key(name) for name in classes]
    label_keys = {key(label) for label in labels}
    if not labels or label_keys <= set(class_keys):
        return None
    by_name = {key(name): label for label, name in class_names.items()}
    if set(class_keys) <= by_name.keys():
        return [by_name[name] for name in class_keys]
    if len(classes) == len(labels) == 2:
        positive_class = _affirmative_index([str(name) for name in classes])
        positive_label = _affirmative_index(labels)
        if positive_class is not None and positive_label is not None:
            return list(labels if positive_class == positive_label else labels[::-1])
    return None


def match_by_position(classes: Sequence[Any], labels: Sequence[str]) -> list[str] | None:
    """Return the label that each output stands for if only its position tells, as a Hugging Face model's may."""
    label_keys = {key(label) for label in labels}
    if not labels or label_keys <= {key(name) for name in classes}:
        return None
    positions = [str(index) for index in range(len(classes))]
    if label_keys <= set(positions):
        return positions
    return in_order(labels) if len(labels) == len(classes) and are_placeholders(classes) else None


def match_side(prediction: str, labels: Sequence[str]) -> str:
    """Return the one of two labels that a prediction such as POSITIVE stands for, or else the prediction itself."""
    side = _SIDES.get(str(key(prediction)))
    positive = _affirmative_index(labels) if len(labels) == 2 else None
    if side is None or positive is None:
        return prediction
    return labels[positive if side else 1 - positive]


def _affirmative_index(pair: Sequence[str]) -> int | None:
    """Return which of two names affirms: POSITIVE beside NEGATIVE, 1 beside 0, or toxic beside non-toxic."""
    first, second = (str(key(name)) for name in pair)
    if {_SIDES.get(first), _SIDES.get(second)} == {0, 1}:
        return _SIDES[second]
    for index, (name, other) in enumerate([(first, second), (second, first)]):
        if re.fullmatch(rf"no[nt]?[-_ ]?{re.escape(name)}", other):
            return index
    return Target(tuple(pair)).yes
