"""Gradients of an image classifier's logits, whatever form its scores come in."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fourfold.errors import ModelError, brief
from fourfold.models.batch_limit import BatchLimit
from fourfold.models.device import is_gpu
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions, as_array
from fourfold.models.tensors import Block, concatenate, is_tensor
from fourfold.stats.arrays import Floats

_TINY = 1e-30
"""Below this a probability has no usable logarithm in float32, and no gradient."""


def image_gradients(
    model: Model, pixels: Block, weigh: Callable[[Floats, slice], Any], fast: bool, cpu_batch: int
) -> tuple[Predictions, Block]:
    """Return the predictions for images, and the gradient of each one's weighted sum of logits.

    `weigh` gets a column for each class: logits, or log-probabilities. The gradient is a tensor if the pixels are.
    """
    placement = model.adapter.placement
    limit = placement.backward if placement and is_gpu(placement.device) else BatchLimit(cpu_batch)
    passes = limit.map(lambda rows: _one_pass(model, pixels, rows, weigh, fast), len(pixels))
    predictions, gradients = zip(*passes, strict=True)
    return Predictions.join(predictions), concatenate(gradients)


def _one_pass(
    model: Model, pixels: Block, rows: slice, weigh: Callable[[Floats, slice], Any], fast: bool
) -> tuple[Predictions, Block]:
    if model.adapter.gradient is None:
        raise LookupError("this model has no gradients")
    x = pixels[rows]
    predictions: list[Predictions] = []
    # An error in the caller's `weigh` must not be reported as the model's.
    is_weighing = False

    def weigh_raw(raw: Any) -> Any:
        """Return the weights on the model's own scores, by the chain rule."""
        nonlocal is_weighing
        predictions.append(model.read(as_array(raw, len(x)), x))
        scores = predictions[-1].scores
        in_log_space = model.output in ("probability", "label")
        is_weighing = True
        weights = np.asarray(weigh(np.log(np.maximum(scores, _TINY)) if in_log_space else scores, rows), np.float64)
        is_weighing = False
        if in_log_space:
            weights = np.where(scores > _TINY, weights / np.maximum(scores, _TINY), 0)
        if np.size(raw) == len(x) and weights.shape[1] > 1:
            # The other class's score is 1 minus a probability, or beside a logit always 0.
            weights = weights[:, model.scored_class] - (weights[:, 1 - model.scored_class] if in_log_space else 0)
        return weights.reshape(np.shape(raw))

    options = {"fast": True} if fast else {}
    try:
        gradient = model.adapter.gradient(model.codec.decode(x), weigh_raw, **options)
    except Exception as error:
        if is_weighing or isinstance(error, ModelError):
            raise
        raise ModelError(f"the model's gradient raised {brief(error)}") from error
    return predictions[0] if predictions else model.answer(x), _finite(gradient)


def _finite(gradient: Block) -> Block:
    """Return the gradient with zeros where it is infinite or NaN."""
    if is_tensor(gradient):
        return gradient.nan_to_num(0, 0, 0)
    gradient = np.asarray(gradient, np.float32)
    return gradient if np.isfinite(gradient).all() else np.nan_to_num(gradient, posinf=0, neginf=0)
