"""How pixels from 0 to 1 become the numbers that a model of images takes."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fourfold.record.base import Stored

_Positive = Annotated[float, Field(gt=0)]


class PixelFormat(Stored):
    """Pixels are stretched from `black` to `white`, normalized, and then put in the channel order."""

    black: float = 0
    white: float = 1
    mean: tuple[float, float, float] = (0, 0, 0)
    """Of red, green and blue, whatever the order, on the scale from black to white."""
    std: tuple[_Positive, _Positive, _Positive] = (1, 1, 1)
    order: Literal["rgb", "bgr"] = "rgb"

    @model_validator(mode="after")
    def _rises(self) -> Self:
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
        return self._ordered(pixels * self._gain + self._offset)

    def undo(self, values: Any) -> Any:
        """Return the RGB pixels that give these values, whose channels come last."""
        return (self._ordered(values) - self._offset) / self._gain

    def pull_back(self, gradient: Any) -> Any:
        """Return the gradient by the pixels, from the gradient by the model's input."""
        return self._ordered(gradient) * self._gain

    def describe(self) -> str:
        words = f"{self.order.upper()} pixels from {self.black:g} to {self.white:g}"
        if not self.is_normalized:
            return words
        return f"{words}, normalized with mean {_listed(self.mean)} and standard deviation {_listed(self.std)}"

    def flags(self) -> str:
        """Return the options that give this format on the command line."""
        flags = [f"--pixel-range={self.black:g},{self.white:g}"]
        if self.is_normalized:
            flags += [f"--pixel-mean={_listed(self.mean)}", f"--pixel-std={_listed(self.std)}"]
        return " ".join([*flags, f"--channel-order={self.order}"])

    @property
    def _gain(self) -> Any:
        return ((self.white - self.black) / np.array(self.std)).astype(np.float32)

    @property
    def _offset(self) -> Any:
        return ((self.black - np.array(self.mean)) / np.array(self.std)).astype(np.float32)

    def _ordered(self, values: Any) -> Any:
        return np.ascontiguousarray(values[..., ::-1]) if self.order == "bgr" else values


def _listed(values: tuple[float, ...]) -> str:
    return ",".join(f"{value:g}" for value in values[: 1 if len(set(values)) == 1 else None])
