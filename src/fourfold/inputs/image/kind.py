"""The declaration of images as a kind of input."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from fourfold.core.options import MEDIA_PANEL, Flag, FormField, Numbers, OptionSet, Text
from fourfold.core.task import Card, InputKind

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_IMAGE_FIELD = FormField("Images", "The column of file names.", column="images", required=True)
_SIZE_FIELD = FormField("Resize images to", "In pixels, such as 224 or 320x240.")
_BITS_FIELD = FormField("Bits in use", "For 16-bit files that hold fewer, such as 12 for most X-rays.")
_RANGE_FIELD = FormField("Black and white", "As the model takes them, such as 0,1 or 0,255.", needs_model=True)
_MEAN_FIELD = FormField("Mean of each colour", "What to subtract, such as 0.485,0.456,0.406.", needs_model=True)
_STD_FIELD = FormField("Spread of each colour", "What then to divide by, such as 0.229,0.224,0.225.", needs_model=True)
_ORDER_FIELD = FormField("Order of colours", "As the model takes them. By default it is tested.", needs_model=True)


def _size(value: Any) -> Any:
    if not isinstance(value, str | int):
        return value
    if not (sides := re.fullmatch(r"(\d+)(?:[x×](\d+))?", str(value).lower().replace(" ", ""))):
        raise ValueError("write a side in pixels, such as 224, or a width and a height, such as 320x240")
    return int(sides[1]), int(sides[2] or sides[1])


_Bits = Annotated[int, Field(ge=8, le=16)]
_Side = Annotated[int, Field(ge=1, le=8192)]
_Size = Annotated[tuple[_Side, _Side], BeforeValidator(_size)]


class ImageInputOptions(OptionSet):
    image: Annotated[Text | None, Flag("COL", MEDIA_PANEL, holds="value"), _IMAGE_FIELD] = None
    """The images' paths or names."""
    image_root: Annotated[Path | None, Flag("DIR|ZIP", MEDIA_PANEL, holds="path")] = None
    """Where the images and masks are; by default, beside the table."""
    image_size: Annotated[_Size | None, Flag("WxH", MEDIA_PANEL, holds="value"), _SIZE_FIELD] = None
    """Resize every image to this, such as 224 or 320x240."""
    image_bits: Annotated[_Bits | None, Flag("N", MEDIA_PANEL, holds="value"), _BITS_FIELD] = None
    """How many bits of a 16-bit image file are in use, such as 12 where white is 4,095; by default all."""
    pixel_range: Annotated[Numbers, Flag("LOW,HIGH", MEDIA_PANEL, "list", holds="value"), _RANGE_FIELD] = []
    """The values of black and white that the model takes, such as 0,1 or 0,255; by default tested."""
    pixel_mean: Annotated[Numbers, Flag("R,G,B", MEDIA_PANEL, "list", holds="value"), _MEAN_FIELD] = []
    """The mean to subtract from each channel before the model sees it."""
    pixel_std: Annotated[Numbers, Flag("R,G,B", MEDIA_PANEL, "list", holds="value"), _STD_FIELD] = []
    """The standard deviation to divide each channel by, after the mean is subtracted."""
    channel_order: Annotated[
        Literal["rgb", "bgr"] | None, Flag("rgb|bgr", MEDIA_PANEL, holds="value"), _ORDER_FIELD
    ] = None
    """The order of the colors that the model takes; by default tested."""

    @property
    def shape(self) -> tuple[int, int] | None:
        """The height and width that --image-size asks for."""
        return None if self.image_size is None else (self.image_size[1], self.image_size[0])


def holds_images(data: object) -> bool:
    """Return whether the data is an array of images, alone or among columns, or a folder of folders of images."""
    if isinstance(data, Mapping):
        return any(map(_is_images, data.values()))
    if not isinstance(data, str | os.PathLike):
        return _is_images(data)
    if not os.path.isdir(data):  # noqa: PTH112  (Path.is_dir raises on a name that is too long)
        return Path(data).suffix.lower() == ".npz"
    suffixes = {path.suffix.lower() for path in Path(data).glob("*/*")}
    return bool(suffixes & {*IMAGE_SUFFIXES}) and not suffixes & {".csv", ".parquet"}


def _is_images(column: object) -> bool:
    # This imports NumPy, which `fourfold --help` can do without.
    from fourfold.data.images.decode import is_picture

    first = column[0] if isinstance(column, list | tuple) and column else None
    return getattr(column, "ndim", 0) > 2 or is_picture(first)


INPUT_KIND = InputKind(
    name="image",
    title="images",
    reader="fourfold.inputs.image.reader:ImageReader",
    embedding="fourfold.inputs.image.embedding:image_embedding",
    options=ImageInputOptions,
    card=Card("An image", "To be classified"),
    is_implied=lambda options, data: bool(options.image) or holds_images(data),
    rank=1,
)
