"""Numbers and dates that are right without being equal: rounded, vaguer, or within the reference's span."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import NamedTuple

from fourfold.tasks.qa.grading.tokens import Match, Token, Tokens

_PLAIN = re.compile(r"-?\d{1,20}(?:\.\d+)?")
_MIN_DIGITS = 3
"""A decimal may be rounded to this many significant digits."""


def is_same_number(wanted: Token, given: Token) -> bool:
    """Return whether 1934 or the 1930s stand for the 30s, or 3.14 for 3.14159. Whole numbers must be equal."""
    if wanted.key.endswith("0s"):
        digits = given.key.removesuffix("s")
        is_within = len(digits) in (2, 4) and digits[:-1].endswith(wanted.key[:-2])
        return (is_within and (len(digits) == 4 or given.key != digits)) or wanted.key[-3:] == given.key
    if "." not in wanted.written or not (_PLAIN.fullmatch(wanted.key) and _PLAIN.fullmatch(given.key)):
        return False
    rough, fine = sorted((wanted, given), key=_digits)
    return _digits(rough) >= _MIN_DIGITS and Decimal(f"{Decimal(fine.key):.{_digits(rough)}g}") == Decimal(rough.key)


def _digits(number: Token) -> int:
    return len(re.sub(r"\D", "", number.written).lstrip("0"))


def match_span(reference: Tokens, answer: Tokens, idle: Collection[str], denied: Collection[int]) -> Match | None:
    """Return where the answer's only number lies in a reference such as "10 to 12 years" or "the 7th century"."""
    ends = [token for token in reference if token.kind == "number" and _PLAIN.fullmatch(token.key)]
    places = [place for place, token in enumerate(answer) if token.kind == "number" and token.key not in idle]
    if len(places) != 1 or places[0] in denied or not _PLAIN.fullmatch(answer[places[0]].key):
        return None
    words = {token.word for token in reference}
    given = answer[places[0]]
    if len(ends) == 1 and "century" in words and is_year(given):
        low, high = 100 * Decimal(ends[0].key) - 100, 100 * Decimal(ends[0].key)
    elif len(ends) == 2 and (ends[1].gap.strip() == "-" or words & {"to", "between"}) and len(reference) > 2:
        low, high = (Decimal(end.key) for end in ends)
    else:
        return None
    units = [{token.key for token in tokens if token.kind == "unit"} for tokens in (reference, answer)]
    is_within = low <= Decimal(given.key) <= high and (units[0] == units[1] or not all(units))
    return Match(places[0], False) if is_within else None


class Date(NamedTuple):
    year: str | None
    month: str | None
    day: str | None
    place: int


def is_year(token: Token) -> bool:
    return token.kind == "number" and token.written.isdigit() and len(token.written) >= 3


def _is_day(token: Token) -> bool:
    return token.kind == "number" and token.key.isdigit() and 1 <= int(token.key) <= 31


def _dates(tokens: Tokens) -> list[Date]:
    """Return each month with the day and year beside it, and each year that stands alone."""
    kept = [(place, token) for place, token in enumerate(tokens) if token.word not in ("of", "the")]
    dates = []
    used: set[int] = set()
    for index, (place, token) in enumerate(kept):
        if token.kind != "month":
            continue
        before = [each for each in kept[max(index - 1, 0) : index] if token.is_joined]
        after = kept[index + 1 : index + 3]
        day = next((each.key for _, each in [*after[:1], *before] if _is_day(each)), None)
        years = [each for each in after[: 2 if after and _is_day(after[0][1]) else 1] if is_year(each[1])]
        used.update(year_place for year_place, _ in years[:1])
        dates.append(Date(years[0][1].key if years else None, token.key, day, place))
    return dates + [Date(token.key, None, None, place) for place, token in kept if is_year(token) and place not in used]


def date_in(reference: Tokens) -> Date | None:
    """Return the date where the reference is one date with a month, and little else."""
    dates = _dates(reference)
    others = [token for token in reference if token.kind == "word" and not token.among("function")]
    is_date = len(dates) == 1 and dates[0].month and (dates[0].day or dates[0].year) and len(others) < 2
    return dates[0] if is_date else None


def match_date(wanted: Date, answer: Tokens, idle: Collection[str], denied: Collection[int]) -> Match | None:
    """A vaguer date will do, unless the answer also gives another day or month of that year."""
    dates = [date for date in _dates(answer) if date.place not in denied]
    agreeing = [date for date in dates if all(a == b for a, b in zip(wanted[:3], date, strict=False) if a and b)]
    for date in agreeing:
        if all(given for part, given in zip(wanted[:3], date, strict=False) if part):
            return Match(date.place, True)
    for date in agreeing:
        if date.month and (date.day if wanted.day and not date.year else date.year == wanted.year):
            return Match(date.place, False)
    if any(date.month and date.year == wanted.year for date in dates) or wanted.year in idle:
        return None
    return next((Match(date.place, False) for date in agreeing if date.year and date.year == wanted.year), None)
