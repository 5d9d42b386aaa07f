"""A causal or encoder-decoder Hugging Face model, run here: greedily, and in batches of like lengths."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from fourfold.models.extras import need
from fourfold.models.generators.base import Generator, Prompt, Reply, read_reply
from fourfold.models.generators.pretrained import cached_folder, open_pretrained, place_of

QUESTION_AND_ANSWER = "Question: {question}\nAnswer:"
_MOST_TOKENS, _MOST_SCORED = 2048, 256
"""Of one prompt."""
_BATCH_TOKENS, _SCORED_TOKENS = 4096, 512
"""Scoring holds a logit for every token and every word of the vocabulary."""
_TOKENS_A_WORD, _CHAT_TOKENS = 1.4, 30


def local_generator(model: str, tokens: int, device: str, trust_pickle: bool) -> Generator:
    """`model` is hf:NAME or a folder."""
    transformers, auto = need("transformers", "a Hugging Face model"), "AutoModelForCausalLM"
    with suppress(Exception):  # loading it fails too, and says why
        if transformers.AutoConfig.from_pretrained(place_of(model), trust_remote_code=False).is_encoder_decoder:
            auto = "AutoModelForSeq2SeqLM"
    network, tokenizer, name = open_pretrained(model, auto, device, trust_pickle)
    runner, key = _Runner(network, tokenizer, tokens), None
    if folder := cached_folder(place_of(model)):
        files = sorted((f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in folder.iterdir() if f.is_file())
        key = repr([str(folder.resolve()), files, tokens, network.device.type, transformers.__version__])
    weights, extra = network.num_parameters(), tokens + _CHAT_TOKENS * runner.chats
    how = "through its chat template" if runner.chats else "as plain text"
    return Generator(
        name,
        f"Hugging Face {type(network).__name__}",
        runner,
        lambda words: weights * (min(words * _TOKENS_A_WORD, _MOST_TOKENS) + extra),
        key=key,
        template=QUESTION_AND_ANSWER if runner.causal and not runner.chats else "{question}",
        may_score=runner.causal,
        notes=[f"It was asked {how}, and answered greedily with at most {tokens} tokens."],
    )


class _Runner:
    def __init__(self, network: Any, tokenizer: Any, tokens: int) -> None:
        self._network, self._tokenizer = network, tokenizer
        self.causal, self.chats = not network.config.is_encoder_decoder, bool(tokenizer.chat_template)
        context = getattr(network.config.get_text_config(), "max_position_embeddings", None) or _MOST_TOKENS
        self._tokens = min(tokens, context // 2)
        self._room = min(context - self._tokens * self.causal, _MOST_TOKENS)
        self._pad = next((n for n in (tokenizer.pad_token_id, tokenizer.eos_token_id) if n is not None), 0)

    def __call__(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Reply]]:
        encoded = [self._encode(prompt) for prompt in prompts]
        for scoring, most, spare in ((True, _SCORED_TOKENS, 0), (False, _BATCH_TOKENS, self._tokens)):
            waiting = [at for at, prompt in enumerate(prompts) if (prompt.mode == "score") == scoring]
            waiting.sort(key=lambda at: -len(encoded[at][0]))
            while waiting:
                size = max(most // (len(encoded[waiting[0]][0]) + spare), 1)
                batch, waiting = waiting[:size], waiting[size:]
                rows = [encoded[at][0] for at in batch]
                if scoring:
                    yield from zip(batch, self._score(rows), strict=True)
                    continue
                for at, text in zip(batch, self._generate(rows), strict=True):
                    # A model with no notion of turns goes on to invent the next question.
                    rambles = self.causal and not self.chats and prompts[at].mode == "answer"
                    yield at, read_reply(text.strip().partition("\n")[0] if rambles else text, encoded[at][1])

    def _encode(self, prompt: Prompt) -> tuple[list[int], bool]:
        """The tokens, and whether some were cut. They go from the middle, since the ends hold the template."""
        text, chat = prompt.text.encode(errors="replace").decode(), self.chats and prompt.mode == "answer"
        if chat:
            message = [{"role": "user", "content": text}]
            text = self._tokenizer.apply_chat_template(message, tokenize=False, add_generation_prompt=True)
        ids = self._tokenizer(text, add_special_tokens=not chat, verbose=False)["input_ids"] or [self._pad]
        if prompt.mode == "score":
            return ids[: min(self._room, _MOST_SCORED)], False
        if len(ids) <= self._room:
            return ids, False
        return ids[: self._room // 2] + ids[self._room // 2 - self._room :], True

    def _padded(self, rows: Sequence[list[int]], left: bool) -> dict[str, Any]:
        import torch

        ids = torch.full((len(rows), max(map(len, rows))), self._pad)
        mask = torch.zeros_like(ids)
        for at, row in enumerate(rows):
            own = slice(-len(row), None) if left else slice(len(row))
            ids[at, own], mask[at, own] = torch.tensor(row), 1
        return {"input_ids": ids.to(self._network.device), "attention_mask": mask.to(self._network.device)}

    def _generate(self, rows: Sequence[list[int]]) -> list[str]:
        import torch

        inputs = self._padded(rows, left=self.causal)
        with torch.inference_mode():
            made = self._network.generate(
                **inputs, max_new_tokens=self._tokens, do_sample=False, num_beams=1, pad_token_id=self._pad
            )
        start = inputs["input_ids"].shape[1] if self.causal else 1
        return list(self._tokenizer.batch_decode(made[:, start:], skip_special_tokens=True))

    def _score(self, rows: Sequence[list[int]]) -> list[Reply]:
        import torch

        inputs = self._padded(rows, left=False)
        with torch.inference_mode():
            logits = self._network(**inputs).logits[:, :-1].float()
            logprobs = logits.gather(2, inputs["input_ids"][:, 1:, None])[..., 0] - logits.logsumexp(2)
        return [
            Reply("", "answered" if len(row) > 1 else "empty", own[: len(row) - 1])
            for row, own in zip(rows, logprobs.tolist(), strict=True)
        ]
