"""A torch module over a table: it is handed a matrix of floats."""

from typing import Any

from fourfold.errors import InputError
from fourfold.models.adapter import Adapter
from fourfold.models.formats.torch_module import answers, gradients
from fourfold.models.frames import numbers


def adapt_torch(module: Any) -> Adapter:
    import torch

    name = getattr(module, "original_name", type(module).__name__)
    if any(torch.nn.parameter.is_lazy(weight) for weight in module.parameters()):
        raise InputError(f"the {name} has lazy layers with no weights yet; train or load it before auditing it")
    first = module
    while type(first) is torch.nn.Sequential and len(first):
        first = first[0]
    return Adapter(
        name=name,
        kind=f"PyTorch module ({name})",
        score=lambda batch: answers(module, numbers(batch, "the torch module")),
        gradient=lambda batch, weigh: gradients(module, numbers(batch, "the torch module"), weigh),
        width=first.in_features if type(first) is torch.nn.Linear else None,
        native=module,
    )
