"""A Hugging Face image classifier, with its own preprocessing inside it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from fourfold.data.images import Shape
from fourfold.models.device import choose_device, placed
from fourfold.models.formats.hugging_face import open_model
from fourfold.models.load import Found
from fourfold.models.vision.loaded import Classifier, SizedClassifier, adapt_network
from fourfold.models.vision.network import Network, fitted
from fourfold.models.vision.pixels import PixelSpec
from fourfold.models.vision.processor import imitate, process, working_size
from fourfold.record.audit import Output

_KIND = "Hugging Face image classifier"
_NO_PROCESSOR = "No image processor was found for it."
_IMITATED = "Its own resizing and normalisation count as part of it, so changes are measured in pixels."
_NO_GRADIENTS = "Its image processor does more than resize, crop and normalise, so it was audited without gradients."


def find_pretrained(given: Any, trust_pickle: bool, device: str) -> tuple[Found, Any]:
    """The model and its processor."""
    target, auto = choose_device(device), "AutoModelForImageClassification"
    model, processor, name = open_model(
        given, "an image classifier", lambda kind: auto, _processor, trust_pickle, "float32"
    )
    return Found(model.to(target), name), processor


def _processor(place: str, **more: Any) -> Any:
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    load: Any = AutoImageProcessor.from_pretrained
    return load(place, trust_remote_code=False, **more)


def pretrained_classifier(model: Any, processor: Any, device: str, output: Output) -> Classifier:
    """Without a processor, the one saved where the model came from."""
    if processor is None and model.name_or_path:
        with suppress(OSError, ValueError):
            processor = _processor(model.name_or_path, local_files_only=True)
    name, names = type(model).__name__, tuple(label for _, label in sorted(model.config.id2label.items()))

    def adapt(shape: Shape) -> SizedClassifier:
        module = placed(model, device)
        about = {"native": model, "output": output}
        if processor is None:
            adapter = adapt_network(fitted(module, shape), shape, name, _KIND, notes=[_NO_PROCESSOR], **about)
            return SizedClassifier(adapter, PixelSpec())
        if (preprocess := imitate(processor, shape)) is not None:
            adapter = adapt_network(Network(module, preprocess), shape, name, _KIND, notes=[_IMITATED], **about)
        else:
            network = Network(module, lambda block: block.new_tensor(process(processor, block.cpu().numpy())))
            adapter = replace(adapt_network(network, shape, name, _KIND, notes=[_NO_GRADIENTS], **about), gradient=None)
        return SizedClassifier(adapter, PixelSpec(source="processor"))

    shape, crops = working_size(processor)
    return Classifier(adapt, shape, resizes=True, crops=crops, names=names if len(names) > 1 else ())
