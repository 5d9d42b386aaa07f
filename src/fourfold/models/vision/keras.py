"""A Keras model over images. On Keras's torch back end it has gradients."""

from typing import Any

import numpy as np

from fourfold.data.images import Shape
from fourfold.errors import InputError
from fourfold.models.adapter import Adapter
from fourfold.models.vision.layout import Layout, read_layout
from fourfold.models.vision.loaded import Classifier, adapt_network
from fourfold.models.vision.network import Network, guess_cost


def keras_classifier(model: Any) -> Classifier:
    import keras

    if not model.built:
        raise InputError(f"the Keras model {model.name} has no weights yet; train or load it before auditing it")
    inputs = getattr(model, "inputs", None)
    if inputs and len(inputs) > 1:
        raise InputError(f"the Keras model has {len(inputs)} inputs; give a function of an RGB array that runs it")
    layout = read_layout(inputs[0].shape, "Keras model") if inputs else Layout(None, 3, first=False)
    white, backend = 255 if _rescales(model) else 1, keras.backend.backend()
    notes = [*layout.notes, f"It was given pixels from 0 to {white}{', since it rescales them' * (white > 1)}."]

    def feed(block: Any) -> Any:
        return layout.arrange(block) * white

    def adapt(shape: Shape) -> Adapter:
        if backend == "torch":
            network = Network(model, feed, lambda own, given: own(given, training=False))
            return adapt_network(network, shape, model.name, "Keras model", native=model, notes=notes)
        return Adapter(
            model.name,
            "Keras model",
            lambda block: model.predict_on_batch(feed(block)),
            native=model,
            cost=guess_cost(shape, model.count_params()),
            notes=[*notes, f"Keras runs on {backend}, which gives no gradients here; set KERAS_BACKEND=torch."],
        )

    return Classifier(adapt, layout.shape)


def _rescales(model: Any) -> bool:
    """Keras's habit is to take bytes and to divide them in a layer."""
    for layer in getattr(model, "layers", ()):
        if (type(layer).__name__ == "Rescaling" and np.max(layer.scale) < 0.01) or _rescales(layer):
            return True
        if type(layer).__name__.startswith(("Conv", "Dense")):
            break
    return False
