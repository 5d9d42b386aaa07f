"""An ONNX graph over images, with its channels first or last."""

from typing import Any

import numpy as np

from fourfold.data.images import Pixels, Shape
from fourfold.errors import InputError, listing
from fourfold.models.adapter import Adapter
from fourfold.models.formats.onnx_session import Session
from fourfold.models.vision.layout import read_layout
from fourfold.models.vision.loaded import Classifier, SizedClassifier
from fourfold.models.vision.network import guess_cost
from fourfold.models.vision.pixels import BYTES, PixelSpec
from fourfold.models.vision.stem import measure_stem, onnx_stem

_TYPES = {
    "tensor(float)": "float32",
    "tensor(double)": "float64",
    "tensor(float16)": "float16",
    "tensor(uint8)": "uint8",
}


def onnx_classifier(session: Session) -> Classifier:
    inputs, outputs = session.runtime.get_inputs(), [end.name for end in session.runtime.get_outputs()]
    if len(inputs) != 1 or inputs[0].type not in _TYPES:
        raise InputError(
            f"the ONNX model takes {listing(f'{end.name}: {end.type}' for end in inputs)}; "
            "export it with one input of floats or bytes, or give a function of an RGB array that runs it"
        )
    for word in ("logit", "prob", "score"):
        outputs = [name for name in outputs if word in name.casefold()] or outputs
    if len(outputs) != 1:
        raise InputError(
            f"cannot tell which of the ONNX model's outputs, {listing(outputs)}, is its answer; export one"
        )
    layout, dtype = read_layout(inputs[0].shape, "ONNX model"), _TYPES[inputs[0].type]

    def feed(block: Pixels) -> Any:
        arranged = layout.arrange(block)
        return np.ascontiguousarray(np.rint(arranged).clip(0, 255) if dtype == "uint8" else arranged, dtype)

    def score(block: Pixels) -> Any:
        scores = session.run(outputs[0], {inputs[0].name: feed(block)})
        # A network that ends in pooling keeps two axes of one pixel.
        return scores[..., 0, 0] if np.shape(scores)[2:] == (1, 1) else scores

    def adapt(shape: Shape) -> SizedClassifier:
        name = "ONNX model"
        adapter = Adapter(name, name, score, native=session.runtime, cost=guess_cost(shape), notes=layout.notes)
        if dtype == "uint8":
            return SizedClassifier(adapter, PixelSpec(BYTES, "dtype"))
        return SizedClassifier(adapter, measure_stem(lambda block: onnx_stem(session, feed(block)), shape))

    return Classifier(adapt, layout.shape)
