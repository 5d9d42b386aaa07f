"""Telling from the settings what kind of input is audited, and which module prepares it."""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from fourfold.core.settings import Settings
from fourfold.data.images.decode import is_picture
from fourfold.data.source import Spread
from fourfold.errors import InputError
from fourfold.record.policy import ModalityName
from fourfold.runner.prepare import Prepared, Progress

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_PREPARERS: dict[ModalityName, str] = {
    "table": "inputs.table",
    "image": "inputs.image",
    "segmentation": "tasks.segmentation",
    "text": "inputs.text",
    "qa": "tasks.qa",
}
_ONLY_FOR: dict[str, tuple[ModalityName, ...]] = {
    "features": ("table",),
    "image": ("image", "segmentation"),
    "image_root": ("image", "segmentation"),
    "image_size": ("image", "segmentation"),
    "pixel_range": ("image", "segmentation"),
    "pixel_mean": ("image", "segmentation"),
    "pixel_std": ("image", "segmentation"),
    "channel_order": ("image", "segmentation"),
    "mask": ("segmentation",),
    "ignore_label": ("segmentation",),
    "prompt": ("segmentation",),
    "text": ("text", "qa"),
    "model_name": ("qa",),
    "template": ("qa",),
    "answer_tokens": ("qa",),
    "embedder": ("qa",),
}
WORDS: dict[str, str] = {
    "table": "tables",
    "image": "images",
    "segmentation": "segmentation",
    "text": "text",
    "qa": "language models",
}


def modality_of(settings: Settings) -> ModalityName:
    found: ModalityName = "table"
    if settings.task in ("segmentation", "qa"):
        found = settings.task
    elif settings.mask:
        found = "segmentation"
    elif settings.text:
        found = "text"
    elif settings.image or holds_images(settings.data):
        found = "image"
    for option, modalities in _ONLY_FOR.items():
        if found not in modalities and getattr(settings, option) not in (None, []):
            raise InputError(
                f"--{option.replace('_', '-')} is for {' and '.join(WORDS[name] for name in modalities)}, and this is "
                f"an audit of {WORDS[found]}; leave it out, or say what is audited with --image, --text or --task"
            )
    return found


def holds_images(data: object) -> bool:
    """An array of images, alone or among columns, or a folder whose subfolders hold image files."""
    if isinstance(data, Mapping):
        return any(map(_is_images, data.values()))
    if not isinstance(data, str | os.PathLike):
        return _is_images(data)
    if not os.path.isdir(data):  # noqa: PTH112  (Path.is_dir raises on a name that is too long)
        return Path(data).suffix.lower() == ".npz"
    suffixes = {path.suffix.lower() for path in Path(data).glob("*/*")}
    return bool(suffixes & {*IMAGE_SUFFIXES}) and not suffixes & {".csv", ".parquet"}


def _is_images(column: object) -> bool:
    first = column[0] if isinstance(column, list | tuple) and column else None
    return getattr(column, "ndim", 0) > 2 or is_picture(first)


def prepare(
    modality: ModalityName, settings: Settings, progress: Progress, answer_train: bool, spread: Spread | None = None
) -> Prepared:
    """Each module is imported only for its own audits, since it may need an extra."""
    module = import_module(f"fourfold.{_PREPARERS[modality]}.reader")
    # Tables of images and texts are never too large for this machine to count.
    where = {"spread": spread} if modality == "table" else {}
    prepared: Prepared = module.prepare(settings, progress, answer_train, **where)
    # The plan names the modalities in its errors, so it cannot be imported before this module.
    from fourfold.runner.determinism import with_determinism
    from fourfold.runner.plan import plan

    return with_determinism(prepared, settings, plan(settings, modality), progress)
