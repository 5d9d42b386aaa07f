"""The findings as a flat table, for a frame and for findings.csv."""

import csv
import io
import json
import re
from collections.abc import Iterator

from fourfold.record.audit import Record
from fourfold.record.finding import group_name

COLUMNS: dict[str, type] = {
    "check": str,
    "metric": str,
    "group": str,
    "reference": str,
    "params": str,
    "value": float,
    "low": float,
    "high": float,
    "n": int,
    "band_low": float,
    "band_high": float,
    "joint_low": float,
    "joint_high": float,
    "verdict": str,
    "classic": str,
    "note": str,
    "awaits": str,
}
# Some locales split a line at semicolons or tabs, which would start a new cell there.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+\-@])')


def rows(record: Record) -> Iterator[tuple[object, ...]]:
    for f in record.findings:
        reference = None if f.reference is None else group_name(f.reference)
        about = f.check, f.metric, group_name(f.group), reference, json.dumps(f.params, ensure_ascii=False)
        limits = *(f.band or (None, None)), *(f.joint or (None, None))
        awaits = " ".join(f.awaits) or None
        yield *about, f.value, f.low, f.high, f.n, *limits, f.verdict, f.classic, f.note, awaits


def to_csv(record: Record) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(COLUMNS)
    writer.writerows([_FORMULA.sub(r"\1'", c) if isinstance(c, str) else c for c in row] for row in rows(record))
    text = out.getvalue()
    # Excel reads UTF-8 only after a byte-order mark, which other readers may trip on; so only where it is needed.
    return text if text.isascii() else f"\ufeff{text}"
