"""Reading a network's pixel range from its graph.

A network may scale its input in a layer, in bare operations or in a function, so the graph is measured and not read:
plain images are sent in, and what reaches the first layer with weights shows which range becomes numbers near 1.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from fourfold.data.images import Pixels, Shape
from fourfold.models.extras import need
from fourfold.models.formats.onnx_session import Session, start
from fourfold.models.vision.network import Network
from fourfold.models.vision.pixels import BYTES, UNIT, PixelSpec

_ONNX_WEIGHTED = ("Conv", "FusedConv", "Gemm", "MatMul")


def measure_stem(stem: Callable[[Pixels], Any], shape: Shape) -> PixelSpec:
    """Return what the graph shows. `stem` gives the input of the first layer with weights, for one image."""
    try:
        zero, half, one = (float(np.median(stem(np.full((1, *shape, 3), level, np.float32)))) for level in (0, 0.5, 1))
    except Exception:
        # A graph that cannot be cut open, such as TorchScript's, shows nothing. It may still answer well.
        return PixelSpec()
    gain = one - zero
    # What does not rise in a straight line has been through more than a scaling.
    if not (gain > 1e-3 and abs(half - zero - gain / 2) < 0.1 * gain):
        return PixelSpec()
    centre = -zero / gain
    if gain < 0.03 or 20 < centre < 235:
        return PixelSpec(BYTES, "graph")
    return PixelSpec(UNIT, "graph") if gain > 100 or 0.1 < centre < 0.9 else PixelSpec()


def torch_stem(network: Network, block: Pixels) -> Any:
    import torch

    seen: list[Any] = []

    def listen(layer: Any, given: Any) -> None:
        if not seen:
            seen.append(given[0].float().cpu().numpy().copy())

    with ExitStack() as hooks:
        for layer in network.module.modules():
            if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(listen))
        network.score(block)
    return seen[0]


def keras_stem(model: Any, given: Any) -> Any:
    """Keras has no hooks, and a layer of a nested model cannot be made an output, so its `call` is listened to."""
    import keras

    layer = _first_weighted(model)
    call = layer.call
    seen = []

    def listen(inputs: Any, *more: Any, **options: Any) -> Any:
        seen.append(inputs)
        return call(inputs, *more, **options)

    own = vars(layer).get("call")
    vars(layer)["call"] = listen
    try:
        model(given, training=False)
    finally:
        del vars(layer)["call"]
        if own is not None:
            vars(layer)["call"] = own
    return keras.ops.convert_to_numpy(keras.ops.cast(seen[0], "float32"))


def _first_weighted(model: Any) -> Any:
    for layer in getattr(model, "layers", ()):
        if any(len(weight.shape) > 1 for weight in layer.weights):
            return _first_weighted(layer)
    return model


def onnx_stem(session: Session, given: Any) -> Any:
    onnx = need("onnx", "the model")
    runtime = session.runtime
    if runtime._model_bytes:
        model = onnx.load_from_string(runtime._model_bytes)
    else:
        model = onnx.load(runtime._model_path, format="protobuf", load_external_data=False)
    graph = model.graph
    first = next(place for place, node in enumerate(graph.node) if node.op_type in _ONNX_WEIGHTED)
    wanted = graph.node[first].input[0]
    nodes = list(graph.node[:first])
    used = {name for node in nodes for name in node.input}
    name = runtime.get_inputs()[0].name
    if wanted == name:
        return given
    stem = onnx.helper.make_graph(
        nodes,
        "stem",
        [end for end in graph.input if end.name == name],
        [onnx.ValueInfoProto(name=wanted)],
        [tensor for tensor in graph.initializer if tensor.name in used],
    )
    cut = onnx.helper.make_model(stem, opset_imports=model.opset_import, ir_version=model.ir_version)
    return Session(start(cut.SerializeToString())).run(wanted, {name: given})
