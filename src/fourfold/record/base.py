"""The base of every stored type."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Scalar = bool | int | float | str | None
Count = Annotated[int, Field(ge=0, le=2**53)]
LARGEST = 1e100
"""The most that an amount, a band or a weight may be, so that sums of squares of them stay finite."""


class Stored(BaseModel):
    """Immutable, free of NaN and infinity, and strict about unknown fields, so nothing is lost unseen."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )
