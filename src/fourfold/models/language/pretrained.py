"""A Hugging Face model of text, with its tokenizer."""

import os
from typing import Any, NamedTuple

from fourfold.errors import InputError
from fourfold.models.formats.hugging_face import open_model


class Pretrained(NamedTuple):
    module: Any
    tokenizer: Any
    name: str


def load_pretrained(model: str | os.PathLike[str], auto: str, trust_pickle: bool = False) -> Pretrained:
    """`auto` names the class that builds it, such as AutoModelForSequenceClassification."""
    role = "a text classifier" if auto.endswith("Classification") else "a language model"
    module, tokenizer, name = open_model(model, role, lambda kind: auto, _tokenizer, trust_pickle)
    # With no files to read, transformers builds a tokenizer that knows only its special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise InputError(f"{name} has no tokenizer; save that beside the model, with its save_pretrained")
    return Pretrained(module, tokenizer, name)


def _tokenizer(place: str) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(place, trust_remote_code=False)
