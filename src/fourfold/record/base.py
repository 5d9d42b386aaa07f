"""The base of every stored type."""

from pydantic import BaseModel, ConfigDict

Scalar = bool | int | float | str | None


class Stored(BaseModel):
    """Immutable, free of NaN and infinity, and strict about unknown fields, so nothing is lost unseen."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )
