"""A Hugging Face text classifier: logits for strings, and slopes by its embeddings."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np

from fourfold.models.adapter import Adapter
from fourfold.models.device import device_of, placed
from fourfold.models.language.batching import by_equal_length, by_length
from fourfold.models.torch_module import evaluating
from fourfold.stats.arrays import Floats, Ints

MAX_TOKENS = {"cpu": 2048, "other": 16_384}
"""In one pass, padding included."""
_A_PASS = {"cpu": 64, "other": 4096}
"""What a pass costs before its first token, in tokens: every weight is read once, however few the texts."""
_NO_LIMIT = 4096
"""Tokens read by a model that states no limit."""
_PROBES = ("Good.", "It was not what we had hoped for.", "The parcel came late, and nobody could tell us why, " * 2)
"""Texts of unequal lengths, on which padding is tried."""
_OWN_OPTIONS = ("truncation", "max_length", "return_tensors", "verbose")
"""The options of a tokenizer that are never taken over from a pipeline."""
_ROUNDING = 1e-4
"""The share by which a batch may move a logit in single precision."""


Side = Literal["left", "right"]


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
    def __init__(
        self, module: Any, tokenizer: Any, device: str = "auto", options: Mapping[str, Any] | None = None
    ) -> None:
        """`options` are those that a pipeline hands its tokenizer, or None where there is no pipeline."""
        self.module = placed(module, device)
        # A fast tokenizer remembers how it was last told to truncate.
        self.tokenizer = copy.deepcopy(tokenizer)
        self.limit = _limit(module, tokenizer, options)
        """Tokens read of a text."""
        self._device = device_of(self.module)
        kind = "cpu" if self._device.type == "cpu" else "other"
        self._most, self._a_pass = MAX_TOKENS[kind], _A_PASS[kind]
        self._pad = getattr(module.config.get_text_config(), "pad_token_id", None)
        self._options = {name: value for name, value in (options or {}).items() if name not in _OWN_OPTIONS}
        self._side = self._harmless_side()
        """Where texts are padded to share a batch, or None if only texts of one length may share one."""

    def __call__(self, texts: Sequence[str]) -> Floats:
        """Return the logits that each text gets when it is put to the network alone."""
        tokens = self._tokens(texts, self.limit)
        batches = self._batches(np.array([len(ids) for ids in tokens["input_ids"]]), self._most)
        return self._logits(tokens, batches, self._side)

    def _logits(self, tokens: dict[str, list[Any]], batches: Sequence[Ints], side: Side | None) -> Floats:
        import torch

        logits = np.empty((len(tokens["input_ids"]), self.module.config.num_labels))
        with evaluating(self.module), torch.no_grad():
            for rows in batches:
                given = self._padded(tokens, rows, side)
                logits[rows] = self.module(**given, return_dict=True).logits.float().cpu().numpy()
        return logits

    def _harmless_side(self) -> Side | None:
        """Return the side on which padding leaves the logits as they are, if there is one.

        The tokenizer's own side does not tell. On the left, padding shifts GPT-2's positions, on the right it hides
        XLNet's last token, and FNet mixes it into the text on either side.
        """
        import torch

        if self._pad is None:
            return None
        tokens = self._tokens(_PROBES, self.limit)
        rows = np.arange(len(_PROBES))
        if len({len(ids) for ids in tokens["input_ids"]}) == 1:
            return None
        sides: list[Side] = ["right", "left"]
        try:
            alone = self._logits(tokens, np.split(rows, len(rows)), None)
            errors = {side: np.abs(self._logits(tokens, [rows], side) - alone).max() for side in sides}
        except (RuntimeError, ValueError, IndexError):
            # Some networks refuse a text this short. The engine reports those that refuse the user's texts too.
            return None
        rounding = max(_ROUNDING, 4 * torch.finfo(self.module.dtype).eps) * np.abs(alone).max()
        best = min(sides, key=errors.__getitem__)
        return best if errors[best] <= rounding else None

    def lengths(self, texts: Sequence[str]) -> Ints:
        """In tokens; one over the limit for a text that is cut short."""
        starts = range(0, len(texts), 1000)
        parts = (self._tokens(texts[start : start + 1000], self.limit + 1, padding=False) for start in starts)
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
        layer = self.module.get_input_embeddings()
        found = []
        step = max(self._most // 2 // len(tokens["input_ids"][0]), 1) if self._pad is not None else 1
        with evaluating(self.module), torch.inference_mode(False), torch.enable_grad():
            ids = self._padded(tokens, np.zeros(1, np.int64), None)["input_ids"]
            kept = torch.tensor(special or [1], device=self._device).bool()
            start = layer(torch.where(kept, ids, self._blank)).detach()
            way = layer(ids).detach() - start
            for part in np.split(points, range(step, len(points), step)):
                along = way.new_tensor(part)[:, None, None].repeat(1, way.shape[1], 1).requires_grad_()
                given = self._padded(tokens, np.zeros(len(part), np.int64), None)
                with _embedding_replaced(self.module, lambda _, along=along: start + along * way):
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

        def watch(embedded: Any) -> Any:
            seen.append(embedded.detach().requires_grad_())
            return seen[-1].clone()  # Some networks add their positions in place.

        with evaluating(self.module), torch.inference_mode(False), torch.enable_grad():
            # A backward pass keeps every layer's output, so it takes fewer tokens at a time.
            for rows in self._batches(np.array([len(ids) for ids in tokens["input_ids"]]), self._most // 2):
                seen.clear()
                given = self._padded(tokens, rows, self._side)
                with _embedding_replaced(self.module, watch):
                    logits = self.module(**given, return_dict=True).logits.float()
                (block,) = torch.autograd.grad((logits * logits.new_tensor(weights[rows])).sum(), seen[0])
                block = block[:, : given["input_ids"].shape[1]].float().nan_to_num(0, 0, 0).cpu().numpy()
                for row, values in zip(rows.tolist(), block, strict=True):
                    size = len(spans[row])
                    own = values[len(values) - size :] if self._side == "left" else values[:size]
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
        options = self._options | more
        # A pipeline takes one text at a time, so only padding to a fixed length is part of how it reads them.
        options["padding"] = "max_length" if options.get("padding") == "max_length" else False
        tokens = dict(self.tokenizer(list(texts), truncation=True, max_length=limit, verbose=False, **options))
        # With no special tokens an empty text has none at all, and a network needs one.
        tokens["input_ids"] = [ids or [self._blank] for ids in tokens["input_ids"]]
        return tokens

    def _batches(self, lengths: Ints, most: int) -> list[Ints]:
        """A decoder with no padding token refuses a batch, even of texts of one length."""
        if self._side is None:
            return by_equal_length(lengths, most if self._pad is not None else 1)
        return by_length(lengths, most, self._a_pass)

    def _padded(self, tokens: dict[str, list[Any]], rows: Ints, side: Side | None) -> dict[str, Any]:
        import torch

        lengths = [len(tokens["input_ids"][row]) for row in rows]
        shape = (len(rows), max(lengths))
        blocks = {name: np.full(shape, (self._pad or 0) if name == "input_ids" else 0, np.int64) for name in tokens}
        for name, block in blocks.items():
            for line, row, length in zip(block, rows, lengths, strict=True):
                own = tokens[name][row] or int(name == "attention_mask")
                line[slice(-length, None) if side == "left" else slice(length)] = own
        return {name: torch.from_numpy(block).to(self._device) for name, block in blocks.items()}


@contextmanager
def _embedding_replaced(module: Any, change: Callable[..., Any]) -> Iterator[None]:
    """Pass the text's embeddings through `change`, in the one forward pass that this is open for.

    BART and T5 hold their table of embeddings in several layers, and GPT-2 looks up token types in it as well, so it
    is the first look-up in any of them that counts.
    """
    table = module.get_input_embeddings().weight
    changed = False

    def hook(layer: Any, given: Any, embedded: Any) -> Any:
        nonlocal changed
        if changed:
            return embedded
        changed = True
        # XLNet alone puts the axis of tokens before that of texts.
        if module.config.model_type == "xlnet":
            return change(embedded.transpose(0, 1)).transpose(0, 1)
        return change(embedded)

    with ExitStack() as hooks:
        for layer in module.modules():
            if getattr(layer, "weight", None) is table:
                hooks.enter_context(layer.register_forward_hook(hook))
        yield


def _limit(module: Any, tokenizer: Any, options: Mapping[str, Any] | None) -> int:
    """Return how many tokens are read. A pipeline that was not told to truncate reads all that the network can."""
    if options is not None and not any(options.get(name) for name in ("truncation", "max_length", "padding")):
        return _positions(module)
    return int(min((options or {}).get("max_length") or tokenizer.model_max_length, _positions(module)))


def _positions(module: Any) -> int:
    """RoBERTa and its kin number their positions from after the padding token's."""
    most = getattr(module.config, "max_position_embeddings", None) or 0
    table = getattr(getattr(module.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return int(most - (0 if padding is None else padding + 1)) if most > 0 else _NO_LIMIT


def network_of(adapter: Adapter) -> TextNetwork | None:
    return adapter.score if isinstance(adapter.score, TextNetwork) else None
