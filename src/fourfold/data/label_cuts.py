"""A numeric label cut into classes by --bins, such as ratings under 5 and those of 5 and over.

The classes are numbered from 0, as a model trained on such a cut numbers them, and named by their ranges.
"""

from dataclasses import replace
from itertools import pairwise

import narwhals as nw

from fourfold.data.cuts import need_numbers, number
from fourfold.data.placeholders import find_placeholders, placeholder_premise, said_to_be_real
from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.sources.derived import DerivedSource
from fourfold.data.values import key, text
from fourfold.errors import InputError, quote


def cut_label(roles: Roles, source: Source, train: Source | None) -> tuple[Roles, Source, Source | None]:
    """The same, with the label as classes if the roles, as the user gave them, have bins for it."""
    named = next((name for name in roles.bins if roles.label and key(name) == key(roles.label)), None)
    if named is None:
        return roles, source, train
    given, others = roles.bins[named], {name: cuts for name, cuts in roles.bins.items() if name != named}
    if isinstance(given, str) or roles.kind not in (None, "classes"):
        raise InputError(
            f"--bins cuts the label {quote(named)} into classes; give the cuts as numbers, such as {named}=5, "
            "and no other --task"
        )
    cuts = sorted(set(given))
    written = [text(cut) for cut in cuts]
    names = [f"under {written[0]}", *(f"{a} to under {b}" for a, b in pairwise(written)), f"{written[-1]} and over"]

    def numbered(value: str) -> str:
        return str(names.index(same)) if (same := key(value)) in names else value

    def cut(table: Source) -> Source:
        label = table.find(str(roles.label), "--label")
        low, high = need_numbers(table, label, "--label with --bins")
        if strays := [cut for cut in cuts if not low < cut <= high]:
            raise InputError(
                f"label column {quote(label)} in {table.reading.name} runs from {low:g} to {high:g}, so a cut at "
                f"{strays[0]:g} leaves a class empty; give --bins a cut within that"
            )
        far = find_placeholders(table, label, (low, high), said_to_be_real(roles.merge))
        first, *rest = ((number(label) >= cut).cast(nw.Int64) for cut in cuts)
        classes = nw.when(~number(label).is_in(far)).then(sum(rest, first)) if far else sum(rest, first)
        notes = [f"The label {quote(label)} was cut into classes: {', '.join(names)}."]
        notes += [premise.sentence for premise in placeholder_premise(label, far)]
        return DerivedSource(table, label, classes, notes)

    renamed = {numbered(value): name for value, name in roles.class_names.items()}
    cut_roles = replace(
        roles,
        bins=others,
        positive=numbered(roles.positive or names[-1]),
        favorable=[numbered(value) for value in roles.favorable],
        class_names={str(place): name for place, name in enumerate(names)} | renamed,
    )
    return cut_roles, cut(source), train and cut(train)
