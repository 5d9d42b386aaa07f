"""Opening a Hugging Face model by name or from a folder. Code that comes with a model is never run."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fourfold.errors import InputError, brief, quote
from fourfold.models.device import choose_device
from fourfold.models.extras import need


def open_pretrained(
    name: str, option: str, head: Callable[[Any], str], device: str, trust_pickle: bool, offline: bool = False
) -> tuple[Any, Any]:
    """The network and its tokenizer. `head` names the Auto class for a configuration."""
    torch, library = need("torch", option), need("transformers", option)
    place, safe = choose_device(device), {"trust_remote_code": False, "local_files_only": offline}
    logging = library.utils.logging
    bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        config = library.AutoConfig.from_pretrained(name, **safe)
        network, loading = getattr(library, head(config)).from_pretrained(
            name,
            dtype=torch.float32 if place.type == "cpu" else "auto",
            use_safetensors=None if trust_pickle else True,
            output_loading_info=True,
            **safe,
        )
        tokenizer = library.AutoTokenizer.from_pretrained(name, **safe)
    except Exception as error:
        raise InputError(
            f"cannot load {quote(name, 120)} ({option}; {brief(error)}); give a Hugging Face model with its tokenizer "
            "and safetensors weights (or add --trust-pickle), and no code of its own"
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
    if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
        raise InputError(
            f"{quote(name, 120)} ({option}) has no weights for {quote(missing[0])}, which would be random; "
            "give a model that was trained for this task"
        )
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{quote(name, 120)} ({option}) has no tokenizer; save it into the same folder")
    return network.to(place).eval(), tokenizer


def cached_folder(name: str) -> Path | None:
    """Where the model lies on this machine, found without a network call."""
    if Path(name).is_dir():
        return Path(name)
    try:
        from huggingface_hub import try_to_load_from_cache

        config = try_to_load_from_cache(name, "config.json")
    except (ImportError, ValueError):
        return None
    return Path(config).parent if isinstance(config, str) else None
