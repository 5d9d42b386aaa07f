"""Where a torch network runs."""

import copy
from functools import cache
from itertools import chain
from typing import Any

from fourfold.errors import InputError, brief
from fourfold.models.extras import need


def choose_device(name: str = "auto") -> Any:
    """The torch device for --device."""
    torch = need("torch", "a network")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(name)
    count = {"cuda": torch.cuda.device_count, "mps": torch.backends.mps.is_available}.get(device.type, lambda: 1)()
    if (device.index or 0) >= count:
        raise InputError(f"torch finds no device {name} (--device) on this machine; write --device cpu or auto")
    return device


def device_of(module: Any) -> Any:
    import torch

    return next((own.device for own in chain(module.parameters(), module.buffers())), torch.device("cpu"))


def placed(module: Any, name: str = "auto") -> Any:
    """The user's module if it is where it should run, or else a copy that is. Theirs is never moved."""
    here, device = device_of(module), choose_device(name)
    if (name == "auto" and here.type != "cpu") or (here.type == device.type and device.index in (None, here.index)):
        return module
    try:
        return copy.deepcopy(module).to(device)
    except Exception as error:
        if name == "auto":
            return module
        raise InputError(f"cannot move the model to {name} ({brief(error)}); write --device {here}") from error


@cache
def has_bf16(device: Any) -> bool:
    """Whether the hardware multiplies in bf16. Where torch only emulates that, it is slower than float32."""
    import torch

    if device.type == "cuda":
        return bool(torch.cuda.get_device_capability(device)[0] >= 8)
    probes = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    return device.type == "cpu" and any(getattr(torch.cpu, probe, bool)() for probe in probes)
