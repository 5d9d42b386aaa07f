"""Choosing between the codes and the value labels of a file from Stata or SPSS, for each role and for the model."""

from collections.abc import Iterable
from typing import Any

from fourfold.core.settings import Settings
from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.sources.labelled import LabelledSource
from fourfold.data.unknown_groups import means_undisclosed
from fourfold.data.values import key, text
from fourfold.models.adapter import Adapter


def with_codes_for_numbers(source: Source, roles: Roles) -> Source:
    """Return the table with codes in the columns that must hold numbers."""
    if not isinstance(source, LabelledSource):
        return source
    targets = [roles.label, roles.decision] if roles.kind == "continuous" else []
    cut = [name for name, cuts in roles.bins.items() if cuts != "none"]
    return source.with_codes(as_numbers=_among(source, [roles.score, roles.weight, *targets, *cut]))


def with_codes_for_model(source: LabelledSource, settings: Settings, adapter: Adapter) -> tuple[Source, dict[str, str]]:
    """Return the table with codes wherever the model learnt those, and the names of any classes that are codes.

    A function shows nothing of what it learnt. It starts with the labels, and is then tried on the codes too.
    """
    is_opaque = adapter.remote or adapter.kind in ("Python function", "Python object")
    inputs = [
        name
        for name, labels in source.labels.items()
        if not (_knows(adapter.vocabulary[name], labels.values()) if name in adapter.vocabulary else is_opaque)
    ]
    outcomes = _among(source, [settings.label])
    labels = source.labels[outcomes[0]] if outcomes else {}
    classes = settings.classes or adapter.classes
    if adapter.output == "value":
        return source.with_codes(outcomes, inputs), {}
    if classes and _knows(classes, labels.values()):
        return source.with_codes((), inputs), {}
    names = {
        str(text(code)): label
        for code, label in labels.items()
        if (_knows(classes, [code]) if classes else outcomes[0] in source.named and not means_undisclosed(label))
    }
    return source.with_codes(outcomes, inputs), names


def _among(source: LabelledSource, names: Iterable[str | None]) -> list[str]:
    wanted = set(map(key, names))
    return [column for column in source.labels if key(column) in wanted]


def _knows(known: Iterable[Any], values: Iterable[Any]) -> bool:
    return not set(map(key, known)).isdisjoint(map(key, values))
