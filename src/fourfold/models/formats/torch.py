"""torch modules, and the files of `torch.save`, `torch.jit.save` and `torch.export.save`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from fourfold.data.images import Shape
from fourfold.errors import InputError, brief
from fourfold.models.adapter import Adapter
from fourfold.models.device import placed
from fourfold.models.extras import need, remedy
from fourfold.models.files import WEIGHTS_ONLY, peek
from fourfold.models.frames import as_matrix
from fourfold.models.registry import LoadedModel, ModelFile, ModelFormat, ModelRequest, is_instance
from fourfold.models.torch_module import evaluating, input_gradient, predict
from fourfold.models.vision.loaded import ImageModel, SizedImageModel, adapt_network
from fourfold.models.vision.network import GREY_NOTE, blank_images, to_grey, wrap_module
from fourfold.models.vision.stem import measure_stem, torch_stem

_EXPORT_MEMBERS = ("/archive_format", "serialized_exported_program.json")


def _has_member(file: ModelFile, *endings: str) -> bool:
    return any(member.endswith(endings) for member in file.members)


def _load(path: Path, request: ModelRequest) -> LoadedModel:
    """Load a pickled module, TorchScript or an exported program. Each of the three can run code."""
    torch = need("torch", path.name)
    file = peek(path)
    try:
        if _has_member(file, *_EXPORT_MEMBERS):
            with path.open("rb") as stream:
                module = torch.export.load(stream).module()
        elif _has_member(file, "/constants.pkl"):
            module = torch.jit.load(path, map_location="cpu")
        else:
            module = torch.load(path, map_location="cpu", weights_only=False)
    except Exception as error:
        fix = remedy(error, "the module's class must be importable, and the file whole")
        raise InputError(f"cannot load {path.name} ({brief(error)}); {fix}") from error
    if isinstance(module, Mapping):
        raise InputError(f"{path.name} holds weights, not a model; {WEIGHTS_ONLY}")
    return LoadedModel(module)


def _name(module: Any) -> str:
    """Return the name of the module's class, which TorchScript keeps in `original_name`."""
    return getattr(module, "original_name", type(module).__name__)


def _need_weights(module: Any) -> None:
    import torch

    if any(torch.nn.parameter.is_lazy(weight) for weight in module.parameters()):
        raise InputError(
            f"the {_name(module)} has lazy layers with no weights yet; train or load it before auditing it"
        )


def _adapt_to_table(module: Any, request: ModelRequest) -> Adapter:
    """Return an adapter that hands the module a matrix of floats."""
    import torch

    _need_weights(module)
    first_layer = module
    while type(first_layer) is torch.nn.Sequential and len(first_layer):
        first_layer = first_layer[0]
    return Adapter(
        name=_name(module),
        kind=f"PyTorch module ({_name(module)})",
        score=lambda batch: predict(module, as_matrix(batch, "the torch module")),
        gradient=lambda batch, weigh: input_gradient(module, as_matrix(batch, "the torch module"), weigh),
        width=first_layer.in_features if type(first_layer) is torch.nn.Linear else None,
        native=module,
    )


def _adapt_to_text(module: Any, request: ModelRequest) -> Adapter:
    """Return an adapter that hands the module a list of strings, which it must tokenize itself."""
    import torch

    def score(texts: list[str]) -> Any:
        with evaluating(module), torch.no_grad():
            return module(texts)

    name = type(module).__name__
    return Adapter(name, f"PyTorch module ({name})", score, native=module)


def _adapt_to_images(module: Any, request: ModelRequest) -> ImageModel:
    name = _name(module)

    def sized(shape: Shape) -> SizedImageModel:
        _need_weights(module)
        network = wrap_module(placed(module, request.device), shape)
        output_shape = network.score(blank_images(1, shape)).shape
        if len(output_shape) > 2:
            raise InputError(
                f"the {name} answers an image with shape {output_shape[1:]}; make it return one score for each class, "
                "or if these are masks add --task segmentation"
            )
        notes = [GREY_NOTE] if network.feed is to_grey else []
        adapter = adapt_network(network, shape, name, f"PyTorch module ({name})", native=module, notes=notes)
        return SizedImageModel(adapter, measure_stem(partial(torch_stem, network), shape))

    return ImageModel(sized, channels_first=True)


FORMAT = ModelFormat(
    name="torch",
    title="a torch file",
    accepts_file=lambda file: _has_member(file, "/data.pkl", *_EXPORT_MEMBERS),
    suffixes=(".pt", ".pth", ".pt2", ".ckpt"),
    accepts_object=lambda model: is_instance(model, "torch.nn", "Module"),
    # Keras and Hugging Face models are torch modules too.
    priority=-1,
    load=_load,
    safe_alternative="an ONNX export",
    adapters={"table": _adapt_to_table, "text": _adapt_to_text, "image": _adapt_to_images},
)
