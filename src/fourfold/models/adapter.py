"""What fourfold needs to know of a user's model, whatever library it comes from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fourfold.record.audit import Output


@dataclass(frozen=True)
class Adapter:
    name: str
    kind: str
    """What it is, in words for the report."""
    score: Callable[[Any], Any]
    """From a frame to labels, scores or amounts."""
    decide: Callable[[Any], Any] | None = None
    """The model's own labels, beside its scores. Asked only if they may differ from the highest score."""
    own_rule: bool = False
    """`decide` is known not to follow the highest score."""
    output: Output | None = None
    """None where it must be detected from the answers."""
    classes: Sequence[Any] | None = None
    """In the order of the scores."""
    features: Sequence[str] | None = None
    width: int | None = None
    """How many inputs it takes, where it does not name them."""
    vocabulary: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """The categories that it knows, for the columns that it treats as categorical."""
    sha256: str | None = None
    notes: Sequence[str] = ()
