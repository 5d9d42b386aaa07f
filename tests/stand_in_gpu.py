"""A stand-in for a CUDA device, on which code that would crash on a real one fails too.

Its tensors are the CPU's, with their storage marked. They report the device cuda:0, refuse to become NumPy arrays or to
be combined with the host's tensors, and every copy between the two sides is recorded. It shows nothing about speed.
"""

from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal"}
FROM_DATA = {"tensor", "as_tensor", "asarray"}
UNCHECKED = {"__set__", "_has_compatible_shallow_copy_type", "_parse_to", "device"}


class Transfer(NamedTuple):
    direction: str
    shape: tuple

    @property
    def is_pixels(self):
        """Whether it holds whole images or patches of them, and not a few numbers for each."""
        return len(self.shape) >= 3 and self.shape[-1] == 3 and min(self.shape[-3:-1]) > 1


class Pass(NamedTuple):
    """One call of a convolution, with the settings that it ran under."""

    images: int
    has_gradient: bool
    in_bf16: bool
    in_tf32: bool
    is_repeatable: bool


def _names_cuda(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class StandInGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.transfers = []
        self.passes = []
        self.largest_tensor = float("inf")
        """The bytes beyond which one tensor runs out of memory."""
        self.refusals = 0
        self._storages = WeakValueDictionary()

    @property
    def pixel_transfers(self):
        return [transfer for transfer in self.transfers if transfer.is_pixels]

    def allocated(self):
        return sum(storage.nbytes() for storage in list(self._storages.values()))

    def holds(self, value):
        return isinstance(value, torch.Tensor) and id(value.untyped_storage()) in self._storages

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            if self.holds(args[0]) and (field := func.__self__.__name__) in ("device", "is_cuda", "is_cpu"):
                return {"device": CUDA, "is_cuda": True, "is_cpu": False}[field]
            return func(*args)
        if name in UNCHECKED:
            return func(*args, **kwargs)
        if name in ("to", "cpu", "cuda"):
            return self._move(name, args[0], args[1:], kwargs)
        if kwargs.get("device") is not None:
            return self._create(func, name, args, kwargs)
        operands = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor | np.ndarray)]
        if not any(map(self.holds, operands)):
            return func(*args, **kwargs)
        self._check(name, args, [operand for operand in operands if not self.holds(operand) and operand.ndim])
        return self._marked(func(*args, **kwargs))

    def _check(self, name, args, on_host):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if name in READS:
            self.transfers.append(Transfer("down", tuple(args[0].shape)))
        if name == "conv2d":
            self.passes.append(self._pass(args[0]))
        # CUDA takes indices from the host, and copies them over.
        may_cross = tree_leaves(args[1]) if name in ("__getitem__", "__setitem__", "new_tensor") else []
        for operand in on_host:
            if not any(operand is allowed for allowed in may_cross):
                raise RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu in {name}")
            self.transfers.append(Transfer("up", tuple(operand.shape)))

    @staticmethod
    def _pass(inputs):
        cudnn = torch.backends.cudnn
        return Pass(
            len(inputs),
            inputs.requires_grad,
            torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda") == torch.bfloat16,
            cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32,
            cudnn.deterministic and not cudnn.benchmark,
        )

    def _move(self, name, tensor, args, kwargs):
        places = [
            value for value in (*args, kwargs.get("device")) if isinstance(value, str | torch.device | torch.Tensor)
        ]
        to_gpu = name == "cuda" or any(_names_cuda(place) or self.holds(place) for place in places)
        if name == "to" and not places:
            to_gpu = self.holds(tensor)
        if name == "to":
            kwargs |= {"device": "cpu"} if "device" in kwargs else {}
            moved = tensor.to(*("cpu" if _names_cuda(value) else value for value in args), **kwargs)
        else:
            moved = tensor
        if to_gpu != self.holds(tensor):
            self.transfers.append(Transfer("up" if to_gpu else "down", tuple(tensor.shape)))
            moved = moved.clone()
        return self._marked(moved) if to_gpu else moved

    def _create(self, func, name, args, kwargs):
        to_gpu = _names_cuda(kwargs["device"])
        made = func(*args, **kwargs | ({"device": "cpu"} if to_gpu else {}))
        if name in FROM_DATA and to_gpu != self.holds(args[0]):
            self.transfers.append(Transfer("up" if to_gpu else "down", tuple(made.shape)))
            made = made.clone()
        return self._marked(made) if to_gpu else made

    def _marked(self, result):
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and not self.holds(tensor):
                storage = tensor.untyped_storage()
                if storage.nbytes() > self.largest_tensor:
                    self.refusals += 1
                    raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {storage.nbytes()} bytes.")
                self._storages[id(storage)] = storage
        return result


@contextmanager
def stand_in_gpu(memory=2**34, capability=(9, 0)):
    """Make torch find one CUDA device with so many bytes within the block, and yield it."""
    gpu = StandInGpu()
    answers = {
        "is_available": True,
        "device_count": 1,
        "get_device_capability": capability,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "mem_get_info": (memory, memory),
    }
    with pytest.MonkeyPatch.context() as patch, gpu:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        for name in ("memory_allocated", "memory_reserved"):
            patch.setattr(torch.cuda, name, lambda device=None: gpu.allocated())
        yield gpu
