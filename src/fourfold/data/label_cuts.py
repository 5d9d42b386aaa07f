"""A numeric label cut into classes by --bins, such as ratings under 5 and those of 5 and over.

The classes are numbered from 0, as a model trained on such a cut numbers them, and named by their ranges.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import narwhals as nw

from fourfold.data.cuts import number, numeric_range
from fourfold.data.placeholders import declared_real, find_placeholders, placeholder_premise
from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.sources.derived import DerivedSource
from fourfold.data.values import key, text
from fourfold.errors import InputError, quote


def cut_label(roles: Roles, source: Source, train: Source | None) -> tuple[Roles, Source, Source | None]:
    """Return the roles and both tables with the label cut into classes, or unchanged if --bins does not name it.

    `roles` are as the user gave them, before their names are matched to the table's columns.
    """
    label = next((name for name in roles.bins if roles.label and key(name) == key(roles.label)), None)
    if label is None:
        return roles, source, train
    given = roles.bins[label]
    if isinstance(given, str) or roles.kind not in (None, "classes"):
        raise InputError(
            f"--bins cuts the label {quote(label)} into classes; give the cuts as numbers, such as {label}=5, "
            "and no other --task"
        )
    cuts = sorted(set(given))
    written = [text(cut) for cut in cuts]
    names = [f"under {written[0]}", *(f"{a} to under {b}" for a, b in pairwise(written)), f"{written[-1]} and over"]

    def class_number(value: str) -> str:
        value_key = key(value)
        return str(names.index(value_key)) if value_key in names else value

    renamed = {class_number(value): name for value, name in roles.class_names.items()}
    cut_roles = replace(
        roles,
        bins={name: bins for name, bins in roles.bins.items() if name != label},
        positive=class_number(roles.positive or names[-1]),
        favorable=[class_number(value) for value in roles.favorable],
        class_names={str(index): name for index, name in enumerate(names)} | renamed,
    )
    return cut_roles, _cut_table(source, roles, cuts, names), train and _cut_table(train, roles, cuts, names)


def _cut_table(table: Source, roles: Roles, cuts: Sequence[float], names: Sequence[str]) -> Source:
    label = table.find(str(roles.label), "--label")
    low, high = numeric_range(table, label, "--label with --bins")
    if out_of_range := [cut for cut in cuts if not low < cut <= high]:
        raise InputError(
            f"label column {quote(label)} in {table.reading.name} runs from {low:g} to {high:g}, so a cut at "
            f"{out_of_range[0]:g} leaves a class empty; give --bins a cut within that"
        )
    placeholders = find_placeholders(table, label, (low, high), declared_real(roles.merge))
    first, *rest = ((number(label) >= cut).cast(nw.Int64) for cut in cuts)
    classes = sum(rest, first)
    if placeholders:
        classes = nw.when(~number(label).is_in(placeholders)).then(classes)
    notes = [f"The label {quote(label)} was cut into classes: {', '.join(names)}."]
    notes += [premise.sentence for premise in placeholder_premise(label, placeholders)]
    return DerivedSource(table, label, classes, notes)
