"""What a record keeps so that it can be paired with another, and replayed, with no data at hand."""

import zlib
from base64 import b64decode, b64encode
from typing import Annotated, Any, Literal

from pydantic import Field

from fourfold.errors import InputError
from fourfold.record.base import Scalar, Stored

MAX_ROWS = 30_000
RANK_STEPS = 16
"""Enough to show how two AUCs move together, in a few bits a row."""
Packed = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]*$")]


class Decisions(Stored):
    """The audited rows, or a random sample of them. Each string is little-endian float32, deflated, in base64."""

    count: Annotated[int, Field(ge=1, le=MAX_ROWS)]
    whole: bool
    """These are all the rows that the audit counted."""
    steps: Packed
    """Each row's number in the data, less that of the row before."""
    truth: Packed
    """The place among the outcome's classes, or the amount; NaN where it is not known."""
    decided: Packed
    """The same for the decision, at the first cut-off."""
    weights: Packed
    groups: dict[str, Packed] = {}
    """By protected column, the place among its groups."""
    ranks: Packed | None = None
    """Which of `RANK_STEPS` equal shares of the rows the score falls in, if they are `whole` and of two classes."""
    persons: Packed | None = None
    """Where people have several rows, a number that the rows of one person share."""
    digest: str | None = None
    """Of every cell and image that was audited, where the reading's own hash does not show a change to each."""

    def column(self, packed: str) -> Any:
        import numpy as np

        try:
            raw = zlib.decompressobj().decompress(b64decode(packed), 4 * self.count + 1)
        except (ValueError, zlib.error):
            raw = b""
        if len(raw) != 4 * self.count:
            raise InputError("the record is damaged at decisions; run the audit again")
        return np.frombuffer(raw, "<f4").astype(np.float64)


def pack(values: Any) -> str:
    return b64encode(zlib.compress(values.astype("<f4").tobytes())).decode()


class Column(Stored):
    name: str | int
    dtype: str
    """As its library writes it."""
    categories: list[Scalar] | None = None
    ordered: bool = False
    nan: bool = False
    """A missing value is NaN, not null."""


class Frame(Stored):
    """The form in which a model of a table was handed its rows."""

    kind: Literal["pandas", "polars", "arrow"]
    from_file: bool
    columns: list[Column]
