"""Sentence embeddings: the mean of an encoder's token vectors (Reimers and Gurevych, 2019)."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from fourfold.models.generators.pretrained import cached_folder, open_pretrained
from fourfold.models.hugging_face import is_pretrained
from fourfold.stats.arrays import Floats

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
_BATCH, _MOST_TOKENS = 64, 256


class Embedder:
    def __init__(self, model: str, device: str, trust_pickle: bool, name: str | None = None) -> None:
        self._network, self._tokenizer, own_name = open_pretrained(model, "AutoModel", device, trust_pickle)
        self.name = name or own_name.removeprefix("hf:")
        self._known: dict[str, Floats] = {}

    def __call__(self, texts: Sequence[str]) -> Floats:
        """A row of length 1 for each text."""
        import torch

        fresh = sorted(set(texts) - self._known.keys(), key=lambda text: (len(text), text))
        most = min(getattr(self._network.config, "max_position_embeddings", _MOST_TOKENS), _MOST_TOKENS)
        for start in range(0, len(fresh), _BATCH):
            batch = fresh[start : start + _BATCH]
            inputs = self._tokenizer(batch, padding=True, truncation=True, max_length=most, return_tensors="pt")
            with torch.inference_mode():
                tokens = self._network(**inputs.to(self._network.device)).last_hidden_state.float()
                sums = (tokens * inputs["attention_mask"][..., None]).sum(dim=1)
            self._known.update(zip(batch, torch.nn.functional.normalize(sums).cpu().numpy(), strict=True))
        return np.array([self._known[text] for text in texts], np.float64)


def load_embedder(name: str | None, device: str, trust_pickle: bool) -> Embedder | None:
    """Nothing is downloaded unless the user named it."""
    if name is not None:
        model = name if is_pretrained(name) else f"hf:{name}"
        return None if name.lower() == "none" else Embedder(model, device, trust_pickle)
    folder = cached_folder(DEFAULT) if find_spec("torch") and find_spec("transformers") else None
    whole = folder and all((folder / file).is_file() for file in ("model.safetensors", "tokenizer.json"))
    return Embedder(str(folder), device, trust_pickle, DEFAULT) if whole else None
