"""Where a torch network runs."""

import copy
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from fourfold.errors import InputError, brief
from fourfold.models.batch_limit import BatchLimit
from fourfold.models.extras import need

_BATCH_SHARE = 0.7
"""The share of a device's free memory that one batch may fill. The rest is for workspaces and a loop's arrays."""


@dataclass(frozen=True)
class Placement:
    """Where a torch network runs, and the batches that suit it there. No sample's size depends on this."""

    device: Any
    batch_size: int | None = None
    """On a GPU, how many examples the engine hands over in one call. The network cuts them into passes."""
    forward: BatchLimit = field(default_factory=BatchLimit)
    """The limit on a pass that only predicts."""
    backward: BatchLimit = field(default_factory=BatchLimit)
    """The limit on a pass that takes gradients, which keeps every layer's output."""


def is_gpu(device: Any) -> bool:
    return bool(device.type in ("cuda", "mps"))


def allocated_memory(device: Any) -> int:
    """Return the bytes that this process's tensors take on a GPU."""
    import torch

    return int(torch.mps.current_allocated_memory() if device.type == "mps" else torch.cuda.memory_allocated(device))


def batch_memory(device: Any) -> float:
    """Return the bytes of a GPU's memory that one batch may fill."""
    import torch

    if device.type == "mps":
        usable = torch.mps.recommended_max_memory()
    else:
        # The driver counts as taken the blocks that torch keeps for reuse.
        usable = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    return _BATCH_SHARE * max(float(usable - allocated_memory(device)), 0)


def choose_device(name: str = "auto") -> Any:
    """Return the torch device for --device. Raise `InputError` if this machine has no such device."""
    torch = need("torch", "a network")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda":
        available = torch.cuda.device_count()
    elif device.type == "mps":
        available = int(torch.backends.mps.is_available())
    else:
        available = 1
    if (device.index or 0) >= available:
        raise InputError(f"torch finds no device {name} (--device) on this machine; write --device cpu or auto")
    return device


def device_of(module: Any) -> Any:
    import torch

    return next((tensor.device for tensor in chain(module.parameters(), module.buffers())), torch.device("cpu"))


def placed(module: Any, name: str = "auto") -> Any:
    """Return the user's module if it is where it should run, or else a copy that is. Theirs is never moved."""
    current = device_of(module)
    wanted = choose_device(name)
    is_there = current.type == wanted.type and wanted.index in (None, current.index)
    if is_there or (name == "auto" and current.type != "cpu"):
        return module
    import torch

    try:
        # Weights that were copied in the user's inference mode could give no gradients.
        with torch.inference_mode(False):
            return copy.deepcopy(module).to(wanted)
    except Exception as error:
        if name == "auto":
            return module
        raise InputError(f"cannot move the model to {name} ({brief(error)}); write --device {current}") from error


def for_inference(module: Any) -> Any:
    """Return a module that fourfold itself has loaded in evaluation mode, and on a CPU in full precision."""
    # Most processors only emulate half precision, which is slower than full.
    return (module.float() if device_of(module).type == "cpu" else module).eval()


def has_bf16(device: Any) -> bool:
    """Return whether the hardware multiplies in bf16. Where torch only emulates that, it is slower than float32."""
    import torch

    if device.type == "cuda":
        return bool(torch.cuda.get_device_capability(device)[0] >= 8)
    probes = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    return device.type == "cpu" and any(getattr(torch.cpu, probe, bool)() for probe in probes)
