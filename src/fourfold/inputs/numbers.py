"""Reading the columns that must hold numbers, and resolving the units of the cut points that were typed for them."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from fourfold.core.settings import Settings
from fourfold.core.typed_cuts import TypedCuts
from fourfold.data.amounts import read_amounts, symbol_of
from fourfold.data.attributes import MAX_CODES
from fourfold.data.cuts import numeric_range
from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.values import key, plain, text
from fourfold.errors import InputError, quote

_MIN_SIDE_SHARE = 0.02
"""A reading of a cut that leaves a smaller share of the rows on one side is unlikely to be meant."""


def read_numbers(
    settings: Settings, roles: Roles, source: Source, train: Source | None
) -> tuple[Roles, Source, Source | None]:
    """Return the roles and tables with amounts such as 12% or $1,200 as numbers, and the cuts in the same units."""
    score_column = roles.score if settings.model is None else None
    binned = {key(name) for name, cuts in roles.bins.items() if cuts != "none"}
    in_percent = set()
    for name in dict.fromkeys(
        filter(None, [score_column, roles.weight, roles.label, roles.decision, *roles.protected])
    ):
        column = _find(source, name)
        if column is None:
            continue
        head = source.head(column)
        if not symbol_of(head):
            continue
        must_be_number = name in (score_column, roles.weight) or key(name) in binned
        must_be_number |= roles.kind == "continuous" and name not in roles.protected
        may_be_number = (roles.kind is None or name in roles.protected) and name not in (
            *roles.categorical,
            *roles.bins,
        )
        if must_be_number or (may_be_number and head.n_unique() > MAX_CODES):
            source, sign = read_amounts(source, column, settings.decimal)
            if sign == "%":
                in_percent.add(column)
            if train and (train_column := _find(train, name)):
                train, _ = read_amounts(train, train_column, settings.decimal)

    def resolved(cuts: Sequence[float], name: str | None, option: str) -> Sequence[float]:
        column = _find(source, name)
        return cuts if column is None else _resolve_cuts(cuts, source, column, column in in_percent, option)

    if isinstance(roles.top, TypedCuts):
        _ask_about_commas(roles.top, 1, source.height, "--top")
    bins = {
        name: cuts if isinstance(cuts, str) else resolved(cuts, name, "--bins") for name, cuts in roles.bins.items()
    }
    return replace(roles, threshold=resolved(roles.threshold, score_column, "--threshold"), bins=bins), source, train


def _find(source: Source, name: str | None) -> str | None:
    """Return the column, or None where resolving the roles will say what is wrong with its name."""
    try:
        return None if name is None else source.find(name, "")
    except InputError:
        return None


def _resolve_cuts(cuts: Sequence[float], source: Source, column: str, is_percent: bool, option: str) -> Sequence[float]:
    """Return the cuts in the column's units, or raise InputError if they could be read in two ways."""
    typed = cuts if isinstance(cuts, TypedCuts) else TypedCuts(cuts)
    if not cuts or not (is_percent or typed.in_percent or typed.grouped):
        return cuts
    low, high = numeric_range(source, column, option)
    _ask_about_commas(typed, low, high, option)
    if is_percent:
        return [cut if cut in typed.in_percent else _as_fraction(cut, source, column, option) for cut in cuts]
    if typed.in_percent and high > 1:
        fix = ", or use --top for a share of the rows" if option == "--threshold" else ""
        raise InputError(
            f"column {quote(column)} runs from {low:g} to {high:g}, and {option} has a percent sign; "
            f"write the cut as the column writes its values{fix}"
        )
    return cuts


def _ask_about_commas(cuts: TypedCuts[float] | TypedCuts[str], low: float, high: float, option: str) -> None:
    """Raise InputError if a cut such as 30,500 could be one number in this range as well as two."""
    for written, value in cuts.grouped.items():
        if low <= value <= high:
            raise InputError(
                f"is {quote(written)} ({option}) one number or several? Write {text(value)} for one, "
                f"or {quote(written.replace(',', ', '))}, with the space, for several"
            )


def _as_fraction(cut: float, source: Source, column: str, option: str) -> float:
    """Return the fraction that a cut with no percent sign stands for: on percentages, both 50 and 0.5 can mean 50%."""
    low, high = numeric_range(source, column, option)
    hundredth = float(Decimal(repr(cut)) / 100)
    readings = [value for value in dict.fromkeys([cut, hundredth]) if low <= value <= high]
    if not readings:
        return hundredth if abs(cut) > 1 else cut
    if len(readings) == 1:
        return readings[0]
    values = plain(source.head(column)).drop_nulls()
    likely = [
        value for value in readings if _MIN_SIDE_SHARE <= (values >= value).sum() / len(values) <= 1 - _MIN_SIDE_SHARE
    ]
    if len(likely) == 1:
        return likely[0]
    raise InputError(
        f"column {quote(column)} holds percentages, so does {option} {cut:g} mean {100 * cut:g}% or {cut:g}%? "
        "Write it with its percent sign"
    )
