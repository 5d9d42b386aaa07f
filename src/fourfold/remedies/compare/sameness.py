"""Whether two audits read the same rows, which must be shown before they are paired."""

from dataclasses import fields

from fourfold.data.files import ReadOptions
from fourfold.record.audit import Record


def same_rows(first: Record, later: Record) -> bool:
    """Return whether all that the two audits read is shown to be equal."""
    if first.data.rows != later.data.rows:
        return False
    one, other = (record.decisions and record.decisions.digest for record in (first, later))
    if one and one == other:
        return True
    read_alike = all(first.settings.get(field.name) == later.settings.get(field.name) for field in fields(ReadOptions))
    return may_share_rows(first, later) and _is_fully_hashed(first) and _is_fully_hashed(later) and read_alike


def may_share_rows(first: Record, later: Record) -> bool:
    """Return whether the readings' hashes agree. That of a frame covers a sample, and that of a file every sheet."""
    return first.data.reading.sha256 == later.data.reading.sha256 and first.data.rows == later.data.rows


def _is_fully_hashed(record: Record) -> bool:
    """Files and partitioned frames are hashed whole, but the images that a table names are no part of it."""
    reading = record.data.reading
    whole = reading.sha256 is not None and ("format" in reading.how or "partitions" in reading.how)
    return whole and record.input_kind != "image"
