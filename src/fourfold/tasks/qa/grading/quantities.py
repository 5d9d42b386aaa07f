"""Numbers and dates that are right without being equal: rounded, vaguer, or within the reference's span."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import NamedTuple

from fourfold.tasks.qa.grading.tokens import Match, Token, Tokens

_PLAIN = re.compile(r"-?\d{1,20}(?:\.\d+)?")
_MIN_DIGITS = 3
"""A decimal may be rounded to this many significant digits."""


def is_same_number(expected: Token, given: Token) -> bool:
    """Return whether 1934 or the 1930s stand for the 30s, or 3.14 for 3.14159. Whole numbers must be equal."""
    if expected.key.endswith("0s"):
        digits = given.key.removesuffix("s")
        is_within = len(digits) in (2, 4) and digits[:-1].endswith(expected.key[:-2])
        return (is_within and (len(digits) == 4 or given.key != digits)) or expected.key[-3:] == given.key
    if "." not in expected.written or not (_PLAIN.fullmatch(expected.key) and _PLAIN.fullmatch(given.key)):
        return False
    rough, fine = sorted((expected, given), key=_digits)
    return _digits(rough) >= _MIN_DIGITS and Decimal(f"{Decimal(fine.key):.{_digits(rough)}g}") == Decimal(rough.key)


def _digits(number: Token) -> int:
    return len(re.sub(r"\D", "", number.written).lstrip("0"))


def match_span(reference: Tokens, answer: Tokens, ignored: Collection[str], denied: Collection[int]) -> Match | None:
    """Return a match if the answer's only number lies within a reference such as "10 to 12 years" or "7th century"."""
    ends = [token for token in reference if token.kind == "number" and _PLAIN.fullmatch(token.key)]
    positions = [
        position for position, token in enumerate(answer) if token.kind == "number" and token.key not in ignored
    ]
    if len(positions) != 1 or positions[0] in denied or not _PLAIN.fullmatch(answer[positions[0]].key):
        return None
    words = {token.word for token in reference}
    given = answer[positions[0]]
    if len(ends) == 1 and "century" in words and is_year(given):
        high = 100 * Decimal(ends[0].key)
        low = high - 100
    elif len(ends) == 2 and (ends[1].gap.strip() == "-" or words & {"to", "between"}) and len(reference) > 2:
        low, high = (Decimal(end.key) for end in ends)
    else:
        return None
    units = [{token.key for token in tokens if token.kind == "unit"} for tokens in (reference, answer)]
    is_within = low <= Decimal(given.key) <= high and (units[0] == units[1] or not all(units))
    return Match(positions[0], False) if is_within else None


class Date(NamedTuple):
    """A date in a text. Any part may be missing, and `position` is the index of its month or lone year."""

    year: str | None
    month: str | None
    day: str | None
    position: int


def is_year(token: Token) -> bool:
    return token.kind == "number" and token.written.isdigit() and len(token.written) >= 3


def _is_day(token: Token) -> bool:
    return token.kind == "number" and token.key.isdigit() and 1 <= int(token.key) <= 31


def _dates(tokens: Tokens) -> list[Date]:
    """Return each month with the day and year beside it, and each year that stands alone."""
    positions = [position for position, token in enumerate(tokens) if token.word not in ("of", "the")]
    kept = [tokens[position] for position in positions]
    dates = []
    used_years: set[int] = set()
    for index, month in enumerate(kept):
        if month.kind != "month":
            continue
        before = kept[max(index - 1, 0) : index] if month.is_joined else []
        after = kept[index + 1 : index + 2]
        day = next((token.key for token in [*after, *before] if _is_day(token)), None)
        year_index = index + 2 if after and _is_day(after[0]) and not is_year(after[0]) else index + 1
        year = None
        if year_index < len(kept) and is_year(kept[year_index]):
            year = kept[year_index].key
            used_years.add(year_index)
        dates.append(Date(year, month.key, day, positions[index]))
    for index, token in enumerate(kept):
        if is_year(token) and index not in used_years:
            dates.append(Date(token.key, None, None, positions[index]))
    return dates


def date_in(reference: Tokens) -> Date | None:
    """Return the date where the reference is one date with a month, and little else."""
    dates = _dates(reference)
    others = [token for token in reference if token.kind == "word" and not token.among("function")]
    is_date = len(dates) == 1 and dates[0].month and (dates[0].day or dates[0].year) and len(others) < 2
    return dates[0] if is_date else None


def match_date(expected: Date, answer: Tokens, ignored: Collection[str], denied: Collection[int]) -> Match | None:
    """Return a match for the date. A vaguer one will do, unless the answer gives another day or month of that year."""
    dates = [date for date in _dates(answer) if date.position not in denied]

    def part_pairs(date: Date) -> list[tuple[str | None, str | None]]:
        return [(expected.year, date.year), (expected.month, date.month), (expected.day, date.day)]

    agreeing = [date for date in dates if all(part == given for part, given in part_pairs(date) if part and given)]
    for date in agreeing:
        if all(given for part, given in part_pairs(date) if part):
            return Match(date.position, True)
    for date in agreeing:
        is_close = date.day if expected.day and not date.year else date.year == expected.year
        if date.month and is_close:
            return Match(date.position, False)
    if any(date.month and date.year == expected.year for date in dates) or expected.year in ignored:
        return None
    return next((Match(date.position, False) for date in agreeing if date.year and date.year == expected.year), None)
