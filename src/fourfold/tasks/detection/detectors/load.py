"""Loading a detector. Its adapter takes a list of images of any sizes, and gives the `RawDetections` of each."""

import ast
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fourfold.core.settings import Settings
from fourfold.data.images import Pixels, Shape
from fourfold.data.images.decode import resized
from fourfold.errors import InputError, ModelError, brief, listing
from fourfold.inputs.image.kind import ImageInputOptions
from fourfold.inputs.image.scenes import black_box_cost, map_by_shape
from fourfold.models.adapter import Adapter
from fourfold.models.device import Placement, device_of, placed
from fourfold.models.formats.function import adapt_function
from fourfold.models.formats.hugging_face import is_pretrained_model, load_image_processor
from fourfold.models.load import format_for, load
from fourfold.models.registry import ModelRequest
from fourfold.models.vision.loaded import read_layout
from fourfold.models.vision.pixels import BYTES, UNIT, PixelSpec
from fourfold.record.pixels import PixelFormat
from fourfold.tasks.detection.boxes import RawDetections
from fourfold.tasks.detection.detectors.networks import TorchDetector
from fourfold.tasks.detection.detectors.outputs import read_outputs
from fourfold.tasks.detection.detectors.pretrained import HEAD, PretrainedDetector

_ONNX_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(uint8)": "uint8"}
_WRAP = "give a function of an RGB array that runs it"


class LoadedDetector(NamedTuple):
    """A detector that waits to learn the format of its pixels."""

    spec: PixelSpec
    taking: Callable[[PixelFormat], Adapter]
    """Returns one that takes RGB from 0 to 1, and hands the model this format."""
    class_names: Mapping[str, str] = {}
    """The name of each of its labels, where it has names."""


class _Wanted(NamedTuple):
    request: ModelRequest
    typical: Shape
    fixed_shape: Shape | None
    """The size that --image-size asks for."""


def load_detector(settings: Settings, typical: Shape) -> LoadedDetector:
    """Return the detector that the settings name. `typical` is the size of a middling image, which sets its cost."""
    request = ModelRequest("image", settings.trust_pickle, settings.device, head=HEAD)
    loaded = load(settings.model, request)
    model_format = format_for(loaded.model, "image")
    if model_format.name not in _ADAPTERS:
        raise InputError(f"a detector cannot be {model_format.title}; {_WRAP}")
    wanted = _Wanted(replace(request, preprocessor=loaded.preprocessor), typical, settings.of(ImageInputOptions).shape)
    detector = _ADAPTERS[model_format.name](loaded.model, wanted)

    def taking(pixels: PixelFormat) -> Adapter:
        adapter = detector.taking(pixels)
        notes = [*adapter.notes, *([] if pixels == UNIT else [f"It was given {pixels.describe()}."])]
        return loaded.stamp(replace(adapter, output="object", notes=notes))

    return detector._replace(taking=taking)


def _of_any_sizes(detect: Callable[[Pixels], list[RawDetections]], fixed_shape: Shape | None) -> Callable[[Any], Any]:
    """Return a function of a list of images, from one of a batch. Images are stretched to any `fixed_shape`."""

    def of_one_size(images: list[Pixels]) -> list[RawDetections]:
        height, width = images[0].shape[:2]
        seen = fixed_shape or (height, width)
        found = detect(np.stack([resized(image, seen) for image in images]))
        return [each.scaled((width / seen[1], height / seen[0])) for each in found] if fixed_shape else found

    def score(images: Sequence[Pixels]) -> list[RawDetections]:
        return map_by_shape(of_one_size, images, (image.shape for image in images))

    return score


def _stretching(fixed_shape: Shape | None) -> list[str]:
    if fixed_shape is None:
        return []
    return [f"Images were stretched to {fixed_shape[1]} × {fixed_shape[0]} pixels, and its boxes brought back."]


def _read(returned: Any, images: Pixels) -> list[RawDetections]:
    return [output.raw() for output in read_outputs(returned, len(images), (images.shape[1], images.shape[2]))]


def _adapt_function(model: Any, wanted: _Wanted) -> LoadedDetector:
    adapter = adapt_function(model, wanted.request)
    cost = black_box_cost(wanted.fixed_shape or wanted.typical)

    def taking(pixels: PixelFormat) -> Adapter:
        def detect(images: Pixels) -> list[RawDetections]:
            return _read(adapter.score(images if pixels == UNIT else pixels.apply(images)), images)

        score = _of_any_sizes(detect, wanted.fixed_shape)
        return Adapter(
            adapter.name, adapter.kind, score, native=model, cost=cost, notes=_stretching(wanted.fixed_shape)
        )

    return LoadedDetector(PixelSpec(source="contract"), taking)


def _of_network(detector: TorchDetector | PretrainedDetector, kind: str, cost: float, wanted: _Wanted) -> Adapter:
    name = getattr(detector.module, "original_name", type(detector.module).__name__)
    return Adapter(
        name,
        f"{kind} ({name})",
        _of_any_sizes(detector.score, wanted.fixed_shape),
        gradient=detector.gradient,
        native=detector.module,
        cost=cost,
        placement=Placement(device_of(detector.module)),
        notes=_stretching(wanted.fixed_shape),
    )


