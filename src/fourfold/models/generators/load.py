"""From what the user names as a language model to its Generator."""

import os
from collections.abc import Iterator, Mapping, Sequence

from fourfold.errors import InputError, ModelError
from fourfold.models.formats.hugging_face import is_pretrained
from fourfold.models.generators.base import Generator, Prompt, Reply, read_reply
from fourfold.models.generators.endpoint import endpoint_generator
from fourfold.models.generators.local import local_generator
from fourfold.models.load import find_model, is_address

_FUNCTION_COST = 1e9
"""Nothing tells what a function costs. This allows a check 8,000 answers at standard effort."""
_KINDS = "hf:NAME, a Hugging Face folder, an OpenAI-compatible http(s):// address or python:MODULE:FUNCTION"


def load_generator(
    model: object, name: str | None, tokens: int | None, device: str, trust_pickle: bool, timeout: float | None = None
) -> Generator:
    if is_address(model):
        return endpoint_generator(str(model), name, tokens, timeout)
    if name:
        raise InputError("--model-name chooses among an endpoint's models, and --model is no address; leave it out")
    if isinstance(model, str | os.PathLike) and not (written := os.fspath(model)).startswith("python:"):
        if not is_pretrained(written):
            raise InputError(f"--model names no folder; for a language model, give {_KINDS}")
        return local_generator(written, tokens, device, trust_pickle)
    found = find_model(model, trust_pickle)
    function = found.model
    if hasattr(function, "save_pretrained"):
        raise InputError("a Hugging Face model is audited from its folder; save it and its tokenizer, and give that")
    if not callable(function):
        raise InputError(f"the model is a {type(function).__name__}, which cannot be called; give {_KINDS}")
    if tokens:
        raise InputError("--answer-tokens cannot reach a function; leave it out, and set the length in the function")

    def ask(prompts: Sequence[Prompt]) -> Iterator[tuple[int, Reply]]:
        raw = function([prompt.text for prompt in prompts])
        several = hasattr(raw, "__iter__") and not isinstance(raw, str | bytes | Mapping)
        answers = list(raw) if several else []
        if len(answers) != len(prompts):
            what = f"{len(answers):,} answers" if several else f"a single {type(raw).__name__}"
            raise ModelError(f"the model returned {what} for {len(prompts):,} prompts; return a string for each")
        return enumerate(map(read_reply, answers))

    own_name = found.name or getattr(function, "__name__", type(function).__name__)
    return Generator(own_name, "Python function", ask, lambda words: _FUNCTION_COST)
