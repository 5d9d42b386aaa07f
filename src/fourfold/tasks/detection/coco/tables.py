"""The fields of the images and of the annotations as tables, which hold the groups, and the way to the images."""

import os
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fourfold.data.files import ReadOptions
from fourfold.data.images.decode import is_picture
from fourfold.data.images.image_store import ImageStore, store_beside
from fourfold.data.images.table import IMAGE, ImageTable, open_images
from fourfold.data.source import PolarsSource, Source, open_source
from fourfold.data.values import key
from fourfold.errors import InputError, listing, quote
from fourfold.stats.arrays import Ints
from fourfold.tasks.detection.coco.annotations import Annotations
from fourfold.tasks.detection.coco.document import as_text
from fourfold.tasks.detection.coco.results import FileIndex

FILE_NAME = "file_name"
_MAX_FIELDS = 200
_PROBED_IMAGES = 20
_BOOKKEEPING = ("width", "height", "license", "coco_url", "flickr_url")
"""The fields of an image that are left out unless an option names them. Equal sizes would look like a person's id."""
_GEOMETRY = ("bbox", "segmentation", "keypoints")
_IMAGE_KEYS = ("image_id", FILE_NAME, "filename", IMAGE, "id")
_OBJECT_KEY = "annotation_id"
_RENAMED = re.compile(r"(?P<stem>.+)_(?P<suffix>[a-zA-Z]+)\.rf\.\w+\.\w+")
"""Roboflow exports IMG_1.jpg as IMG_1_jpg.rf.HASH.jpg, and so too each augmented copy of it."""


class Metadata:
    """A table beside the annotations, with a row for each image or for each object."""

    def __init__(self, given: Any) -> None:
        source = open_source(given, ReadOptions(), "--metadata")
        self.reading = source.reading
        self._frame = source.take(np.arange(source.height), source.columns)
        columns = {key(name): name for name in source.columns}
        self._keys = {name: columns[name] for name in (_OBJECT_KEY, *_IMAGE_KEYS) if name in columns}
        if not self._keys:
            raise InputError(
                f"{self.reading.name} (--metadata) has the columns {listing(source.columns, 5)}; "
                "name the one that says what a row is about image_id, file_name or annotation_id"
            )
        self.is_of_objects = _OBJECT_KEY in self._keys

    def join(self, frame: pl.DataFrame, truth: Annotations) -> pl.DataFrame:
        """Return the frame of the images, or of the objects, with this table's columns added."""
        rows = self._rows(truth)
        added = self._frame.drop(self._keys.values())[pl.Series(rows).replace(-1, None)]
        if missing := np.count_nonzero(rows < 0):
            noun = "objects" if self.is_of_objects else "images"
            truth.document.log.note(f"{missing:,} {noun} have no row in {self.reading.name}.")
        return frame.with_columns(added.get_columns())

    def _rows(self, truth: Annotations) -> Ints:
        """Return this table's row for each image, or for each object, and -1 where it has none."""
        kind, column = next(iter(self._keys.items()))
        cells = list(map(as_text, self._frame[column]))
        ids = truth.annotations.names("id") if self.is_of_objects else truth.image_ids
        if len(set(ids)) < len(ids):
            raise InputError(f"the annotations of {truth.document.name} repeat their ids; number them afresh")
        by_id = {each: index for index, each in enumerate(ids)}
        by_file = FileIndex(as_text(entry.get(FILE_NAME)) for entry in truth.images.entries)
        readings = []
        if kind in (_OBJECT_KEY, "image_id", IMAGE, "id"):
            readings.append(np.array([by_id.get(cell or "", -1) for cell in cells]))
        if not self.is_of_objects:
            readings.append(np.array([by_file.find(cell) for cell in cells]))
        targets = max(readings, key=lambda indices: int((indices >= 0).sum()))
        known = np.flatnonzero(targets >= 0)
        place = f"column {quote(column)} of {self.reading.name} (--metadata)"
        rows = np.full(len(ids), -1)
        rows[targets[known]] = known
        keys = targets[known].tolist()
        if not len(known) and not self.is_of_objects:
            by_cell = FileIndex(cells)
            rows = np.array([by_cell.find(_original_name(entry)) for entry in truth.images.entries])
            keys = list(filter(None, cells))
        if len(set(keys)) < len(keys):
            raise InputError(f"{place} repeats a value; give one row for each, or for objects an annotation_id")
        if (rows < 0).all():
            raise InputError(f"{place} holds {listing(cells, 3)}, which the annotations do not; use their ids or names")
        return rows


def _original_name(image: Mapping[str, Any]) -> str | None:
    """Return the name that an image had before the labelling tool renamed it, where that can be told."""
    extra = image.get("extra")
    if isinstance(extra, dict) and (name := as_text(extra.get("name"))):
        return name
    renamed = _RENAMED.fullmatch(as_text(image.get(FILE_NAME)) or "")
    return f"{renamed['stem']}.{renamed['suffix']}" if renamed else None


