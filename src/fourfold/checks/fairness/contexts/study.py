"""What one investigation asks: which groups are compared on which outputs, and the columns that describe contexts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fourfold.checks.fairness.comparison import Grouping
from fourfold.checks.fairness.contexts.cells import Cells
from fourfold.checks.fairness.contexts.conditions import LONGEST_LEVEL, Factor, factor_of
from fourfold.checks.fairness.contexts.measures import People
from fourfold.checks.fairness.contexts.outputs import Output
from fourfold.checks.fairness.sample import MIN_CELL_ROWS, SampleColumn, category, read_columns
from fourfold.data.dataset import Dataset
from fourfold.data.identifiers import numbers_rows
from fourfold.errors import InputError, listing, quote
from fourfold.record.finding import Group, group_name
from fourfold.stats.arrays import Floats, Ints

MAX_GROUPS = 20


@dataclass(frozen=True, eq=False)
class Sides:
    """A group against its reference; or with neither, a numeric protected column as it is."""

    column: str
    codes: Ints
    numbers: Floats | None
    """The column's own values, where they are amounts."""
    group: Group
    reference: Group | None = None
    pair: tuple[int, int] = (0, 0)

    def read(self, at: Ints) -> Floats:
        if self.numbers is not None and not self.group:
            return self.numbers[at]
        codes = self.codes[at]
        return np.where(codes == self.pair[0], 1.0, np.where(codes == self.pair[1], 0.0, np.nan))


@dataclass(frozen=True, eq=False)
class Question:
    sides: Sides
    output: Output


@dataclass(frozen=True)
class Study:
    cells: Cells
    factors: list[Factor]
    """What contexts are made of."""
    given: list[Factor]
    """The explanatory columns."""
    strata: Ints
    smallest: int

    def people(self, s: Floats, o: Floats, at: Ints, rows: Floats, given: bool = True) -> tuple[People, Ints]:
        """Of the cells `at`, whose values these are, those that have both; and which cells those are."""
        known = ~(np.isnan(s) | np.isnan(o))
        at = at[known]
        return People(s[known], o[known], self.strata[at] * given, rows[at], self.cells.coded.weight[at]), at

    def asked(self, question: Question, at: Ints, rows: Floats, given: bool = True) -> tuple[People, Ints]:
        return self.people(question.sides.read(at), question.output.read(at), at, rows, given)


def columns_of(data: Dataset, cells: Cells, left_out: Sequence[str]) -> list[SampleColumn]:
    """Protected columns are as they are in the table, and come with the rest."""
    fetched = set(cells.frame.columns) - {*data.roles.outcome_columns, *left_out}
    return read_columns(data, cells.frame, [name for name in data.columns if name in fetched], data.roles.sets)


def compared(data: Dataset, cells: Cells, columns: Sequence[SampleColumn], notes: list[str]) -> list[Sides]:
    """The largest known groups that can be split in two, each against its column's reference."""
    found: list[tuple[float, Sides]] = []
    too_small = []
    for place, attribute in enumerate(data.attributes):
        grouping, codes = Grouping(data, (place,), data.tally.split([place])), cells.coded.groups[place]
        own = next((c for c in columns if c.name == attribute.name and c.kind == "number"), None)
        numbers = np.where(np.isfinite(own.values), own.values, np.nan) if own and len(grouping.groups) > 2 else None
        rows = np.bincount(codes, cells.rows, len(attribute.groups))
        [against] = grouping.split.keys[grouping.reference]
        for group, [code] in zip(grouping.groups, grouping.split.keys, strict=True):
            # Whose group is not known says little of any group, and has often been left blank for another reason.
            if code == against or None in group.values():
                continue
            if min(rows[code], rows[against]) < 2 * MIN_CELL_ROWS:
                too_small.append(group_name(group))
                continue
            reference = grouping.groups[grouping.reference]
            found.append((rows[code], Sides(attribute.name, codes, numbers, group, reference, (code, against))))
    if too_small:
        notes.append(f"Too small to split in two, or with a reference that is, and not searched: {listing(too_small)}.")
    kept = {sides for _, sides in sorted(found, key=lambda pair: -pair[0])[:MAX_GROUPS]}
    if others := [group_name(sides.group) for _, sides in found if sides not in kept]:
        notes.append(f"Only the {MAX_GROUPS} largest groups were searched, and not {listing(others)}.")
    return [sides for _, sides in found if sides in kept]


def questions_of(sides: Sequence[Sides], outputs: Sequence[Output]) -> list[Question]:
    """An amount is correlated with a numeric protected column itself, and not with each of its groups."""
    whole = {own.column: Sides(own.column, own.codes, own.numbers, {}) for own in sides if own.numbers is not None}
    return [
        Question(own, output)
        for output in outputs
        for own in (sides if output.is_rate else dict.fromkeys(whole.get(own.column, own) for own in sides))
    ]


def plan(
    data: Dataset,
    cells: Cells,
    columns: Sequence[SampleColumn],
    wanted: Sequence[str],
    explanatory: Sequence[str],
    smallest: int,
    notes: list[str],
) -> Study:
    """`wanted` names the columns that may describe a context; with none, all may."""
    groups = {
        attribute.name: category(attribute.name, pl.Series(attribute.groups, dtype=pl.String).gather(codes))
        for attribute, codes in zip(data.attributes, cells.coded.groups, strict=True)
    }
    # A protected column describes contexts for the others, under the names that its groups have everywhere.
    by_name = {column.name: column for column in columns} | groups
    given, strata = [], np.zeros(len(cells.rows), np.int64)
    for name in explanatory:
        column = by_name.get(name)
        short = column and replace(column, levels=[level[:LONGEST_LEVEL] for level in column.levels])
        if not short or not (factor := factor_of(short, cells.rows, 1)):
            raise InputError(
                f"column {quote(name)} (fairness.contexts.explanatory) does not sort people into strata; "
                "name a column of categories, numbers or dates that varies"
            )
        given.append(factor)
        strata = np.unique(strata * factor.size + factor.bins, return_inverse=True)[1]

    def describes(name: str, column: SampleColumn) -> bool:
        return bool(wanted) or name in groups or not (column.is_personal or numbers_rows(cells.frame[name]))

    factors = {
        name: factor_of(column, cells.rows, smallest) if describes(name, column) else None
        for name, column in by_name.items()
        if name not in explanatory and (not wanted or name in wanted)
    }
    unfetched = [name for name in wanted or data.columns if name not in cells.frame.columns and name not in by_name]
    if unused := [name for name, factor in factors.items() if not factor and name not in groups] + unfetched:
        notes.append(
            "These columns describe no subgroup, being constant, personal, unread, free text or IDs, or having "
            f"no value that {smallest:,} rows share: {listing(unused)}."
        )
    return Study(cells, [factor for factor in factors.values() if factor], given, strata, smallest)
