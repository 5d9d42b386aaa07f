"""The capability of a model that was trained on times to an event, some of them censored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from fourfold.stats.arrays import Floats


@dataclass(frozen=True)
class EventTimes:
    risk_by: Callable[[Any, float], Floats] | None = None
    """Takes a batch and a time, and returns each row's probability of the event by then. None if it only ranks."""
    predicts_time: bool = False
    """Whether the adapter's own `score` is a time, and so is lower where the event is expected sooner."""
    last_time: float | None = None
    """The longest time that it was trained on, where its curves end there."""
    as_labels: Callable[[Floats], Any] | None = None
    """Turns a matrix of each row's duration and event, as 1 or 0, into what the library's `fit` takes."""

    def after(self, convert: Callable[[Any], Any]) -> "EventTimes":
        """Return the same capability, with each batch converted first."""
        if (risk_by := self.risk_by) is None:
            return self
        return replace(self, risk_by=lambda batch, time: risk_by(convert(batch), time))
