"""Gradients through the layers that hide them: the straight-through estimate of Athalye, Carlini and Wagner (2018).

The model is not edited. While the mode is on, torch's own functions are answered differently, so it reaches any
module that runs as Python; compiled ones, and casts to integers, stay opaque.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

_STEPS = {"round", "floor", "ceil", "trunc", "fix"}
_WIDEST_LOGITS, _WIDEST_LOGIT = 20, 8
"""Beyond these spreads a softmax and a sigmoid have too little slope left in float32."""


def see_through() -> AbstractContextManager[Any]:
    """Rounding keeps its value and has a slope of 1; a saturated softmax or sigmoid is cooled, keeping its order."""
    return _mode()()


@cache
def _mode() -> Callable[[], AbstractContextManager[Any]]:
    import torch
    from torch.overrides import TorchFunctionMode

    class SeeThrough(TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            name, kwargs = getattr(func, "__name__", ""), kwargs or {}
            x = args[0] if args else None
            if not (isinstance(x, torch.Tensor) and x.requires_grad):
                return func(*args, **kwargs)
            fixed = x.detach()
            if name.removesuffix("_") in _STEPS:
                passed = func(fixed.clone(), *args[1:], **kwargs) + (x - fixed)
                return x.copy_(passed) if name.endswith("_") else passed
            if name == "softmax" and x.ndim == 2:
                spread = fixed.amax(1, keepdim=True) - fixed.amin(1, keepdim=True)
                x = x / (spread / _WIDEST_LOGITS).clamp(min=1)
            elif name == "sigmoid":
                x = x / (fixed.abs() / _WIDEST_LOGIT).clamp(min=1)
            return func(x, *args[1:], **kwargs)

    return SeeThrough
