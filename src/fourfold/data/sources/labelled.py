"""A table from Stata or SPSS, whose columns hold codes with labels such as 1 for "Male"."""

from collections.abc import Collection, Sequence
from typing import Any

import polars as pl

from fourfold.data.files.table import ValueLabels
from fourfold.data.sources.frames import PolarsSource
from fourfold.data.unknown_groups import means_undisclosed
from fourfold.data.values import text
from fourfold.errors import listing
from fourfold.record.reading import Reading
from fourfold.stats.arrays import Ints


class LabelledSource(PolarsSource):
    """A source that shows the labels in the place of the codes.

    The columns in `as_numbers` keep their codes, and a model is handed the codes of those in `model_codes`.
    """

    def __init__(
        self,
        codes: pl.DataFrame,
        value_labels: ValueLabels,
        reading: Reading,
        as_numbers: Collection[str] = (),
        model_codes: Collection[str] = (),
    ) -> None:
        self._codes = codes
        self._value_labels = value_labels
        self._file_reading = reading
        self._as_numbers = as_numbers
        self._model_codes = model_codes
        self.labels = {name: _labels_in_use(codes[name], column_labels) for name, column_labels in value_labels.items()}
        """For each column, the label of each code that it holds and that has one."""
        self.named = [
            name for name, labels in self.labels.items() if name not in as_numbers and _is_category(codes[name], labels)
        ]
        """The columns that show their labels."""
        no_answers = {
            name: no_answer_codes
            for name, labels in self.labels.items()
            if name not in self.named and (no_answer_codes := _no_answers(labels))
        }
        labelled = [_with_labels(codes[name], self.labels[name]) for name in self.named]
        blanked = [
            codes[name].replace(no_answer_codes, [None] * len(no_answer_codes))
            for name, no_answer_codes in no_answers.items()
        ]
        notes = list(reading.notes)
        if self.named:
            notes.append(f"Value labels stand in the place of the codes of {listing(self.named)}.")
        if no_answers:
            notes.append(f"Codes that are labelled as no answer count as missing in {listing(no_answers)}.")
        super().__init__(codes.with_columns(labelled + blanked), reading.model_copy(update={"notes": notes}), "pandas")
        self._model_view = PolarsSource(
            codes.with_columns(column for column in labelled if column.name not in model_codes),
            reading,
            "pandas",
        )
        self.from_file = True
        self.fully_hashed = True

    def with_codes(self, as_numbers: Collection[str] = (), model_codes: Collection[str] = ()) -> "LabelledSource":
        """Return the same table with further columns as codes, for the audit or only for the model."""
        return LabelledSource(
            self._codes,
            self._value_labels,
            self._file_reading,
            {*self._as_numbers, *as_numbers},
            {*self._model_codes, *model_codes},
        )

    def take_codes(self, rows: Ints, column: str) -> Any:
        """Return the codes of a column whose labels a model is handed, as a pandas series, and otherwise None."""
        if column not in self.named or column in self._model_codes:
            return None
        return self._codes[column].gather(rows).to_pandas()

    def take_native(self, rows: Ints, columns: Sequence[str]) -> Any:
        return self._model_view.take_native(rows, columns)


def _labels_in_use(codes: pl.Series, labels: dict[Any, str]) -> dict[Any, str]:
    by_text = {text(code): label for code, label in labels.items()}
    return {code: by_text[text(code)] for code in codes.drop_nulls().unique().sort() if text(code) in by_text}


def _is_category(codes: pl.Series, labels: dict[Any, str]) -> bool:
    """Return whether most values have a label. An age may have one for 99 only, and a scale for its two ends."""
    no_answers = len(_no_answers(labels))
    return 2 * (len(labels) - no_answers) > codes.drop_nulls().n_unique() - no_answers


def _no_answers(labels: dict[Any, str]) -> list[Any]:
    return [code for code, label in labels.items() if means_undisclosed(label)]


def _with_labels(codes: pl.Series, labels: dict[Any, str]) -> pl.Series:
    values = codes.drop_nulls().unique()
    return codes.replace_strict(values, [labels.get(code) or text(code) for code in values], return_dtype=pl.String)
