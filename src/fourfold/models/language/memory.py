"""How many tokens of a Hugging Face model fit in one pass. These are estimates: a pass that runs out is halved."""

from collections.abc import Callable
from typing import Any

from fourfold.models.batch_limit import BatchLimit, power_of_two
from fourfold.models.device import batch_memory, device_of, is_gpu

MAX_GPU_TOKENS = 2**18
"""A larger pass makes a GPU no faster."""
_VECTORS_PER_LAYER = 32
"""About how many vectors of the model's width a layer holds for each token, its wide feed-forward part included."""
_LOGIT_BYTES = 12
"""Each logit is held in the model's precision, in float32, and once more for the softmax."""
# These stand in where a configuration has other names.
_USUAL_WIDTH = 1024
_USUAL_LAYERS = 24


def token_limit(module: Any, on_cpu: int, bytes_per_token: Callable[[Any], float]) -> BatchLimit:
    """Return the limit on a pass's padded tokens: as many as fill a GPU, or else `on_cpu`."""
    device = device_of(module)
    if not is_gpu(device):
        return BatchLimit(on_cpu)
    return BatchLimit(power_of_two(min(batch_memory(device) / bytes_per_token(module), MAX_GPU_TOKENS)))


def forward_bytes(module: Any) -> float:
    """Return a token's memory in a pass that keeps one layer at a time."""
    return _VECTORS_PER_LAYER * _vector_bytes(module)


def backward_bytes(module: Any) -> float:
    """Return a token's memory in a pass that keeps every layer for its gradient."""
    return _layers(module) * forward_bytes(module)


def generating_bytes(module: Any) -> float:
    """Return a token's memory while a model generates, which keeps a key and a value for it in every layer."""
    config = module.config.get_text_config()
    heads = getattr(config, "num_attention_heads", None) or 1
    share_of_heads = float((getattr(config, "num_key_value_heads", None) or heads) / heads)
    return forward_bytes(module) + 2 * _layers(module) * share_of_heads * _vector_bytes(module)


def scoring_bytes(module: Any) -> float:
    """Return a token's memory in a pass that gives it a logit for every word of the vocabulary."""
    return generating_bytes(module) + _LOGIT_BYTES * int(getattr(module.config.get_text_config(), "vocab_size", 0))


def _vector_bytes(module: Any) -> float:
    return float(getattr(module.config.get_text_config(), "hidden_size", _USUAL_WIDTH) * module.dtype.itemsize)


def _layers(module: Any) -> int:
    return int(getattr(module.config.get_text_config(), "num_hidden_layers", _USUAL_LAYERS))
