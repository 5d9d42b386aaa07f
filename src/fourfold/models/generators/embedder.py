"""Sentence embeddings: the mean of an encoder's token vectors (Reimers and Gurevych, 2019)."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fourfold.errors import InputError
from fourfold.models.device import for_inference
from fourfold.models.formats.hugging_face import load_tokenizer
from fourfold.models.load import load
from fourfold.models.precision import own_precision
from fourfold.models.registry import Head, ModelRequest
from fourfold.stats.arrays import Floats

_BATCH_SIZE = 64
_MAX_TOKENS = 256
_ENCODER = Head("a language model", lambda config: "AutoModel", load_tokenizer)


class Embedder:
    def __init__(self, network: Any, tokenizer: Any, name: str) -> None:
        self._network = network
        self._tokenizer = tokenizer
        self.name = name
        self._embeddings: dict[str, Floats] = {}

    def __call__(self, texts: Sequence[str]) -> Floats:
        """Return a unit vector for each text."""
        import torch

        unseen = sorted(set(texts) - self._embeddings.keys(), key=lambda text: (len(text), text))
        limit = min(getattr(self._network.config, "max_position_embeddings", _MAX_TOKENS), _MAX_TOKENS)
        for start in range(0, len(unseen), _BATCH_SIZE):
            batch = unseen[start : start + _BATCH_SIZE]
            inputs = self._tokenizer(batch, padding=True, truncation=True, max_length=limit, return_tensors="pt")
            with own_precision(self._network.device), torch.inference_mode():
                tokens = self._network(**inputs.to(self._network.device)).last_hidden_state.float()
                sums = (tokens * inputs["attention_mask"][..., None]).sum(dim=1)
            self._embeddings.update(zip(batch, torch.nn.functional.normalize(sums).cpu().numpy(), strict=True))
        return np.array([self._embeddings[text] for text in texts], np.float64)


def load_embedder(name: str | None, device: str, trust_pickle: bool) -> Embedder | None:
    """Return the embedder that the user named, if any: a folder, or a name on the Hub with or without hf:."""
    if name is None or name.lower() == "none":
        return None
    is_folder = os.path.isdir(Path(name).expanduser())  # noqa: PTH112  (Path.is_dir raises on a name that is too long)
    source = name if is_folder else f"hf:{name.removeprefix('hf:')}"
    loaded = load(source, ModelRequest("text", trust_pickle, device, head=_ENCODER))
    if loaded.preprocessor is None:
        raise InputError("--embedder is no Hugging Face model; give hf:NAME, or a folder written by save_pretrained")
    return Embedder(for_inference(loaded.model), loaded.preprocessor, str(loaded.name).removeprefix("hf:"))
