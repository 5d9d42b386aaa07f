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
    binned = [name for name, cuts in roles.bins.items() if cuts != "none"]
    return source.with_codes(as_numbers=_labelled_columns(source, [roles.score, roles.weight, *targets, *binned]))


def with_codes_for_model(source: LabelledSource, settings: Settings, adapter: Adapter) -> tuple[Source, dict[str, str]]:
    """Return the table with codes wherever the model learnt those, and the names of any classes that are codes.

    A function shows nothing of what it learnt. It starts with the labels, and is then tried on the codes too.
    """
    is_opaque = adapter.remote or adapter.kind in ("Python function", "Python object")

    def takes_labels(name: str) -> bool:
        if name in adapter.vocabulary:
            return _shares_a_value(adapter.vocabulary[name], source.labels[name].values())
        return is_opaque

    coded_inputs = [name for name in source.labels if not takes_labels(name)]
    outcomes = _labelled_columns(source, [settings.label])
    labels = source.labels[outcomes[0]] if outcomes else {}
    classes = settings.classes or adapter.classes
    if adapter.output == "value":
        return source.with_codes(outcomes, coded_inputs), {}
    if classes and _shares_a_value(classes, labels.values()):
        return source.with_codes((), coded_inputs), {}
    if classes:
        names = {str(text(code)): label for code, label in labels.items() if _shares_a_value(classes, [code])}
    elif labels and outcomes[0] in source.named:
        names = {str(text(code)): label for code, label in labels.items() if not means_undisclosed(label)}
    else:
        names = {}
    return source.with_codes(outcomes, coded_inputs), names


def _labelled_columns(source: LabelledSource, names: Iterable[str | None]) -> list[str]:
    """Return those of the named columns that have value labels."""
    wanted = set(map(key, names))
    return [column for column in source.labels if key(column) in wanted]


def _shares_a_value(known: Iterable[Any], values: Iterable[Any]) -> bool:
    """Return whether any of the values is among the known ones, however it is spelt."""
    return not set(map(key, known)).isdisjoint(map(key, values))
