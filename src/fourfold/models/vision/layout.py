"""The input of a model that declares its shape, as ONNX and Keras models do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fourfold.data.images import Shape
from fourfold.errors import InputError
from fourfold.models.vision.network import GREY, LUMA


@dataclass(frozen=True)
class Layout:
    shape: Shape | None
    channels: int
    """3, 1, or 0 where grey images have no axis for it."""
    first: bool

    def arrange(self, block: Any) -> Any:
        """From (n, height, width, 3), as an array or a tensor."""
        if self.channels < 3:
            block = sum(block[..., channel : channel + 1] * share for channel, share in enumerate(LUMA))
        if not self.channels:
            return block[..., 0]
        return block.swapaxes(2, 3).swapaxes(1, 2) if self.first else block

    @property
    def notes(self) -> list[str]:
        return [GREY] if self.channels < 3 else []


def read_layout(declared: Sequence[Any], who: str) -> Layout:
    """`declared` begins with the batch, and has anything but a positive number where a size is free."""
    sizes = [size if isinstance(size, int) and size > 0 else None for size in declared[1:]]
    first = len(sizes) == 3 and sizes[0] in (1, 3)
    if len(sizes) != 2 and (len(sizes) != 3 or first == (sizes[2] in (1, 3))):
        raise InputError(
            f"cannot tell where the {who}'s input of shape {tuple(declared)} has its 1 or 3 channels; "
            "give a function of an RGB array that runs it"
        )
    height, width = sizes[1:] if first else sizes[:2]
    channels = (sizes[0 if first else 2] or 0) if len(sizes) == 3 else 0
    return Layout((height, width) if height and width else None, channels, first)
