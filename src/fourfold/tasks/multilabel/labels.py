"""Reading the true labels, from columns of 0 and 1 or from one column of lists."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from fourfold.data.source import Source
from fourfold.data.target import MAX_CLASSES
from fourfold.data.values import in_order, key, text, yes_or_no
from fourfold.errors import InputError, quote
from fourfold.inputs.label_columns import read_indicators
from fourfold.stats.arrays import Floats, Ints

_MAX_SEARCHED_ROWS = 1_000_000
"""How many rows are searched for the labels' names, beyond those that are audited."""
_BRACKETED = re.compile(r"\[.*\]|\(.*\)|\{.*\}", re.DOTALL)
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_NUMPY_SCALAR = re.compile(r"np\.\w+\((.*?)\)")
_SEPARATORS = "|;,"


@dataclass(frozen=True)
class TrueLabels:
    """The labels that the data holds, and the way to read them from it or from the training data."""

    column: str
    names: Sequence[str]
    """In the order of their columns, or for lists as scikit-learn's MultiLabelBinarizer sorts them."""
    are_lists: bool
    """Whether a label that no list names is known to be absent. Otherwise only the named columns are audited."""

    def read(self, source: Source, rows: Ints) -> Floats:
        """Return a row for each example and a column for each name, holding 1, 0, or NaN for unknown."""
        cells = _cells(source, self.column, rows)
        if not self.are_lists:
            indicators = _as_indicators(cells)
            if indicators is None or indicators.width != len(self.names):
                raise InputError(f"{source.reading.name} does not hold its labels as the data does; write both alike")
            return read_indicators(indicators, source.reading.name)
        index_of = {key(name): index for index, name in enumerate(self.names)}
        matrix = np.zeros((len(rows), len(self.names)))
        for row, labels in enumerate(parse_lists(cells.to_list())):
            matrix[row, [index_of[key(label)] for label in labels]] = 1
        return matrix


def find_labels(column: str, sources: Sequence[Source], rows: Sequence[Ints]) -> TrueLabels:
    """Return the labels of the data and any training data, whose audited rows are `rows`."""
    first = sources[0].head(column)
    if (indicators := _as_indicators(first)) is not None:
        return TrueLabels(column, indicators.columns, are_lists=False)
    where = f"label column {quote(column)} in {sources[0].reading.name}"
    if first.dtype.is_float() and (first.drop_nans().drop_nulls() % 1 != 0).any():
        raise InputError(f"{where} holds fractions; if a cell such as 1,2 is a list of labels, add --decimal .")

    spellings: dict[str | None, str] = {}
    for index, source in enumerate(sources):
        searched = np.arange(min(source.height, _MAX_SEARCHED_ROWS))
        searched = np.union1d(searched, rows[index]) if index < len(rows) else searched
        for labels in parse_lists(_cells(source, column, searched).unique(maintain_order=True).to_list()):
            for label in labels:
                spellings.setdefault(key(label), label)
    names = in_order(spellings.values())
    if not names:
        raise InputError(f"{where} holds no label; name the column of lists, or the columns of 0 and 1")
    if len(names) > MAX_CLASSES:
        raise InputError(f"{where} holds over {MAX_CLASSES:,} different labels; part them with |, ; or a comma")
    is_one_indicator = not first.dtype.is_nested() and all(yes_or_no(cell) is not None for cell in first.drop_nulls())
    if is_one_indicator:
        raise InputError(f"{where} is a single yes or no; name every label's column, as in --label a,b,c")
    return TrueLabels(column, names, are_lists=True)


def _cells(source: Source, column: str, rows: Ints) -> pl.Series:
    return source.take(rows, [source.find(column, "--label")]).to_series()


def _as_indicators(cells: pl.Series) -> pl.DataFrame | None:
    """Return a column for each label where the cells are structs or multi-hot vectors, and otherwise None."""
    if cells.dtype == pl.Struct:
        return cells.struct.unnest()
    first = cells.drop_nulls().head(1000).to_list()
    vectors = parse_lists(first)
    widths = {len(vector) for vector in vectors}
    # No list of labels names one twice, and the two labels 0 and 1 would not always come together.
    if len(widths) != 1 or min(widths) < 2 or not {*map(key, np.ravel(vectors))} <= {"0", "1", "true", "false"}:
        return None
    [width] = widths
    rows = [vector or (None,) * width for vector in parse_lists(cells.to_list())]
    if any(len(row) != width for row in rows):
        raise InputError(f"the rows of 0 and 1 in label column {quote(cells.name)} differ in length; make them alike")
    return pl.DataFrame(rows, {str(index): pl.String for index in range(width)}, orient="row")


def parse_lists(cells: Sequence[object]) -> list[tuple[str, ...]]:
    """Return the labels in each cell: a real list, one that JSON or Python wrote, or text with separators.

    An empty cell holds none. One separator serves the whole column, so that beside | a name may hold a comma.
    """
    written = {cell for cell in cells if isinstance(cell, str)}
    separator = next((mark for mark in _SEPARATORS if any(mark in cell for cell in written)), ",")

    @cache
    def parse(cell: str) -> tuple[str, ...]:
        cell = cell.strip()
        if cell == "set()":
            return ()
        if not _BRACKETED.fullmatch(cell):
            return _names(cell.split(separator))
        inside = _NUMPY_SCALAR.sub(r"\1", cell[1:-1]).strip()
        if inside.startswith(("'", '"')):
            return _names(_unescaped(single or double) for single, double in _QUOTED.findall(inside))
        # NumPy writes an array of numbers with spaces alone between them.
        are_numbers = re.fullmatch(r"[\d\s.]*", inside)
        return _names([number.rstrip(".") for number in inside.split()] if are_numbers else inside.split(separator))

    return [
        parse(cell) if isinstance(cell, str) else _names(cell if isinstance(cell, Iterable) else [cell])
        for cell in cells
    ]


def _names(values: Iterable[object]) -> tuple[str, ...]:
    return tuple(name for value in values if (name := text(value)) is not None)


def _unescaped(name: str) -> str:
    """JSON writes a letter such as é as \\u00e9."""
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), name)
