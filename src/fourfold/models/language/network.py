"""A Hugging Face text classifier: its logits for strings, and their gradients by the token embeddings."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np

from fourfold.models.adapter import Adapter
from fourfold.models.batch_limit import BatchLimit
from fourfold.models.device import Placement, device_of, is_gpu, placed
from fourfold.models.language.batching import by_equal_length, by_length
from fourfold.models.language.memory import backward_bytes, forward_bytes, token_limit
from fourfold.models.torch_module import evaluating
from fourfold.stats.arrays import Floats, Ints

MAX_CPU_TOKENS = 2048
"""The most tokens in one pass on a CPU, padding included."""
_GPU_TEXTS = 4096
"""The texts that the engine hands over at once on a GPU."""
_PASS_COST = {"cpu": 64, "other": 4096}
"""What a pass costs before its first token, in tokens: every weight is read once, however few the texts."""
_DEFAULT_LIMIT = 4096
"""The tokens read by a model that states no limit."""
_PROBES = ("Good.", "It was not what we had hoped for.", "The parcel came late, and nobody could tell us why, " * 2)
"""Texts of unequal lengths, on which padding is tried."""
_OWN_OPTIONS = ("truncation", "max_length", "return_tensors", "verbose")
"""The options of a tokenizer that are never taken over from a pipeline."""
_TOLERANCE = 1e-4
"""The share by which a batch may move a logit in single precision."""


PaddingSide = Literal["left", "right"]


class GradientPath(NamedTuple):
    """The straight path of integrated gradients, from a baseline of padding embeddings to the text itself."""

    gradients: Floats
    """For each point and token, the derivative of the score as that token moves along the path."""
    scores: Floats
    """The score at each point."""
    spans: list[tuple[int, int]]
    """Each token's characters in the text, which are none for a special token."""


class TokenGradients(NamedTuple):
    """The gradients of one text."""

    values: Floats
    """For each token, the gradient by its embedding."""
    spans: Ints
    """Where each token starts and ends in the text."""


