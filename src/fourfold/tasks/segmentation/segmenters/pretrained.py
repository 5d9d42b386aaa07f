"""Hugging Face segmenters, by name or from a folder, with their own preprocessing."""

from typing import Any

from fourfold.data.images import Shape
from fourfold.errors import InputError, brief
from fourfold.models.adapter import Adapter
from fourfold.models.registry import Head
from fourfold.models.vision.network import Network, channels_first
from fourfold.models.vision.pixels import IMAGENET, PixelSpec
from fourfold.tasks.segmentation.segmenters.sam import SAMS, normalised, stretched


def preprocessing(module: Any) -> dict[str, Any]:
    """The settings that were saved with the model; none where it was built in memory."""
    return _saved_settings(module.name_or_path, local_files_only=True) if module.name_or_path else {}


def _saved_settings(place: str, local_files_only: bool = False) -> dict[str, Any]:
    from transformers.image_processing_base import ImageProcessingMixin

    try:
        return dict(ImageProcessingMixin.get_image_processor_dict(place, local_files_only=local_files_only)[0])
    except OSError:
        return {}


HEAD = Head(
    "a segmenter",
    lambda config: SAMS.get(config.model_type, "AutoModelForSemanticSegmentation"),
    _saved_settings,
    "float32",
)


def semantic_network(module: Any, shape: Shape) -> tuple[Adapter, PixelSpec]:
    """The image is never cropped, as some processors would: the mask must cover all of it."""
    how, name = preprocessing(module), type(module).__name__
    if not name.endswith("ForSemanticSegmentation") and type(module).__module__.startswith("transformers."):
        raise InputError(f"the {name} is no segmenter; give SAM, SAM 2 or a semantic segmenter")
    size = _size(how.get("crop_size") if how.get("do_center_crop") else how.get("size"))
    size = size if how.get("do_resize", True) else None
    flips = bool(how.get("do_flip_channel_order"))

    def feed(block: Any) -> Any:
        images = channels_first(block)
        images = stretched(images, size) if size else images
        images = images if how.get("do_rescale", True) else images * 255
        images = normalised(images, how) if how and how.get("do_normalize", not flips) else images
        return images.flip(1) if flips else images

    notes = [] if how else ["It came with no preprocessing, so it was given whole images."]
    if how.get("do_reduce_labels") or how.get("reduce_labels"):
        notes.append("It was trained without a background, so its class numbers are one less than its data set's.")
    names, network = module.config.id2label or {}, Network(module, feed)
    named = [str(names[number]) for number in sorted(names)]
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
        classes=named if len(named) > 1 and not named[0].startswith("LABEL_") else None,
        native=module,
        cost=cost,
        notes=notes,
    )
    return adapter, PixelSpec(source="processor") if how else PixelSpec(IMAGENET)


def _size(size: Any) -> Shape | None:
    if not isinstance(size, dict):
        return (size, size) if isinstance(size, int) else None
    if size.get("height") and size.get("width"):
        return size["height"], size["width"]
    return _size(size.get("shortest_edge"))
