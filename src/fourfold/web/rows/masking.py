"""Masking the personal data in what the explorer shows, as an audit masks its record."""

import re
from collections.abc import Sequence

from fourfold.personal import mask
from fourfold.policy.masking import mask_personal
from fourfold.record.audit import CheckRun, Measurements
from fourfold.record.evidence import Change, Evidence
from fourfold.web.rows.stored import Section

_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3})")


def masked_section(record: Measurements, evidence: Sequence[Evidence], notes: Sequence[str] = ()) -> Section:
    run = CheckRun(
        id="rows", title="", question="", status="done", evidence=list(map(_mask_numbers, evidence)), notes=list(notes)
    )
    [masked] = mask_personal(record.model_copy(update={"checks": [run], "findings": []})).checks
    return Section(evidence=masked.evidence, notes=masked.notes)


def _mask_numbers(evidence: Evidence) -> Evidence:
    """Return the evidence without the cards and phone numbers that a model takes as numbers, and shows with commas."""
    if evidence.kind == "pair":
        return evidence.model_copy(update={"fields": list(map(_mask_change, evidence.fields))})
    if evidence.kind == "bars":
        bars = [bar.model_copy(update={"label": _bare(bar.label)}) for bar in evidence.bars]
        return evidence.model_copy(update={"bars": bars})
    return evidence


def _mask_change(field: Change) -> Change:
    before = _bare(field.before, field.name)
    # A search may have moved such a number a little, and what is left of it passes no validator.
    is_hidden = before != field.before and _THOUSANDS_COMMA.search(field.before) is not None
    return Change(name=field.name, before=before, after=before if is_hidden else _bare(field.after, field.name))


def _bare(shown: str, column: str = "") -> str:
    digits = _THOUSANDS_COMMA.sub("", shown)
    masked = mask(digits, column)
    return shown if masked == digits else masked
