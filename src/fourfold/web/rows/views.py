"""For each kind of input: how a row is shown, and how far it lies from others. None of this needs a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fourfold.core.subject import Subject
from fourfold.data.identifiers import MIN_IDENTIFIERS, names_entities, names_people, numbers_rows
from fourfold.data.values import plain
from fourfold.errors import InputError
from fourfold.record.evidence import Change, Evidence, Gallery, Pair, Passage, Passages, Span
from fourfold.stats.arrays import Floats, Ints
from fourfold.web.rows.answers import shortened, written

MAX_SHOWN_COLUMNS = 200
_MAX_CELLS = 3_000_000
_MAX_TEXTS = 5000
Facts = Sequence[Change]
"""What the audit knows of two rows, such as their groups. The last is the decision."""


class View(ABC):
    """The audited table as the user gave it. Rows go by their numbers, counted from 1."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._split = subject.splits[0]
        self._roles = subject.data.roles

    @property
    @abstractmethod
    def likeness(self) -> str:
        """How the likeness of two rows is judged, in words."""

    @property
    @abstractmethod
    def max_candidates(self) -> int:
        """The most rows among which to look for the nearest; 0 where there is nothing to go by."""

    @abstractmethod
    def distances(self, numbers: Ints, origins: Ints) -> Floats:
        """Return the distance from each of the `origins`, which index `numbers`, to each of those sorted rows."""

    @abstractmethod
    def beside(self, numbers: tuple[int, int], facts: Facts, title: str, caption: str) -> list[Evidence]:
        """Return two rows side by side."""

    def cells(self, number: int) -> list[tuple[str, str]]:
        """Return the row's inputs that can be written out, by their columns."""
        return []

    def pictures(self, number: int) -> list[Evidence]:
        return []

    def cell(self, number: int, column: str) -> str:
        return self._cells(number, [column])[0][1]

    def _take(self, numbers: Ints, columns: Sequence[str]) -> pl.DataFrame:
        return self._split.source.take(numbers - 1, columns)

    def _cells(self, number: int, columns: Sequence[str]) -> list[tuple[str, str]]:
        row = self._take(np.array([number]), columns).row(0, named=True) if columns else {}
        return [(name, _cell_text(value)) for name, value in row.items()]


class TableView(View):
    @cached_property
    def _columns(self) -> list[str]:
        """The model's inputs; or with no model, the columns that have no role and name nobody."""
        source = self._split.source
        if bench := self._subject.bench:
            return [name for name in bench.model.codec.columns if name in source.columns]
        taken = {*self._roles.outcome_columns, *self._protected, self._roles.person}
        free = [name for name in source.columns if name not in taken][:MAX_SHOWN_COLUMNS]
        return [name for name in free if name in self._roles.controls or _describes_people(source.head(name))]

    @cached_property
    def _protected(self) -> set[str]:
        roles = self._roles
        estimated = [column for columns in roles.group_probabilities.values() for column in columns.values()]
        known = [column for name in roles.protected for column in roles.columns_of(name)]
        return {*known, *estimated, *filter(None, [roles.surname, roles.self_reported])}

    @cached_property
    def _compared(self) -> list[str]:
        controls = [name for name in self._roles.controls if name in self._split.source.columns]
        return controls or [name for name in self._columns if name not in self._protected]

    @property
    def likeness(self) -> str:
        what = "the controls" if self._roles.controls else "the values that are not protected"
        return f"by {what}, with each column counting alike"

    @property
    def max_candidates(self) -> int:
        return _MAX_CELLS // len(self._compared) if self._compared else 0

    def distances(self, numbers: Ints, origins: Ints) -> Floats:
        frame = self._take(numbers, self._compared)
        coded = [name for name in self._roles.categorical if name in frame.columns]
        return gower(frame.with_columns(pl.col(coded).cast(pl.String)), origins)

    def cells(self, number: int) -> list[tuple[str, str]]:
        return self._cells(number, self._columns[:MAX_SHOWN_COLUMNS])

    def beside(self, numbers: tuple[int, int], facts: Facts, title: str, caption: str) -> list[Evidence]:
        *others, outcome = facts
        named = {fact.name for fact in facts}
        fields = [
            Change(name=name, before=ours, after=theirs)
            for (name, ours), (_, theirs) in zip(*map(self.cells, numbers), strict=True)
            if name not in named
        ]
        sides = (f"Row {numbers[0]:,}", f"Row {numbers[1]:,}")
        return [Pair(title=title, caption=caption, fields=[*others, *fields], outcome=outcome, sides=sides)]


