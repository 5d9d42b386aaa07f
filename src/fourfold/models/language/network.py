"""A Hugging Face text classifier: logits for strings, and slopes by its embeddings."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fourfold.models.adapter import Adapter
from fourfold.models.device import device_of, placed
from fourfold.models.language.batching import by_length
from fourfold.models.torch_module import borrowed
from fourfold.stats.arrays import Floats, Ints

MOST_TOKENS = {"cpu": 2048, "other": 16_384}
"""In one pass, padding included."""
_A_PASS = {"cpu": 64, "other": 4096}
"""What a pass costs before its first token, in tokens: every weight is read once, however few the texts."""
_NO_LIMIT = 4096
"""Tokens read by a model that states no limit."""


class Walk(NamedTuple):
    """From a baseline with the text's tokens blanked to the text itself."""

    slopes: Floats
    """For each point and token: the derivative of the score as that token moves along its way."""
    scores: Floats
    """At each point."""
    spans: list[tuple[int, int]]
    """Each token's characters in the text; none for a special token."""


class Slopes(NamedTuple):
    """Of one text."""

    values: Floats
    """For each token, the gradient by its embedding."""
    spans: Ints
    """Where each token starts and ends in the text."""


class TextNetwork:
    def __init__(self, module: Any, tokenizer: Any, device: str = "auto", limit: int | None = None) -> None:
        self.module = placed(module, device)
        # A fast tokenizer remembers how it was last told to truncate.
        self.tokenizer = copy.deepcopy(tokenizer)
        self.limit = min(limit or tokenizer.model_max_length, _positions(module))
        """Tokens read of a text."""
        self._device = device_of(self.module)
        kind = "cpu" if self._device.type == "cpu" else "other"
        self._most, self._a_pass = MOST_TOKENS[kind], _A_PASS[kind]
        self._pad = getattr(module.config, "pad_token_id", None)

    def __call__(self, texts: Sequence[str]) -> Floats:
        import torch

        tokens = self._tokens(texts, self.limit)
        logits = np.empty((len(texts), self.module.config.num_labels))
        with borrowed(self.module), torch.no_grad():
            for rows in self._batches(np.array([len(ids) for ids in tokens["input_ids"]]), self._most):
                logits[rows] = self.module(**self._padded(tokens, rows), return_dict=True).logits.float().cpu().numpy()
        return logits

    def lengths(self, texts: Sequence[str]) -> Ints:
        """In tokens; one over the limit for a text that is cut short."""
        parts = (self._tokens(texts[start : start + 1000], self.limit + 1) for start in range(0, len(texts), 1000))
        return np.array([len(ids) for part in parts for ids in part["input_ids"]])

    def cost(self, texts: Sequence[str]) -> float:
        """Multiply-adds for an average one of these texts: every weight but the embeddings, once for each token."""
        import torch

        tables = {id(part.weight) for part in self.module.modules() if isinstance(part, torch.nn.Embedding)}
        weights = sum(own.numel() for own in self.module.parameters() if id(own) not in tables)
        return max(float(weights * self.lengths(texts).mean()), 1.0)

    def read(self, text: str) -> int:
        """How many of the text's characters come within the limit. All, where the tokenizer cannot tell."""
        if not self.can_walk or self.tokenizer.truncation_side != "right" or self.lengths([text])[0] <= self.limit:
            return len(text)
        tokens = self._tokens([text], self.limit, return_offsets_mapping=True)
        return int(max(end for _, end in tokens["offset_mapping"][0]))

    @property
    def can_walk(self) -> bool:
        """Only a fast tokenizer says where in the text each token is."""
        return bool(getattr(self.tokenizer, "is_fast", False))

    def walk(self, text: str, wanted: int, points: Floats) -> Walk:
        """The probability of the class in column `wanted` at these points from 0 to 1, and its slopes.

        At 0 every token but the special ones has the embedding of padding. No gradient is left on a weight.
        """
        import torch

        tokens = self._tokens([text], self.limit, return_offsets_mapping=True, return_special_tokens_mask=True)
        spans, special = tokens.pop("offset_mapping")[0], tokens.pop("special_tokens_mask")[0]
        layer, found = self.module.get_input_embeddings(), []
        step = max(self._most // 2 // len(tokens["input_ids"][0]), 1) if self._pad is not None else 1
        with borrowed(self.module), torch.inference_mode(False), torch.enable_grad():
            ids = self._padded(tokens, np.zeros(1, np.int64))["input_ids"]
            kept = torch.tensor(special or [1], device=self._device).bool()
            start = layer(torch.where(kept, ids, self._blank)).detach()
            way = layer(ids).detach() - start
            for part in np.split(points, range(step, len(points), step)):
                along = way.new_tensor(part)[:, None, None].repeat(1, way.shape[1], 1).requires_grad_()
                with layer.register_forward_hook(lambda *_, along=along: start + along * way):
                    given = self._padded(tokens, np.zeros(len(part), np.int64))
                    logits = self.module(**given, return_dict=True).logits.float()
                lone = logits.shape[1] == 1
                chances = (torch.cat([0 * logits, logits], 1) if lone else logits).softmax(1)[:, wanted]
                (slopes,) = torch.autograd.grad(chances.sum(), along)
                found.append((slopes[..., 0].float().cpu().numpy(), chances.detach().cpu().numpy()))
        slopes, scores = (np.concatenate(each).astype(np.float64) for each in zip(*found, strict=True))
        return Walk(slopes[:, : len(spans)], scores, [tuple(span) for span in spans])

    def slopes(self, texts: Sequence[str], weights: Floats) -> list[Slopes]:
        """Of each text's weighted sum of logits. No gradient is left on a weight."""
        import torch

        tokens = self._tokens(texts, self.limit, return_offsets_mapping=True)
        spans, found, seen = tokens.pop("offset_mapping"), {}, list[Any]()

        def watch(layer: Any, given: Any, embedded: Any) -> Any:
            seen.append(embedded.detach().requires_grad_())
            return seen[-1].clone()  # Some networks add their positions in place.

        layer, left = self.module.get_input_embeddings(), self.tokenizer.padding_side == "left"
        with borrowed(self.module), torch.inference_mode(False), torch.enable_grad():
            # A backward pass keeps every layer's output, so it takes fewer tokens at a time.
            for rows in self._batches(np.array([len(ids) for ids in tokens["input_ids"]]), self._most // 2):
                seen.clear()
                given = self._padded(tokens, rows)
                with layer.register_forward_hook(watch):
                    logits = self.module(**given, return_dict=True).logits.float()
                (block,) = torch.autograd.grad((logits * logits.new_tensor(weights[rows])).sum(), seen[0])
                block = block[:, : given["input_ids"].shape[1]].float().nan_to_num(0, 0, 0).cpu().numpy()
                for row, values in zip(rows.tolist(), block, strict=True):
                    size = len(spans[row])
                    own = values[len(values) - size :] if left else values[:size]
                    found[row] = Slopes(own, np.array(spans[row], np.int64).reshape(size, 2))
        return [found[row] for row in range(len(texts))]

    def embedded(self, words: Sequence[str], way: Floats) -> Floats:
        """How far along `way` each word's embedding lies: its tokens' sum, over the root of their number."""
        import torch

        # The wrapper round the tokenizer would take several times as long as the work.
        backend = self.tokenizer.backend_tokenizer
        backend.no_padding()
        encoded = backend.encode_batch_fast([f" {word}" for word in words], add_special_tokens=False)
        pieces = [each.ids for each in encoded]
        sizes = np.array([len(ids) for ids in pieces])
        ids, places = np.unique(np.array([token for ids in pieces for token in ids], np.int64), return_inverse=True)
        with torch.no_grad():
            vectors = self.module.get_input_embeddings()(torch.from_numpy(ids).to(self._device)).float()
            along = (vectors @ vectors.new_tensor(way)).cpu().numpy()
        sums = np.bincount(np.repeat(np.arange(len(words)), sizes), along[places], len(words))
        return np.asarray(sums / np.sqrt(np.maximum(sizes, 1)))

    @property
    def _blank(self) -> int:
        known = (self.tokenizer.pad_token_id, self.tokenizer.unk_token_id, self.tokenizer.eos_token_id, 0)
        return int(next(token for token in known if token is not None))

    def _tokens(self, texts: Sequence[str], limit: int, **more: bool) -> dict[str, list[Any]]:
        tokens = dict(self.tokenizer(list(texts), truncation=True, max_length=limit, verbose=False, **more))
        # With no special tokens an empty text has none at all, and a network needs one.
        tokens["input_ids"] = [ids or [self._blank] for ids in tokens["input_ids"]]
        return tokens

    def _batches(self, lengths: Ints, most: int) -> list[Ints]:
        """A model that knows no padding takes one at a time."""
        return by_length(lengths, most if self._pad is not None else 1, self._a_pass)

    def _padded(self, tokens: dict[str, list[Any]], rows: Ints) -> dict[str, Any]:
        import torch

        lengths = [len(tokens["input_ids"][row]) for row in rows]
        shape, left = (len(rows), max(lengths)), self.tokenizer.padding_side == "left"
        blocks = {name: np.full(shape, (self._pad or 0) if name == "input_ids" else 0, np.int64) for name in tokens}
        for name, block in blocks.items():
            for line, row, length in zip(block, rows, lengths, strict=True):
                own = 1 if name == "attention_mask" else tokens[name][row] or 0
                line[slice(-length, None) if left else slice(length)] = own
        return {name: torch.from_numpy(block).to(self._device) for name, block in blocks.items()}


def _positions(module: Any) -> int:
    """RoBERTa and its kin number their positions from after the padding token's."""
    most = getattr(module.config, "max_position_embeddings", None) or 0
    table = getattr(getattr(module.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return int(most - (0 if padding is None else padding + 1)) if most > 0 else _NO_LIMIT


def network_of(adapter: Adapter) -> TextNetwork | None:
    return adapter.score if isinstance(adapter.score, TextNetwork) else None
