"""The base of every stored type."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Scalar = bool | int | float | str | None
Count = Annotated[int, Field(ge=0, le=2**53)]
LARGEST = 1e100
"""The largest magnitude of a regression target, a band or a weight, so that sums of squares stay finite."""


class Stored(BaseModel):
    """A stored value. It is immutable and finite, and it refuses unknown fields so that none is silently lost."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )
