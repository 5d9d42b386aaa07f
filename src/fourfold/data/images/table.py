"""Opening images, however they are given, as a table with a column that leads to them."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fourfold.data.files import ReadOptions
from fourfold.data.images.arrays import ArrayImage, ImageArray, as_images
from fourfold.data.images.decode import ALL_BITS, BadImage, ImageFile, Reference
from fourfold.data.images.image_store import ImageStore, is_image, store_beside
from fourfold.data.source import PolarsSource, Source, from_pandas, open_source
from fourfold.data.values import text
from fourfold.errors import InputError, brief, listing, quote
from fourfold.record.pixels import PixelFormat
from fourfold.record.reading import Reading
from fourfold.stats.arrays import Ints, Items, as_objects

IMAGE = "image"
LABEL = "label"
"""The names of the columns of data that came without any."""
_HASHED_CELLS = 500
_HASHED_IMAGES = 50


@dataclass(frozen=True)
class ImageFinder:
    """The lookup from the cells of one column to their images. It holds no table, so it can be sent to a worker."""

    images: ImageArray | Sequence[ImageFile] | ImageStore
    bits: int = ALL_BITS

    def find(self, cell: Any) -> Reference:
        if isinstance(self.images, ImageArray):
            return ArrayImage(self.images, int(cell) - 1)
        if isinstance(self.images, ImageStore):
            file = self.images.find(cell if isinstance(cell, str) else text(cell))
        else:
            file = self.images[int(cell) - 1]
        return file if self.bits == file.bits else replace(file, bits=self.bits)

    def digest(self, cell: Any) -> str | None:
        """Return a hash that is the same for copies of one image, or None if it cannot be read."""
        try:
            return self.find(cell).digest()
        except BadImage:
            return None


@dataclass(frozen=True)
class ImageTable:
    """A table, and the way from its cells to images."""

    source: Source
    image: str
    """The column of images."""
    label: str | None = None
    """The column of classes, where the data's own form says which that is."""
    root: Path | None = None
    """Where the files are, if that is known."""
    beside: Path = Path()
    """The folder to look in otherwise."""
    held: Mapping[str, ImageArray | Sequence[ImageFile]] = field(default_factory=dict)
    """The columns of images that are in memory. The table holds only their row numbers."""
    bits: int = ALL_BITS
    """How many bits of its 16-bit files are in use."""

    @cached_property
    def _store(self) -> ImageStore:
        if self.root:
            return ImageStore(self.root)
        return store_beside(self.beside, [text(name) for name in self.source.head(self.image)[:100]])

    def references(self, rows: Ints, column: str | None = None) -> Items:
        """Return a `Reference` for each of these sorted rows: to its image, or to the mask in another column."""
        column = self.image if column is None else self.source.find(column, "--mask")
        return as_objects(map(self.finder(column).find, self.source.take(rows, [column])[column]))

    def finder(self, column: str) -> ImageFinder:
        return ImageFinder(self.held.get(column) or self._store, self.bits)


def open_images(
    data: Any,
    options: ReadOptions,
    role: str = "the data",
    image: str | None = None,
    root: Path | None = None,
    label: str | None = None,
    mask: str | None = None,
    pixels: PixelFormat | None = None,
) -> ImageTable:
    """Return the images of a table of names, a folder of classes, an .npz, a dict of columns or an array.

    The last five arguments are the user's settings, such as --image.
    """
    root = root and root.expanduser()
    if isinstance(data, str | os.PathLike):
        path = Path(data).expanduser()
        if path.suffix.lower() == ".npz":
            return _from_columns(_read_npz(path), path.name, role, image, mask, pixels)
        is_folder = os.path.isdir(path)  # noqa: PTH112
        # With --image, a folder may be a table in parts.
        if is_folder and not (image and _has_table_files(path)):
            return _from_folder(path, role, image or IMAGE, label or LABEL)
        beside = path if is_folder else path.parent
    elif isinstance(data, Mapping):
        return _from_columns(data, "a dict of columns", role, image, mask, pixels, root)
    elif not hasattr(data, "columns") and as_images(data) is not None:
        return _from_columns({image or IMAGE: data}, "an array of images", role, image, mask, pixels)
    elif hasattr(data, "iloc") and any(as_images(column) is not None for _, column in data.items()):
        return _from_columns(dict(data.items()), "a pandas frame", role, image, mask, pixels, root)
    else:
        beside = Path()
    source = open_source(data, options, role)
    if image is None:
        raise InputError(f"say which column of {source.reading.name} ({role}) names the images, with --image")
    return ImageTable(source, source.find(image, "--image"), root=root, beside=beside)


