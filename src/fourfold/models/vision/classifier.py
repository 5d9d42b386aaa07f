"""From what the user names as an image classifier to its adapter."""

import sys
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fourfold.data.images import Shape
from fourfold.errors import InputError
from fourfold.models.device import placed
from fourfold.models.formats.function import adapt_function
from fourfold.models.formats.hugging_face import head_output, is_pretrained
from fourfold.models.formats.onnx_session import Session
from fourfold.models.load import find_model, is_address
from fourfold.models.vision.hugging_face import find_pretrained, pretrained_classifier
from fourfold.models.vision.keras import keras_classifier
from fourfold.models.vision.loaded import Classifier, SizedClassifier, adapt_network
from fourfold.models.vision.network import GREY, LUMA, blank, fitted, grey, guess_cost
from fourfold.models.vision.onnx import onnx_classifier
from fourfold.models.vision.pixels import PixelSpec
from fourfold.models.vision.stem import measure_stem, torch_stem
from fourfold.record.audit import Output


def load_classifier(model: object, trust_pickle: bool = False, device: str = "auto") -> Classifier:
    if is_address(model):
        raise InputError("images cannot be sent to an address; give a Python function that calls the service")
    if is_pretrained(model):
        found, processor = find_pretrained(model, trust_pickle, device)
    else:
        found, processor = find_model(model, trust_pickle), None
    classifier = _classifier(found.model, processor, device)

    def adapt(shape: Shape) -> SizedClassifier:
        sized = classifier.adapt(shape)
        return SizedClassifier(
            found.stamp(sized.adapter), sized.spec, lambda other: _classifier(other, processor, device).adapt(shape)
        )

    return replace(classifier, adapt=adapt)


def _classifier(model: Any, processor: Any, device: str) -> Classifier:
    if _is(model, "keras", "Model"):
        return keras_classifier(model)
    if _is(model, "transformers.modeling_utils", "PreTrainedModel"):
        return pretrained_classifier(model, processor, device, _head(model))
    if _is(model, "transformers.pipelines.base", "Pipeline"):
        return pretrained_classifier(model.model, model.image_processor, device, _head(model))
    if _is(model, "torch.nn", "Module"):
        return Classifier(lambda shape: _adapt_module(model, shape, device))
    if isinstance(model, Session) or _is(model, "onnxruntime", "InferenceSession"):
        return onnx_classifier(model if isinstance(model, Session) else Session(model))
    return Classifier(lambda shape: _adapt_function(model, shape))


def _head(classifier: Any) -> Output:
    return head_output(classifier, "an image", "an RGB array")


def _is(model: Any, module: str, name: str) -> bool:
    """A model can only be a library's if that has been imported, which takes seconds."""
    return isinstance(model, getattr(sys.modules.get(module), name, ()))


def _adapt_module(module: Any, shape: Shape, device: str) -> SizedClassifier:
    import torch

    name = getattr(module, "original_name", type(module).__name__)
    if any(torch.nn.parameter.is_lazy(weight) for weight in module.parameters()):
        raise InputError(f"the {name} has lazy layers with no weights yet; train or load it before auditing it")
    network = fitted(placed(module, device), shape)
    if (answered := network.score(blank(1, shape)).shape)[2:]:
        raise InputError(
            f"the {name} answers an image with shape {answered[1:]}; make it return one score for each class, "
            "or if these are masks add --task segmentation"
        )
    notes = [GREY] if network.feed is grey else []
    adapter = adapt_network(network, shape, name, f"PyTorch module ({name})", native=module, notes=notes)
    return SizedClassifier(adapter, measure_stem(partial(torch_stem, network), shape))


def _adapt_function(model: Any, shape: Shape) -> SizedClassifier:
    adapter = replace(adapt_function(model), features=None, cost=guess_cost(shape))
    width, pixels = getattr(model, "n_features_in_", None), shape[0] * shape[1]
    if width not in (pixels, 3 * pixels):
        return SizedClassifier(adapter, PixelSpec(source="contract"))
    what = "brightness" if width == pixels else "red, green and blue"
    note = f"It takes {width:,} numbers, so it was given each pixel's {what}, row by row."
    flat = adapter.after(lambda block: (block @ np.array(LUMA) if width == pixels else block).reshape(len(block), -1))
    return SizedClassifier(replace(flat, notes=[note]), PixelSpec())
