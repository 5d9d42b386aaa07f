"""Loading a segmenter.

Any format that takes images will do: its predictions are read as masks. Three formats are adapted here instead, since
their segmenters may take prompts, or must not be cropped and checked as a classifier is.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fourfold.data.images import Pixels, Shape
from fourfold.data.images.decode import resized
from fourfold.errors import InputError
from fourfold.inputs.image.scenes import black_box_cost
from fourfold.models.adapter import Adapter
from fourfold.models.device import Placement, device_of, placed
from fourfold.models.formats.function import adapt_function
from fourfold.models.formats.hugging_face import is_pretrained_model
from fourfold.models.load import adapt_to, format_for, load
from fourfold.models.registry import ModelRequest
from fourfold.models.torch_module import evaluating, forward
from fourfold.models.vision.loaded import ImageModel
from fourfold.models.vision.network import wrap_module
from fourfold.models.vision.pixels import PixelSpec, with_pixel_format
from fourfold.models.vision.stem import measure_stem, torch_stem
from fourfold.record.pixels import PixelFormat
from fourfold.tasks.segmentation.segmenters import Segmenter, SegmenterInput, batched_by_shape
from fourfold.tasks.segmentation.segmenters.pretrained import HEAD, preprocessing, semantic_network
from fourfold.tasks.segmentation.segmenters.reading import MaskDecoder
from fourfold.tasks.segmentation.segmenters.sam import SAMS, adapt_sam


@dataclass(frozen=True)
class SegmenterRequest:
    """How the audit will use a segmenter."""

    shape: Shape
    """The size of a typical image."""
    prompted: bool = False
    union: bool = False
    """Whether all of a prompt's candidate masks count, and not only the best."""
    output: str | None = None
    device: str = "auto"


class LoadedSegmenter(NamedTuple):
    """A segmenter that waits to learn the format of its pixels."""

    spec: PixelSpec
    taking: Callable[[PixelFormat], Segmenter]
    """Returns one that takes RGB from 0 to 1, hands the model this format, and has read no prediction yet."""


def load_segmenter(model: object, trust_pickle: bool, wanted: SegmenterRequest) -> LoadedSegmenter:
    request = ModelRequest("image", trust_pickle, wanted.device, head=HEAD)
    loaded = load(model, request)
    adapt = _ADAPTERS.get(format_for(loaded.model, "image").name, _adapt_image_model)
    adapted = adapt(loaded.model, request, wanted)

    def taking(pixels: PixelFormat) -> Segmenter:
        segmenter = adapted.taking(pixels)
        if wanted.prompted and not segmenter.prompted:
            raise InputError("--prompt is for SAM, SAM 2, or a function of images and prompts; leave it out")
        return replace(segmenter, adapter=replace(loaded.stamp(segmenter.adapter), output="mask"))

    return LoadedSegmenter(adapted.spec, taking)


def _adapt_image_model(model: Any, request: ModelRequest, wanted: SegmenterRequest) -> LoadedSegmenter:
    image_model: ImageModel = adapt_to(model, request)
    fixed_shape = image_model.shape
    sized = image_model.adapt(fixed_shape or wanted.shape)
    adapter = replace(sized.adapter, cost=black_box_cost(fixed_shape or wanted.shape), gradient=None)
    # A classifier's batches would be too large, since a mask holds a score for every pixel.
    adapter = replace(adapter, placement=adapter.placement and Placement(adapter.placement.device))
    if fixed_shape:
        height, width = fixed_shape
        note = f"It takes {width} × {height} pixels, and its masks were brought to each image's size."
        adapter = replace(adapter, notes=[*adapter.notes, note])
    reader = MaskDecoder(wanted.output, usually_first=image_model.channels_first)
    return _semantic(adapter, sized.spec, reader, fixed_shape)


def _adapt_function(model: Any, request: ModelRequest, wanted: SegmenterRequest) -> LoadedSegmenter:
    adapter = replace(adapt_function(model, request), decide=None, features=None, cost=black_box_cost(wanted.shape))
    spec = PixelSpec(source="contract")
    reader = MaskDecoder(wanted.output)
    if _takes_prompts(adapter.score, wanted):
        return _prompted(adapter, spec, adapter.score, reader, wanted.union)
    return _semantic(adapter, spec, reader)


