"""Putting one prediction into words or a picture, by what it holds and whatever the task."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from fourfold.core.subject import Bench
from fourfold.data.values import text
from fourfold.excerpts import excerpt
from fourfold.models.generators.base import Reply
from fourfold.models.outputs import Predictions
from fourfold.record.evidence import Gallery, Picture
from fourfold.stats.arrays import Items

MAX_CHARACTERS = 4000


@runtime_checkable
class DrawsPredictions(Protocol):
    """An input space that can draw a prediction over its example, as that of masks can."""

    def show(self, example: Any, prediction: Any, label: str, detail: str, /) -> Picture: ...


def shortened(whole: str) -> str:
    return whole if len(whole) <= MAX_CHARACTERS else f"{excerpt(whole, 0, MAX_CHARACTERS)}…"


def written(value: object) -> str | None:
    """Return a cell as text, or None if it is missing. A card's number has no point, or it would escape the masking."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e20
    return f"{value:.0f}" if is_whole else text(value)


def in_words(bench: Bench, prediction: Predictions) -> str | None:
    """Return the first of the predictions in words, or None for one that only a picture can show."""
    target = bench.model.target
    if prediction.outputs is not None:
        return _output_in_words(bench, prediction.outputs[0])
    if not target.has_classes:
        return f"{prediction.scores[0, 0]:,.7g}"
    decision = int(prediction.decisions[0])
    if prediction.output == "label":
        return target.name(decision)
    # With two classes it is always the same one's, so that two answers can be compared.
    scored = target.positive if len(target.classes) == 2 and target.positive is not None else decision
    probability = prediction.probabilities[0, scored]
    return f"{target.name(decision)} (probability of “{target.name(scored)}”: {probability:.1%})"


def _output_in_words(bench: Bench, output: Any) -> str | None:
    target = bench.model.target
    if isinstance(output, Reply):
        return shortened(output.text) if output.text else f"({output.status})"
    if isinstance(output, np.ndarray) and output.dtype == bool and output.shape == (len(target.classes),):
        return ", ".join(map(target.name, np.flatnonzero(output).tolist())) or "(none)"
    if isinstance(output, float | np.floating):
        return f"{output:,.7g}"
    return shortened(str(output)) if isinstance(output, str | int | np.generic) else None


def pictured(bench: Bench, x: Items, prediction: Predictions) -> list[Gallery]:
    """Return the first of the predictions drawn over its example, where the task can draw one."""
    space: object = bench.input_space
    if prediction.outputs is None or not isinstance(space, DrawsPredictions):
        return []
    drawn = space.show(x[0], prediction.outputs[0], "The model's answer", "")
    return [Gallery(title="What the model made of it", caption=getattr(space, "key", ""), pictures=[drawn])]
