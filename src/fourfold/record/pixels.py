"""The preprocessing that turns RGB pixels from 0 to 1 into an image model's input."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fourfold.record.base import Stored

_Positive = Annotated[float, Field(gt=0)]


class PixelFormat(Stored):
    """An image model's preprocessing: rescale from `black` to `white`, normalize, and then order the channels."""

    black: float = 0
    white: float = 1
    mean: tuple[float, float, float] = (0, 0, 0)
    """The means of red, green and blue, in that order whatever `order` is, on the scale from black to white."""
    std: tuple[_Positive, _Positive, _Positive] = (1, 1, 1)
    order: Literal["rgb", "bgr"] = "rgb"

    @model_validator(mode="after")
    def _white_is_above_black(self) -> Self:
        if self.white <= self.black:
            raise ValueError("white must be above black")
        return self

    @property
    def is_normalized(self) -> bool:
        return self.mean != (0, 0, 0) or self.std != (1, 1, 1)

    def in_order(self, order: Literal["rgb", "bgr"]) -> "PixelFormat":
        return self.model_copy(update={"order": order})

    def apply(self, pixels: Any) -> Any:
        """Return the model's input for RGB pixels whose channels come last."""
        return self._reordered(pixels * self.scale + self.offset)

    def undo(self, values: Any) -> Any:
        """Return the RGB pixels that give these values, whose channels come last."""
        return (self._reordered(values) - self.offset) / self.scale

    def pull_back(self, gradient: Any) -> Any:
        """Return the gradient with respect to the pixels, given that with respect to the model's input."""
        return self._reordered(gradient) * self.scale

    def describe(self) -> str:
        text = f"{self.order.upper()} pixels from {self.black:g} to {self.white:g}"
        if not self.is_normalized:
            return text
        mean = _format_channels(self.mean)
        return f"{text}, normalized with mean {mean} and standard deviation {_format_channels(self.std)}"

    def flags(self) -> str:
        """Return the options that give this format on the command line."""
        flags = [f"--pixel-range={self.black:g},{self.white:g}"]
        if self.is_normalized:
            flags += [f"--pixel-mean={_format_channels(self.mean)}", f"--pixel-std={_format_channels(self.std)}"]
        return " ".join([*flags, f"--channel-order={self.order}"])

    @property
    def scale(self) -> Any:
        return ((self.white - self.black) / np.array(self.std)).astype(np.float32)

    @property
    def offset(self) -> Any:
        return ((self.black - np.array(self.mean)) / np.array(self.std)).astype(np.float32)

    def _reordered(self, values: Any) -> Any:
        return np.ascontiguousarray(values[..., ::-1]) if self.order == "bgr" else values


def _format_channels(values: tuple[float, ...]) -> str:
    if len(set(values)) == 1:
        return f"{values[0]:g}"
    return ",".join(f"{value:g}" for value in values)