def image_frame(truth: Annotations, named: Collection[str | None], metadata: Metadata | None) -> pl.DataFrame:
    """Return a row for each image. `named` are the columns that the options ask for."""
    unwanted = set(_BOOKKEEPING) - set(map(key, named))
    frame = _frame(truth.images.entries, unwanted)
    return metadata.join(frame, truth) if metadata and not metadata.is_of_objects else frame


def object_frame(truth: Annotations, metadata: Metadata | None) -> pl.DataFrame:
    """Return a row for each annotation, with its category's name."""
    categories = pl.Series("category", truth.categories).gather(truth.objects.classes)
    frame = categories.to_frame().with_columns(_frame(truth.annotations.entries, _GEOMETRY).get_columns())
    return metadata.join(frame, truth) if metadata and metadata.is_of_objects else frame


def _frame(entries: Sequence[Mapping[str, Any]], unwanted: Collection[str]) -> pl.DataFrame:
    """Return the entries' commonest fields. Those within an object, such as CVAT's attributes, count as its own."""
    rows = [dict(_fields(entry, unwanted)) for entry in entries]
    names = Counter(name for row in rows for name in row)
    kept = {name for name, _ in names.most_common(_MAX_FIELDS)}
    columns = {as_text(name): [row.get(name) for row in rows] for name in names if name in kept}
    return pl.DataFrame([_column(name, values) for name, values in columns.items() if name])


def _fields(entry: Mapping[str, Any], unwanted: Collection[str]) -> Iterator[tuple[str, Any]]:
    for name, value in entry.items():
        if name in unwanted or is_picture(value):
            continue
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}" if inner in entry else inner, cell) for inner, cell in value.items())
        else:
            yield name, value


def _column(name: str, values: list[Any]) -> pl.Series:
    kinds = {type(value) for value in values if value is not None}
    if kinds == {bool}:
        return pl.Series(name, values, pl.Boolean)
    if kinds and kinds <= {int, float} and all(abs(value) < 2**53 for value in values if value is not None):
        return pl.Series(name, values, pl.Int64 if kinds == {int} else pl.Float64, strict=False)
    return pl.Series(name, [_cell(value) for value in values], pl.String)


def _cell(value: Any) -> str | None:
    """Return a value as text. A list, such as an image's tags, is written with commas between."""
    if isinstance(value, list):
        return ", ".join(sorted(filter(None, map(as_text, value)))) or None
    return as_text(value) if not hasattr(value, "isoformat") else str(value.isoformat())


def as_source(frame: pl.DataFrame, truth: Annotations, path: object) -> Source:
    objects = truth.objects
    digest = truth.document.digest(objects.image, objects.boxes, objects.classes, frame.hash_rows())
    name = Path(path).name if isinstance(path, str | os.PathLike) else "COCO annotations"
    return PolarsSource(frame, truth.document.log.reading(name, digest), "pandas")


def open_image_table(
    frame: pl.DataFrame, truth: Annotations, path: object, column: str | None, root: Path | None
) -> ImageTable:
    """Return the table of the images, which are files, or in the library arrays under the field `image`."""
    pictures = [entry.get(column or IMAGE) for entry in truth.images.entries]
    if any(map(is_picture, pictures)):
        if not all(map(is_picture, pictures)):
            raise InputError("some of the images hold their pixels and some do not; give the same for each")
        held = open_images({column or IMAGE: pictures}, ReadOptions())
        frame = frame.with_columns(held.source.take(np.arange(frame.height), [held.image]).get_columns())
        return replace(held, source=as_source(frame, truth, path))
    if column is None and FILE_NAME not in frame.columns:
        frame = frame.with_columns(pl.Series(FILE_NAME, truth.image_ids))
    source = as_source(frame, truth, path)
    column = source.find(column or FILE_NAME, "--image")
    names = [as_text(name) for name in source.head(column)[:_PROBED_IMAGES]]
    file = Path(os.path.expanduser(path)) if isinstance(path, str | os.PathLike) else Path("annotations")  # noqa: PTH111
    return ImageTable(source, column, root=root.expanduser() if root else _find_root(file, names), beside=file.parent)


def _find_root(file: Path, names: list[str | None]) -> Path | None:
    """Return the folder or zip that holds the images, in the layouts of Roboflow, CVAT, FiftyOne and COCO itself."""
    folder = file.absolute().parent
    split = file.name.partition(".")[0].rpartition("_")[2]
    places = [folder, folder / "images", folder / "data"]
    places += [folder.parent / "images", folder.parent / "images" / split, folder.parent / split]
    for place in [*filter(os.path.isdir, places), *filter(zipfile.is_zipfile, [file])]:
        # A server refuses to look outside an upload.
        with suppress(InputError):
            store = ImageStore(place)
            if any(store.find(name).place for name in names):
                return place
    return store_beside(folder, names).root if os.path.isdir(folder) else None  # noqa: PTH112


def has_files(table: ImageTable) -> bool:
    """Return whether any of the first images is there."""
    rows: Ints = np.arange(min(table.source.height, _PROBED_IMAGES))
    return any(getattr(reference, "place", True) is not None for reference in table.references(rows))
