"""Hugging Face segmenters, by name or from a folder, with their own preprocessing."""

from typing import Any

from fourfold.data.images import Shape
from fourfold.errors import InputError, brief
from fourfold.models.adapter import Adapter
from fourfold.models.device import Placement
from fourfold.models.registry import Head
from fourfold.models.vision.network import Network, channels_first
from fourfold.models.vision.pixels import IMAGENET, PixelSpec
from fourfold.tasks.segmentation.segmenters.sam import SAMS, normalised, stretched


def preprocessing(module: Any) -> dict[str, Any]:
    """Return the image processor's settings that were saved with the model, or none if it was built in memory."""
    return _saved_settings(module.name_or_path, local_files_only=True) if module.name_or_path else {}


def _saved_settings(repository: str, local_files_only: bool = False) -> dict[str, Any]:
    from transformers.image_processing_base import ImageProcessingMixin

    try:
        return dict(ImageProcessingMixin.get_image_processor_dict(repository, local_files_only=local_files_only)[0])
    except OSError:
        return {}


HEAD = Head(
    "a segmenter",
    lambda config: SAMS.get(config.model_type, "AutoModelForSemanticSegmentation"),
    _saved_settings,
    "float32",
)


def semantic_network(module: Any, shape: Shape) -> tuple[Adapter, PixelSpec]:
    """Return a semantic segmenter's adapter and pixel format.

    The image is never cropped, as some processors would have it, since the mask must cover all of it.
    """
    settings = preprocessing(module)
    name = type(module).__name__
    if not name.endswith("ForSemanticSegmentation") and type(module).__module__.startswith("transformers."):
        raise InputError(f"the {name} is no segmenter; give SAM, SAM 2 or a semantic segmenter")
    size = None
    if settings.get("do_resize", True):
        size = _size(settings.get("crop_size") if settings.get("do_center_crop") else settings.get("size"))
    is_bgr = bool(settings.get("do_flip_channel_order"))

    def feed(batch: Any) -> Any:
        images = channels_first(batch)
        if size:
            images = stretched(images, size)
        if not settings.get("do_rescale", True):
            images = images * 255
        if settings and settings.get("do_normalize", not is_bgr):
            images = normalised(images, settings)
        return images.flip(1) if is_bgr else images

    notes = [] if settings else ["It came with no preprocessing, so it was given whole images."]
    if settings.get("do_reduce_labels") or settings.get("reduce_labels"):
        notes.append("It was trained without a background, so its class numbers are one less than its data set's.")
    class_names = [str(label) for _, label in sorted((module.config.id2label or {}).items())]
    network = Network(module, feed)
    try:
        cost = network.cost(shape)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the {name} raised {brief(error)}; if it takes another size, set --image-size") from error
    adapter = Adapter(
        module.name_or_path or name,
        f"Hugging Face model ({name})",
        network.score,
        classes=class_names if len(class_names) > 1 and not class_names[0].startswith("LABEL_") else None,
        native=module,
        placement=Placement(module.device),
        cost=cost,
        notes=notes,
    )
    return adapter, PixelSpec(source="processor") if settings else PixelSpec(IMAGENET)


def _size(size: Any) -> Shape | None:
    if not isinstance(size, dict):
        return (size, size) if isinstance(size, int) else None
    if size.get("height") and size.get("width"):
        return size["height"], size["width"]
    return _size(size.get("shortest_edge"))
