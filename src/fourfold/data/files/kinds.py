"""Counting the kinds of cell, such as whole numbers or text, that each column of a table holds."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV"}
MISSING = frozenset({"?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", *_ERRORS})
MISSING_IN_NUMBERS = MISSING | {"None", "Null", "na", "n.a.", "N.A.", "NAN", "-nan", "-", "--", "–", "—", "."}
"""Among text, these further words may well be categories."""

GROUPING = "[ \u00a0\u2009\u202f'’]"
"""The marks between thousands that are never decimal marks."""
_SIGN = "[-+−]?"
_LEAD = "[1-9][0-9]{0,2}"
_POWER = "(?:[eE][-+]?[0-9]+)"
_SPACED = f"{_LEAD}(?:{GROUPING}[0-9]{{3}})+"


def _grouped(mark: str) -> str:
    """Return the pattern of a whole number with this mark between its thousands."""
    return f"{_LEAD}(?:[{mark}][0-9]{{3}})+"


def _fraction(mark: str, group: str) -> str:
    """Return the pattern of a number with this decimal mark, and perhaps the mark `group` between its thousands."""
    whole = f"(?:[0-9]+|{_SPACED}|{_grouped(group)})"
    return f"{_SIGN}(?:{whole}[{mark}][0-9]{'*' if mark == '.' else '+'}|[{mark}][0-9]+){_POWER}?"


NUMBERS = {
    "code": "[-+]?0[0-9]+(?:[.,][0-9]+)?",
    "whole": f"{_SIGN}(?:[0-9]+|{_SPACED})",
    "power": f"{_SIGN}(?:[0-9]+{_POWER}|(?i:inf|infinity))",
    "1.234": f"{_SIGN}{_LEAD}[.][0-9]{{3}}",
    "1,234": f"{_SIGN}{_LEAD},[0-9]{{3}}",
    "1,234,567": _SIGN + _grouped(","),
    "1.234.567": _SIGN + _grouped("."),
    "1.5": _fraction(".", ","),
    "1,5": _fraction(",", "."),
}
KINDS = NUMBERS | {
    "amount": f"{_SIGN}(?:[$€£] ?{_SIGN}[0-9][0-9.,]*|[0-9][0-9.,]* ?[%€$£])",
    "boolean": "(?i:true|false)",
    "capitals": "[A-Z]{2}",
}
"""The first pattern that matches names a cell's kind. The other kinds are missing, huge and text."""

_NUMBER = re.compile("|".join(NUMBERS.values()))
_DATE = r"[0-9]{1,4}[-/.:][0-9]{1,2}(?:[-/.:][0-9][-+0-9:.TZ ]*)"
_VALUE = re.compile(f"{_NUMBER.pattern}|{KINDS['amount']}|{KINDS['boolean']}|{_DATE}")
_FIRST_ROWS = 1_000


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_value(cell: str) -> bool:
    """Return whether a cell is a number, amount, date or truth value, which a column is seldom named."""
    return bool(_VALUE.fullmatch(cell))


@dataclass
class ColumnProfile:
    """The counts of one column's filled cells."""

    kinds: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """The first cell of each kind."""
    missing: Counter[str] = field(default_factory=Counter)
    """The count of each word that may mean missing."""
    needs_cleaning: bool = False
    """Whether some number has marks that a cast does not take."""

    @property
    def usual_kind(self) -> str:
        return max(self.kinds, key=self.kinds.__getitem__, default="")


