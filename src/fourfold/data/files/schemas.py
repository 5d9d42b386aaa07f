"""Joining parts that have types of their own: checking that their columns agree, and adding their folders' values."""

from collections.abc import Container, Sequence

import polars as pl

from fourfold.data.files.convert import AMBIGUOUS, DecimalHints, type_expressions
from fourfold.data.files.kinds import TableProfile
from fourfold.data.files.paths import DataFile, check_columns
from fourfold.data.files.reading_log import ReadingLog
from fourfold.errors import InputError, quote


def check_schemas(parts: Sequence[DataFile], schemas: list[pl.Schema]) -> None:
    """Raise an InputError unless the parts have the same columns and types. Numbers may differ in their width.

    A column that is all null in one part has no type there, and takes that of the others.
    """
    first_typed: dict[str, tuple[DataFile, pl.DataType]] = {}
    for part, schema in zip(parts, schemas, strict=True):
        check_columns(part, [*schema, *part.folder_values], parts[0], [*schemas[0], *parts[0].folder_values])
        for column, dtype in schema.items():
            if dtype == pl.Null:
                continue
            first, expected = first_typed.setdefault(column, (part, dtype))
            if dtype != expected and not (dtype.is_numeric() and expected.is_numeric()):
                raise InputError(
                    f"column {quote(column)} is {dtype} in {part.name} but {expected} in {first.name}; "
                    "write the parts with the same types"
                )


def typed_folder_values(parts: Sequence[DataFile], name: str, log: ReadingLog) -> pl.DataFrame:
    """Return the values of the key=value folders, typed as text cells are, with a row for each part."""
    keys = list(dict.fromkeys(key for part in parts for key in part.folder_values))
    cells = pl.DataFrame([pl.Series(key, [part.folder_values.get(key) for part in parts], pl.String) for key in keys])
    profile = TableProfile(missing=())
    profile.add(cells)
    return cells.select(type_expressions(keys, profile, DecimalHints(".", frozenset(AMBIGUOUS)), name, log))


def folder_literals(folder_columns: pl.DataFrame, part_index: int, in_file: Container[str]) -> list[pl.Expr]:
    """Return one part's row of `typed_folder_values` as literals, without the columns that its file has."""
    return [
        pl.lit(column[part_index], column.dtype).alias(column.name)
        for column in folder_columns
        if column.name not in in_file
    ]