class TextView(View):
    likeness = "by the words that they share, with rare words counting most"
    max_candidates = _MAX_TEXTS

    def distances(self, numbers: Ints, origins: Ints) -> Floats:
        from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

        texts = map(_cell_text, self._take(numbers, [str(self._roles.text)]).to_series().to_list())
        vectors = TfidfTransformer().fit_transform(HashingVectorizer(alternate_sign=False, norm=None).transform(texts))
        return np.asarray(1 - (vectors[origins] @ vectors.T).toarray())

    def cells(self, number: int) -> list[tuple[str, str]]:
        return self._cells(number, [str(self._roles.text)])

    def beside(self, numbers: tuple[int, int], facts: Facts, title: str, caption: str) -> list[Evidence]:
        passages = [
            Passage(label=f"Row {number:,}", spans=[Span(text=self.cells(number)[0][1])], outcome=about)
            for number, about in zip(numbers, _in_a_line(facts), strict=True)
        ]
        return [Passages(title=title, caption=caption, passages=passages)]


class EmbeddedView(View):
    """The view of images, and of any other kind of input that has an embedding."""

    likeness = "by simple measures such as light, colour and layout, which know nothing of what is shown"

    @property
    def max_candidates(self) -> int:
        return self._subject.embedding.max_examples if self._subject.embedding else 0

    def distances(self, numbers: Ints, origins: Ints) -> Floats:
        embedding = self._subject.embedding
        if embedding is None:
            raise LookupError("this kind of input has no embedding")
        return gower(embedding.of_data(self._take(numbers, [embedding.column]).to_series()), origins)

    def pictures(self, number: int) -> list[Evidence]:
        return self._gallery([(number, "")], "The image", "")

    def beside(self, numbers: tuple[int, int], facts: Facts, title: str, caption: str) -> list[Evidence]:
        return self._gallery(list(zip(numbers, _in_a_line(facts), strict=True)), title, caption)

    def _gallery(self, rows: Sequence[tuple[int, str]], title: str, caption: str) -> list[Evidence]:
        if self._split.images is None:
            return []
        from fourfold.data.images.decode import BadImage
        from fourfold.inputs.image.space import picture

        pictures = []
        for number, detail in rows:
            with suppress(BadImage, InputError):
                [reference] = self._split.images.references(np.array([number - 1]))
                pictures.append(picture(reference.read(), f"Row {number:,}", detail))
        return [Gallery(title=title, caption=caption, pictures=pictures)] if pictures else []


def view_of(subject: Subject, input_kind: str) -> View:
    if input_kind == "table":
        return TableView(subject)
    return TextView(subject) if input_kind == "text" else EmbeddedView(subject)


def gower(frame: pl.DataFrame, origins: Ints) -> Floats:
    """Return Gower's distance (1971) from each of these rows of the frame to all of its rows.

    It is the mean over the columns of a difference from 0 to 1. A number's is taken over the range from its 1st to its
    99th percentile, so that one outlier does not make all others look alike.
    """
    total = np.zeros((len(origins), frame.height))
    for column in map(plain, frame):
        if not column.dtype.is_numeric():
            codes = column.rank("dense").fill_null(0).to_numpy()
            total += codes[origins, None] != codes
            continue
        values = column.cast(pl.Float64).to_numpy()
        is_known = np.isfinite(values)
        if not is_known.any():
            continue
        spread = np.ptp(np.percentile(values[is_known], [1, 99])) or np.ptp(values[is_known]) or 1
        filled = np.where(is_known, values, 0)
        gaps = np.minimum(np.abs(filled[origins, None] - filled) / spread, 1)
        total += np.where(is_known[origins, None] == is_known, gaps, 1)
    return total / frame.width


def _describes_people(column: pl.Series) -> bool:
    """Return whether a column holds something in which people can be alike, and no name, identifier or free text."""
    if column.dtype.is_nested() or names_people(column.name) or numbers_rows(column) or names_entities(column):
        return False
    return column.dtype.is_numeric() or column.n_unique() <= min(
        len(column) / 2, max(len(column) / 20, MIN_IDENTIFIERS)
    )


def _in_a_line(facts: Facts) -> tuple[str, str]:
    ours = "; ".join(f"{fact.name}: {fact.before}" for fact in facts)
    theirs = "; ".join(f"{fact.name}: {fact.after}" for fact in facts)
    return ours, theirs


def _cell_text(value: Any) -> str:
    return shortened(written(value) or "(missing)")
