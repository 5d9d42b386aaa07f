"""Hugging Face models and pipelines. From a name or a folder they are loaded without running their code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fourfold.data.images import Shape
from fourfold.errors import InputError, brief, listing
from fourfold.models.adapter import Adapter
from fourfold.models.device import choose_device, for_inference, placed
from fourfold.models.extras import need
from fourfold.models.formats.mlflow import is_mlflow_folder
from fourfold.models.generators.base import NEEDS_FOLDER, LanguageModel
from fourfold.models.generators.local import local_generator
from fourfold.models.language.network import TextNetwork
from fourfold.models.registry import Head, InputName, LoadedModel, ModelFormat, ModelRequest, is_instance
from fourfold.models.vision.loaded import ImageModel, SizedImageModel, adapt_network
from fourfold.models.vision.network import Network, wrap_module
from fourfold.models.vision.pixels import PixelSpec
from fourfold.models.vision.processor import imitate, run_processor, working_size
from fourfold.record.audit import Output

_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"
_LOAD_IT_YOURSELF = "if you trust it, load it in a Python file and give python:MODULE:ATTRIBUTE"
_IMAGE_KIND = "Hugging Face image classifier"
_NO_PROCESSOR = "No image processor was found for it."
_IMITATED = "Its own resizing and normalisation count as part of it, so changes are measured in pixels."
_NO_GRADIENTS = "Its image processor does more than resize, crop and normalise, so it was audited without gradients."


def is_pretrained_model(model: Any) -> bool:
    return is_instance(model, "transformers.modeling_utils", "PreTrainedModel")


def _is_pipeline(model: Any) -> bool:
    return is_instance(model, "transformers.pipelines.base", "Pipeline")


def load_tokenizer(repository: str) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(repository, trust_remote_code=False)


def load_image_processor(repository: str, **options: Any) -> Any:
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    from_pretrained: Any = AutoImageProcessor.from_pretrained
    return from_pretrained(repository, trust_remote_code=False, **options)


def _language_model_class(config: Any) -> str:
    return "AutoModelForSeq2SeqLM" if getattr(config, "is_encoder_decoder", False) else "AutoModelForCausalLM"


_USUAL_HEADS: dict[InputName, Head] = {
    "text": Head("a text classifier", lambda config: "AutoModelForSequenceClassification", load_tokenizer),
    "image": Head(
        "an image classifier", lambda config: "AutoModelForImageClassification", load_image_processor, "float32"
    ),
    "prompt": Head("a language model", _language_model_class, load_tokenizer),
}


def _load(source: Path | str, request: ModelRequest) -> LoadedModel:
    """Return the model of a folder or of hf:NAME on its device, with its tokenizer or image processor."""
    head = request.head or _USUAL_HEADS.get(request.inputs)
    if head is None:
        described = (
            "a Hugging Face folder, with no MLmodel file" if isinstance(source, Path) else "a Hugging Face model"
        )
        raise InputError(f"the model is {described}, so it takes no table; name its column with --text or --image")
    if isinstance(source, Path):
        repository, name = str(source.resolve()), source.resolve().name
    else:
        repository, name = source.removeprefix("hf:"), source
    need("torch", name)
    transformers = need("transformers", name)
    device = choose_device(request.device)
    try:
        with _quietly(transformers):
            config = transformers.AutoConfig.from_pretrained(repository, trust_remote_code=False)
            # Such a name is a repository, whose kernel would be fetched and run.
            if "/" in str(getattr(config, "_attn_implementation", "")):
                raise ValueError("its attention is custom code")
            module, report = getattr(transformers, head.auto_class(config)).from_pretrained(
                repository,
                config=config,
                trust_remote_code=False,
                use_safetensors=None if request.trust_pickle else True,
                output_loading_info=True,
                dtype=head.dtype,
                **head.adjust(config),
            )
            preprocessor = head.load_preprocessor(repository)
    except Exception as error:
        raise _explain(error, name, head.role, request.trust_pickle) from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{name} has no weights for {listing(missing, 2)}, so its answers would be random; "
            f"give a model that was trained as {head.role}"
        )
    # With no files to read, transformers builds a tokenizer that knows only its special tokens.
    if head.load_preprocessor is load_tokenizer and len(preprocessor) <= len(preprocessor.all_special_tokens):
        raise InputError(f"{name} has no tokenizer; save that beside the model, with its save_pretrained")
    return LoadedModel(module.to(device), name, preprocessor=preprocessor)


def _explain(error: Exception, name: str, role: str, trust_pickle: bool) -> InputError:
    message = str(error)
    if "custom code" in message or "trust_remote_code" in message:
        return InputError(
            f"{name} needs code of its own, which is never run from a name or a folder; {_LOAD_IT_YOURSELF}"
        )
    if isinstance(error, OSError) and "safetensors" in message and not trust_pickle:
        return InputError(
            f"{name} has no safetensors weights, and pickled ones can run code when they are loaded; "
            "if you trust whoever made it add --trust-pickle, or else ask for safetensors"
        )
    if name.startswith("hf:"):
        fix = "check the name and the connection"
    else:
        fix = "save it again, with its tokenizer or processor"
    return InputError(f"cannot load {name} as {role} ({brief(error, 160)}); {fix}")


@contextmanager
def _quietly(transformers: Any) -> Iterator[None]:
    """Hide progress bars and reports, and do not ask the Hub to convert the weights, which opens a pull request."""
    logging = transformers.utils.logging
    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    conversion_setting = os.environ.get(_NO_CONVERSION)
    os.environ[_NO_CONVERSION] = "1"
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
        if conversion_setting is None:
            del os.environ[_NO_CONVERSION]
        else:
            os.environ[_NO_CONVERSION] = conversion_setting


def _head_output(classifier: Any, example: str, batch: str) -> tuple[Output, str | None]:
    """Return what the scores of a model or a pipeline are, and `Adapter.several_labels` if each has its own sigmoid.

    `example` and `batch` are the error's words for one input and for what a function would be handed.
    """
    postprocessing = getattr(classifier, "_postprocess_params", None)
    module = classifier if postprocessing is None else classifier.model
    config = module.config
    activation = (postprocessing or {}).get("function_to_apply") or getattr(config, "function_to_apply", None)
    is_sigmoid = str(getattr(activation, "value", activation)).lower() == "sigmoid"
    if config.num_labels > 1 and (is_sigmoid or config.problem_type == "multi_label_classification"):
        return "logit", (
            f"the {type(module).__name__} gives {example} several labels at once "
            f"({listing(config.id2label.values(), 3)}), each with its own probability; "
            f"give a function of {batch} that returns the probability of the one to audit"
        )
    return "value" if config.problem_type == "regression" and not is_sigmoid else "logit", None


def _adapt_to_text(model: Any, request: ModelRequest) -> Adapter:
    network = _text_network(model, request)
    config = network.module.config
    architecture = type(network.module).__name__
    output, several_labels = _head_output(model, "a text", "a list of strings")
    class_names = [str(config.id2label[index]) for index in range(config.num_labels)]
    return Adapter(
        name=architecture,
        kind=f"Hugging Face model ({architecture})",
        score=network,
        output=output,
        classes=None if output == "value" or len(class_names) == 1 else class_names,
        several_labels=several_labels,
        native=model,
        placement=network.placement,
    )


def _text_network(model: Any, request: ModelRequest) -> TextNetwork:
    if _is_pipeline(model):
        if not is_instance(model, "transformers.pipelines.text_classification", "TextClassificationPipeline"):
            raise InputError(
                f"the model is a {type(model).__name__}; give a text-classification pipeline, or a function of a "
                "list of strings, or for a language model add --task qa"
            )
        return TextNetwork(model.model, model.tokenizer, request.device, model._preprocess_params)
    if request.preprocessor is None:
        raise InputError(
            f"the {type(model).__name__} cannot read text without its tokenizer; "
            'give transformers.pipeline("text-classification", model=model, tokenizer=tokenizer)'
        )
    return TextNetwork(model, request.preprocessor, request.device)


def _adapt_to_images(model: Any, request: ModelRequest) -> ImageModel:
    """Return the model with its preprocessing inside it. Given no processor, it gets the one saved beside it."""
    output, several_labels = _head_output(model, "an image", "an RGB array")
    processor = request.preprocessor
    if _is_pipeline(model):
        model, processor = model.model, model.image_processor
    if processor is None and model.name_or_path:
        with suppress(OSError, ValueError):
            processor = load_image_processor(model.name_or_path, local_files_only=True)

    def sized(shape: Shape) -> SizedImageModel:
        def adapter_of(network: Network, note: str) -> Adapter:
            name = type(model).__name__
            adapter = adapt_network(network, shape, name, _IMAGE_KIND, notes=[note], native=model, output=output)
            return replace(adapter, several_labels=several_labels)

        module = placed(model, request.device)
        if processor is None:
            return SizedImageModel(adapter_of(wrap_module(module, shape), _NO_PROCESSOR), PixelSpec())
        if (preprocess := imitate(processor, shape)) is not None:
            adapter = adapter_of(Network(module, preprocess), _IMITATED)
        else:
            network = Network(module, lambda images: images.new_tensor(run_processor(processor, images.cpu().numpy())))
            adapter = replace(adapter_of(network, _NO_GRADIENTS), gradient=None)
        return SizedImageModel(adapter, PixelSpec(source="processor"))

    class_names = tuple(label for _, label in sorted(model.config.id2label.items()))
    shape, crops = working_size(processor)
    return ImageModel(
        sized, shape, resizes=True, crops=crops, names=class_names if len(class_names) > 1 else (), channels_first=True
    )


def _adapt_to_prompts(model: Any, request: ModelRequest) -> LanguageModel:
    if request.preprocessor is None:
        raise InputError(NEEDS_FOLDER)
    return local_generator(for_inference(model), request.preprocessor, request.answer_tokens)


FORMAT = ModelFormat(
    name="hugging_face",
    title="a Hugging Face model",
    accepts_folder=lambda folder: (folder / "config.json").is_file() and not is_mlflow_folder(folder),
    accepts_address=lambda name: name.startswith("hf:"),
    accepts_object=lambda model: is_pretrained_model(model) or _is_pipeline(model),
    load=_load,
    runs_code=False,
    adapters={"text": _adapt_to_text, "image": _adapt_to_images, "prompt": _adapt_to_prompts},
)
