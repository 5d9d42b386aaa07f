"""What kinds of cell each column holds, counted over the whole table."""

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
_SIGN, _LEAD, _POWER = "[-+−]?", "[1-9][0-9]{0,2}", "(?:[eE][-+]?[0-9]+)"
_SPACED = f"{_LEAD}(?:{GROUPING}[0-9]{{3}})+"


def _grouped(mark: str) -> str:
    return f"{_LEAD}(?:[{mark}][0-9]{{3}})+"


def _fraction(mark: str, group: str) -> str:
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
_DATED = r"[0-9]{1,4}[-/.:][0-9]{1,2}(?:[-/.:][0-9][-+0-9:.TZ ]*)"
_VALUE = re.compile(f"{_NUMBER.pattern}|{KINDS['amount']}|{KINDS['boolean']}|{_DATED}")
_FIRST_ROWS = 1_000


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_value(cell: str) -> bool:
    """A number, amount, date or truth value: something that a column is seldom named."""
    return bool(_VALUE.fullmatch(cell))


@dataclass
class ColumnProfile:
    """One column's cells, empty ones apart."""

    kinds: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    missing: Counter[str] = field(default_factory=Counter)
    """By the word, for those that may mean missing."""
    needs_cleaning: bool = False
    """Some number has marks that a cast does not take."""


class TableProfile:
    """Tallies blocks of text cells as they pass."""

    def __init__(self, missing: Sequence[str] | None) -> None:
        self.given = missing is not None
        self.words = sorted(MISSING_IN_NUMBERS if missing is None else {word.strip() for word in missing} - {""})
        self.tallies: dict[str, ColumnProfile] = defaultdict(ColumnProfile)

    def add(self, block: pl.DataFrame) -> None:
        if not block.height or not block.width:
            return
        if any(name not in self.tallies for name in block.columns):
            longest = max(block.columns, key=len)  # so that no column has either of the two new names
            self._classify(block.head(_FIRST_ROWS).unpivot(variable_name=f"a{longest}", value_name=f"b{longest}"))
            self.tallies |= {name: self.tallies[name] for name in block.columns}
            block = block.slice(_FIRST_ROWS)
        if block.height:
            self._add_unusual(block)

    def _add_unusual(self, block: pl.DataFrame) -> None:
        """Patterns are slow, so cells that a quick test puts in their column's usual kind skip them."""
        usual = [max(t.kinds, key=t.kinds.__getitem__, default="") for t in map(self.tallies.get, block.columns) if t]
        tests = [self._is_surely(kind, pl.nth(n)).alias(str(n)) for n, kind in enumerate(usual)]
        sure = block.select(tests)
        rest = []
        for cells, kind, mask in zip(block, usual, sure, strict=True):
            if count := int(mask.sum()):
                self.tallies[cells.name].kinds[kind] += count
            if count + cells.null_count() < len(cells):
                unusual = cells.filter(~mask).alias("cell").to_frame()
                rest.append(unusual.select(pl.lit(cells.name).alias("column"), "cell"))
        if rest:
            self._classify(pl.concat(rest))

    def _is_surely(self, kind: str, cell: pl.Expr) -> pl.Expr:
        number = cell.cast(pl.Float64, strict=False)
        plain = ~cell.is_between(pl.lit("00"), pl.lit("0:"), closed="left")  # no leading zero
        tests = {
            "whole": cell.cast(pl.Int64, strict=False).is_not_null() & plain,
            "1.5": number.is_finite() & plain,
            "1,5": cell.str.contains("^-?(?:0|[1-9][0-9]*),[0-9]+$"),
            "boolean": cell.is_in(["true", "false", "True", "False", "TRUE", "FALSE"]),
            "text": number.is_null() & (cell != ""),
        }
        test = tests.get(kind, cell.is_null() & cell.is_not_null())
        if self.given or kind == "text":
            test &= ~cell.is_in(self.words)
        return test.fill_null(False)

    def _classify(self, cells: pl.DataFrame) -> None:
        """Count a long frame of column names and cells."""
        cells.columns = ["column", "cell"]
        cell = pl.col("cell")
        digits = cell.str.replace_all("[^-0-9]", "")
        kind = pl.coalesce(
            pl.when(cell.is_in(self.words)).then(pl.lit("missing")),
            *(pl.when(cell.str.contains(f"^(?:{p})$")).then(pl.lit(name)) for name, p in KINDS.items()),
            pl.lit("text"),
        )
        huge = pl.col("kind").is_in(["whole", "1,234,567", "1.234.567"])
        huge &= digits.cast(pl.Int64, strict=False).is_null()
        counts = (
            cells.lazy()
            .filter(cell != "")
            .group_by("column", "cell", maintain_order=True)
            .len()
            .with_columns(kind=kind)
            .with_columns(kind=pl.when(huge).then(pl.lit("huge")).otherwise("kind"))
            .group_by("column", "kind", word=pl.when(pl.col("kind") == "missing").then(cell), maintain_order=True)
            .agg(pl.sum("len"), cell.first(), needs_cleaning=cell.cast(pl.Float64, strict=False).is_null().any())
            .collect(engine="in-memory")
        )
        for column, name, word, count, example, needs_cleaning in counts.iter_rows():
            tally = self.tallies[column]
            if word is not None:
                tally.missing[word] += count
                continue
            tally.kinds[name] += count
            tally.examples.setdefault(name, example)
            tally.needs_cleaning |= needs_cleaning
