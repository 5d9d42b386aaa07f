"""What the explorer holds beyond an audit's record, as a worker writes it and the server reads it."""

from pathlib import Path

from pydantic import ValidationError

from fourfold.errors import InputError
from fourfold.record.base import Stored
from fourfold.record.evidence import Evidence
from fourfold.record.rows import Decisions, PackedFloats
from fourfold.web.workspace import ROWS


class Risk(Stored):
    """A score for each listed row, by which rows can be put in order of risk."""

    title: str
    values: PackedFloats
    is_probability: bool
    is_reversed: bool = False
    """Whether it is a lower value that means more risk."""


class InputField(Stored):
    """One of the model's inputs, as it is offered for editing."""

    name: str
    value: str
    options: list[str] = []
    """A category's levels, where they are few."""
    is_text: bool = False


class Section(Stored):
    """One part of a row's page. A note says why anything is lacking."""

    evidence: list[Evidence] = []
    notes: list[str] = []


class OpenedRow(Stored):
    """All that is shown of one row. Its personal data is masked."""

    cells: list[tuple[str, str]]
    answer: str | None
    """What the model made of it, where there is a model."""
    itself: Section
    explanation: Section
    counterexample: Section
    comparable: Section
    inputs: list[InputField]


class WhatIf(Stored):
    """The model's answer to an edited row, or else what is wrong with each field, by its index."""

    evidence: list[Evidence] = []
    notes: list[str] = []
    errors: dict[int, str] = {}


class StoredRows(Stored):
    """The content of rows.json. Only `opened` holds any input of a row."""

    decisions: Decisions | None = None
    """The listed rows, where the record holds none."""
    risk: Risk | None = None
    has_truth: bool = False
    is_costly: bool = False
    """Whether the model is too slow or too dear to be asked about every row again."""
    opened: dict[int, OpenedRow] = {}
    """The first rows of the list, by their numbers, which can be opened even once the files are erased."""
    is_unexplained: bool = False
    """Whether those lack the explanations that the files could give."""


def read_rows(folder: Path) -> StoredRows:
    """Return what an audit's folder holds for the explorer, which is nothing for an audit of 0.1.0."""
    try:
        return StoredRows.model_validate_json((folder / ROWS).read_bytes())
    except FileNotFoundError:
        return StoredRows()
    except ValidationError:
        raise InputError("what this audit stored of its rows is damaged; run the audit again") from None
