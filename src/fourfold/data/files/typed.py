"""Reading Feather, Stata, SPSS and SAS files, which have their own types. One library call loads each whole."""

import re
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import polars as pl

from fourfold.data.files import limits
from fourfold.data.files.contents import local_copy, sha256_of
from fourfold.data.files.formats import naming_errors
from fourfold.data.files.paths import DataFile, LocalFile
from fourfold.data.files.reading_log import ReadingLog
from fourfold.data.files.schemas import check_schemas, folder_literals, typed_folder_values
from fourfold.data.files.table import ParsedTable, ReadOptions, ValueLabels
from fourfold.errors import InputError, brief

_TRANSPORT_RECORD = 80
"""The bytes in a record. A transport file does not state its number of rows, so only this shows a cut."""


class _LoadedFile(NamedTuple):
    frame: pl.DataFrame
    value_labels: ValueLabels


def read_typed(
    parts: Sequence[DataFile], file_format: str, name: str, options: ReadOptions, log: ReadingLog
) -> ParsedTable:
    """Return the parts as one table. A column with value labels holds its codes."""
    log.fact("format", file_format)
    loaded = []
    digests = []
    for file in parts:
        with naming_errors(file.name), local_copy(file) as part:
            loaded.append(_load(part, file_format, options))
            digests.append("" if isinstance(file, LocalFile) else sha256_of(part))
        if loaded[-1].value_labels != loaded[0].value_labels:
            raise InputError(
                f"{file.name} has other value labels than {parts[0].name}, so their codes may differ; "
                "name one file, or join them in the program that wrote them"
            )
    check_schemas(parts, [frame.schema for frame, _ in loaded])
    folder_columns = typed_folder_values(parts, name, log)
    frames = [
        frame.with_columns(folder_literals(folder_columns, index, frame.columns))
        for index, (frame, _) in enumerate(loaded)
    ]
    table = pl.concat(frames, how="diagonal_relaxed")
    if not table.height:
        raise InputError(f"{name} has no rows; export it again with its data")
    return ParsedTable(table.columns, table.lazy(), [], digests, value_labels=loaded[0].value_labels)


def _load(part: LocalFile, file_format: str, options: ReadOptions) -> _LoadedFile:
    try:
        loaded = READERS[file_format](part, options.encoding)
    except (InputError, PermissionError):
        raise
    except Exception as error:
        fix = "name its encoding with --encoding, or export it again" if file_format in ENCODED else "export it again"
        raise InputError(f"{part.name} cannot be read as {file_format} ({brief(error, 100)}); {fix}") from error
    limits.check_width(part.name, loaded.frame.width)
    return loaded


def _read_feather(part: LocalFile, encoding: str | None) -> _LoadedFile:
    import pyarrow.feather

    table = pyarrow.feather.read_table(part.path)
    # Polars trusts the offsets that it is handed.
    table.validate(full=True)
    return _LoadedFile(pl.DataFrame(table), {})


def _read_stata(part: LocalFile, encoding: str | None) -> _LoadedFile:
    import pandas as pd

    reader: Any = pd.read_stata(part.path, iterator=True, convert_categoricals=False)
    with reader:
        frame = reader.read()
        label_sets = reader.value_labels()
        # pandas has no public way to ask which set of labels a column has.
        set_names = zip(frame.columns, reader._lbllist, strict=True)
    return _from_statistics_program(
        frame, {column: label_sets[name] for column, name in set_names if name in label_sets}
    )


def _read_spss(part: LocalFile, encoding: str | None) -> _LoadedFile:
    frame, metadata = _pyreadstat(part).read_sav(part.path, encoding=encoding)
    return _from_statistics_program(frame, metadata.variable_value_labels)


def _read_sas(part: LocalFile, encoding: str | None) -> _LoadedFile:
    import pandas as pd

    return _from_statistics_program(pd.read_sas(part.path, format="sas7bdat", encoding=encoding or "infer"), {})


def _read_sas_transport(part: LocalFile, encoding: str | None) -> _LoadedFile:
    if part.path.stat().st_size % _TRANSPORT_RECORD:
        raise InputError(f"{part.name} is an incomplete SAS transport file; copy or export it again")
    # pandas reads these too, but takes 0 for 5e-79, and drops last rows that end in blanks.
    return _from_statistics_program(_pyreadstat(part).read_xport(part.path, encoding=encoding)[0], {})


def _pyreadstat(part: LocalFile) -> Any:
    try:
        return import_module("pyreadstat")
    except ModuleNotFoundError:
        raise InputError(
            f'{part.name} needs pyreadstat; run pip install ".[spss]" in your copy of fourfold, '
            "or pip install pyreadstat"
        ) from None


def _from_statistics_program(frame: Any, value_labels: dict[str, dict[Any, str]]) -> _LoadedFile:
    """Return a pandas frame and its labels, tidied.

    These programs write a missing text as an empty one, and SPSS and SAS write every number as a float.
    """
    columns = []
    for column in pl.from_pandas(frame):
        cells = column.alias("cell")
        if cells.dtype == pl.String:
            cells = cells.str.strip_chars().replace("", None)
        elif cells.dtype == pl.Float64 and ((cells == cells.floor()) & (cells.abs() < 2**53)).all():
            cells = cells.cast(pl.Int64)
        columns.append(cells.alias(column.name))
    labels = {
        name: {code: re.sub(r"\s+", " ", label).strip() for code, label in column_labels.items() if label.strip()}
        for name, column_labels in value_labels.items()
    }
    return _LoadedFile(pl.DataFrame(columns), labels)


READERS: dict[str, Callable[[LocalFile, str | None], _LoadedFile]] = {
    "Feather": _read_feather,
    "Stata": _read_stata,
    "SPSS": _read_spss,
    "SAS": _read_sas,
    "SAS transport": _read_sas_transport,
}
ENCODED = ("SPSS", "SAS", "SAS transport")
"""The formats whose text may be in another encoding than the file says."""