def _adapt_torch(model: Any, request: ModelRequest, wanted: SegmenterRequest) -> LoadedSegmenter:
    module = placed(model, wanted.device)
    reader = MaskDecoder(wanted.output, usually_first=True)
    name = type(model).__name__
    kind = f"PyTorch module ({name})"
    placement = Placement(device_of(module))
    if _takes_prompts(module.forward, wanted):
        adapter = Adapter(name, kind, module, native=model, cost=black_box_cost(wanted.shape), placement=placement)
        return _prompted(adapter, PixelSpec(), partial(_run_with_prompts, module), reader, wanted.union)
    network = wrap_module(module, wanted.shape, _forward)
    adapter = Adapter(name, kind, network.score, native=model, cost=network.cost(wanted.shape), placement=placement)
    return _semantic(adapter, measure_stem(partial(torch_stem, network), wanted.shape), reader)


def _adapt_hugging_face(model: Any, request: ModelRequest, wanted: SegmenterRequest) -> LoadedSegmenter:
    if not is_pretrained_model(model):
        return _adapt_function(model, request, wanted)
    module = placed(model, wanted.device)
    if model.config.model_type in SAMS:
        sam = adapt_sam(module, preprocessing(model), wanted.union)
        return LoadedSegmenter(
            PixelSpec(source="processor"), lambda pixels: Segmenter(sam, MaskDecoder(classes=2), prompted=True)
        )
    adapter, spec = semantic_network(module, wanted.shape)
    return _semantic(adapter, spec, MaskDecoder(wanted.output, channels_first=True))


_ADAPTERS = {"function": _adapt_function, "torch": _adapt_torch, "hugging_face": _adapt_hugging_face}


def _takes_prompts(function: Any, wanted: SegmenterRequest) -> bool:
    """Return whether the function needs a second argument, or accepts one and the user asks for prompts."""

    def accepts(count: int) -> bool:
        try:
            inspect.signature(function).bind(*range(count))
        except (TypeError, ValueError):
            return False
        return True

    return accepts(2) and (wanted.prompted or not accepts(1))


def _semantic(
    adapter: Adapter, spec: PixelSpec, reader: MaskDecoder, fixed_shape: Shape | None = None
) -> LoadedSegmenter:
    """Return a segmenter of whole images. `fixed_shape` is the one size that the model takes, if it has one."""

    def taking(pixels: PixelFormat) -> Segmenter:
        converting = with_pixel_format(adapter, pixels)
        fresh_reader = replace(reader)

        def segment(shots: list[SegmenterInput]) -> list[Any]:
            shape = shots[0].pixels.shape[:2]
            images = np.stack([resized(shot.pixels, fixed_shape or shape) for shot in shots])
            return fresh_reader.semantic(converting.score(images), len(images), shape)

        return Segmenter(replace(converting, score=batched_by_shape(segment)), fresh_reader)

    return LoadedSegmenter(spec, taking)


def _prompted(
    adapter: Adapter, spec: PixelSpec, call: Callable[..., Any], reader: MaskDecoder, union: bool
) -> LoadedSegmenter:
    """Return a segmenter whose `call` takes the images and each image's prompts."""

    def taking(pixels: PixelFormat) -> Segmenter:
        fresh_reader = replace(reader)

        def segment(shots: list[SegmenterInput]) -> list[Any]:
            images = pixels.apply(np.stack([shot.pixels for shot in shots]))
            raw = call(images, [np.array(shot.prompts) for shot in shots])
            return fresh_reader.prompted(raw, len(images), images.shape[1:3], union)

        segmenting = replace(with_pixel_format(adapter, pixels), score=batched_by_shape(segment))
        return Segmenter(segmenting, fresh_reader, prompted=True)

    return LoadedSegmenter(spec, taking)


def _forward(module: Any, inputs: Any) -> Any:
    """Return the module's tensor of scores, which torchvision's segmenters give under the key "out"."""
    raw = module(inputs)
    if isinstance(raw, Mapping) and "out" in raw:
        raw = raw["out"]
    return forward(lambda _: raw, inputs)


def _run_with_prompts(module: Any, images: Pixels, prompts: list[Any]) -> Any:
    import torch

    def to_tensor(array: Any) -> Any:
        return torch.tensor(array, dtype=torch.float32, device=device_of(module))

    with evaluating(module), torch.no_grad():
        return module(to_tensor(images).permute(0, 3, 1, 2).contiguous(), list(map(to_tensor, prompts)))