class TextNetwork:
    """A sequence classifier with its tokenizer, which batches texts without changing their logits."""

    def __init__(
        self, module: Any, tokenizer: Any, device: str = "auto", options: Mapping[str, Any] | None = None
    ) -> None:
        """Wrap the module. `options` are those that a pipeline hands its tokenizer, or None with no pipeline."""
        self.module = placed(module, device)
        self.outputs: int = module.config.num_labels
        """How many logits it gives a text."""
        self._first_output = 0
        # A fast tokenizer remembers how it was last told to truncate.
        self.tokenizer = copy.deepcopy(tokenizer)
        self.limit = _token_limit(module, tokenizer, options)
        """The most tokens that are read of a text."""
        self._device = device_of(self.module)
        self.placement = Placement(
            self._device,
            _GPU_TEXTS if is_gpu(self._device) else None,
            token_limit(self.module, MAX_CPU_TOKENS, forward_bytes),
            token_limit(self.module, MAX_CPU_TOKENS // 2, backward_bytes),
        )
        kind = "cpu" if self._device.type == "cpu" else "other"
        self._pass_cost = _PASS_COST[kind]
        self._pad_id = getattr(module.config.get_text_config(), "pad_token_id", None)
        self._options = {name: value for name, value in (options or {}).items() if name not in _OWN_OPTIONS}
        self._padding_side = self._harmless_padding_side()
        """Where texts are padded to share a batch, or None if only texts of one length may share one."""

    def __call__(self, texts: Sequence[str]) -> Floats:
        """Return the logits that each text gets when it is put to the network alone."""
        tokens = self._tokenize(texts, self.limit)
        batches = self._batches(np.array([len(ids) for ids in tokens["input_ids"]]), self.placement.forward.size)
        return self._logits(tokens, batches, self._padding_side)

    def only(self, output: int) -> "TextNetwork":
        """Return the network that gives just this one of the logits, and shares the module."""
        network = copy.copy(self)
        network.outputs = 1
        network._first_output = output
        return network

    def _forward(self, inputs: Mapping[str, Any]) -> Any:
        logits = self.module(**inputs, return_dict=True).logits
        return logits[:, self._first_output : self._first_output + self.outputs].float()

    def _logits(self, tokens: dict[str, list[Any]], batches: Sequence[Ints], side: PaddingSide | None) -> Floats:
        import torch

        logits = np.empty((len(tokens["input_ids"]), self.outputs))

        def predict(rows: Ints) -> None:
            logits[rows] = self._forward(self._padded(tokens, rows, side)).cpu().numpy()

        with evaluating(self.module), torch.no_grad():
            for rows in batches:
                _in_passes(predict, tokens, rows, self.placement.forward)
        return logits

    def _harmless_padding_side(self) -> PaddingSide | None:
        """Return the side on which padding leaves the logits as they are, if there is one.

        The tokenizer's own side does not tell. On the left, padding shifts GPT-2's positions, on the right it hides
        XLNet's last token, and FNet mixes it into the text on either side.
        """
        import torch

        if self._pad_id is None:
            return None
        tokens = self._tokenize(_PROBES, self.limit)
        rows = np.arange(len(_PROBES))
        if len({len(ids) for ids in tokens["input_ids"]}) == 1:
            return None
        sides: list[PaddingSide] = ["right", "left"]
        try:
            alone = self._logits(tokens, np.split(rows, len(rows)), None)
            errors = {side: np.abs(self._logits(tokens, [rows], side) - alone).max() for side in sides}
        except (RuntimeError, ValueError, IndexError):
            # Some networks refuse a text this short. The engine reports those that refuse the user's texts too.
            return None
        rounding = max(_TOLERANCE, 4 * torch.finfo(self.module.dtype).eps) * np.abs(alone).max()
        best = min(sides, key=errors.__getitem__)
        return best if errors[best] <= rounding else None

    def lengths(self, texts: Sequence[str]) -> Ints:
        """Return each text's length in tokens, which is one over the limit for a text that is truncated."""
        starts = range(0, len(texts), 1000)
        chunks = (self._tokenize(texts[start : start + 1000], self.limit + 1, padding=False) for start in starts)
        return np.array([len(ids) for chunk in chunks for ids in chunk["input_ids"]])

    def cost(self, texts: Sequence[str]) -> float:
        """Return the multiply-adds for an average text: every weight but the embeddings, once for each token."""
        import torch

        embedding_tables = {
            id(layer.weight) for layer in self.module.modules() if isinstance(layer, torch.nn.Embedding)
        }
        weights = sum(weight.numel() for weight in self.module.parameters() if id(weight) not in embedding_tables)
        return max(float(weights * self.lengths(texts).mean()), 1.0)

    def read(self, text: str) -> int:
        """Return how many of the text's characters come within the limit, or all if the tokenizer cannot tell."""
        if not self.has_offsets or self.tokenizer.truncation_side != "right" or self.lengths([text])[0] <= self.limit:
            return len(text)
        tokens = self._tokenize([text], self.limit, return_offsets_mapping=True)
        return int(max(end for _, end in tokens["offset_mapping"][0]))

    @property
    def has_offsets(self) -> bool:
        """Return whether the tokenizer is a fast one. Only those say where in the text each token is."""
        return bool(getattr(self.tokenizer, "is_fast", False))

    def path_gradients(self, text: str, class_index: int, points: Floats) -> GradientPath:
        """Return a class's probability and its gradients at these points of the path, which runs from 0 to 1.

        At 0 every token but the special ones has the embedding of padding. No gradient is left on a weight.
        """
        import torch

        tokens = self._tokenize([text], self.limit, return_offsets_mapping=True, return_special_tokens_mask=True)
        spans = tokens.pop("offset_mapping")[0]
        special = tokens.pop("special_tokens_mask")[0]
        embed = self.module.get_input_embeddings()
        limit = self.placement.backward if self._pad_id is not None else BatchLimit(1)

        def at_points(chunk: slice) -> tuple[Any, Any]:
            alphas = direction.new_tensor(points[chunk])[:, None, None].repeat(1, direction.shape[1], 1)
            alphas.requires_grad_()
            inputs = {name: row.repeat(len(alphas), 1) for name, row in text_inputs.items()}
            with _embedding_replaced(self.module, lambda _: baseline + alphas * direction):
                logits = self._forward(inputs)
            if logits.shape[1] == 1:
                logits = torch.cat([0 * logits, logits], 1)
            probabilities = logits.softmax(1)[:, class_index]
            (gradient,) = torch.autograd.grad(probabilities.sum(), alphas)
            return gradient[:, : len(spans), 0].float().cpu().numpy(), probabilities.detach().cpu().numpy()

        with evaluating(self.module), torch.inference_mode(False), torch.enable_grad():
            text_inputs = self._padded(tokens, np.zeros(1, np.int64), None)
            ids = text_inputs["input_ids"]
            is_special = torch.tensor(special or [1], device=self._device).bool()
            baseline = embed(torch.where(is_special, ids, self._baseline_id)).detach()
            direction = embed(ids).detach() - baseline
            gradients, scores = zip(*limit.map(at_points, len(points), [ids.shape[1]] * len(points)), strict=True)
        return GradientPath(
            np.concatenate(gradients, dtype=np.float64),
            np.concatenate(scores, dtype=np.float64),
            [tuple(span) for span in spans],
        )

    def token_gradients(self, texts: Sequence[str], weights: Floats) -> list[TokenGradients]:
        """Return the gradients of each text's weighted sum of logits. No gradient is left on a weight."""
        import torch

        tokens = self._tokenize(texts, self.limit, return_offsets_mapping=True)
        spans = tokens.pop("offset_mapping")
        by_row = {}
        embeddings: list[Any] = []

        def watch(embedded: Any) -> Any:
            embeddings.append(embedded.detach().requires_grad_())
            return embeddings[-1].clone()  # Some networks add their positions in place.

        def differentiate(rows: Ints) -> None:
            embeddings.clear()
            inputs = self._padded(tokens, rows, self._padding_side)
            with _embedding_replaced(self.module, watch):
                logits = self._forward(inputs)
            (gradients,) = torch.autograd.grad((logits * logits.new_tensor(weights[rows])).sum(), embeddings[0])
            gradients = gradients[:, : inputs["input_ids"].shape[1]].float().nan_to_num(0, 0, 0).cpu().numpy()
            for row, values in zip(rows.tolist(), gradients, strict=True):
                size = len(spans[row])
                unpadded = values[len(values) - size :] if self._padding_side == "left" else values[:size]
                by_row[row] = TokenGradients(unpadded, np.array(spans[row], np.int64).reshape(size, 2))

        limit = self.placement.backward
        with evaluating(self.module), torch.inference_mode(False), torch.enable_grad():
            for rows in self._batches(np.array([len(ids) for ids in tokens["input_ids"]]), limit.size):
                _in_passes(differentiate, tokens, rows, limit)
        return [by_row[row] for row in range(len(texts))]

    def embedded(self, words: Sequence[str], direction: Floats) -> Floats:
        """Return each word's embedding projected on `direction`: its tokens' sum, over the root of their number."""
        import torch

        # The wrapper round the tokenizer would take several times as long as the work.
        backend = self.tokenizer.backend_tokenizer
        backend.no_padding()
        encoded = backend.encode_batch_fast([f" {word}" for word in words], add_special_tokens=False)
        token_ids = [encoding.ids for encoding in encoded]
        sizes = np.array([len(ids) for ids in token_ids])
        ids, inverse = np.unique(np.array([token for ids in token_ids for token in ids], np.int64), return_inverse=True)
        with torch.no_grad():
            vectors = self.module.get_input_embeddings()(torch.from_numpy(ids).to(self._device)).float()
            projections = (vectors @ vectors.new_tensor(direction)).cpu().numpy()
        sums = np.bincount(np.repeat(np.arange(len(words)), sizes), projections[inverse], len(words))
        return np.asarray(sums / np.sqrt(np.maximum(sizes, 1)))

    @property
    def _baseline_id(self) -> int:
        candidates = (self.tokenizer.pad_token_id, self.tokenizer.unk_token_id, self.tokenizer.eos_token_id, 0)
        return int(next(token for token in candidates if token is not None))

    def _tokenize(self, texts: Sequence[str], limit: int, **overrides: bool) -> dict[str, list[Any]]:
        options = self._options | overrides
        # A pipeline takes one text at a time, so only padding to a fixed length is part of how it reads them.
        options["padding"] = "max_length" if options.get("padding") == "max_length" else False
        tokens = dict(self.tokenizer(list(texts), truncation=True, max_length=limit, verbose=False, **options))
        # With no special tokens an empty text has none at all, and a network needs one.
        tokens["input_ids"] = [ids or [self._baseline_id] for ids in tokens["input_ids"]]
        return tokens

    def _batches(self, lengths: Ints, max_tokens: int) -> list[Ints]:
        """Return the rows of each pass. A decoder with no padding token refuses a batch, even of equal lengths."""
        if self._padding_side is None:
            return by_equal_length(lengths, max_tokens if self._pad_id is not None else 1)
        return by_length(lengths, max_tokens, self._pass_cost)

    def _padded(self, tokens: dict[str, list[Any]], rows: Ints, side: PaddingSide | None) -> dict[str, Any]:
        import torch

        lengths = [len(tokens["input_ids"][row]) for row in rows]
        shape = (len(rows), max(lengths))
        arrays = {name: np.zeros(shape, np.int64) for name in tokens}
        arrays["input_ids"][:] = self._pad_id or 0
        for name, array in arrays.items():
            for line, row, length in zip(array, rows, lengths, strict=True):
                filled = slice(-length, None) if side == "left" else slice(length)
                # An empty text was given one token, which must be attended to.
                line[filled] = tokens[name][row] or int(name == "attention_mask")
        return {name: torch.from_numpy(array).to(self._device) for name, array in arrays.items()}


def _in_passes(work: Callable[[Ints], None], tokens: dict[str, list[Any]], rows: Ints, limit: BatchLimit) -> None:
    """Do the work on one planned batch, which takes several passes if the device has run out of memory."""
    longest = max(len(tokens["input_ids"][row]) for row in rows)
    list(limit.map(lambda part: work(rows[part]), len(rows), [longest] * len(rows)))


@contextmanager
def _embedding_replaced(module: Any, change: Callable[..., Any]) -> Iterator[None]:
    """Pass the text's embeddings through `change`, in the one forward pass that this is open for.

    BART and T5 hold their table of embeddings in several layers, and GPT-2 looks up token types in it as well, so it
    is the first look-up in any of them that counts.
    """
    table = module.get_input_embeddings().weight
    changed = False

    def hook(layer: Any, inputs: Any, embedded: Any) -> Any:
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


def _token_limit(module: Any, tokenizer: Any, options: Mapping[str, Any] | None) -> int:
    """Return how many tokens are read. A pipeline that was not told to truncate reads all that the network can."""
    if options is not None and not any(options.get(name) for name in ("truncation", "max_length", "padding")):
        return _max_positions(module)
    return int(min((options or {}).get("max_length") or tokenizer.model_max_length, _max_positions(module)))


def _max_positions(module: Any) -> int:
    """Return how many tokens fit. RoBERTa and its kin number their positions from after the padding token's."""
    positions = getattr(module.config, "max_position_embeddings", None) or 0
    table = getattr(getattr(module.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    if positions <= 0:
        return _DEFAULT_LIMIT
    return int(positions if padding is None else positions - padding - 1)


def network_of(adapter: Adapter) -> TextNetwork | None:
    """Return the network behind the adapter, if it has one. It gives access to tokens and their gradients."""
    return adapter.score if isinstance(adapter.score, TextNetwork) else None
