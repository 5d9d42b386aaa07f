"""A first look at an upload. `look` runs in a worker, since the server never parses a user's file."""

from contextlib import suppress
from dataclasses import fields
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from fourfold.core.settings import Settings
from fourfold.errors import InputError
from fourfold.inputs.image.kind import ImageInputOptions, holds_images
from fourfold.record.evidence import Bar, Bars, Picture
from fourfold.record.reading import Reading

if TYPE_CHECKING:
    import polars as pl

    from fourfold.data.images.table import ImageTable
    from fourfold.data.source import Source

MAX_VALUES = 50
_MAX_ROWS, _MAX_CELLS = 50_000, 3_000_000
_HEAD_ROWS, _HEAD_COLUMNS, _MAX_BARS, _PICTURES, _TRIED_AS_IMAGES = 6, 60, 8, 6, 6


class Column(BaseModel):
    name: str
    numeric: bool
    distinct: int
    values: list[tuple[str, float]]
    """Each with its share of the rows, commonest first; empty where there are over MAX_VALUES."""
    span: tuple[float, float] | None = None
    whole: bool = False
    sign: str | None = None
    """Such as % or $, where the cells are text that the audit can read as numbers."""
    words: float = 0
    """The mean number in a cell."""
    images: bool = False
    """Its cells lead to images that open."""
    chart: Bars | None = None

    @property
    def is_flag(self) -> bool:
        return bool(self.values) and {value for value, _ in self.values} <= {"0", "1", "True", "False"}


class Glance(BaseModel):
    reading: Reading
    rows: int
    sampled: int
    columns: list[Column]
    head: list[list[str]]
    sets: list[tuple[str | None, list[str], bool]]
    """Likely one-hot sets: a stem, the columns, and whether every row has a 1."""
    pictures: list[Picture] = []
    train: str | None = None
    """The training data in a few words."""
    train_fault: str | None = None


