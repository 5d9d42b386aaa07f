"""The account of how a file or a frame was read into a table."""

from fourfold.record.base import Stored


class LeftOut(Stored):
    """Rows or lines that some or all of the audit does not count."""

    reason: str
    """Why they were left out. It quotes no cell."""
    count: int
    where: str | None = None
    """Their position, such as "lines 1, 2 and 7". Where there are many, only the first few are named."""


class Reading(Stored):
    """What was read, and every choice made in reading it."""

    name: str
    """The file's name without its folder, or the kind of frame."""
    sha256: str | None = None
    """The hash of the file's bytes or, for a frame, of its columns and an evenly spaced sample of its rows."""
    how: dict[str, str] = {}
    """Short facts for the report, such as {"format": "CSV", "separator": "semicolon"}."""
    notes: list[str] = []
    """Whole sentences about anything that was changed or assumed."""
    left_out: list[LeftOut] = []
