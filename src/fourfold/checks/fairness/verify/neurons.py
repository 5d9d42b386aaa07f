"""The values of a torch module's hidden neurons, overheard while the engine asks it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from fourfold.models.engine import Engine
from fourfold.models.language.network import TextNetwork
from fourfold.stats.arrays import Floats, Items

MAX_A_LAYER = 256
_LAST_LAYERS = 4


def is_module(native: Any) -> bool:
    return "torch" in sys.modules and isinstance(native, sys.modules["torch"].nn.Module)


@contextmanager
def _listening(
    module: Any, rng: np.random.Generator, texts: bool = False
) -> Iterator[tuple[dict[str, list[Any]], dict[str, Any]]]:
    """By layer, the batches of values that it was given, and which of its neurons those are.

    A hidden layer is read where it enters the next linear one, which finds it after its activation function however
    that is written. A compiled module has no such layers.
    """
    import torch

    heard: dict[str, list[Any]] = {}
    kept: dict[str, Any] = {}

    def listen(name: str, layer: Any, given: tuple[Any, ...]) -> None:
        parts = heard.setdefault(name, [])
        if not given:
            return
        # A text's tokens are averaged.
        values = given[0].mean(dim=1) if texts and given[0].ndim == 3 else given[0]
        if values.ndim == 2:
            if name not in kept:
                kept[name] = np.sort(rng.permutation(values.shape[1])[:MAX_A_LAYER])
            parts.append(values[:, kept[name]].detach().cpu().double().numpy())

    layers = [pair for pair in module.named_modules() if isinstance(pair[1], torch.nn.Linear)]
    hooks = [layer.register_forward_pre_hook(partial(listen, name)) for name, layer in layers]
    try:
        yield heard, kept
    finally:
        for hook in hooks:
            hook.remove()


def _named(layers: list[tuple[str, list[Any]]], kept: dict[str, Any], rows: int, places: Any) -> dict[str, Floats]:
    hidden = {name: np.concatenate(parts) for name, parts in layers if parts}
    return {
        f"neuron {neuron} into layer {name}": column[places.ravel()]
        for name, values in hidden.items()
        if len(values) == rows
        for neuron, column in zip(kept[name].tolist(), values.T, strict=True)
    }


def activations(engine: Engine, x: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    """By name, what each neuron gives for each row."""
    # The engine asks a repeated row once, so rows and values line up only if none repeats.
    _, first, places = np.unique(np.nan_to_num(x, nan=-np.inf), axis=0, return_index=True, return_inverse=True)
    with _listening(engine.model.adapter.native, rng) as (heard, kept):
        engine.ask(x[first])
    return _named(list(heard.items())[1:], kept, len(first), places)


def text_activations(engine: Engine, network: TextNetwork, x: Items, rng: np.random.Generator) -> dict[str, Floats]:
    """The same for the last layers of a network that reads texts."""
    distinct, places = np.unique(x, return_inverse=True)
    lengths = network.lengths(distinct.tolist())
    with _listening(network.module, rng, texts=True) as (heard, kept):
        # Texts of one length together, since only such a batch is neither padded nor sorted.
        for length in np.unique(lengths):
            engine.ask(distinct[lengths == length])
    places = np.argsort(np.argsort(lengths, kind="stable"))[places]
    return _named(list(heard.items())[1:][-_LAST_LAYERS:], kept, len(distinct), places)
