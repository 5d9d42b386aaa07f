"""Reading the images of a torch Dataset or DataLoader, or of a Hugging Face Dataset, as a dict of columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fourfold.data.images.decode import ImageFile, is_picture
from fourfold.data.in_memory import as_numpy, is_torch_data, torch_items
from fourfold.errors import InputError

_LABELS = ("label", "labels", "target")
_ARRAY_FEATURES = ("Array2D", "Array3D")


@dataclass(frozen=True)
class ImageColumns:
    """A data set's examples by column, and which column holds their labels."""

    columns: dict[str, Any]
    label: str | None
    class_names: Sequence[str] = ()
    """The names of the labels 0, 1 and so on."""


def is_image_dataset(data: Any) -> bool:
    """Return whether this is a torch or Hugging Face data set whose examples hold an image."""
    if _is_hugging_face(data) and data.features:
        return any(type(feature).__name__ in ("Image", *_ARRAY_FEATURES) for feature in data.features.values())
    if not (_is_hugging_face(data) or is_torch_data(data)):
        return False
    first = next(iter(data if _is_hugging_face(data) else torch_items(data)), None)
    if isinstance(first, Mapping):
        return any(map(is_picture, first.values()))
    return any(map(is_picture, first)) if isinstance(first, tuple | list) else is_picture(first)


def image_columns(data: Any, role: str, image: str | None, label: str | None, mask: str | None) -> ImageColumns:
    """Return every example's fields. Those of a tuple are named by the last three arguments, where these are given."""
    if _is_hugging_face(data):
        examples = _hugging_face_examples(data)
    else:
        import torch

        # A transform that draws at random gives the same images each time, and the user's generator stays as it was.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            examples = [_fields(item, role, image, label, mask) for item in torch_items(data)]
    if not examples:
        raise InputError(f"{role} has no rows; give at least one image")
    columns = {name: [_cell(example.get(name)) for example in examples] for name in examples[0]}
    label = label or next((name for name in _LABELS if name in columns and not is_picture(columns[name][0])), None)

    class_names = {name: feature.names for name, feature in _features(data).items() if hasattr(feature, "int2str")}
    for name, names in class_names.items():
        # A row that nobody has labelled is marked -1.
        values = range(len(names)) if name == label else names
        columns[name] = [None if code is None or code < 0 else values[code] for code in columns[name]]
    return ImageColumns(columns, label, class_names.get(label or "") or _folder_classes(data))


def _is_hugging_face(data: Any) -> bool:
    return hasattr(data, "cast_column") and hasattr(data, "features")


def _features(data: Any) -> Mapping[str, Any]:
    return (data.features or {}) if _is_hugging_face(data) else {}


def _hugging_face_examples(data: Any) -> list[dict[str, Any]]:
    """Return the rows as they are stored, so that image files stay encoded and no transform for a model is applied."""
    from datasets import Image

    feature_types = {name: type(feature).__name__ for name, feature in _features(data).items()}
    data = data.with_format(None)
    # A stream's paths may lead anywhere, so it decodes its own images.
    encoded = [name for name, feature in feature_types.items() if feature == "Image" and hasattr(data, "__len__")]
    for name in encoded:
        data = data.cast_column(name, Image(decode=False))
    examples = list(data)
    for row, example in enumerate(examples):
        example |= {name: _file(example[name] or {}, row) for name in encoded}
        example |= {
            name: np.asarray(example[name]) for name, feature in feature_types.items() if feature in _ARRAY_FEATURES
        }
    return examples


def _file(stored: Mapping[str, Any], row: int) -> ImageFile:
    path = stored.get("path")
    return ImageFile(Path(path).name if path else f"number {row + 1}", stored.get("bytes") or (path and Path(path)))


def _fields(item: Any, role: str, image: str | None, label: str | None, mask: str | None) -> dict[str, Any]:
    if isinstance(item, Mapping):
        return dict(item)
    fields = list(item) if isinstance(item, tuple | list) else [item]
    names = [image or "image", label or "label", *(f"field_{position}" for position in range(2, len(fields)))]
    if len(fields) > 1 and is_picture(fields[1]):
        if mask is None:
            raise InputError(f'{role} pairs each image with another; if those are its masks, add mask="mask"')
        names[1] = mask
    return dict(zip(names, fields, strict=False))


def _folder_classes(data: Any) -> Sequence[str]:
    """Return the names that torchvision's data sets keep, through any loader or subset round them."""
    while hasattr(data, "dataset") and not hasattr(data, "classes"):
        data = data.dataset
    return [str(name) for name in getattr(data, "classes", ())]


def _cell(value: Any) -> Any:
    value = as_numpy(value)
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 and value.ndim < 2 else value
