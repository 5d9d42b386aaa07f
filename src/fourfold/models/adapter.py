"""What fourfold needs to know of a user's model, whatever library it comes from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
    """The model's own labels, beside its scores."""
    own_rule: bool = True
    """`decide` may part from the highest score, so it is asked about every batch."""
    output: Output | None = None
    """None where it must be detected from the answers."""
    classes: Sequence[Any] | None = None
    """In the order of the scores."""
    by_place: bool = False
    """`classes` are the data's labels, matched to the scores by their places alone."""
    features: Sequence[str] | None = None
    width: int | None = None
    """How many inputs it takes, where it does not name them."""
    vocabulary: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """The categories that it knows, for the columns that it treats as categorical."""
    coded: Sequence[int] = ()
    """The places of inputs that it treats as categorical, even where they hold numbers."""
    prepare: Callable[[Any], Any] | None = None
    """Gives a pandas frame the dtypes that `native` was fitted on. The audited rows pass through it once."""
    native: Any = None
    """The library's own object, for what needs more than answers: refitting it, or reading its trees."""
    gradient: Callable[[Any, Callable[[Any], Any]], Any] | None = None
    """Takes a frame and `weigh`, which turns the scores into an array of weights of their shape. Gives the
    derivative of each row's weighted sum of scores by each column. For images it takes a block of them, and `fast`."""
    trainer: Callable[..., Any] | None = None
    """The user's function from a frame and its labels to a new model of the same recipe."""
    threaded: bool = False
    """It is safe, and faster, to score parts of a batch in several threads."""
    sibling: Callable[[Any], "Adapter"] | None = None
    """For images and text, adapts what `trainer` returns as this one was adapted."""
    cost: float | None = None
    """For images and text, about how many multiply-adds one answer takes. Default budgets shrink as it grows."""
    remote: bool = False
    """Each call goes over a network, and may be paid for."""
    timeout: float | None = None
    """The seconds that one call in this process may take."""
    sha256: str | None = None
    notes: Sequence[str] = ()

    def after(self, convert: Callable[[Any], Any]) -> "Adapter":
        """The same model, with each batch converted first."""
        score, decide = self.score, self.decide
        return replace(
            self,
            score=lambda batch: score(convert(batch)),
            decide=None if decide is None else lambda batch: decide(convert(batch)),
        )