def _counted_cost(detector: TorchDetector | PretrainedDetector, shape: Shape) -> float:
    try:
        return detector.cost(shape)
    except Exception as error:
        raise ModelError(
            f"given an image of {shape[1]} × {shape[0]} pixels, the model raised {brief(error)}; "
            f"if it takes another size, set --image-size, or else {_WRAP}"
        ) from error


def _adapt_torch(model: Any, wanted: _Wanted) -> LoadedDetector:
    detector = TorchDetector(placed(model, wanted.request.device), UNIT, wanted.fixed_shape)
    cost = _counted_cost(detector, wanted.fixed_shape or wanted.typical)
    return LoadedDetector(
        PixelSpec(), lambda pixels: _of_network(replace(detector, pixels=pixels), "PyTorch module", cost, wanted)
    )


def _adapt_hugging_face(model: Any, wanted: _Wanted) -> LoadedDetector:
    processor = wanted.request.preprocessor
    if not is_pretrained_model(model):
        model, processor = model.model, model.image_processor
    if processor is None and model.name_or_path:
        with suppress(OSError, ValueError):
            processor = load_image_processor(model.name_or_path, local_files_only=True)
    if not hasattr(processor, "post_process_object_detection"):
        raise InputError(
            f"the {type(model).__name__} has no detector's image processor; save both in one folder with "
            "save_pretrained, and give that"
        )
    if wanted.fixed_shape:
        raise InputError("the model's own image processor sizes its images; leave out --image-size")
    detector = PretrainedDetector(placed(model, wanted.request.device), processor)
    adapter = _of_network(detector, "Hugging Face model", _counted_cost(detector, wanted.typical), wanted)
    return LoadedDetector(PixelSpec(source="processor"), lambda pixels: adapter, detector.class_names)


def _adapt_onnx(model: Any, wanted: _Wanted) -> LoadedDetector:
    runtime = getattr(model, "runtime", model)
    inputs = runtime.get_inputs()
    if len(inputs) != 1 or inputs[0].type not in _ONNX_TYPES:
        described = listing(f"{graph_input.name}: {graph_input.type}" for graph_input in inputs)
        raise InputError(f"the ONNX model takes {described}; export it with one input of floats or bytes, or {_WRAP}")
    [graph_input] = inputs
    # torchvision's detectors are exported for one image, with no axis of the batch.
    is_batched = len(graph_input.shape) != 3 or graph_input.shape[0] != 3
    layout = read_layout(graph_input.shape if is_batched else [1, *graph_input.shape], "ONNX model")
    fixed_shape = layout.shape or wanted.fixed_shape
    dtype = _ONNX_TYPES[graph_input.type]
    names = [output.name for output in runtime.get_outputs()]

    def taking(pixels: PixelFormat) -> Adapter:
        def detect_one(image: Pixels) -> RawDetections:
            arranged = layout.arrange(pixels.apply(image[None]))
            values = np.ascontiguousarray(np.rint(arranged).clip(0, 255) if dtype == "uint8" else arranged, dtype)
            outputs = runtime.run(None, {graph_input.name: values if is_batched else values[0]})
            return _read(_named_outputs(names, outputs), image[None])[0]

        score = _of_any_sizes(lambda images: list(map(detect_one, images)), fixed_shape)
        cost = black_box_cost(fixed_shape or wanted.typical)
        notes = [*layout.notes, *_stretching(fixed_shape)]
        return Adapter("ONNX model", "ONNX model", score, native=runtime, cost=cost, notes=notes)

    return LoadedDetector(PixelSpec(BYTES, "dtype") if dtype == "uint8" else PixelSpec(), taking, _onnx_names(runtime))


def _named_outputs(names: Sequence[str], outputs: Sequence[Any]) -> Any:
    """Return a graph's one output, or its several by name. Three that have only numbers are told by their types."""
    if len(outputs) == 1:
        return outputs[0]
    if len(outputs) == 3 and not any("box" in name.casefold() for name in names):
        boxes, scores, labels = sorted(outputs, key=lambda values: (-values.ndim, values.dtype.kind != "f"))
        return {"boxes": boxes, "scores": scores, "labels": labels}
    return dict(zip(names, outputs, strict=True))


def _onnx_names(runtime: Any) -> dict[str, str]:
    """Return the names of the classes, where the file holds them as Ultralytics writes them."""
    try:
        names = ast.literal_eval(runtime.get_modelmeta().custom_metadata_map.get("names", "{}"))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return {}
    return {str(label): str(name) for label, name in names.items()} if isinstance(names, dict) else {}


_ADAPTERS = {
    "function": _adapt_function,
    "torch": _adapt_torch,
    "hugging_face": _adapt_hugging_face,
    "onnx": _adapt_onnx,
}
