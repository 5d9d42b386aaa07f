"""What a record keeps of single rows, so that it can be paired with another, or replayed, without the data."""

import zlib
from base64 import b64decode, b64encode
from typing import Annotated, Any, Literal

from pydantic import Field

from fourfold.errors import InputError
from fourfold.record.base import Scalar, Stored

MAX_ROWS = 30_000
RANK_STEPS = 16
"""The number of quantiles that scores are stored as: enough to correlate two AUCs, in a few bits a row."""
PackedFloats = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]*$")]
"""An array of little-endian float32, deflated and then encoded as base64."""


class Decisions(Stored):
    """The predictions and true outcomes of the audited rows, or of a random sample of them.

    Each string is an array of little-endian float32, deflated and then encoded as base64.
    """

    count: Annotated[int, Field(ge=1, le=MAX_ROWS)]
    whole: bool
    """Whether these are all the rows that the audit counted."""
    steps: PackedFloats
    """Each row's number in the data, minus that of the row before."""
    truth: PackedFloats
    """The index of the true class, or the regression target; NaN where it is not known."""
    decided: PackedFloats
    """The index of the predicted class at the first cut-off, the predicted value, or the prediction's quality."""
    weights: PackedFloats
    groups: dict[str, PackedFloats] = {}
    """By protected column, the index of each row's group."""
    ranks: PackedFloats | None = None
    """Which of `RANK_STEPS` quantiles each score falls in. It is kept if the rows are `whole` and of two classes."""
    persons: PackedFloats | None = None
    """Where people have several rows, a number that the rows of one person share."""
    digest: str | None = None
    """A hash of every audited cell and image, where the reading's own hash would not show a change to each."""

    def column(self, packed: str) -> Any:
        """Unpack one of the arrays. Raise InputError if it is damaged."""
        import numpy as np  # The command line starts without it.

        try:
            raw = zlib.decompressobj().decompress(b64decode(packed), 4 * self.count + 1)
        except (ValueError, zlib.error):
            raw = b""
        if len(raw) != 4 * self.count:
            raise InputError("the record is damaged at decisions; run the audit again")
        return np.frombuffer(raw, "<f4").astype(np.float64)


def pack(values: Any) -> str:
    """Return an array as `PackedFloats`."""
    return b64encode(zlib.compress(values.astype("<f4").tobytes())).decode()


class FrameColumn(Stored):
    """The name and dtype of one column of a model's input."""

    name: str | int
    dtype: str
    """The dtype, as the frame's library writes it."""
    categories: list[Scalar] | None = None
    ordered: bool = False
    nan: bool = False
    """Whether a missing value is NaN rather than null."""


class Frame(Stored):
    """The kind of frame in which a tabular model was handed its rows."""

    kind: Literal["pandas", "polars", "arrow"]
    from_file: bool
    columns: list[FrameColumn]
