"""Cuts and thresholds as people type them, such as 25,45 or 12% or $1,200. It imports nothing heavy."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, TypeVar

T = TypeVar("T")
_MONEY = re.compile(r"[$€£] ?-?\d{1,3}(,\d{3})+(?!\d)")
_GROUPED = re.compile(r"(?<![\d.])(?=(-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?)(?!\d))")
_ZEROS_AFTER_COMMA = re.compile(r"(?<![\d.])\d+,0\d")


class TypedCuts(list[T]):
    """Cuts that remember how they were typed, since only the data can show what some of them mean."""

    texts: tuple[str, ...] = ()

    @property
    def in_percent(self) -> set[float]:
        """The cuts that were typed with a percent sign."""
        return {as_number(piece) for piece in pieces(self.texts) if piece.endswith("%")}

    @property
    def grouped(self) -> dict[str, float]:
        """The neighbouring cuts, such as 1,200, that may be one number with a thousands separator."""
        written_numbers = (match[1] for text in self.texts for match in _GROUPED.finditer(_without_money_commas(text)))
        return {written: float(written.replace(",", "")) for written in written_numbers}


def entries(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]


def pieces(given: Any) -> list[Any]:
    """Return each cut of a number, a comma list or a list of either. Raise a ValueError for one such as 30,000."""
    cuts: list[Any] = []
    for entry in entries(given):
        if not isinstance(entry, str):
            cuts.append(entry)
        elif _ZEROS_AFTER_COMMA.search(text := _without_money_commas(entry)):
            raise ValueError(
                "is that one number or several? A comma parts numbers, so write 30,000 as 30000, and 0,05 as 0.05"
            )
        else:
            cuts += filter(None, (piece.strip(' "') for piece in text.split(",")))
    return cuts


def as_number(piece: Any) -> float:
    """Return a cut's value. That of 12% is 0.12."""
    if not isinstance(piece, str):
        return float(piece)
    try:
        value = Decimal(re.sub(r"[$€£]|%$", "", piece).replace("−", "-"))
        return float(value / 100 if piece.endswith("%") else value)
    except ArithmeticError:
        raise ValueError("write numbers, with commas between") from None


def remembering(cuts: list[T], given: Any) -> TypedCuts[T]:
    typed = TypedCuts(cuts)
    typed.texts = tuple(entry for entry in entries(given) if isinstance(entry, str))
    return typed


def _without_money_commas(text: str) -> str:
    return _MONEY.sub(lambda amount: amount[0].replace(",", ""), text)
