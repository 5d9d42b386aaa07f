"""Keras models of images, and their files. On Keras's torch back end they have gradients."""

import os
import sys
from pathlib import Path
from typing import Any

from fourfold.data.images import Shape
from fourfold.errors import InputError, brief
from fourfold.models.adapter import Adapter
from fourfold.models.extras import need
from fourfold.models.registry import LoadedModel, ModelFormat, ModelRequest, is_instance
from fourfold.models.vision.loaded import ImageModel, InputLayout, SizedImageModel, adapt_network, read_layout
from fourfold.models.vision.network import Network, guess_cost
from fourfold.models.vision.pixels import BYTES, PixelSpec
from fourfold.models.vision.stem import measure_stem


def _load(path: Path, request: ModelRequest) -> LoadedModel:
    if "keras" not in sys.modules:
        need("torch", path.name)
        os.environ.setdefault("KERAS_BACKEND", "torch")
    keras = need("keras", path.name)
    try:
        return LoadedModel(keras.saving.load_model(path, compile=False, safe_mode=False))
    except Exception as error:
        fix = "save the whole model as .keras, or build it in a Python file and give python:MODULE:ATTRIBUTE"
        raise InputError(f"cannot load {path.name} ({brief(error)}); {fix}") from error


def _adapt_to_images(model: Any, request: ModelRequest) -> ImageModel:
    import keras

    if not model.built:
        raise InputError(f"the Keras model {model.name} has no weights yet; train or load it before auditing it")
    inputs = getattr(model, "inputs", None)
    if inputs and len(inputs) > 1:
        raise InputError(f"the Keras model has {len(inputs)} inputs; give a function of an RGB array that runs it")
    layout = read_layout(inputs[0].shape, "Keras model") if inputs else InputLayout(None, 3, channels_first=False)
    backend = keras.backend.backend()

    def sized(shape: Shape) -> SizedImageModel:
        if backend == "torch":
            network = Network(model, layout.arrange, lambda module, images: module(images, training=False))
            adapter = adapt_network(network, shape, model.name, "Keras model", native=model, notes=layout.notes)
        else:
            no_gradients = f"Keras runs on {backend}, which gives no gradients here; set KERAS_BACKEND=torch."
            adapter = Adapter(
                model.name,
                "Keras model",
                lambda images: model.predict_on_batch(layout.arrange(images)),
                native=model,
                cost=guess_cost(shape, model.count_params()),
                notes=[*layout.notes, no_gradients],
            )
        if inputs and inputs[0].dtype == "uint8":
            return SizedImageModel(adapter, PixelSpec(BYTES, "dtype"))
        return SizedImageModel(adapter, measure_stem(lambda images: _stem(model, layout.arrange(images)), shape))

    return ImageModel(sized, layout.shape, channels_first=layout.channels_first)


def _stem(model: Any, images: Any) -> Any:
    """Return what reaches the model's first layer with a kernel, such as a convolution.

    Keras has no hooks, and a layer of a nested model cannot be made an output, so the layer's `call` is wrapped.
    """
    import keras

    layer = _first_layer_with_kernel(model)
    call = layer.call
    captured = []

    def capture(inputs: Any, *arguments: Any, **options: Any) -> Any:
        captured.append(inputs)
        return call(inputs, *arguments, **options)

    instance_call = vars(layer).get("call")
    vars(layer)["call"] = capture
    try:
        model(images, training=False)
    finally:
        del vars(layer)["call"]
        if instance_call is not None:
            vars(layer)["call"] = instance_call
    return keras.ops.convert_to_numpy(keras.ops.cast(captured[0], "float32"))


def _first_layer_with_kernel(model: Any) -> Any:
    for layer in getattr(model, "layers", ()):
        if any(len(weight.shape) > 1 for weight in layer.weights):
            return _first_layer_with_kernel(layer)
    return model


FORMAT = ModelFormat(
    name="keras",
    title="a Keras file",
    accepts_file=lambda file: "model.weights.h5" in file.members or file.header.startswith(b"\x89HDF"),
    suffixes=(".keras",),
    accepts_object=lambda model: is_instance(model, "keras", "Model"),
    load=_load,
    safe_alternative="an ONNX export",
    adapters={"image": _adapt_to_images},
)