def _has_table_files(folder: Path) -> bool:
    return any(next(folder.rglob(pattern), None) for pattern in ("*.csv", "*.parquet"))


def _from_folder(folder: Path, role: str, image: str, label: str) -> ImageTable:
    paths = (path for class_folder in folder.glob("*/") for path in class_folder.rglob("*"))
    names = sorted(filter(is_image, (path.relative_to(folder).as_posix() for path in paths)))
    if not names:
        raise InputError(f"{folder} ({role}) holds no images in subfolders; give it one subfolder for each class")
    loose = sum(is_image(path.name) for path in folder.iterdir())
    reading = Reading(
        name=folder.resolve().name,
        sha256=hashlib.sha256(ascii(names).encode()).hexdigest(),
        how={"format": "a subfolder for each class"},
        notes=[f"{loose:,} images lie in no subfolder, so they have no class and were not read."] if loose else [],
    )
    frame = pl.DataFrame({image: names, label: [name.partition("/")[0] for name in names]})
    return ImageTable(PolarsSource(frame, reading, "pandas"), image, label, folder)


def _read_npz(path: Path) -> dict[str, Any]:
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"{path} not found; check the path")
    try:
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except Exception as error:
        fix = "save it again with numpy.savez, from arrays of numbers or strings and not of objects"
        raise InputError(f"cannot read {path.name} ({brief(error).partition(':')[0]}); {fix}") from error


def _from_columns(
    given: Mapping[Any, Any],
    name: str,
    role: str,
    image: str | None,
    mask: str | None,
    pixels: PixelFormat | None,
    root: Path | None = None,
) -> ImageTable:
    """Return the table of columns in memory. A column of images is held beside it, and replaced by row numbers."""
    held: dict[str, ImageArray | Sequence[ImageFile]] = {}
    columns = {}
    digest = hashlib.sha256()
    for key, values in given.items():
        column = str(key)
        are_files = isinstance(values, list) and bool(values) and isinstance(values[0], ImageFile)
        images = values if are_files else as_images(values, masks=column == mask)
        if images is None:
            columns[column] = _series(values, column, name)
            hashed_cells = columns[column].gather_every(len(columns[column]) // _HASHED_CELLS + 1)
            digest.update(ascii(hashed_cells.to_list()).encode())
            continue
        held[column] = images if are_files else ImageArray(images, name, pixels)
        columns[column] = pl.int_range(1, len(images) + 1, eager=True).cast(pl.String)
        for hashed in images[:: len(images) // _HASHED_IMAGES + 1]:
            digest.update(ascii(hashed.place).encode() if are_files else np.ascontiguousarray(hashed).tobytes())
    _check_lengths(columns, name, role)
    source = PolarsSource(pl.DataFrame(columns), Reading(name=name, sha256=digest.hexdigest()), "pandas")
    candidates = [column for column in held if column != mask]
    if image is None and len(candidates) != 1:
        among = listing(candidates or columns)
        raise InputError(f"cannot tell which of {among} in {name} holds the images; name it with --image")
    image = candidates[0] if image is None else source.find(image, "--image")
    if isinstance(array := held.get(image), ImageArray):
        source.reading = source.reading.model_copy(update={"how": array.describe()})
    return ImageTable(source, image, root=root, held=held)


def _check_lengths(columns: Mapping[str, pl.Series], name: str, role: str) -> None:
    column_by_length = {len(values): column for column, values in columns.items()}
    if len(column_by_length) > 1:
        sizes = " and ".join(f"{quote(column)} has {count:,}" for count, column in column_by_length.items())
        raise InputError(f"the columns of {name} ({role}) differ in length: {sizes}; give one value for each image")
    if not any(column_by_length):
        raise InputError(f"{name} ({role}) has no rows; give at least one image")


def _series(values: Any, column: str, name: str) -> pl.Series:
    import pandas as pd

    values = values.detach().cpu().numpy() if hasattr(values, "detach") else values
    shape = np.shape(values)
    if len(shape) == 2 and shape[1] == 1:
        values = np.asarray(values)[:, 0]
    elif len(shape) != 1:
        raise InputError(
            f"{quote(column)} in {name} has shape {shape}; give one value for each image (for one-hot labels, argmax)"
        )
    if isinstance(values, np.ndarray) and values.dtype.kind == "S":
        values = np.char.decode(values, errors="replace")
    return values if isinstance(values, pl.Series) else from_pandas(pd.Series(values))
