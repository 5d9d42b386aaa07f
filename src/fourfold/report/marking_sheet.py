"""The sheet of answers for people to mark. Once anyone has written in it, it is never overwritten or removed."""

import csv
from contextlib import suppress
from pathlib import Path

from fourfold.record.audit import Record
from fourfold.record.marking import COLUMNS, SHEET
from fourfold.report.sheet import table_csv


def marking_files(record: Record, folder: Path) -> dict[Path, str]:
    """Return the sheet by its path, or nothing if the audit has no answers to mark or the path holds someone's work."""
    text = marking_csv(record)
    path = folder / SHEET
    if not text or (path.exists() and not _is_unmarked(path)):
        return {}
    return {path: text}


def marking_csv(record: Record) -> str | None:
    """Return the sheet's text, or None if the audit has no answers to mark."""
    answers = [answer for run in record.checks for answer in run.to_mark]
    rows = [(answer.id, answer.question, answer.reference, answer.answer, "") for answer in answers]
    return table_csv(COLUMNS, rows) if rows else None


def remove_unmarked(folder: Path) -> None:
    """Remove an earlier audit's sheet if nobody has marked it, since it holds that audit's answers."""
    if _is_unmarked(folder / SHEET):
        (folder / SHEET).unlink()


def _is_unmarked(path: Path) -> bool:
    if not path.is_file():
        return False
    with suppress(OSError, ValueError, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(file)
        return next(rows, None) == list(COLUMNS) and all(row[len(COLUMNS) - 1 :] == [""] for row in rows)
    return False
