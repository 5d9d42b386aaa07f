"""Opening a Hugging Face model on its device."""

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
