"""The values of a torch module's hidden neurons, overheard while the engine asks it."""

import sys
from functools import partial
from typing import Any

import numpy as np

from fourfold.models.engine import Engine
from fourfold.stats.arrays import Floats

MOST_A_LAYER = 256


def is_module(native: Any) -> bool:
    return "torch" in sys.modules and isinstance(native, sys.modules["torch"].nn.Module)


def activations(engine: Engine, x: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    """By name, what each neuron gives for each row.

    A hidden layer is read where it enters the next linear one, which finds it after its activation function however
    that is written. A compiled module has no such layers.
    """
    import torch

    heard: dict[str, list[Any]] = {}
    kept: dict[str, Any] = {}

    def listen(name: str, layer: Any, given: tuple[Any, ...]) -> None:
        parts = heard.setdefault(name, [])
        if given and given[0].ndim == 2:
            if name not in kept:
                kept[name] = np.sort(rng.permutation(given[0].shape[1])[:MOST_A_LAYER])
            parts.append(given[0][:, kept[name]].detach().cpu().double().numpy())

    layers = [pair for pair in engine.model.adapter.native.named_modules() if isinstance(pair[1], torch.nn.Linear)]
    hooks = [layer.register_forward_pre_hook(partial(listen, name)) for name, layer in layers]
    # The engine asks a repeated row once, so rows and values line up only if none repeats.
    _, first, places = np.unique(np.nan_to_num(x, nan=-np.inf), axis=0, return_index=True, return_inverse=True)
    try:
        engine.ask(x[first])
    finally:
        for hook in hooks:
            hook.remove()
    hidden = {name: np.concatenate(parts) for name, parts in list(heard.items())[1:] if parts}
    return {
        f"neuron {neuron} into layer {name}": column[places.ravel()]
        for name, values in hidden.items()
        if len(values) == len(first)
        for neuron, column in zip(kept[name].tolist(), values.T, strict=True)
    }
