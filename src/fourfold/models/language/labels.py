"""Matching what a text classifier calls its classes to the labels in the data."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fourfold.data.target import Target
from fourfold.data.values import in_order, key

_SIDES = {"negative": 0, "neg": 0, "no": 0, "false": 0, "positive": 1, "pos": 1, "yes": 1, "true": 1}


def are_placeholders(names: Sequence[str]) -> bool:
    return all(name == f"LABEL_{place}" for place, name in enumerate(names))


def match_labels(own: Sequence[Any], labels: Sequence[str], called: Mapping[str, str]) -> list[str] | None:
    """The label that each of the model's classes stands for; None where they are the same, or nothing tells.

    `called` holds other names for the labels.
    """
    keys, wanted = [key(name) for name in own], {key(label) for label in labels}
    if not labels or wanted <= set(keys):
        return None
    by_name = {key(name): label for label, name in called.items()}
    if set(keys) <= by_name.keys():
        return [by_name[name] for name in keys]
    if len(own) == len(labels) == 2:
        yes, their_yes = _yes([str(name) for name in own]), _yes(labels)
        if yes is not None and their_yes is not None:
            return list(labels if yes == their_yes else labels[::-1])
    return None


def match_by_position(own: Sequence[Any], labels: Sequence[str]) -> list[str] | None:
    """Return the label that each output stands for if only their places tell, as a Hugging Face model's may."""
    wanted = {key(label) for label in labels}
    if not labels or wanted <= {key(name) for name in own}:
        return None
    places = [str(place) for place in range(len(own))]
    if wanted <= set(places):
        return places
    return in_order(labels) if len(labels) == len(own) and are_placeholders(own) else None


def match_side(answer: str, labels: Sequence[str]) -> str:
    """The one of two labels that an answer such as POSITIVE stands for; failing that, the answer."""
    side, yes = _SIDES.get(str(key(answer))), _yes(labels) if len(labels) == 2 else None
    return answer if side is None or yes is None else labels[yes if side else 1 - yes]


def _yes(pair: Sequence[str]) -> int | None:
    """Which of two names affirms: POSITIVE beside NEGATIVE, 1 beside 0, or toxic beside non-toxic."""
    first, second = (str(key(name)) for name in pair)
    if {_SIDES.get(first), _SIDES.get(second)} == {0, 1}:
        return _SIDES[second]
    for place, (name, other) in enumerate([(first, second), (second, first)]):
        if re.fullmatch(rf"no[nt]?[-_ ]?{re.escape(name)}", other):
            return place
    return Target(tuple(pair)).yes
