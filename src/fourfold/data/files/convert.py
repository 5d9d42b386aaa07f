"""Choosing each column's type from its profile, and building the expression that gives it that type."""

from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from fourfold.data.files.kinds import GROUPING, MISSING, NUMBERS, ColumnProfile, TableProfile
from fourfold.data.files.reading_log import ReadingLog, counted, joined
from fourfold.errors import InputError, quote

MARKS = {".": "point", ",": "comma"}
_PROOFS = {".": {"1.5", "1,234,567"}, ",": {"1,5", "1.234.567"}}
"""The kinds of cell that only one decimal mark explains."""
_FRACTIONS = {".": {"1.5", "1.234", "power"}, ",": {"1,5", "1,234", "power"}}
AMBIGUOUS = {"1.234", "1,234"}
_NUMERIC = {*NUMBERS, "huge"}
_STRAY_SHARE = 0.05
"""With no more text than this among its numbers, a column gets a note on why it was kept as text."""


@dataclass(frozen=True)
class DecimalHints:
    """What is known about the decimal mark, apart from the cells."""

    given: str | None
    point_kinds: frozenset[str]
    """The ambiguous kinds that this sort of file writes with a decimal point."""
    has_native_numbers: bool = False
    """Whether the format has numbers of its own, which arrive here with a point whatever the user's locale."""


def decimal_mark(spelling: str | None) -> str | None:
    """Return the mark that --decimal names, or None if it is not given."""
    marks = {".": ".", ",": ",", "point": ".", "dot": ".", "comma": ","}
    if spelling is not None and spelling.lower() not in marks:
        raise InputError(f'--decimal {quote(spelling)} is not a decimal mark; give "." or ","')
    return None if spelling is None else marks[spelling.lower()]


def type_expressions(
    names: list[str], profile: TableProfile, hints: DecimalHints, table_name: str, log: ReadingLog
) -> list[pl.Expr]:
    """Return expressions that type a frame of text cells with these columns, and cannot fail on it."""
    columns = {name: profile.columns[name] for name in names}
    numeric = {name for name, column in columns.items() if _is_numeric(column)}
    table_marks = {mark for name in numeric for mark in _proven_marks(columns[name])}
    as_missing: dict[str, list[str]] = defaultdict(list)
    expressions = []
    for position, (name, column) in enumerate(columns.items()):
        cell = pl.nth(position)  # pl.col would take some names for patterns.
        mark = _decimal_mark_of(name, column, table_marks, hints, table_name) if name in numeric else None
        is_boolean = set(column.kinds) == {"boolean"}
        words = list(column.missing)
        if not (mark or is_boolean or profile.has_given_words):
            words = _missing_in_text(name, column, log)
        for word in words:
            as_missing[word].append(f"{quote(name)} ({counted(column.missing[word], 'cell')})")
        if mark:
            _note_assumed(name, column, mark, table_marks, hints, log)
            typed = _as_number(name, _null_where(cell, words) if profile.has_given_words else cell, column, mark, log)
            if words and column.kinds.keys() & _FRACTIONS[mark]:
                typed = typed.fill_nan(None)
        elif is_boolean:
            typed = _null_where(cell, ["", *words]).str.len_bytes() == len("true")
        else:
            typed = _null_where(cell, ["", *words])
            _explain_text(name, column, log)
        expressions.append(typed.alias(name))
    remedy = "" if profile.has_given_words else "; --missing changes that"
    for word, locations in as_missing.items():
        log.note(f"{quote(word)} was read as missing in {joined(locations)}{remedy}.")
    return expressions


def _is_numeric(column: ColumnProfile) -> bool:
    kinds = set(column.kinds)
    is_exact = "huge" not in kinds or bool(kinds & {"1.5", "1,5", "power"})
    return bool(kinds) and kinds <= _NUMERIC - {"code"} and is_exact and len(_proven_marks(column)) < 2


def _proven_marks(column: ColumnProfile) -> set[str]:
    """Return the decimal marks that some cell of the column needs."""
    return {mark for mark, kinds in _PROOFS.items() if kinds & column.kinds.keys()}


