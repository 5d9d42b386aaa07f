"""References to single images and masks, and decoding, converting and resizing them."""

import hashlib
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fourfold.data.images import Pixels, Shape
from fourfold.errors import InputError, quote
from fourfold.stats.arrays import Ints

MAX_PIXELS = 64_000_000
ALL_BITS = 16
_MAX_BYTES = 512 * 2**20
# Pillow knows more, but hands some of those to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_EXIF_ORIENTATION = 0x0112
_SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
_IGNORE_PILLOW = ("ignore", None, Warning, re.compile(r"PIL\."), 0)
MISSING = "is missing"
DAMAGED = "is truncated or unreadable"
TOO_LARGE = "is too large to open"


class BadImage(InputError):
    """One image cannot be used. `problem` completes a sentence about it, as MISSING does."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"image {quote(name)} {problem}")
        self.name = name
        self.problem = problem


class Reference(Protocol):
    """An image or mask that is read only when it is wanted. Each method raises BadImage if it cannot be used."""

    @property
    def name(self) -> str: ...

    def size(self) -> Shape:
        """Return the upright size, without reading the pixels."""

    def read(self) -> Any:
        """Return upright RGB (height, width, 3): bytes, or floats in [0, 1] where bytes would lose something."""

    def mask(self) -> Ints:
        """Return the class numbers (height, width)."""

    def digest(self) -> str:
        """Return a hash that is the same for copies of one file, and for equal arrays."""


@dataclass(frozen=True, slots=True)
class ImageFile:
    """A `Reference` to an encoded image: a file, a member of a zip, or bytes."""

    name: str
    """The name as the table has it."""
    place: Path | zipfile.ZipInfo | bytes | None = field(repr=False)
    """Where the file is, or its contents, or None if it was not found."""
    archive: zipfile.ZipFile | None = None
    bits: int = ALL_BITS
    """How many bits are in use, if it is a 16-bit image."""

    def size(self) -> Shape:
        with self._opened() as image:
            width, height = image.size
            # Pillow has already turned a TIFF's size.
            sideways = image.format != "TIFF" and image.getexif().get(_EXIF_ORIENTATION) in _SIDEWAYS_ORIENTATIONS
            return (width, height) if sideways else (height, width)

    def read(self) -> Any:
        with self._opened() as image:
            return from_pillow(_upright(image), self.name, self.bits)

    def brightest(self) -> int | None:
        """Return the largest value of a 16-bit image as it is stored, and None for any other image."""
        with self._opened() as image:
            return int(np.asarray(image).max()) if image.mode.startswith("I") else None

    def mask(self) -> Ints:
        with self._opened() as image:
            return as_class_numbers(np.asarray(_upright(image)), self.name)

    def digest(self) -> str:
        with self._opened(), self._stream() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from PIL import Image

        try:
            with _ignoring_pillow(), self._stream() as stream:
                image = Image.open(stream, formats=_FORMATS)
                if image.width * image.height > MAX_PIXELS:
                    raise BadImage(self.name, TOO_LARGE)
                yield image
        except BadImage:
            raise
        except Image.DecompressionBombError:
            raise BadImage(self.name, TOO_LARGE) from None
        except Exception as error:
            raise BadImage(self.name, MISSING if isinstance(error, FileNotFoundError) else DAMAGED) from error

    def _stream(self) -> BufferedReader | BytesIO:
        if isinstance(self.place, Path):
            return self.place.open("rb")
        if isinstance(self.place, bytes):
            return BytesIO(self.place)
        if self.place is None or self.archive is None:
            raise BadImage(self.name, MISSING)
        if self.place.file_size > _MAX_BYTES:
            raise BadImage(self.name, TOO_LARGE)
        return BytesIO(self.archive.read(self.place))


@contextmanager
def _ignoring_pillow() -> Iterator[None]:
    """Ignore Pillow's warnings. Images are decoded in threads, where `catch_warnings` would restore stale filters."""
    filters: Any = warnings.filters
    filters.insert(0, _IGNORE_PILLOW)
    try:
        yield
    finally:
        with suppress(ValueError):
            filters.remove(_IGNORE_PILLOW)


def is_picture(value: Any) -> bool:
    """Return whether this is one image or mask: an array, a tensor, a Pillow image or a file's contents."""
    return getattr(value, "ndim", 0) > 1 or hasattr(value, "getbands") or isinstance(value, ImageFile)


def _upright(image: Any) -> Any:
    from PIL import ImageOps

    ImageOps.exif_transpose(image, in_place=True)
    return image


def from_pillow(image: Any, name: str, bits: int = ALL_BITS) -> Any:
    """Return a Pillow image as an RGB array: bytes, or floats in [0, 1] where bytes would lose something."""
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion would clip everything above 255 to white.
        grey = np.asarray(image, np.float32) / np.float32(1 if image.mode == "F" else 2**bits - 1)
        if not (grey.min() >= 0 and grey.max() <= 1):
            raise BadImage(name, f"has values outside {bits} bits, or floats outside 0 to 1")
        return as_rgb(grey[..., None])
    if image.has_transparency_data:
        return as_rgb(as_floats(np.asarray(image.convert("RGBA"))))
    return np.asarray(image.convert("RGB"))


def as_rgb(image: Any) -> Any:
    """Return RGB from one to four channels, which come last. What is transparent is laid over white."""
    if image.shape[-1] in (2, 4):
        image = as_floats(image)
        image = image[..., :-1] * image[..., -1:] + (1 - image[..., -1:])
    return np.repeat(image, 3, axis=-1) if image.shape[-1] == 1 else image


def as_floats(image: Any) -> Pixels:
    return image / np.float32(255) if image.dtype == np.uint8 else np.asarray(image, np.float32)


def as_bytes(image: Any) -> Any:
    return image if image.dtype == np.uint8 else np.rint(np.clip(image, 0, 1) * 255).astype(np.uint8)


def as_class_numbers(mask: Any, name: str) -> Ints:
    """Return a mask's class numbers. A palette's indices and grey saved as colour are taken; true colours are not."""
    if mask.ndim == 3:
        colour_channels = 1 if mask.shape[2] == 2 else 3
        if not (mask[..., :colour_channels] == mask[..., :1]).all():
            raise BadImage(name, "holds colours where class numbers belong")
        mask = mask[..., 0]
    if mask.dtype.kind == "f" and not (np.isfinite(mask).all() and (mask == np.rint(mask)).all()):
        raise BadImage(name, "holds fractions where class numbers belong")
    return np.asarray(mask != 0 if mask.dtype == bool else mask, np.int64)


def resized(image: Any, shape: Shape, crop: bool = False) -> Any:
    """Return the image stretched to the shape, or with `crop` cut to its proportions about the centre.

    The dtype is kept.
    """
    if image.shape[:2] == shape:
        return image
    from PIL import Image, ImageOps

    def fit(array: Any) -> Any:
        picture = Image.fromarray(array)
        size = (shape[1], shape[0])
        bicubic = Image.Resampling.BICUBIC
        return np.asarray(ImageOps.fit(picture, size, bicubic) if crop else picture.resize(size, bicubic))

    if image.dtype == np.uint8:
        return fit(image)
    return np.stack([fit(as_floats(image[..., channel])) for channel in range(3)], axis=-1).clip(0, 1)
