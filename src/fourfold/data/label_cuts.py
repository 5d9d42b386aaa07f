"""A numeric label cut into classes by --bins, such as ratings under 5 and those of 5 and over.

The classes are numbered from 0, as a model trained on such a cut numbers them, and named by their ranges.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import narwhals as nw
import polars as pl

from fourfold.data.cuts import need_numbers, number
from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.sources.summaries import Summary
from fourfold.data.values import key, text
from fourfold.errors import InputError, quote
from fourfold.stats.arrays import Ints


def cut_label(roles: Roles, source: Source, train: Source | None) -> tuple[Roles, Source, Source | None]:
    """The same, with the label as classes if the roles, as the user gave them, have bins for it."""
    named = next((name for name in roles.bins if roles.label and key(name) == key(roles.label)), None)
    if named is None:
        return roles, source, train
    given, others = roles.bins[named], {name: cuts for name, cuts in roles.bins.items() if name != named}
    if isinstance(given, str) or roles.task not in (None, "classification"):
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
        return _Cut(table, label, cuts, f"The label {quote(label)} was cut into classes: {', '.join(names)}.")

    renamed = {numbered(value): name for value, name in roles.class_names.items()}
    cut_roles = replace(
        roles,
        bins=others,
        positive=numbered(roles.positive or names[-1]),
        favorable=[numbered(value) for value in roles.favorable],
        class_names={str(place): name for place, name in enumerate(names)} | renamed,
    )
    return cut_roles, cut(source), train and cut(train)


class _Cut(Source):
    """Cuts the label as it is read, so that a table too large to load is still never loaded."""

    def __init__(self, whole: Source, label: str, cuts: Sequence[float], note: str) -> None:
        reading = whole.reading.model_copy(update={"notes": [*whole.reading.notes, note]})
        super().__init__(reading, whole.columns, whole.kind)
        self.from_file, self.fully_hashed, self.headerless = whole.from_file, whole.fully_hashed, whole.headerless
        self._whole, self._label = whole, label
        first, *rest = ((number(label) >= cut).cast(nw.Int64) for cut in cuts)
        self._classes = sum(rest, first).alias(label)

    def _height(self) -> int:
        return self._whole.height

    def summarise(self, columns: Sequence[str], summary: Summary) -> pl.DataFrame:
        derived = [self._classes] * (self._label in columns)
        return self._whole.summarise(columns, replace(summary, derived=[*derived, *summary.derived]))

    def head(self, column: str) -> pl.Series:
        return super().head(column) if column == self._label else self._whole.head(column)

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        frame = self._whole.take(rows, columns)
        return nw.from_native(frame).with_columns(self._classes).to_native() if self._label in columns else frame

    def take_native(self, rows: Ints, columns: Sequence[str]) -> Any:
        """For a model, which is not handed the label."""
        return self._whole.take_native(rows, columns)