def look(settings: Settings) -> dict[str, Any]:
    from fourfold.data.one_hot import likely_sets
    from fourfold.data.values import plain, text
    from fourfold.stats.sampling import draw, generator
    from fourfold.web.pages.guesses import decision_of, label_of

    source, table = _open(settings.data, settings, "the data")
    most = min(_MAX_ROWS, max(_MAX_CELLS // len(source.columns), 200))
    sample = source.take(draw(source.height, most, generator(0, "glance")), source.columns)
    columns = [_column(plain(column)) for column in sample]
    pictures = _find_images(source, table, settings, columns)
    label = label_of(columns)
    outcomes = [columns[int(guess.value)].name for guess in (label, decision_of(columns, label)) if guess]
    head = [source.head(name).head(_HEAD_ROWS).to_list() for name in source.columns[:_HEAD_COLUMNS]]
    glance = Glance(
        reading=source.reading,
        rows=source.height,
        sampled=sample.height,
        columns=columns,
        head=[[_short(text(cell) or "") for cell in row] for row in zip(*head, strict=True)],
        sets=likely_sets(source, outcomes),
        pictures=pictures,
    )
    if settings.train is not None:
        try:
            train, _ = _open(settings.train, settings, "the training data")
            glance.train = f"{train.height:,} rows and {len(train.columns):,} columns"
        except InputError as error:
            glance.train_fault = str(error).replace(f"{Path(settings.train).parent}/", "")
    return glance.model_dump(mode="json")


def _open(data: object, settings: Settings, role: str) -> tuple["Source", "ImageTable | None"]:
    from fourfold.data.files import ReadOptions
    from fourfold.data.source import open_source

    reading = ReadOptions(**{field.name: getattr(settings, field.name) for field in fields(ReadOptions)})
    if not holds_images(data):
        return open_source(data, reading, role), None
    from fourfold.data.images.table import open_images

    table = open_images(data, reading, role)
    return table.source, table


def _column(column: "pl.Series") -> Column:
    from fourfold.data.amounts import sign_of
    from fourfold.data.values import key, spellings

    known, numeric = column.drop_nulls().alias("value"), column.dtype.is_numeric()
    found = Column(name=column.name, numeric=numeric, distinct=known.n_unique(), values=[])
    counts = known.value_counts().sort("count", "value", descending=[True, False])
    if 0 < found.distinct <= MAX_VALUES:
        # As the audit will count them: spellings that differ only by case are one value.
        names = spellings(counts["value"], counts["count"])[0]
        shares = dict.fromkeys(names.values(), 0.0)
        for value, count in counts.rows():
            if (same := key(value)) is not None:
                shares[names[same]] += count / len(column)
        found.values = sorted(shares.items(), key=lambda pair: -pair[1])
    if numeric and len(finite := known.cast(float).filter(known.cast(float).is_finite())):
        found.span, found.whole = (finite.sort()[0], finite.sort()[-1]), bool((finite == finite.floor()).all())
    elif not numeric and len(known):
        found.words = int(known.cast(str).str.count_matches(r"\S+").sum()) / len(known)
    found.chart = _chart(found, known, counts, len(column))
    found.sign = sign_of(known)
    return found


def _chart(column: Column, known: "pl.Series", counts: "pl.DataFrame", rows: int) -> Bars | None:
    caption = f"{column.distinct:,} different values."
    if column.numeric and column.values and column.distinct <= _MAX_BARS + 4:
        shares = sorted(column.values, key=lambda pair: float(pair[0]))
    elif column.span:
        shares = _ranges(known, column.span, column.whole, rows)
    elif column.words > 5:
        lengths, caption = known.cast(str).str.count_matches(r"\S+").sort(), "The number of words in a text."
        shares = _ranges(lengths, (lengths[0], lengths[-1]), True, rows)
    elif column.values or 0 < column.distinct < len(known) / 2:
        commonest = column.values or [(str(value), count / rows) for value, count in counts.head(_MAX_BARS).rows()]
        shares = commonest[:_MAX_BARS]
    else:
        return None
    if (rest := len(known) / rows - sum(share for _, share in shares)) > 1e-9:
        shares.append(("(all others)", rest))
    shares += [("(missing)", 1 - len(known) / rows)] * (len(known) < rows)
    bars = [Bar(label=_short(label), value=share) for label, share in shares]
    return Bars(title=column.name, caption=caption, unit="percent", bars=bars)


def _ranges(values: "pl.Series", span: tuple[float, float], whole: bool, rows: int) -> list[tuple[str, float]]:
    import numpy as np

    from fourfold.data.cuts import Grid

    try:
        edges = Grid.over(*span, whole=whole, most=_MAX_BARS + 1).edges
        counts = np.histogram(values.cast(float).to_numpy(), edges)[0].tolist()
    except (OverflowError, ValueError):  # numbers at the very limits of a float
        return [(f"{span[0]:g} to {span[1]:g}", len(values) / rows)]
    names = [
        f"{low:,.12g} to {high - 1:,.12g}" if whole else f"{low:,.12g} to under {high:,.12g}"
        for low, high in pairwise(edges)
    ]
    return [(name, count / rows) for name, count in zip(names, counts, strict=True)]


def _find_images(
    source: "Source", table: "ImageTable | None", settings: Settings, columns: list[Column]
) -> list[Picture]:
    """Marks the columns that lead to images, and gives a few pictures from the first."""
    if not find_spec("PIL"):
        return []
    from fourfold.data.images.decode import BadImage
    from fourfold.data.images.table import ImageTable
    from fourfold.inputs.image.space import picture
    from fourfold.stats.sampling import draw, generator

    rows, shown = draw(source.height, _PICTURES, generator(0, "glance")), list[Picture]()
    if table:
        tried = [column for column in columns if column.name == table.image or column.name in table.held]
    else:
        tried = [column for column in columns if 0 < column.words < 3 and column.distinct >= min(source.height, 60) / 2]
    for column in tried[:_TRIED_AS_IMAGES]:
        own = table or ImageTable(
            source, column.name, root=settings.of(ImageInputOptions).image_root, beside=Path(settings.data).parent
        )
        pictures = []
        with suppress(InputError):
            for row, reference in zip(rows.tolist(), own.references(rows, column.name), strict=True):
                with suppress(BadImage):
                    pictures.append(picture(reference.read(), f"Row {row + 1:,}", ""))
        if pictures:
            column.images, column.chart, shown = True, None, shown or pictures
    return shown


def _short(written: str, most: int = 80) -> str:
    return written if len(written) <= most else f"{written[: most - 1]}…"
