"""Between examples as fourfold holds them and the batch that a model is handed."""

from typing import Any, Protocol

from fourfold.stats.arrays import Items


class Codec(Protocol):
    columns: list[str]
    """The columns of the user's table that the model takes."""

    @property
    def width(self) -> int:
        """About how many numbers one example takes up, which bounds a batch."""

    def decode(self, x: Items) -> Any:
        """A fresh batch, which the model may do with as it likes."""

    def describe(self, batch: Any) -> str:
        """For the error of a model that raised: what it was given, and what to do."""
