"""Parquet files become one scan, with their own types."""

from itertools import groupby

import polars as pl

from fourfold.data.files import limits
from fourfold.data.files.convert import AMBIGUOUS, Decimals, conversions
from fourfold.data.files.formats import blame
from fourfold.data.files.journal import Journal
from fourfold.data.files.kinds import Census
from fourfold.data.files.parts import Part, check_columns
from fourfold.errors import InputError, quote


def scan_parquet(parts: list[Part], name: str, journal: Journal) -> pl.LazyFrame:
    journal.fact("format", "Parquet")
    decode = sum(part.path.stat().st_size for part in parts) <= limits.CHECKED_PARQUET_BYTES
    described = [_describe(part, decode) for part in parts]
    if not sum(rows for _, rows in described):
        raise InputError(f"{name} has no rows; export it again with its data")
    schemas = [schema for schema, _ in described]
    _check_alike(parts, schemas)
    partitions = _partitions(parts, name, journal)
    scans = []
    for (schema, _), run in groupby(range(len(parts)), key=lambda n: (schemas[n], parts[n].partition)):
        members = list(run)
        values = [pl.lit(c[members[0]], c.dtype).alias(c.name) for c in partitions if c.name not in schema]
        scans.append(_scan([parts[n] for n in members]).with_columns(values))
    return scans[0] if len(scans) == 1 else pl.concat(scans, how="diagonal_relaxed")


def _scan(parts: list[Part]) -> pl.LazyFrame:
    return pl.scan_parquet([part.path for part in parts], glob=False, hive_partitioning=False)


def _describe(part: Part, decode: bool) -> tuple[pl.Schema, int]:
    with blame(part.name):
        try:
            scan = _scan([part])
            schema = scan.collect_schema()
            limits.check_width(part.name, len(schema))
            if decode:
                return schema, sum(batch.height for batch in scan.collect_batches())
            return schema, scan.select(pl.len()).collect().item()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"{part.name} is damaged or incomplete Parquet; copy or export it again") from error


def _check_alike(parts: list[Part], schemas: list[pl.Schema]) -> None:
    """A column that is all null in one part has no type there, and takes that of the others."""
    seen: dict[str, tuple[Part, pl.DataType]] = {}
    for part, schema in zip(parts, schemas, strict=True):
        check_columns(part, [*schema, *part.partition], parts[0], [*schemas[0], *parts[0].partition])
        for column, dtype in schema.items():
            if dtype == pl.Null:
                continue
            first, expected = seen.setdefault(column, (part, dtype))
            if dtype == expected or all(kind.is_numeric() for kind in (dtype, expected)):
                continue
            raise InputError(
                f"column {quote(column)} is {dtype} in {part.name} but {expected} in {first.name}; "
                "write the parts with the same types"
            )


def _partitions(parts: list[Part], name: str, journal: Journal) -> pl.DataFrame:
    """A row of typed key=value folder values for each part."""
    keys = list(dict.fromkeys(key for part in parts for key in part.partition))
    cells = pl.DataFrame([pl.Series(key, [p.partition.get(key) for p in parts], pl.String) for key in keys])
    census = Census(missing=())
    census.add(cells)
    return cells.select(conversions(keys, census, Decimals(".", frozenset(AMBIGUOUS)), name, journal))