def _decimal_mark_of(
    name: str, column: ColumnProfile, table_marks: set[str], hints: DecimalHints, table_name: str
) -> str | None:
    """Return the column's decimal mark, by its own cells or else the other columns', or None if it must stay text.

    Raise an InputError if nothing settles it.
    """
    column_marks = _proven_marks(column)
    ambiguous_kinds = AMBIGUOUS & column.kinds.keys()
    if hints.has_native_numbers and ("." in column_marks or "1.234" in ambiguous_kinds):
        return None if "," in column_marks else "."
    if hints.given:
        return hints.given if column_marks <= {hints.given} else None
    if column_marks == {","} and "." in table_marks and hints.point_kinds == AMBIGUOUS:
        return None  # Beside decimal points in a comma-separated file, "1,2" is likelier a list.
    if column_marks:
        return min(column_marks)
    if not ambiguous_kinds:
        return "."
    if len(table_marks) == 1:
        return min(table_marks)
    if ambiguous_kinds <= hints.point_kinds:
        return "."
    value = column.examples[min(ambiguous_kinds - hints.point_kinds)]
    raise InputError(
        f"column {quote(name)} of {table_name} has {quote(value)}, where the mark may be a decimal or a "
        'thousands separator; name the decimal mark with --decimal "." or --decimal ","'
    )


def _note_assumed(
    name: str, column: ColumnProfile, mark: str, table_marks: set[str], hints: DecimalHints, log: ReadingLog
) -> None:
    """Add a note where only the kind of file, and no cell of this column, settled what a mark means."""
    if mark != "." or hints.given or _proven_marks(column):
        return
    if "1,234" in column.kinds:
        log.note(f"Commas in {quote(name)} were read as thousands separators; --decimal changes that.")
    elif "1.234" in column.kinds and not (table_marks or hints.has_native_numbers or hints.point_kinds == AMBIGUOUS):
        log.note(f"Points in {quote(name)} were read as decimal marks, not thousands; --decimal changes that.")


def _null_where(cell: pl.Expr, words: list[str]) -> pl.Expr:
    return pl.when(cell != words[0] if len(words) == 1 else ~cell.is_in(words)).then(cell)


def _as_number(name: str, cell: pl.Expr, column: ColumnProfile, mark: str, log: ReadingLog) -> pl.Expr:
    kinds = column.kinds.keys()
    if kinds - {"whole", "power"}:
        log.fact("decimal", MARKS[mark])
    if column.needs_cleaning or mark == ",":
        cell = cell.str.replace_all(f"{GROUPING}|{',' if mark == '.' else '[.]'}", "")
        cell = cell.str.replace_many({",": ".", "−": "-"})
    # All that can fail to cast is the words for missing.
    return cell.cast(pl.Float64 if kinds & _FRACTIONS[mark] else pl.Int64, strict=False)


def _missing_in_text(name: str, column: ColumnProfile, log: ReadingLog) -> list[str]:
    """Return the words that mean missing in this column of text."""
    words = [word for word in column.missing if word in MISSING]
    if "NA" in words and set(column.kinds) == {"capitals"}:
        words.remove("NA")
        log.note(f'"NA" was kept in {quote(name)}, which holds two-letter codes; --missing changes that.')
    return words


def _explain_text(name: str, column: ColumnProfile, log: ReadingLog) -> None:
    """Add a note on why a column that looks like numbers is text."""
    numbers = sum(count for kind, count in column.kinds.items() if kind in _NUMERIC or kind == "amount")
    strays = column.kinds.total() - numbers
    if not numbers or strays > max(_STRAY_SHARE * numbers, min(2, numbers / 2)):
        return
    if strays:
        reason = (
            f"it has {counted(strays, 'cell')} of text among {counted(numbers, 'number')}; "
            "correct them, or name them with --missing"
        )
    elif "amount" in column.kinds:
        return  # They are read as numbers where the column's role needs that.
    elif "code" in column.kinds:
        reason = "its numbers have leading zeros, as codes do"
    elif "huge" in column.kinds:
        reason = "its whole numbers are too large for 64 bits"
    else:
        reason = "its points and commas do not fit one decimal mark; check --decimal"
    log.note(f"Column {quote(name)} was kept as text because {reason}.")
