"""Numbers that are written with a sign, such as 12% or $1,200, in a column that must hold numbers.

They are read only once the column has a role, so that a model still gets its inputs as they are written.
"""

from dataclasses import dataclass

import narwhals as nw
import polars as pl

from fourfold.data.files.convert import MARKS
from fourfold.data.files.kinds import GROUPING, MISSING_IN_NUMBERS
from fourfold.data.source import Source
from fourfold.data.sources.derived import DerivedSource
from fourfold.errors import InputError, quote

SIGNS = "%$€£¥₹"
_SIGN = f"[{SIGNS}]"
_GAPS = sorted({"", *MISSING_IN_NUMBERS})
_NEGATIVE = r"^(-|−|\(.*\)$)"


def _pattern(mark: str) -> str:
    """Return the pattern of a number with this decimal mark, once its sign and its spaces are gone."""
    group = "," if mark == "." else "."
    digits = f"(([0-9]+|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+)([{mark}][0-9]+)?|[{mark}][0-9]+)"
    return rf"^([-+−]?{digits}|\({digits}\))$"


@dataclass(frozen=True)
class Notation:
    sign: str
    mark: str
    """The decimal mark."""

    def value(self, column: str) -> nw.Expr:
        """Return the column as numbers. A percentage becomes a fraction, as it is in a workbook."""
        bare = _bare(column)
        digits = bare.str.replace_all(f"[^0-9{self.mark}]", "").str.replace_all(",", ".")
        # Dividing by 100 would leave 57% a little off the 0.57 that a threshold is.
        written = nw.concat_str(digits, nw.lit("e-2")) if self.sign == "%" else digits
        size = nw.when(bare.str.contains(_pattern(self.mark))).then(written).cast(nw.Float64)
        return nw.when(bare.str.contains(_NEGATIVE)).then(size * -1).otherwise(size)


def sign_of(cells: pl.Series) -> str | None:
    """Return the commonest sign, if the cells are text and most of them are numbers with a sign."""
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    frame = nw.from_native(cells.cast(pl.String).alias("cell").to_frame()).filter(~_bare("cell").is_in(_GAPS))
    amounts = frame.filter(_is_number("cell", ".") | _is_number("cell", ",")).to_native()["cell"]
    signs = amounts.str.extract(f"({_SIGN})").drop_nulls()
    return str(signs.mode().min()) if 2 * len(amounts) > len(frame) and len(signs) else None


def read_amounts(source: Source, column: str, decimal: str | None) -> tuple[Source, str | None]:
    """Return the table with the column as numbers, and their sign; or the same table, if it holds no such numbers."""
    if (sign := sign_of(source.head(column))) is None:
        return source, None
    notation = Notation(sign, _find_mark(source, column, sign, decimal))
    how = "as fractions, so that 12% is 0.12" if sign == "%" else f"as numbers, without their {sign}"
    note = f"The values of {quote(column)} were read {how}, and with a decimal {MARKS[notation.mark]}."
    return DerivedSource(source, column, notation.value(column), [note]), sign


def _find_mark(source: Source, column: str, sign: str, decimal: str | None) -> str:
    """Return the decimal mark that fits every cell. Raise an InputError where none does, or both may."""
    where = f"column {quote(column)} in {source.reading.name}"
    cell = nw.col(column).cast(nw.String)

    def example(condition: nw.Expr) -> str | None:
        found: str | None = source.span([column], nw.when(condition & ~_bare(column).is_in(_GAPS)).then(cell))[0]
        return found

    is_other = cell.str.contains(f"[{SIGNS.replace(sign, '')}]")
    if sign == "%":
        # Beside 12%, nothing shows whether 0.5 is a half or half a percent.
        is_other |= ~cell.str.contains("%") & cell.str.contains("[1-9]")
    misfits = {mark: example(~_is_number(column, mark)) for mark in ([decimal] if decimal else ".,")}
    if all(misfits.values()):
        stray = example(~_is_number(column, ".") & ~_is_number(column, ",")) or next(iter(misfits.values()))
        fix = ", or check --decimal" if decimal else ""
        raise InputError(f"{where} holds {quote(stray)}; it must hold numbers, so correct or empty that cell{fix}")
    if other := example(is_other):
        raise InputError(f"{where} holds {quote(other)} among values in {sign}; write them all in one unit")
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
    is_usual = not with_comma if sign == "%" else not with_point and sign != "€"
    if is_usual and source.reading.how.get("separator") != "semicolon":
        return "."
    raise InputError(
        f"{where} holds {quote(with_comma or with_point)}, where the mark may be a decimal or a thousands separator; "
        'name the decimal mark with --decimal "." or --decimal ","'
    )


def _bare(column: str) -> nw.Expr:
    return nw.col(column).cast(nw.String).str.replace_all(f"{_SIGN}|{GROUPING}", "")


def _is_number(column: str, mark: str) -> nw.Expr:
    return _bare(column).str.contains(_pattern(mark))
