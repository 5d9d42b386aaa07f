"""Making the preview of an upload. This runs in a worker, since the server never parses a user's file."""

from contextlib import suppress
from dataclasses import fields
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fourfold.core.modality import resolve, tasks
from fourfold.core.settings import Settings
from fourfold.errors import InputError
from fourfold.inputs.image.kind import ImageInputOptions, holds_images
from fourfold.record.evidence import Bars, ChartBar, Picture
from fourfold.web.pages.guesses import past_roles
from fourfold.web.pages.preview import MAX_VALUES, ColumnSummary, Preview
from fourfold.web.vetting import options_by_request

if TYPE_CHECKING:
    import polars as pl

    from fourfold.data.images.table import ImageTable
    from fourfold.data.source import Source

_MAX_ROWS = 50_000
_MAX_CELLS = 3_000_000
_HEAD_ROWS = 6
_HEAD_COLUMNS = 60
_MAX_BARS = 8
_PICTURES = 6
_MAX_IMAGE_COLUMNS = 6


class _Opened(NamedTuple):
    source: "Source"
    images: "ImageTable | None" = None
    """The table of images, if the data itself holds them or names them by its format."""
    further: "Source | None" = None
    """A second table whose columns can be chosen too, such as that of the things within each image."""
    task: str | None = None


def summarize_upload(settings: Settings) -> dict[str, Any]:
    """Read a sample of the data, and return its preview as JSON."""
    from fourfold.data.one_hot import likely_sets
    from fourfold.data.values import text

    option_fault = None
    try:
        opened = _open(settings.data, settings, "the data")
    except InputError as error:
        # An option's file is chosen on a later step, which cannot be reached to replace it unless the data is read.
        if not (files := [name for name in options_by_request("upload") if getattr(settings, name, None)]):
            raise
        opened = _open(settings.data, settings.model_copy(update=dict.fromkeys(files)), "the data")
        option_fault = str(error)
    source = opened.source
    sampled, columns = _summarize_columns(source)
    pictures = _find_images(source, opened.images, settings, columns)
    if opened.further and opened.further.height:
        columns += [column for column in _summarize_columns(opened.further)[1] if column.name not in source.columns]
    outcomes = [guess.value for guess in past_roles(columns) if guess]
    roles = {"True outcome": [settings.label] if settings.label else [], "Groups compared": settings.protected}
    head = [source.head(name).head(_HEAD_ROWS).to_list() for name in source.columns[:_HEAD_COLUMNS]]
    preview = Preview(
        reading=source.reading,
        rows=source.height,
        sampled=sampled,
        columns=columns,
        head=[[_truncate(text(cell) or "") for cell in row] for row in zip(*head, strict=True)],
        sets=likely_sets(source, outcomes),
        pictures=pictures,
        option_fault=option_fault,
        task=opened.task,
        roles={role: names for role, names in roles.items() if names},
    )
    if settings.train is not None:
        try:
            alone = settings.model_copy(update=dict.fromkeys(options_by_request("upload")))
            train = _open(settings.train, alone, "the training data").source
            preview.train = f"{train.height:,} rows and {len(train.columns):,} columns"
        except InputError as error:
            preview.train_fault = str(error).replace(f"{Path(settings.train).parent}/", "")
    return preview.model_dump(mode="json")


def _open(data: object, settings: Settings, role: str) -> _Opened:
    from fourfold.data.files import ReadOptions
    from fourfold.data.source import open_source

    for task in tasks().values():
        if task.preview and (own := resolve(task.preview)(data, settings)):
            images, further = own
            return _Opened(images.source, images, further, task.name)
    reading = ReadOptions(**{field.name: getattr(settings, field.name) for field in fields(ReadOptions)})
    if not holds_images(data):
        return _Opened(open_source(data, reading, role))
    from fourfold.data.images.table import open_images

    # No column has a role yet, so arrays of masks can be told from the images only by their name.
    table = open_images(data, reading, role, mask="mask")
    return _Opened(table.source, table)


