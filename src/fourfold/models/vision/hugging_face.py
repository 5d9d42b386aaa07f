"""A Hugging Face image classifier, with its own preprocessing inside it."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fourfold.data.images import Shape
from fourfold.errors import InputError, brief, listing
from fourfold.models.adapter import Adapter
from fourfold.models.device import choose_device, placed
from fourfold.models.extras import need
from fourfold.models.language.pretrained import _quietly
from fourfold.models.load import Found
from fourfold.models.vision.loaded import Classifier, adapt_network
from fourfold.models.vision.network import Network, fitted
from fourfold.models.vision.processor import imitate, process, working_size

_KIND = "Hugging Face image classifier"


def find_pretrained(given: Any, trust_pickle: bool, device: str) -> tuple[Found, Any]:
    """The model and its processor. No code of the repository's is ever run."""
    name = os.fspath(given)
    place = name.removeprefix("hf:") if name.startswith("hf:") else str(Path(name).expanduser())
    name = name if name.startswith("hf:") else Path(place).resolve().name
    if os.path.isdir(place) and not (Path(place) / "config.json").is_file():  # noqa: PTH112
        raise InputError(f"the folder {name} holds no config.json; give a model file, or what save_pretrained wrote")
    target, transformers = choose_device(device), need("transformers", name)
    try:
        with _quietly(transformers):
            config = transformers.AutoConfig.from_pretrained(place, trust_remote_code=False)
            # Such a name is a repository, whose kernel would be fetched and run.
            if "/" in str(getattr(config, "_attn_implementation", "")):
                raise ValueError("its attention is custom code")
            model, report = transformers.AutoModelForImageClassification.from_pretrained(
                place,
                config=config,
                trust_remote_code=False,
                use_safetensors=None if trust_pickle else True,
                output_loading_info=True,
                dtype="float32",
            )
            processor = _processor(place)
    except Exception as error:
        raise InputError(f"cannot load {name} ({brief(error, 160)}); {_fix(error, trust_pickle)}") from error
    if untrained := sorted(report["missing_keys"]):
        raise InputError(f"{name} has no weights for {listing(untrained, 3)}; give a model trained to classify images")
    return Found(model.to(target), name), processor


def _processor(place: str, **more: Any) -> Any:
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    load: Any = AutoImageProcessor.from_pretrained
    return load(place, trust_remote_code=False, **more)


def _fix(error: Exception, trusted: bool) -> str:
    if "trust_remote_code" in str(error) or "custom code" in str(error):
        return "it needs code of its own, which is never run; load it yourself and give python:MODULE:ATTRIBUTE"
    if "safetensors" in str(error) and not trusted:
        return "pickled weights can run code, so save them as safetensors, or add --trust-pickle if you trust them"
    return "check the name, and that it is an image classifier saved with its image processor"


def pretrained_classifier(model: Any, processor: Any, device: str) -> Classifier:
    """Without a processor, the one saved where the model came from."""
    if processor is None and model.name_or_path:
        with suppress(OSError, ValueError):
            processor = _processor(model.name_or_path, local_files_only=True)
    name, names = type(model).__name__, tuple(label for _, label in sorted(model.config.id2label.items()))
    output = "logit" if len(names) > 1 else None

    def adapt(shape: Shape) -> Adapter:
        module, about = placed(model, device), {"native": model, "output": output}
        if processor is None:
            note = "No image processor was found for it, so it was given pixels from 0 to 1 as they are."
            return adapt_network(fitted(module, shape), shape, name, _KIND, notes=[note], **about)
        if (preprocess := imitate(processor, shape)) is not None:
            note = "Its own resizing and normalisation count as part of it, so changes are measured in pixels."
            return adapt_network(Network(module, preprocess), shape, name, _KIND, notes=[note], **about)
        network = Network(module, lambda block: block.new_tensor(process(processor, block.cpu().numpy())))
        note = "Its image processor does more than resize, crop and normalise, so it was audited without gradients."
        return replace(adapt_network(network, shape, name, _KIND, notes=[note], **about), gradient=None)

    shape, crops = working_size(processor)
    return Classifier(adapt, shape, resizes=True, crops=crops, names=names if len(names) > 1 else ())
