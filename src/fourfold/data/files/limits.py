"""How much a file may hold, and how much of it is in memory at once."""

from fourfold.errors import InputError

MB = 1 << 20

MAX_COLUMNS = 20_000
MAX_LINE = 16 * MB
"""Characters in one line, or in one quoted cell that runs over several."""
MAX_FILES = 100_000
MAX_GZIP_RATIO = 200
"""Real tables shrink 3 to 50 times. Applies only past GZIP_ALLOWANCE, so gzip has no limit of size."""
GZIP_ALLOWANCE = 512 * MB
MAX_WORKBOOK_BYTES = 1024 * MB
"""Unpacked. A sheet cannot be streamed."""
MAX_SHEET_CELLS = 50_000_000
SPARSE_SHEET_CELLS = 5_000_000
"""The most for a sheet with under one cell in a hundred filled, so that a small file cannot take gigabytes."""
MAX_JSON_CELLS = 30_000_000
"""Lines times keys, in one block. Only lines that share hardly any keys come near it."""
MAX_JSON_DOCUMENT = 256 * MB
"""A JSON array is parsed whole, and is often one line."""

BLOCK = 8 * MB
"""Text is parsed this much at a time."""
HELD_BYTES = 64 * MB
"""A table with more text than this moves from memory to a temporary file."""
HELD_CELLS = 12_000_000
"""The same for many short cells, each of which takes 16 bytes."""
CHECKED_PARQUET_BYTES = 4 * MB
"""Parquet up to this size is decoded once, to find damage that its metadata does not show."""


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns, over the limit of {MAX_COLUMNS:,}; keep only those you need")