def _summarize_columns(source: "Source") -> tuple[int, list[ColumnSummary]]:
    """Return the size of a sample of the rows, and a summary of each of its columns."""
    from fourfold.data.values import plain
    from fourfold.stats.sampling import generator, sample_indices

    sample_size = min(_MAX_ROWS, max(_MAX_CELLS // len(source.columns), 200))
    sample = source.take(sample_indices(source.height, sample_size, generator(0, "glance")), source.columns)
    return sample.height, [_summarize_column(plain(column)) for column in sample]


def _summarize_column(column: "pl.Series") -> ColumnSummary:
    from fourfold.data.amounts import symbol_of
    from fourfold.data.identifiers import names_people
    from fourfold.data.values import key, spellings

    present = column.drop_nulls().alias("value")
    numeric = column.dtype.is_numeric()
    summary = ColumnSummary(name=column.name, numeric=numeric, distinct=present.n_unique(), values=[])
    summary.blank = 1 - len(present) / len(column)
    summary.repeats = names_people(column.name) and summary.distinct < len(present)
    counts = present.value_counts().sort("count", "value", descending=[True, False])
    if 0 < summary.distinct <= MAX_VALUES:
        # As the audit will count them: spellings that differ only by case are one value.
        names = spellings(counts["value"], counts["count"])[0]
        shares = dict.fromkeys(names.values(), 0.0)
        for value, count in counts.rows():
            if (value_key := key(value)) is not None:
                shares[names[value_key]] += count / len(column)
        summary.values = sorted(shares.items(), key=lambda pair: -pair[1])
    finite = present.cast(float).filter(present.cast(float).is_finite()).sort() if numeric else present.clear()
    if len(finite):
        summary.span = finite[0], finite[-1]
        summary.whole = bool((finite == finite.floor()).all())
    elif not numeric and len(present):
        summary.words = int(present.cast(str).str.count_matches(r"\S+").sum()) / len(present)
    summary.chart = _chart(summary, present, counts, len(column))
    summary.sign = symbol_of(present)
    return summary


def _chart(column: ColumnSummary, present: "pl.Series", counts: "pl.DataFrame", rows: int) -> Bars | None:
    """Return a bar chart of the column's values, or None if it has too many to show."""
    caption = f"{column.distinct:,} different values."
    if column.numeric and column.values and column.distinct <= _MAX_BARS + 4:
        shares = sorted(column.values, key=lambda pair: float(pair[0]))
    elif column.span:
        shares = _histogram(present, column.span, column.whole, rows)
    elif column.words > 5:
        lengths = present.cast(str).str.count_matches(r"\S+").sort()
        caption = "The number of words in a text."
        shares = _histogram(lengths, (lengths[0], lengths[-1]), True, rows)
    elif column.values or 0 < column.distinct < len(present) / 2:
        commonest = column.values or [(str(value), count / rows) for value, count in counts.head(_MAX_BARS).rows()]
        shares = commonest[:_MAX_BARS]
    else:
        return None
    if (rest := len(present) / rows - sum(share for _, share in shares)) > 1e-9:
        shares.append(("(all others)", rest))
    if len(present) < rows:
        shares.append(("(missing)", 1 - len(present) / rows))
    bars = [ChartBar(label=_truncate(label), value=share) for label, share in shares]
    return Bars(title=column.name, caption=caption, unit="percent", bars=bars)


def _histogram(values: "pl.Series", span: tuple[float, float], whole: bool, rows: int) -> list[tuple[str, float]]:
    """Return a histogram of the values, as the name and the share of the rows of each bin."""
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
    source: "Source", table: "ImageTable | None", settings: Settings, columns: list[ColumnSummary]
) -> list[Picture]:
    """Mark the columns that lead to images, and return a few pictures from the first."""
    if not find_spec("PIL"):
        return []
    from fourfold.data.images.decode import BadImage
    from fourfold.data.images.table import ImageTable
    from fourfold.inputs.image.space import picture
    from fourfold.stats.sampling import generator, sample_indices

    rows = sample_indices(source.height, _PICTURES, generator(0, "glance"))
    examples = list[Picture]()
    if table:
        candidates = [column for column in columns if column.name == table.image or column.name in table.held]
    elif not source.from_file:
        return []
    else:
        candidates = [
            column for column in columns if 0 < column.words < 3 and column.distinct >= min(source.height, 60) / 2
        ]
    for column in candidates[:_MAX_IMAGE_COLUMNS]:
        images = table or ImageTable(
            source, column.name, root=settings.of(ImageInputOptions).image_root, beside=Path(settings.data).parent
        )
        pictures = []
        with suppress(InputError):
            for row, reference in zip(rows.tolist(), images.references(rows, column.name), strict=True):
                with suppress(BadImage):
                    pictures.append(picture(reference.read(), f"Row {row + 1:,}", ""))
        if pictures:
            column.images = True
            column.chart = None
            examples = examples or pictures
    return examples


def _truncate(text: str, width: int = 80) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"
