"""Image gradients, by the straight-through estimate where a layer masks them (Athalye, Carlini and Wagner 2018).

The model is not edited. While the mode is on, torch's own functions are answered differently, so it reaches any
module that runs as Python. Compiled modules and casts to integers stay opaque.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from fourfold.checks.robustness.image.threat_model import are_zero
from fourfold.models.engine import Engine
from fourfold.models.outputs import Predictions
from fourfold.models.tensors import Block, concatenate
from fourfold.stats.arrays import Floats, Ints, Mask

GRADIENT_PASSES = 3
"""What a gradient costs in forward passes: one forward, and twice that backward."""
LossWeights = Callable[[Floats, Ints], Floats]
"""From some logits and the rows of the block that they belong to, the loss's derivative by those logits."""
_ROUNDING_FUNCTIONS = {"round", "floor", "ceil", "trunc", "fix"}
# Beyond these a softmax and a sigmoid have too little gradient left in float32.
_MAX_SOFTMAX_SPREAD = 20
_MAX_SIGMOID_INPUT = 8


@dataclass
class GradientOracle:
    """It takes gradients, and remembers the images whose gradient is masked."""

    engine: Engine
    masked: Mask
    """By attacked image: its own gradient was zero, so it gets the straight-through estimate."""
    passes: int = 0
    """What the attacks have spent, in forward passes."""

    def gradient(
        self, x: Block, indices: Ints, loss: LossWeights, low_precision: bool, expect_nonzero: bool
    ) -> tuple[Predictions, Block]:
        """Return the predictions and the loss's gradient. With `expect_nonzero`, zeros mean that it is masked.

        An image's result and its cost do not depend on the others in the block.
        """

        def of_rows(rows: Ints, low_precision: bool) -> tuple[Predictions, Block]:
            return self.gradient(x[rows], indices[rows], _on_rows(loss, rows), low_precision, expect_nonzero)

        masked = self.masked[indices]
        if masked.any() and not masked.all():
            return _interleaved(masked, *(of_rows(np.flatnonzero(half), low_precision) for half in (masked, ~masked)))

        self.passes += GRADIENT_PASSES * len(x)
        # In bf16 a sigmoid is flat much sooner, even a softened one. So only float32 can show a mask, or pass it.
        low_precision = low_precision and not masked.all()
        with straight_through() if masked.all() else nullcontext():
            predictions, gradient = self.engine.image_gradients(x, _on_rows(loss, np.arange(len(x))), low_precision)
        if expect_nonzero and not masked.all() and (is_zero := are_zero(gradient)).any():
            self.masked[indices[is_zero]] = not low_precision
            others = np.flatnonzero(~is_zero)
            return _interleaved(
                is_zero, of_rows(np.flatnonzero(is_zero), False), (predictions[others], gradient[others])
            )
        return predictions, gradient


def _interleaved(
    is_first: Mask, first: tuple[Predictions, Block], second: tuple[Predictions, Block]
) -> tuple[Predictions, Block]:
    """Return the predictions and gradients of a block's two parts, in the block's order."""
    order = np.argsort(np.concatenate([np.flatnonzero(is_first), np.flatnonzero(~is_first)]))
    return Predictions.join([first[0], second[0]])[order], concatenate([first[1], second[1]])[order]


def _on_rows(loss: LossWeights, rows: Ints) -> Callable[[Floats, Any], Floats]:
    """Return the loss for a block that holds only these rows."""
    return lambda logits, positions: loss(logits, rows[positions])


def straight_through() -> AbstractContextManager[Any]:
    """Return a mode in which rounding has a derivative of 1, and a saturated softmax or sigmoid is softened.

    Rounding keeps its value, and softening keeps the order of the scores.
    """
    return _straight_through_mode()()


@cache
def _straight_through_mode() -> Callable[[], AbstractContextManager[Any]]:
    import torch
    from torch.overrides import TorchFunctionMode

    class StraightThroughMode(TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            name = getattr(func, "__name__", "")
            kwargs = kwargs or {}
            x = args[0] if args else None
            if not (isinstance(x, torch.Tensor) and x.requires_grad):
                return func(*args, **kwargs)
            detached = x.detach()
            if name.removesuffix("_") in _ROUNDING_FUNCTIONS:
                rounded = func(detached.clone(), *args[1:], **kwargs) + (x - detached)
                return x.copy_(rounded) if name.endswith("_") else rounded
            if name == "softmax" and x.ndim == 2:
                spread = detached.amax(1, keepdim=True) - detached.amin(1, keepdim=True)
                x = x / (spread / _MAX_SOFTMAX_SPREAD).clamp(min=1)
            elif name == "sigmoid":
                x = x / (detached.abs() / _MAX_SIGMOID_INPUT).clamp(min=1)
            return func(x, *args[1:], **kwargs)

    return StraightThroughMode
