"""Each column's type, decided from its tally, and the expression that gives it that type."""

from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from fourfold.data.files.kinds import GROUPING, MISSING, NUMBERS, ColumnProfile, TableProfile
from fourfold.data.files.reading_log import ReadingLog, counted, joined
from fourfold.errors import InputError, quote

MARKS = {".": "point", ",": "comma"}
PROOFS = {".": {"1.5", "1,234,567"}, ",": {"1,5", "1.234.567"}}
"""The kinds of cell that only one decimal mark explains."""
FRACTIONS = {".": {"1.5", "1.234", "power"}, ",": {"1,5", "1,234", "power"}}
AMBIGUOUS = {"1.234", "1,234"}
NUMERIC = {*NUMBERS, "huge"}
STRAY_SHARE = 0.05


@dataclass(frozen=True)
class DecimalHints:
    """What is known about the decimal mark, apart from the cells."""

    given: str | None
    usual: frozenset[str]
    """The ambiguous kinds that this sort of file writes with a decimal point."""
    native: bool = False
    """The format has numbers of its own, which arrive here with a point whatever the user's locale."""


def decimal_mark(spelling: str | None) -> str | None:
    marks = {".": ".", ",": ",", "point": ".", "dot": ".", "comma": ","}
    if spelling is not None and spelling.lower() not in marks:
        raise InputError(f'--decimal {quote(spelling)} is not a decimal mark; give "." or ","')
    return None if spelling is None else marks[spelling.lower()]


def conversions(
    names: list[str], profile: TableProfile, decimals: DecimalHints, source: str, log: ReadingLog
) -> list[pl.Expr]:
    """Expressions that type a frame of text cells with these columns, and cannot fail on it."""
    tallies = {name: profile.tallies[name] for name in names}
    numeric = {name for name, tally in tallies.items() if _is_numeric(tally)}
    proven = {mark for name in numeric for mark in _proven(tallies[name])}
    as_missing: dict[str, list[str]] = defaultdict(list)
    expressions = []
    for position, (name, tally) in enumerate(tallies.items()):
        cell = pl.nth(position)  # pl.col would take some names for patterns
        mark = _mark(name, tally, proven, decimals, source) if name in numeric else None
        is_boolean = set(tally.kinds) == {"boolean"}
        words = list(tally.missing)
        if not (mark or is_boolean or profile.given):
            words = _missing_in_text(name, tally, log)
        for word in words:
            as_missing[word].append(f"{quote(name)} ({counted(tally.missing[word], 'cell')})")
        if mark:
            _note_assumed(name, tally, mark, proven, decimals, log)
            typed = _number(name, _blanked(cell, words) if profile.given else cell, tally, mark, log)
            typed = typed.fill_nan(None) if words and tally.kinds.keys() & FRACTIONS[mark] else typed
        elif is_boolean:
            typed = _blanked(cell, ["", *words]).str.len_bytes() == len("true")
        else:
            typed = _blanked(cell, ["", *words])
            _explain_text(name, tally, log)
        expressions.append(typed.alias(name))
    remedy = "" if profile.given else "; --missing changes that"
    for word, places in as_missing.items():
        log.note(f"{quote(word)} was read as missing in {joined(places)}{remedy}.")
    return expressions


def _is_numeric(tally: ColumnProfile) -> bool:
    kinds = set(tally.kinds)
    exact = "huge" not in kinds or bool(kinds & {"1.5", "1,5", "power"})
    return bool(kinds) and kinds <= NUMERIC - {"code"} and exact and len(_proven(tally)) < 2


def _proven(tally: ColumnProfile) -> set[str]:
    return {mark for mark, kinds in PROOFS.items() if kinds & tally.kinds.keys()}


def _mark(name: str, tally: ColumnProfile, proven: set[str], decimals: DecimalHints, source: str) -> str | None:
    """The column's decimal mark, by its own cells or else the other columns'; None if it must stay text."""
    own, unsure = _proven(tally), AMBIGUOUS & tally.kinds.keys()
    if decimals.native and ("." in own or "1.234" in unsure):
        return None if "," in own else "."
    if decimals.given:
        return decimals.given if own <= {decimals.given} else None
    if own == {","} and "." in proven and decimals.usual == AMBIGUOUS:
        return None  # beside decimal points in a comma-separated file, "1,2" is likelier a list
    if own:
        return min(own)
    if not unsure:
        return "."
    if len(proven) == 1:
        return min(proven)
    if unsure <= decimals.usual:
        return "."
    value = tally.examples[min(unsure - decimals.usual)]
    raise InputError(
        f"column {quote(name)} of {source} has {quote(value)}, where the mark may be a decimal or a "
        'thousands separator; name the decimal mark with --decimal "." or --decimal ","'
    )


def _note_assumed(
    name: str, tally: ColumnProfile, mark: str, proven: set[str], decimals: DecimalHints, log: ReadingLog
) -> None:
    """Say so where only the kind of file, and no cell of this column, settled what a mark means."""
    if mark != "." or decimals.given or _proven(tally):
        return
    if "1,234" in tally.kinds:
        log.note(f"Commas in {quote(name)} were read as thousands separators; --decimal changes that.")
    elif "1.234" in tally.kinds and not (proven or decimals.native or decimals.usual == AMBIGUOUS):
        log.note(f"Points in {quote(name)} were read as decimal marks, not thousands; --decimal changes that.")


def _blanked(cell: pl.Expr, words: list[str]) -> pl.Expr:
    return pl.when(cell != words[0] if len(words) == 1 else ~cell.is_in(words)).then(cell)


def _number(name: str, cell: pl.Expr, tally: ColumnProfile, mark: str, log: ReadingLog) -> pl.Expr:
    kinds = tally.kinds.keys()
    if kinds - {"whole", "power"}:
        log.fact("decimal", MARKS[mark])
    if tally.needs_cleaning or mark == ",":
        cell = cell.str.replace_all(f"{GROUPING}|{',' if mark == '.' else '[.]'}", "")
        cell = cell.str.replace_many({",": ".", "−": "-"})
    # All that can fail to cast is the words for missing.
    return cell.cast(pl.Float64 if kinds & FRACTIONS[mark] else pl.Int64, strict=False)


def _missing_in_text(name: str, tally: ColumnProfile, log: ReadingLog) -> list[str]:
    words = [word for word in tally.missing if word in MISSING]
    if "NA" in words and set(tally.kinds) == {"capitals"}:
        words.remove("NA")
        log.note(f'"NA" was kept in {quote(name)}, which holds two-letter codes; --missing changes that.')
    return words


def _explain_text(name: str, tally: ColumnProfile, log: ReadingLog) -> None:
    """Say why a column that looks like numbers is text."""
    numbers = sum(count for kind, count in tally.kinds.items() if kind in NUMERIC or kind == "amount")
    strays = tally.kinds.total() - numbers
    if not numbers or strays > max(STRAY_SHARE * numbers, min(2, numbers / 2)):
        return
    if strays:
        why = (
            f"it has {counted(strays, 'cell')} of text among {counted(numbers, 'number')}; "
            "correct them, or name them with --missing"
        )
    elif "amount" in tally.kinds:
        return  # They are read as numbers where the column's role needs that.
    elif "code" in tally.kinds:
        why = "its numbers have leading zeros, as codes do"
    elif "huge" in tally.kinds:
        why = "its whole numbers are too large for 64 bits"
    else:
        why = "its points and commas do not fit one decimal mark; check --decimal"
    log.note(f"Column {quote(name)} was kept as text because {why}.")
