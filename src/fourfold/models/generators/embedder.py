"""Sentence embeddings: the mean of an encoder's token vectors (Reimers and Gurevych, 2019)."""

from collections.abc import Sequence

import numpy as np

from fourfold.models.formats.hugging_face import is_pretrained
from fourfold.models.generators.pretrained import open_pretrained
from fourfold.stats.arrays import Floats

_BATCH, _MAX_TOKENS = 64, 256


class Embedder:
    def __init__(self, model: str, device: str, trust_pickle: bool) -> None:
        self._network, self._tokenizer, own_name = open_pretrained(model, "AutoModel", device, trust_pickle)
        self.name = own_name.removeprefix("hf:")
        self._known: dict[str, Floats] = {}

    def __call__(self, texts: Sequence[str]) -> Floats:
        """A row of length 1 for each text."""
        import torch

        fresh = sorted(set(texts) - self._known.keys(), key=lambda text: (len(text), text))
        most = min(getattr(self._network.config, "max_position_embeddings", _MAX_TOKENS), _MAX_TOKENS)
        for start in range(0, len(fresh), _BATCH):
            batch = fresh[start : start + _BATCH]
            inputs = self._tokenizer(batch, padding=True, truncation=True, max_length=most, return_tensors="pt")
            with torch.inference_mode():
                tokens = self._network(**inputs.to(self._network.device)).last_hidden_state.float()
                sums = (tokens * inputs["attention_mask"][..., None]).sum(dim=1)
            self._known.update(zip(batch, torch.nn.functional.normalize(sums).cpu().numpy(), strict=True))
        return np.array([self._known[text] for text in texts], np.float64)


def load_embedder(name: str | None, device: str, trust_pickle: bool) -> Embedder | None:
    """Return the embedder that the user named, if any. What is cached on this machine plays no part."""
    if name is None or name.lower() == "none":
        return None
    return Embedder(name if is_pretrained(name) else f"hf:{name}", device, trust_pickle)
