"""Numbers that are written with a currency or percent symbol, such as 12% or $1,200.

They are parsed only once the column has a role that needs numbers, so that a model still gets its inputs as they are
written.
"""

from dataclasses import dataclass

import narwhals as nw
import polars as pl

from fourfold.data.files.convert import MARKS
from fourfold.data.files.kinds import GROUPING, MISSING_IN_NUMBERS
from fourfold.data.source import Source
from fourfold.data.sources.derived import DerivedSource
from fourfold.errors import InputError, quote

SYMBOLS = "%$€£¥₹"
_SYMBOL = f"[{SYMBOLS}]"
_MISSING = sorted({"", *MISSING_IN_NUMBERS})
_NEGATIVE = r"^(-|−|\(.*\)$)"


def _number_pattern(mark: str) -> str:
    """Return the pattern of a number with this decimal mark, once its symbol and its spaces are gone."""
    group = "," if mark == "." else "."
    digits = f"(([0-9]+|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+)([{mark}][0-9]+)?|[{mark}][0-9]+)"
    return rf"^([-+−]?{digits}|\({digits}\))$"


@dataclass(frozen=True)
class Notation:
    """How a column writes its numbers."""

    symbol: str
    mark: str
    """The decimal mark."""

    def value(self, column: str) -> nw.Expr:
        """Return the column as numbers. A percentage becomes a fraction, as it is in a workbook."""
        bare = _without_symbols(column)
        digits = bare.str.replace_all(f"[^0-9{self.mark}]", "").str.replace_all(",", ".")
        # Dividing by 100 would leave 57% a little off the 0.57 that a threshold is.
        written = nw.concat_str(digits, nw.lit("e-2")) if self.symbol == "%" else digits
        magnitude = nw.when(bare.str.contains(_number_pattern(self.mark))).then(written).cast(nw.Float64)
        return nw.when(bare.str.contains(_NEGATIVE)).then(magnitude * -1).otherwise(magnitude)


def symbol_of(cells: pl.Series) -> str | None:
    """Return the commonest currency or percent symbol, if the cells are text and most are numbers."""
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    frame = nw.from_native(cells.cast(pl.String).alias("cell").to_frame())
    frame = frame.filter(~_without_symbols("cell").is_in(_MISSING))
    amounts = frame.filter(_is_number("cell", ".") | _is_number("cell", ",")).to_native()["cell"]
    symbols = amounts.str.extract(f"({_SYMBOL})").drop_nulls()
    return str(symbols.mode().min()) if 2 * len(amounts) > len(frame) and len(symbols) else None


def read_amounts(source: Source, column: str, decimal: str | None) -> tuple[Source, str | None]:
    """Return the table with the column parsed as numbers, and their symbol.

    Return the same table and None if the column holds no numbers with a symbol.
    """
    if (symbol := symbol_of(source.head(column))) is None:
        return source, None
    notation = Notation(symbol, _find_decimal_mark(source, column, symbol, decimal))
    how = "as fractions, so that 12% is 0.12" if symbol == "%" else f"as numbers, without their {symbol}"
    note = f"The values of {quote(column)} were read {how}, and with a decimal {MARKS[notation.mark]}."
    return DerivedSource(source, column, notation.value(column), [note]), symbol


def _find_decimal_mark(source: Source, column: str, symbol: str, decimal: str | None) -> str:
    """Return the decimal mark that fits every cell. Raise an InputError where none does, or both may."""
    where = f"column {quote(column)} in {source.reading.name}"
    cell = nw.col(column).cast(nw.String)

    def example(condition: nw.Expr) -> str | None:
        is_present = ~_without_symbols(column).is_in(_MISSING)
        first: str | None = source.span([column], nw.when(condition & is_present).then(cell))[0]
        return first

    is_other_unit = cell.str.contains(f"[{SYMBOLS.replace(symbol, '')}]")
    if symbol == "%":
        # Beside 12%, nothing shows whether 0.5 is a half or half a percent.
        is_other_unit |= ~cell.str.contains("%") & cell.str.contains("[1-9]")
    misfits = {mark: example(~_is_number(column, mark)) for mark in ([decimal] if decimal else ".,")}
    if all(misfits.values()):
        stray = example(~_is_number(column, ".") & ~_is_number(column, ",")) or next(iter(misfits.values()))
        fix = ", or check --decimal" if decimal else ""
        raise InputError(f"{where} holds {quote(stray)}; it must hold numbers, so correct or empty that cell{fix}")
    if other := example(is_other_unit):
        raise InputError(f"{where} holds {quote(other)} among values in {symbol}; write them all in one unit")
    marks = [mark for mark, misfit in misfits.items() if misfit is None]
    if len(marks) == 1:
        return marks[0]
    # Both marks fit, so each point or comma has three digits after it.
    with_point = example(cell.str.contains("[.]"))
    with_comma = example(cell.str.contains(","))
    if not (with_point or with_comma):
        return "."
    by_name = {name: mark for mark, name in MARKS.items()}
    if mark := by_name.get(source.reading.how.get("decimal", "")):
        return mark
    # A point in a percentage is usually decimal, and a comma in money, euros aside, usually groups thousands.
    is_usual = not with_comma if symbol == "%" else (not with_point and symbol != "€")
    if is_usual and source.reading.how.get("separator") != "semicolon":
        return "."
    raise InputError(
        f"{where} holds {quote(with_comma or with_point)}, where the mark may be a decimal or a thousands separator; "
        'name the decimal mark with --decimal "." or --decimal ","'
    )


def _without_symbols(column: str) -> nw.Expr:
    return nw.col(column).cast(nw.String).str.replace_all(f"{_SYMBOL}|{GROUPING}", "")


def _is_number(column: str, mark: str) -> nw.Expr:
    return _without_symbols(column).str.contains(_number_pattern(mark))