class TableProfile:
    """The profile of each column, gathered from blocks of text cells as they pass."""

    def __init__(self, missing: Sequence[str] | None) -> None:
        self.has_given_words = missing is not None
        self.missing_words = sorted(
            MISSING_IN_NUMBERS if missing is None else {word.strip() for word in missing} - {""}
        )
        self.columns: dict[str, ColumnProfile] = defaultdict(ColumnProfile)

    def add(self, block: pl.DataFrame) -> None:
        """Count a block's cells."""
        if not block.height or not block.width:
            return
        if any(name not in self.columns for name in block.columns):
            longest = max(block.columns, key=len)  # No column can then have either of the two new names.
            self._classify(block.head(_FIRST_ROWS).unpivot(variable_name=f"a{longest}", value_name=f"b{longest}"))
            self.columns |= {name: self.columns[name] for name in block.columns}
            block = block.slice(_FIRST_ROWS)
        if block.height:
            self._add_by_usual_kind(block)

    def merge(self, other: "TableProfile") -> None:
        """Add the counts of the table's next part."""
        for name, added in other.columns.items():
            column = self.columns[name]
            column.kinds.update(added.kinds)
            column.missing.update(added.missing)
            column.examples = added.examples | column.examples
            column.needs_cleaning |= added.needs_cleaning

    def _add_by_usual_kind(self, block: pl.DataFrame) -> None:
        """Count a block. Patterns are slow, so cells that a quick test puts in their column's usual kind skip them."""
        usual_kinds = [self.columns[name].usual_kind for name in block.columns]
        are_usual = block.select(
            self._is_surely(kind, pl.nth(position)).alias(str(position)) for position, kind in enumerate(usual_kinds)
        )
        rest = []
        for cells, kind, mask in zip(block, usual_kinds, are_usual, strict=True):
            if count := int(mask.sum()):
                self.columns[cells.name].kinds[kind] += count
            if count + cells.null_count() < len(cells):
                unusual = cells.filter(~mask).alias("cell").to_frame()
                rest.append(unusual.select(pl.lit(cells.name).alias("column"), "cell"))
        if rest:
            self._classify(pl.concat(rest))

    def _is_surely(self, kind: str, cell: pl.Expr) -> pl.Expr:
        """Return a quick test that only cells of this kind pass, though not all of them."""
        number = cell.cast(pl.Float64, strict=False)
        is_plain = ~cell.is_between(pl.lit("00"), pl.lit("0:"), closed="left")  # It has no leading zero.
        tests = {
            "whole": cell.cast(pl.Int64, strict=False).is_not_null() & is_plain,
            "1.5": number.is_finite() & is_plain,
            "1,5": cell.str.contains("^-?(?:0|[1-9][0-9]*),[0-9]+$"),
            "boolean": cell.is_in(["true", "false", "True", "False", "TRUE", "FALSE"]),
            "text": number.is_null() & (cell != ""),
        }
        test = tests.get(kind, cell.is_null() & cell.is_not_null())
        if self.has_given_words or kind == "text":
            test &= ~cell.is_in(self.missing_words)
        return test.fill_null(False)

    def _classify(self, cells: pl.DataFrame) -> None:
        """Count a long frame of column names and cells, by the patterns of the kinds."""
        cells.columns = ["column", "cell"]
        cell = pl.col("cell")
        digits = cell.str.replace_all("[^-0-9]", "")
        kind = pl.coalesce(
            pl.when(cell.is_in(self.missing_words)).then(pl.lit("missing")),
            *(pl.when(cell.str.contains(f"^(?:{pattern})$")).then(pl.lit(name)) for name, pattern in KINDS.items()),
            pl.lit("text"),
        )
        is_huge = pl.col("kind").is_in(["whole", "1,234,567", "1.234.567"])
        is_huge &= digits.cast(pl.Int64, strict=False).is_null()
        counts = (
            cells.lazy()
            .filter(cell != "")
            .group_by("column", "cell", maintain_order=True)
            .len()
            .with_columns(kind=kind)
            .with_columns(kind=pl.when(is_huge).then(pl.lit("huge")).otherwise("kind"))
            .group_by("column", "kind", word=pl.when(pl.col("kind") == "missing").then(cell), maintain_order=True)
            .agg(pl.sum("len"), cell.first(), needs_cleaning=cell.cast(pl.Float64, strict=False).is_null().any())
            .collect(engine="in-memory")
        )
        for name, cell_kind, word, count, example, needs_cleaning in counts.iter_rows():
            column = self.columns[name]
            if word is not None:
                column.missing[word] += count
                continue
            column.kinds[cell_kind] += count
            column.examples.setdefault(cell_kind, example)
            column.needs_cleaning |= needs_cleaning
