"""The limits on what a file may hold, and on how much of it is in memory at once."""

from fourfold.errors import InputError

MB = 1 << 20

MAX_COLUMNS = 20_000
MAX_LINE = 16 * MB
"""The most characters in one line, or in one quoted cell that runs over several."""
MAX_FILES = 100_000
MAX_GZIP_RATIO = 200
"""Real tables shrink 3 to 50 times. The ratio applies only past GZIP_ALLOWANCE, so gzip has no limit of size."""
GZIP_ALLOWANCE = 512 * MB
MAX_WORKBOOK_BYTES = 1024 * MB
"""The largest unpacked size of a workbook, whose sheets cannot be streamed."""
MAX_SHEET_CELLS = 50_000_000
SPARSE_SHEET_CELLS = 5_000_000
"""The limit for a sheet with under one cell in a hundred filled, so that a small file cannot take gigabytes."""
MAX_JSON_CELLS = 30_000_000
"""The limit on lines times keys in one block. Only lines that share hardly any keys come near it."""
MAX_JSON_DOCUMENT = 256 * MB
"""The largest JSON array. It is parsed whole, and is often one line."""

BLOCK = 8 * MB
"""Text is parsed this much at a time."""
HELD_BYTES = 64 * MB
"""A table with more text than this moves from memory to a temporary file."""
HELD_CELLS = 12_000_000
"""So does a table with more cells than this, since even a short cell takes 16 bytes."""
CHECKED_PARQUET_BYTES = 4 * MB
"""Parquet up to this size is decoded once, to find damage that its metadata does not show."""


def check_width(name: str, columns: int) -> None:
    """Raise an InputError if the table has too many columns."""
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns, over the limit of {MAX_COLUMNS:,}; keep only those you need")
