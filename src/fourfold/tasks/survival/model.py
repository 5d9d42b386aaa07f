"""A model as a regressor of the risk by the horizon, which is how the shared checks see it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fourfold.data.roles import Roles
from fourfold.data.target import Target
from fourfold.data.values import text
from fourfold.errors import InputError
from fourfold.models.adapter import Adapter
from fourfold.models.codec import Codec
from fourfold.models.load import adapt
from fourfold.models.model import Model, infer_outputs
from fourfold.models.outputs import as_array
from fourfold.stats.arrays import Items
from fourfold.tasks.survival.scale import ScoreScale

RISK_NOTE = "Its prediction is its own risk of the event by the horizon."
_PROBE_ROWS = 2


def connect(adapter: Adapter, codec: Codec, x: Items, horizon: float) -> Model:
    """Return the model. Raise an InputError if it was never trained on times as long as the horizon."""
    times = adapter.event_times
    if times and times.last_time is not None and times.last_time < horizon:
        raise InputError(
            f"the model learnt from times up to about {float(f'{times.last_time:.2g}'):,.10g}, so it has no risk by "
            f"{horizon:g}; give an earlier --horizon, or the durations and the horizon in the model's own unit"
        )
    at_horizon = _at_horizon(adapter, horizon)
    sibling = adapter.sibling or adapt
    at_horizon = replace(at_horizon, sibling=lambda fitted: _at_horizon(sibling(fitted), horizon))
    return infer_outputs(at_horizon, codec, x[:_PROBE_ROWS], [], Roles(kind="continuous"), "value")


def known_scale(adapter: Adapter) -> ScoreScale | None:
    """Return what the connected model's predictions are, where its format shows that."""
    times = adapter.event_times
    if times is None:
        return None
    return ScoreScale(1) if times.risk_by else ScoreScale(None, is_reversed=times.predicts_time)


def _at_horizon(adapter: Adapter, horizon: float) -> Adapter:
    times = adapter.event_times
    regressor = replace(adapter, output="value", decide=None, classes=None)
    if times and (risk_by := times.risk_by):
        notes = [*adapter.notes, RISK_NOTE]
        return replace(regressor, score=lambda batch: risk_by(batch, horizon), gradient=None, notes=notes)
    if times:
        return regressor
    # Nothing says how a copy of it would be handed durations.
    regressor = replace(regressor, native=None) if hasattr(adapter.native, "fit") else regressor
    if adapter.output == "probability" and adapter.classes is not None:
        return replace(regressor, score=_probability_of_event(adapter), gradient=None)
    return regressor


def _probability_of_event(classifier: Adapter) -> Callable[[Any], Any]:
    """Return the score of a classifier that was trained on whether the event came by the horizon."""
    event = Target(tuple(str(text(name)) for name in classifier.classes or ())).yes
    if event is None:
        raise InputError(
            "the model is a classifier, and nothing says which of its classes is the event; "
            "give a function that returns the probability of the event by the horizon"
        )

    def score(batch: Any) -> Any:
        probabilities = as_array(classifier.score(batch), len(batch))
        return probabilities if probabilities.ndim == 1 else probabilities[:, event]

    return score
