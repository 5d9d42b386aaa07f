"""Feather, Stata, SPSS and SAS files, which have types of their own. Each is loaded whole by one library call."""

import re
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import polars as pl

from fourfold.data.files import limits
from fourfold.data.files.formats import naming_errors
from fourfold.data.files.parquet import check_schemas, typed_folder_values
from fourfold.data.files.partitions import local_copy, sha256_of
from fourfold.data.files.paths import DataFile, LocalFile
from fourfold.data.files.reading_log import ReadingLog
from fourfold.data.files.table import ParsedTable, ReadOptions, ValueLabels
from fourfold.errors import InputError, brief

_TRANSPORT_RECORD = 80
"""Bytes. A transport file does not state its number of rows, so only this shows that one was cut short."""


class _Loaded(NamedTuple):
    frame: pl.DataFrame
    value_labels: ValueLabels


def read_typed(parts: Sequence[DataFile], kind: str, name: str, options: ReadOptions, log: ReadingLog) -> ParsedTable:
    """Return the parts as one table. A column with value labels holds its codes."""
    log.fact("format", kind)
    loaded, digests = [], []
    for stored in parts:
        with naming_errors(stored.name), local_copy(stored) as part:
            loaded.append(_load(part, kind, options))
            digests.append("" if isinstance(stored, LocalFile) else sha256_of(part))
        if loaded[-1].value_labels != loaded[0].value_labels:
            raise InputError(
                f"{stored.name} has other value labels than {parts[0].name}, so their codes may differ; "
                "name one file, or join them in the program that wrote them"
            )
    check_schemas(parts, [frame.schema for frame, _ in loaded])
    folders = typed_folder_values(parts, name, log)
    frames = [
        frame.with_columns(pl.lit(c[place], c.dtype).alias(c.name) for c in folders if c.name not in frame.columns)
        for place, (frame, _) in enumerate(loaded)
    ]
    whole = pl.concat(frames, how="diagonal_relaxed")
    if not whole.height:
        raise InputError(f"{name} has no rows; export it again with its data")
    return ParsedTable(whole.columns, whole.lazy(), [], digests, value_labels=loaded[0].value_labels)


def _load(part: LocalFile, kind: str, options: ReadOptions) -> _Loaded:
    try:
        loaded = READERS[kind](part, options.encoding)
    except (InputError, PermissionError):
        raise
    except Exception as error:
        fix = "name its encoding with --encoding, or export it again" if kind in ENCODED else "export it again"
        raise InputError(f"{part.name} cannot be read as {kind} ({brief(error, 100)}); {fix}") from error
    limits.check_width(part.name, loaded.frame.width)
    return loaded


def _feather(part: LocalFile, encoding: str | None) -> _Loaded:
    import pyarrow.feather

    table = pyarrow.feather.read_table(part.path)
    # Polars trusts the offsets that it is handed.
    table.validate(full=True)
    return _Loaded(pl.DataFrame(table), {})


def _stata(part: LocalFile, encoding: str | None) -> _Loaded:
    import pandas as pd

    reader: Any = pd.read_stata(part.path, iterator=True, convert_categoricals=False)
    with reader:
        frame = reader.read()
        label_sets = reader.value_labels()
        # pandas has no public way to ask which set of labels a column has.
        set_of = zip(frame.columns, reader._lbllist, strict=True)
    return _from_statistics(frame, {column: label_sets[own] for column, own in set_of if own in label_sets})


def _spss(part: LocalFile, encoding: str | None) -> _Loaded:
    frame, about = _pyreadstat(part).read_sav(part.path, encoding=encoding)
    return _from_statistics(frame, about.variable_value_labels)


def _sas(part: LocalFile, encoding: str | None) -> _Loaded:
    import pandas as pd

    return _from_statistics(pd.read_sas(part.path, format="sas7bdat", encoding=encoding or "infer"), {})


def _sas_transport(part: LocalFile, encoding: str | None) -> _Loaded:
    if part.path.stat().st_size % _TRANSPORT_RECORD:
        raise InputError(f"{part.name} is an incomplete SAS transport file; copy or export it again")
    # pandas reads these too, but takes 0 for 5e-79, and drops last rows that end in blanks.
    return _from_statistics(_pyreadstat(part).read_xport(part.path, encoding=encoding)[0], {})


def _pyreadstat(part: LocalFile) -> Any:
    try:
        return import_module("pyreadstat")
    except ModuleNotFoundError:
        raise InputError(
            f'{part.name} needs pyreadstat; run pip install ".[spss]" in your copy of fourfold, '
            "or pip install pyreadstat"
        ) from None


def _from_statistics(frame: Any, value_labels: dict[str, dict[Any, str]]) -> _Loaded:
    """These programs write a missing text as an empty one, and SPSS and SAS every number as a float."""
    columns = []
    for column in pl.from_pandas(frame):
        cells = column.alias("cell")
        if cells.dtype == pl.String:
            cells = cells.str.strip_chars().replace("", None)
        elif cells.dtype == pl.Float64 and ((cells == cells.floor()) & (cells.abs() < 2**53)).all():
            cells = cells.cast(pl.Int64)
        columns.append(cells.alias(column.name))
    labels = {
        name: {code: re.sub(r"\s+", " ", label).strip() for code, label in own.items() if label.strip()}
        for name, own in value_labels.items()
    }
    return _Loaded(pl.DataFrame(columns), labels)


READERS: dict[str, Callable[[LocalFile, str | None], _Loaded]] = {
    "Feather": _feather,
    "Stata": _stata,
    "SPSS": _spss,
    "SAS": _sas,
    "SAS transport": _sas_transport,
}
ENCODED = ("SPSS", "SAS", "SAS transport")
"""The formats whose text may be in another encoding than the file says."""
