"""From what the user names as a segmenter to its adapter."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fourfold.data.images import Pixels, Shape
from fourfold.data.images.decode import resized
from fourfold.errors import InputError
from fourfold.models.adapter import Adapter
from fourfold.models.device import device_of, placed
from fourfold.models.formats.function import adapt_function
from fourfold.models.formats.hugging_face import is_pretrained
from fourfold.models.formats.onnx_session import Session
from fourfold.models.formats.torch_module import borrowed, forward
from fourfold.models.load import find_model, is_address
from fourfold.models.vision.layout import read_layout
from fourfold.models.vision.network import fitted, guess_cost
from fourfold.models.vision.onnx import onnx_classifier
from fourfold.models.vision.pixels import PixelSpec, fed
from fourfold.models.vision.stem import measure_stem, torch_stem
from fourfold.record.pixels import PixelFormat
from fourfold.tasks.segmentation.segmenters import Segmenter, Shot, by_shape
from fourfold.tasks.segmentation.segmenters.pretrained import find_pretrained, preprocessing, semantic_network
from fourfold.tasks.segmentation.segmenters.reading import Reader
from fourfold.tasks.segmentation.segmenters.sam import SAMS, adapt_sam

_BLACK_BOX = 4e9
"""The most that a function is taken to cost. A guess must not leave a cheap one too few images for a verdict."""


@dataclass(frozen=True)
class Wanted:
    shape: Shape
    """Of a typical image."""
    prompted: bool = False
    union: bool = False
    output: str | None = None
    device: str = "auto"


class LoadedSegmenter(NamedTuple):
    """A segmenter that waits to learn the format of its pixels."""

    spec: PixelSpec
    taking: Callable[[PixelFormat], Segmenter]
    """Returns one that takes RGB from 0 to 1, hands the model this format, and has read no answer yet."""


def load_segmenter(model: object, trust_pickle: bool, wanted: Wanted) -> LoadedSegmenter:
    if is_address(model):
        raise InputError("images cannot be sent to an address; give a Python function that calls the service")
    found = (find_pretrained if is_pretrained(model) else find_model)(model, trust_pickle)
    loaded = _segmenter(found.model, wanted)

    def taking(pixels: PixelFormat) -> Segmenter:
        segmenter = loaded.taking(pixels)
        if wanted.prompted and not segmenter.prompted:
            raise InputError("--prompt is for SAM, SAM 2, or a function of images and prompts; leave it out")
        return replace(segmenter, adapter=replace(found.stamp(segmenter.adapter), output="mask"))

    return LoadedSegmenter(loaded.spec, taking)


def _segmenter(model: Any, wanted: Wanted) -> LoadedSegmenter:
    reader = Reader(wanted.output)
    if _is(model, "onnxruntime", "InferenceSession") or isinstance(model, Session):
        return _onnx(model if isinstance(model, Session) else Session(model), wanted.shape, reader)
    if not _is(model, "torch.nn", "Module"):
        adapter = replace(adapt_function(model), decide=None, features=None, cost=_guess(wanted.shape))
        spec = PixelSpec(source="contract")
        if _takes_prompts(adapter.score, wanted):
            return _prompted(adapter, spec, adapter.score, reader, wanted.union)
        return _semantic(adapter, spec, reader)

    module = placed(model, wanted.device)
    reader.usually_first = True
    if _is(model, "transformers.modeling_utils", "PreTrainedModel"):
        if model.config.model_type in SAMS:
            sam = adapt_sam(module, preprocessing(model), wanted.union)
            return LoadedSegmenter(PixelSpec(source="processor"), lambda _: Segmenter(sam, Reader(classes=2), True))
        return _semantic(*semantic_network(module, wanted.shape), Reader(wanted.output, channels_first=True))
    name = type(model).__name__
    kind = f"PyTorch module ({name})"
    if _takes_prompts(module.forward, wanted):
        adapter = Adapter(name, kind, module, native=model, cost=_guess(wanted.shape))
        return _prompted(adapter, PixelSpec(), partial(_prompt_module, module), reader, wanted.union)
    network = fitted(module, wanted.shape, _forward)
    adapter = Adapter(name, kind, network.score, native=model, cost=network.cost(wanted.shape))
    return _semantic(adapter, measure_stem(partial(torch_stem, network), wanted.shape), reader)


def _is(model: Any, module: str, name: str) -> bool:
    return isinstance(model, getattr(sys.modules.get(module), name, ()))


def _guess(shape: Shape) -> float:
    return min(guess_cost(shape), _BLACK_BOX)


def _takes_prompts(function: Any, wanted: Wanted) -> bool:
    """It must be given a second argument; or it can be, and the user asks for prompts."""

    def accepts(count: int) -> bool:
        try:
            inspect.signature(function).bind(*range(count))
        except (TypeError, ValueError):
            return False
        return True

    return accepts(2) and (wanted.prompted or not accepts(1))


def _semantic(adapter: Adapter, spec: PixelSpec, reader: Reader, size: Shape | None = None) -> LoadedSegmenter:
    """`size` is the one size that the model takes, if it has one."""

    def taking(pixels: PixelFormat) -> Segmenter:
        converting = fed(adapter, pixels)
        fresh = replace(reader)

        def segment(shots: list[Shot]) -> list[Any]:
            shape = shots[0].pixels.shape[:2]
            block = np.stack([resized(shot.pixels, size or shape) for shot in shots])
            return fresh.semantic(converting.score(block), len(block), shape)

        return Segmenter(replace(converting, score=by_shape(segment)), fresh)

    return LoadedSegmenter(spec, taking)


def _prompted(
    adapter: Adapter, spec: PixelSpec, call: Callable[..., Any], reader: Reader, union: bool
) -> LoadedSegmenter:
    def taking(pixels: PixelFormat) -> Segmenter:
        fresh = replace(reader)

        def segment(shots: list[Shot]) -> list[Any]:
            block = pixels.apply(np.stack([shot.pixels for shot in shots]))
            raw = call(block, [np.array(shot.prompts) for shot in shots])
            return fresh.prompted(raw, len(block), block.shape[1:3], union)

        return Segmenter(replace(fed(adapter, pixels), score=by_shape(segment)), fresh, prompted=True)

    return LoadedSegmenter(spec, taking)


def _forward(module: Any, given: Any) -> Any:
    """torchvision's segmenters answer under the key "out"."""
    raw = module(given)
    return forward(lambda _: raw["out"] if isinstance(raw, Mapping) and "out" in raw else raw, given)


def _prompt_module(module: Any, block: Pixels, prompts: list[Any]) -> Any:
    import torch

    def tensor(array: Any) -> Any:
        return torch.tensor(array, dtype=torch.float32, device=device_of(module))

    with borrowed(module), torch.no_grad():
        return module(tensor(block).permute(0, 3, 1, 2).contiguous(), [tensor(own) for own in prompts])


def _onnx(session: Session, shape: Shape, reader: Reader) -> LoadedSegmenter:
    graph = onnx_classifier(session)
    fixed = graph.shape
    sized = graph.adapt(fixed or shape)
    adapter = replace(sized.adapter, cost=_guess(fixed or shape))
    reader.usually_first = read_layout(session.runtime.get_inputs()[0].shape, "ONNX model").first
    if fixed:
        note = f"It takes {fixed[1]} × {fixed[0]} pixels, and its masks were brought to each image's size."
        adapter = replace(adapter, notes=[*adapter.notes, note])
    return _semantic(adapter, sized.spec, reader, fixed)
