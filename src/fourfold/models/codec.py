"""Turning examples, as fourfold holds them, into the batch that a model is handed."""

from typing import Any, Protocol

from fourfold.stats.arrays import Items


class Codec(Protocol):
    columns: list[str]
    """The columns of the user's table that the model takes."""

    @property
    def width(self) -> int:
        """Return about how many numbers one example takes up, which bounds the size of a batch."""

    def decode(self, x: Items) -> Any:
        """Return a fresh batch, which the model is free to modify."""

    def describe(self, batch: Any) -> str:
        """Return the end of the error for a model that raised: what it was given, and what to do."""
