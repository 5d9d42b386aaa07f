"""A path becomes a typed table."""

import hashlib
from pathlib import Path

import polars as pl

from fourfold.data.files.table import FileTable, ReadOptions
from fourfold.errors import InputError, brief
from fourfold.record.reading import Reading


def read_table(path: str | Path, options: ReadOptions = ReadOptions()) -> FileTable:  # noqa: B008
    """Read a CSV or Parquet file."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if path.suffix == ".parquet":
            frame, kind = pl.scan_parquet(path, glob=False), "Parquet"
            frame.collect_schema()
        else:
            kind = "CSV"
            frame = pl.read_csv(
                path.read_bytes(),
                separator=options.separator or ",",
                has_header=options.columns is None,
                new_columns=options.columns and list(options.columns),
                null_values=["", "?", "NA"],
                infer_schema_length=None,
            ).lazy()
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"cannot read {path.name}: {brief(error)}") from error
    return FileTable(frame, Reading(name=path.name, sha256=digest, how={"format": kind}))
