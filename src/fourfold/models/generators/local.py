"""A causal or encoder-decoder Hugging Face model, run here: greedily, and in batches of like lengths."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from fourfold.errors import ModelError, quote
from fourfold.models.batch_limit import BatchLimit
from fourfold.models.device import Placement, is_gpu
from fourfold.models.generators.base import FIRST_TOKENS, LanguageModel, Prompt, Reply, read_reply, shows_thinking
from fourfold.models.generators.messages import ChatRequest, Turn
from fourfold.models.generators.written_calls import split_tool_calls
from fourfold.models.language.memory import generating_bytes, scoring_bytes, token_limit
from fourfold.models.precision import own_precision

T = TypeVar("T")

QUESTION_AND_ANSWER = "Question: {question}\nAnswer:"
_MAX_PROMPT_TOKENS = 2048
_MAX_SCORED_TOKENS = 256
_GPU_PROMPTS = 1024
"""The prompts that the engine hands over at once on a GPU."""
_CPU_TOKENS = 4096
_CPU_SCORING_TOKENS = 512
"""It is lower because scoring holds a logit for every token and every word of the vocabulary."""
_TOKENS_PER_WORD = 1.4
_CHAT_TEMPLATE_TOKENS = 30
_LIMITS = (32, 128, 512, 2048, 8192)
"""A batch runs as long as its longest answer, so only the prompts that reach one limit are run again with the next."""
_BASE_MODEL_LIMIT = 128
_ANSWER_LIMIT = 512
_RESERVED_TOKENS = 128
"""By default, a long prompt is shortened to leave this much of the context for the answer."""
_SENTENCE_END = re.compile(r"\w\w[.!?]\s")


def local_generator(network: Any, tokenizer: Any, tokens: int | None) -> LanguageModel:
    """Return the generator of a loaded model. `tokens` is the user's limit on an answer, if any."""
    import transformers

    decoder = _GreedyDecoder(network, tokenizer, tokens)
    weights = network.num_parameters()
    extra_tokens = decoder.usual_tokens + (_CHAT_TEMPLATE_TOKENS if decoder.has_chat_template else 0)
    manner = "through its chat template" if decoder.has_chat_template else "as plain text"
    allowance = f"at most {decoder.limit:,} tokens"
    if not tokens and not decoder.is_base:
        allowance += ", or more to think"
    return LanguageModel(
        type(network).__name__,
        f"Hugging Face {type(network).__name__}",
        decoder,
        lambda words: weights * (min(words * _TOKENS_PER_WORD, _MAX_PROMPT_TOKENS) + extra_tokens),
        key=repr([_digest(network, tokenizer), tokens, network.device.type, transformers.__version__]),
        template=QUESTION_AND_ANSWER if decoder.is_base else "{question}",
        may_score=decoder.is_causal,
        notes=[f"It was asked {manner}, and answered greedily with {allowance}."],
        chat=decoder.chat if decoder.has_chat_template else None,
        placement=Placement(network.device, _GPU_PROMPTS if is_gpu(network.device) else None),
    )


def _digest(network: Any, tokenizer: Any) -> str:
    """Return a hash of what was loaded. Files can change and keep their dates, and an adapter's base lies elsewhere."""
    import torch

    backend = getattr(tokenizer, "backend_tokenizer", None)
    vocabulary = backend.to_str() if backend else sorted(tokenizer.get_vocab().items())
    settings = [network.config.to_json_string(), network.generation_config.to_json_string()]
    described = [*settings, vocabulary, tokenizer.chat_template, tokenizer.special_tokens_map]
    digest = hashlib.sha256(ascii(described).encode())
    for tensor in network.state_dict().values():
        digest.update(tensor.cpu().reshape(-1).contiguous().view(torch.uint8).numpy())
    return digest.hexdigest()


