"""Opening a Hugging Face model on its device, and finding where its files lie."""

from pathlib import Path

from fourfold.models.device import choose_device
from fourfold.models.language.pretrained import Pretrained, load_pretrained


def open_pretrained(model: str, auto: str, device: str, trust_pickle: bool) -> Pretrained:
    """`model` is hf:NAME or a folder."""
    place, opened = choose_device(device), load_pretrained(model, auto, trust_pickle)
    # Most processors only emulate half precision, which is slower than full.
    (opened.module.float() if place.type == "cpu" else opened.module).to(place).eval()
    return opened


def place_of(model: str) -> str:
    return model.removeprefix("hf:") if model.startswith("hf:") else str(Path(model).expanduser())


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
