"""What fourfold needs to know of a user's model, whatever library it comes from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fourfold.models.device import Placement
from fourfold.models.event_times import EventTimes
from fourfold.record.audit import Output


@dataclass(frozen=True)
class Adapter:
    """A model's prediction function, with what its format can tell about its inputs, outputs and capabilities."""

    name: str
    kind: str
    """What the model is, in words for the report."""
    score: Callable[[Any], Any]
    """Takes a batch, and returns labels, scores or predicted values."""
    decide: Callable[[Any], Any] | None = None
    """Returns the model's own labels, where `score` gives scores."""
    own_rule: bool = True
    """Whether `decide` may differ from the highest score, so that it must be called on every batch."""
    output: Output | None = None
    """What `score` returns, or None where that must be detected from its predictions."""
    gives_margins: bool = False
    """Whether any scores that are not probabilities are distances from a boundary, and not log-odds."""
    classes: Sequence[Any] | None = None
    """The classes, in the order of the scores."""
    several_labels: str | None = None
    """Where the format shows that an example can get several labels, the error for a task that takes one class."""
    by_position: bool = False
    """Whether `classes` are the data's labels, matched to the scores by position alone."""
    features: Sequence[str] | None = None
    width: int | None = None
    """How many inputs the model takes, where it does not name them."""
    vocabulary: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """The categories that it knows, for each column that it treats as categorical."""
    coded: Sequence[int] = ()
    """The indices of the inputs that it treats as categorical, even where they hold numbers."""
    prepare: Callable[[Any], Any] | None = None
    """Gives a pandas frame the dtypes that `native` was fitted on. The audited rows pass through it once."""
    native: Any = None
    """The library's own object, for what needs more than predictions: refitting it, or reading its trees."""
    gradient: Callable[[Any, Callable[[Any], Any]], Any] | None = None
    """Takes a batch and `weigh`, which turns the scores into weights of the same shape. Returns the gradient of each
    example's weighted sum of scores with respect to its input. For images it also takes `fast`, which allows bf16."""
    event_times: EventTimes | None = None
    """What it can say of the time to an event, if it was trained on such times."""
    trainer: Callable[..., Any] | None = None
    """The user's function from a frame and its labels to a new model of the same recipe."""
    threaded: bool = False
    """Whether it is safe, and faster, to score chunks of a batch in several threads."""
    sibling: Callable[[Any], "Adapter"] | None = None
    """Adapts what `trainer` returns as this model was adapted. None stands for the adapter for tables."""
    cost: float | None = None
    """For images and text, about how many multiply-adds one prediction takes. Default budgets shrink as it grows."""
    placement: Placement | None = None
    """Where it runs, if it is a torch network for images or text. Such a model can use a GPU."""
    remote: bool = False
    """Whether each call goes over a network, and may be paid for."""
    prompts: Callable[[Any], list[str]] | None = None
    """For a language model that classifies or scores, takes a batch and returns the prompts that it makes."""
    timeout: float | None = None
    """The seconds that one call in this process may take."""
    sha256: str | None = None
    notes: Sequence[str] = ()

    def after(self, convert: Callable[[Any], Any]) -> "Adapter":
        """Return the same model, with each batch converted first."""
        score = self.score
        decide = self.decide
        return replace(
            self,
            score=lambda batch: score(convert(batch)),
            decide=None if decide is None else lambda batch: decide(convert(batch)),
            event_times=self.event_times and self.event_times.after(convert),
        )