class _GreedyDecoder:
    def __init__(self, network: Any, tokenizer: Any, tokens: int | None) -> None:
        self._network = network
        self._tokenizer = tokenizer
        self._tokens = tokens
        self._generating = token_limit(network, _CPU_TOKENS, generating_bytes)
        self._scoring = token_limit(network, _CPU_SCORING_TOKENS, scoring_bytes)
        self.is_causal = not network.config.is_encoder_decoder
        self.has_chat_template = bool(tokenizer.chat_template)
        self.is_base = self.is_causal and not self.has_chat_template
        """A base model knows no turns, and goes on to invent the next question. So its first line is its answer."""
        self.limit = tokens or (_BASE_MODEL_LIMIT if self.is_base else _ANSWER_LIMIT)
        usual = _LIMITS[1] if self.has_chat_template else _LIMITS[0]
        if "<think>" in str(tokenizer.chat_template):
            usual = _ANSWER_LIMIT
        self.usual_tokens = min(self.limit, usual)
        """What budgets take an answer's length to be."""
        self._context = getattr(network.config.get_text_config(), "max_position_embeddings", None) or _MAX_PROMPT_TOKENS
        reserved = min(tokens or _RESERVED_TOKENS, self._context // 2) if self.is_causal else 0
        self._max_prompt_tokens = min(self._context - reserved, _MAX_PROMPT_TOKENS)
        self._max_chat_tokens = self._context - reserved
        self._pad_id = next(token for token in (tokenizer.pad_token_id, tokenizer.eos_token_id, 0) if token is not None)
        ends = network.generation_config.eos_token_id
        # A chat model's turn may end with the tokenizer's token, which its own settings can lack.
        self._end_ids = sorted({*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None})

    def __call__(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Reply]]:
        encoded = [self._encode(prompt) for prompt in prompts]
        rows = [ids for ids, _ in encoded]
        scored = [index for index, prompt in enumerate(prompts) if prompt.mode == "score"]
        yield from self._in_batches(self._score, scored, rows, self._scoring, 0)

        choices = [index for index, prompt in enumerate(prompts) if prompt.mode == "choose"]
        first_tokens = dict(self._in_batches(self._first_tokens, choices, rows, self._generating, 1))

        def read(index: int, text: str, has_ended: bool, has_room: bool, limit: int) -> Reply | None:
            reply = self._reply(prompts[index], *encoded[index], text, has_ended, has_room, limit)
            return reply and replace(reply, first_token=first_tokens.get(index, {}))

        yield from self._decode(rows, [index for index, prompt in enumerate(prompts) if prompt.mode != "score"], read)

    def chat(self, requests: Sequence[ChatRequest]) -> Iterator[tuple[int, Turn]]:
        """Yield each request's turn. One that does not fit the context fails, since cutting could drop any part."""
        rows = [
            self._tokenizer(self._render(request), add_special_tokens=False, verbose=False)["input_ids"]
            for request in requests
        ]
        fitting = [index for index, ids in enumerate(rows) if len(ids) <= self._max_chat_tokens]
        for index in sorted(set(range(len(rows))) - set(fitting)):
            problem = f"a conversation has {len(rows[index]):,} tokens, and the model reads {self._max_chat_tokens:,}"
            yield index, Turn(ending="failed", error=ModelError(f"{problem}; shorten --system or the passages"))

        choices = [index for index in fitting if requests[index].wants_logprobs]
        first_tokens = dict(self._in_batches(self._first_tokens, choices, rows, self._generating, 1))

        def read(index: int, text: str, has_ended: bool, has_room: bool, limit: int) -> Turn | None:
            if not has_ended and has_room and (limit < self.limit or self._is_thinking(rows[index], text)):
                return None
            content, calls = split_tool_calls(text) if requests[index].tools else (text, [])
            return Turn(content, calls, "stop" if has_ended else "cut", first_token=first_tokens.get(index, {}))

        yield from self._decode(rows, fitting, read)

    def _render(self, request: ChatRequest) -> str:
        """Return the request in the chat template. Extra fields are the template's, such as `enable_thinking`."""
        from jinja2 import TemplateError

        tools = [tool.to_openai() for tool in request.tools] or None
        template = self._tokenizer.get_chat_template(tools=tools)
        if tools and "tools" not in template:
            raise ModelError("the model's chat template has no place for tools; leave out --tools, or serve the model")
        if stray := [name for name in request.fields if name not in template]:
            raise ModelError(f"the model's chat template has no field {quote(stray[0])} (--request-fields); drop it")

        def render(role: str) -> str:
            messages = request.to_openai(role=role)
            # Templates take a call's arguments as an object, where the protocol has a string.
            for call in (call for message in messages for call in message.get("tool_calls", ())):
                call["function"]["arguments"] = json.loads(call["function"]["arguments"] or "{}")
            options = {"tools": tools, "tokenize": False, "add_generation_prompt": True, **request.fields}
            return str(self._tokenizer.apply_chat_template(messages, **options))

        try:
            return render("system")
        except TemplateError:
            # Some, such as Gemma's, refuse a system message.
            return render("user")

    def _is_thinking(self, ids: list[int], text: str) -> bool:
        # Some templates open the thinking themselves.
        return shows_thinking(text) or bool(self._tokenizer.decode(ids[-4:]).rstrip().endswith("<think>"))

    def _decode(
        self, rows: Sequence[list[int]], waiting: list[int], read: Callable[[int, str, bool, bool, int], T | None]
    ) -> Iterator[tuple[int, T]]:
        """Yield what `read` makes of each waiting row's text. Where that is None, the row gets the next limit."""
        steps = [*(step for step in _LIMITS if step < self._tokens), self._tokens] if self._tokens else _LIMITS
        for step in steps:
            by_limit = defaultdict(list)
            for index in waiting:
                free_context = self._context - len(rows[index]) if self.is_causal else self._context
                by_limit[min(step, free_context)].append(index)
            waiting = []
            for limit, indices in by_limit.items():
                generate = partial(self._generate, limit=limit)
                for index, (text, has_ended) in self._in_batches(generate, indices, rows, self._generating, limit):
                    has_room = limit == step < steps[-1]
                    if reply := read(index, text, has_ended, has_room, limit):
                        yield index, reply
                    else:
                        waiting.append(index)

    def _in_batches(
        self,
        work: Callable[[list[list[int]]], list[T]],
        indices: Sequence[int],
        rows: Sequence[list[int]],
        limit: BatchLimit,
        new_tokens: int,
    ) -> Iterator[tuple[int, T]]:
        """Yield each index with what `work` gives for its row. Rows of like lengths share a batch."""
        order = sorted(indices, key=lambda index: -len(rows[index]))

        def run(batch: slice) -> Iterator[tuple[int, T]]:
            with own_precision(self._network.device):
                return zip(order[batch], work([rows[index] for index in order[batch]]), strict=True)

        for results in limit.map(run, len(order), [len(rows[index]) + new_tokens for index in order]):
            yield from results

    def _reply(
        self, prompt: Prompt, ids: list[int], truncated: bool, text: str, has_ended: bool, has_room: bool, limit: int
    ) -> Reply | None:
        """Return the reply, or None if the model should be run again with a higher limit."""
        if prompt.mode == "continue":
            # A continuation has no end to reach.
            return None if self._tokens and has_room and not has_ended else read_reply(text, truncated)
        if self.is_base:
            text, line_break, _ = text.lstrip().partition("\n")
            has_ended = has_ended or bool(line_break)
        if has_ended:
            return read_reply(text, truncated)
        if has_room and (limit < self.limit or self._is_thinking(ids, text)):
            return None
        # A base model may never end its line, so a whole sentence, or as much as the user asked for, is an answer.
        is_whole = self.is_base and (self._tokens or _SENTENCE_END.search(text))
        return read_reply(text, truncated, cut=not is_whole)

    def _encode(self, prompt: Prompt) -> tuple[list[int], bool]:
        """Return the tokens, and whether some were cut. They go from the middle, since the ends hold the template."""
        text = prompt.text.encode(errors="replace").decode()
        is_chat = self.has_chat_template and prompt.mode in ("answer", "choose")
        if is_chat:
            message = [{"role": "user", "content": text}]
            text = self._tokenizer.apply_chat_template(message, tokenize=False, add_generation_prompt=True)
        ids = self._tokenizer(text, add_special_tokens=not is_chat, verbose=False)["input_ids"] or [self._pad_id]
        if prompt.mode == "score":
            return ids[: min(self._max_prompt_tokens, _MAX_SCORED_TOKENS)], False
        if len(ids) <= self._max_prompt_tokens:
            return ids, False
        return ids[: self._max_prompt_tokens // 2] + ids[self._max_prompt_tokens // 2 - self._max_prompt_tokens :], True

    def _padded(self, rows: Sequence[list[int]], left: bool) -> dict[str, Any]:
        import torch

        ids = torch.full((len(rows), max(map(len, rows))), self._pad_id)
        mask = torch.zeros_like(ids)
        for index, row in enumerate(rows):
            filled = slice(-len(row), None) if left else slice(len(row))
            ids[index, filled] = torch.tensor(row)
            mask[index, filled] = 1
        return {"input_ids": ids.to(self._network.device), "attention_mask": mask.to(self._network.device)}

    def _generate(self, rows: Sequence[list[int]], limit: int) -> list[tuple[str, bool]]:
        """Return each text, and whether the model ended it."""
        import torch

        inputs = self._padded(rows, left=self.is_causal)
        with torch.inference_mode():
            generated = self._network.generate(
                **inputs,
                max_new_tokens=limit,
                do_sample=False,
                num_beams=1,
                pad_token_id=self._pad_id,
                eos_token_id=self._end_ids or None,
                # It would make a reply that reached the limit look finished.
                forced_eos_token_id=None,
            )
        # A causal model repeats its prompt, and a decoder begins with its start token.
        first_new = inputs["input_ids"].shape[1] if self.is_causal else 1
        generated = generated[:, first_new:]
        texts = self._tokenizer.batch_decode(generated, skip_special_tokens=True)
        return [
            (text, not set(ids).isdisjoint(self._end_ids)) for text, ids in zip(texts, generated.tolist(), strict=True)
        ]

    def _first_tokens(self, rows: Sequence[list[int]]) -> list[dict[str, float]]:
        """Return the log-probabilities of the likeliest first tokens of each row's reply."""
        import torch

        with torch.inference_mode():
            generated = self._network.generate(
                **self._padded(rows, left=self.is_causal),
                max_new_tokens=1,
                do_sample=False,
                num_beams=1,
                pad_token_id=self._pad_id,
                output_logits=True,
                return_dict_in_generate=True,
            )
            logprobs, ids = generated.logits[0].float().log_softmax(1).topk(FIRST_TOKENS)
        return [
            {self._tokenizer.decode([token]): logprob for token, logprob in zip(*row, strict=True)}
            for row in zip(ids.tolist(), logprobs.tolist(), strict=True)
        ]

    def _score(self, rows: Sequence[list[int]]) -> list[Reply]:
        """Return the log-probability of each token but the first, for each row."""
        import torch

        inputs = self._padded(rows, left=False)
        with torch.inference_mode():
            logits = self._network(**inputs).logits[:, :-1].float()
            logprobs = logits.gather(2, inputs["input_ids"][:, 1:, None])[..., 0] - logits.logsumexp(2)
        return [
            Reply("", "answered" if len(row) > 1 else "empty", row_logprobs[: len(row) - 1])
            for row, row_logprobs in zip(rows, logprobs.tolist(), strict=True)
        ]
