"""The activations of a torch module's hidden neurons, recorded by hooks while the engine queries it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from fourfold.models.engine import Engine
from fourfold.models.language.network import TextNetwork
from fourfold.models.memo import bypassing_memo
from fourfold.stats.arrays import Floats, Items

MAX_NEURONS_PER_LAYER = 256
_LAST_LAYERS = 4


def is_module(native: Any) -> bool:
    return "torch" in sys.modules and isinstance(native, sys.modules["torch"].nn.Module)


@contextmanager
def _record_inputs(
    module: Any, rng: np.random.Generator, texts: bool = False
) -> Iterator[tuple[dict[str, list[Any]], dict[str, Any]]]:
    """Yield, by linear layer, the batches of values that it is given, and the indices of the sampled neurons.

    A hidden layer is read where it enters the next linear one, which finds it after its activation function however
    that is written. A compiled module has no such layers.
    """
    import torch

    batches: dict[str, list[Any]] = {}
    neurons: dict[str, Any] = {}

    def record(name: str, layer: Any, inputs: tuple[Any, ...]) -> None:
        layer_batches = batches.setdefault(name, [])
        if not inputs:
            return
        # A text's tokens are averaged.
        values = inputs[0].mean(dim=1) if texts and inputs[0].ndim == 3 else inputs[0]
        if values.ndim == 2:
            if name not in neurons:
                neurons[name] = np.sort(rng.permutation(values.shape[1])[:MAX_NEURONS_PER_LAYER])
            layer_batches.append(values[:, neurons[name]].detach().cpu().double().numpy())

    layers = [(name, layer) for name, layer in module.named_modules() if isinstance(layer, torch.nn.Linear)]
    hooks = [layer.register_forward_pre_hook(partial(record, name)) for name, layer in layers]
    try:
        yield batches, neurons
    finally:
        for hook in hooks:
            hook.remove()


def _by_neuron(
    layers: list[tuple[str, list[Any]]], neurons: dict[str, Any], rows: int, inverse: Any
) -> dict[str, Floats]:
    """Return each neuron's values by its name. `inverse` gives each example's index among the `rows` that were run."""
    hidden = {name: np.concatenate(parts) for name, parts in layers if parts}
    return {
        f"neuron {neuron} into layer {name}": column[inverse.ravel()]
        for name, values in hidden.items()
        if len(values) == rows
        for neuron, column in zip(neurons[name].tolist(), values.T, strict=True)
    }


def activations(engine: Engine, x: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    """Return each hidden neuron's value for each row, by the neuron's name."""
    # The engine asks a repeated row once, so rows and values line up only if none repeats.
    _, first, inverse = np.unique(np.nan_to_num(x, nan=-np.inf), axis=0, return_index=True, return_inverse=True)
    # The hooks see only what really passes through the model.
    with bypassing_memo(), _record_inputs(engine.model.adapter.native, rng) as (batches, neurons):
        engine.ask(x[first])
    return _by_neuron(list(batches.items())[1:], neurons, len(first), inverse)


def text_activations(engine: Engine, network: TextNetwork, x: Items, rng: np.random.Generator) -> dict[str, Floats]:
    """Return each neuron's value for each text, for the last layers of a network that reads texts."""
    distinct, inverse = np.unique(x, return_inverse=True)
    lengths = network.lengths(distinct.tolist())
    with _record_inputs(network.module, rng, texts=True) as (batches, neurons):
        # Texts of one length together, since only such a batch is neither padded nor sorted.
        for length in np.unique(lengths):
            engine.ask(distinct[lengths == length])
    inverse = np.argsort(np.argsort(lengths, kind="stable"))[inverse]
    return _by_neuron(list(batches.items())[1:][-_LAST_LAYERS:], neurons, len(distinct), inverse)
