"""The labels that spreadsheets give to rows of totals."""

import re
from collections.abc import Collection

_WORD = r"(?:grand[ -]?|sub[ -]?|sous[ -]|zwischen|gesamt)?(?:totals?|totale|totaal|summe)"
TOTAL = re.compile(rf"(?i)(?:{_WORD}|sum|gesamt|gesamtergebnis|итого|合计|合計):?")
_TOTAL_OF = re.compile(rf"(?i)(.{{1,60}}?)[ :-]+{_WORD}:?|{_WORD}(?: for| of)?[ :-]+(.{{1,60}})")
_ONLY_OF_TOTALS = re.compile(r"(?i)\b(?:grand[ -]?total|sub[ -]?total|sous[ -]total|zwischensumme|gesamtergebnis)")


def total_of(cell: str) -> str | None:
    """Return "Sales" for a cell such as "Sales Total", "" for a bare "Total", and None for any other."""
    cell = cell.strip()
    if TOTAL.fullmatch(cell):
        return ""
    found = _TOTAL_OF.fullmatch(cell)
    return found and (found[1] or found[2])


def is_sure_total(cell: str, others: Collection[str | None]) -> bool:
    """Return whether the cell is "Subtotal" or its kin, or totals one of its column's values, given in lower case."""
    part = total_of(cell)
    if part is None:
        return False
    # Surgeons tell a subtotal removal from a total one.
    is_surgical = {"total", "subtotal"} <= set(others) and cell.casefold() == "subtotal"
    is_bare = not part and _ONLY_OF_TOTALS.match(cell.strip()) is not None and not is_surgical
    return is_bare or (bool(part) and part.casefold() in others)
