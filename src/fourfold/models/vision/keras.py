"""A Keras model over images. On Keras's torch back end it has gradients."""

from typing import Any

from fourfold.data.images import Shape
from fourfold.errors import InputError
from fourfold.models.adapter import Adapter
from fourfold.models.vision.layout import Layout, read_layout
from fourfold.models.vision.loaded import Classifier, SizedClassifier, adapt_network
from fourfold.models.vision.network import Network, guess_cost
from fourfold.models.vision.pixels import BYTES, PixelSpec
from fourfold.models.vision.stem import keras_stem, measure_stem


def keras_classifier(model: Any) -> Classifier:
    import keras

    if not model.built:
        raise InputError(f"the Keras model {model.name} has no weights yet; train or load it before auditing it")
    inputs = getattr(model, "inputs", None)
    if inputs and len(inputs) > 1:
        raise InputError(f"the Keras model has {len(inputs)} inputs; give a function of an RGB array that runs it")
    layout = read_layout(inputs[0].shape, "Keras model") if inputs else Layout(None, 3, first=False)
    backend = keras.backend.backend()

    def adapt(shape: Shape) -> SizedClassifier:
        if backend == "torch":
            network = Network(model, layout.arrange, lambda own, given: own(given, training=False))
            adapter = adapt_network(network, shape, model.name, "Keras model", native=model, notes=layout.notes)
        else:
            no_gradients = f"Keras runs on {backend}, which gives no gradients here; set KERAS_BACKEND=torch."
            adapter = Adapter(
                model.name,
                "Keras model",
                lambda block: model.predict_on_batch(layout.arrange(block)),
                native=model,
                cost=guess_cost(shape, model.count_params()),
                notes=[*layout.notes, no_gradients],
            )
        if inputs and inputs[0].dtype == "uint8":
            return SizedClassifier(adapter, PixelSpec(BYTES, "dtype"))
        return SizedClassifier(adapter, measure_stem(lambda block: keras_stem(model, layout.arrange(block)), shape))

    return Classifier(adapt, layout.shape)
