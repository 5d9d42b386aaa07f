"""Making sense of what a model returns, and refusing what makes none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fourfold.data.target import Target
from fourfold.data.values import key
from fourfold.errors import ModelError, listing
from fourfold.record.audit import Output
from fourfold.stats.arrays import Floats, Ints, Items

_SHAPE = "it must return a label or a score for each row, or a score for each row and class"
SEVERAL_OUTCOMES = "the model predicts several outcomes at once; give a function that returns one"
_LINEAR_SHARE = 0.7
"""Scores of which this share lie between 0 and 1, and the rest nearby, may be a linear probability model's."""
_CLIP_OR_LOGIT = "if they stand for probabilities, clip them to 0 and 1; if they are logits, add --model-output logit"
_ROUNDING = 0.02
"""How far from 1 the sum of a row's probabilities may be."""


class SeveralLabelsError(ModelError):
    """The model gives an example several labels, and was to be read as giving it one class."""


@dataclass(frozen=True)
class Predictions:
    decisions: Ints
    scores: Floats
    """A column for each class: probabilities, logits, or for labels 1 and 0. For amounts, one column."""
    output: Output
    outputs: Items | None = None
    """Where the answers are masks or texts, one for each example. The decisions and scores are then 0."""

    def __len__(self) -> int:
        return len(self.decisions)

    def __getitem__(self, rows: Any) -> "Predictions":
        outputs = None if self.outputs is None else self.outputs[rows]
        return Predictions(self.decisions[rows], self.scores[rows], self.output, outputs)

    @staticmethod
    def join(parts: Sequence["Predictions"]) -> "Predictions":
        decisions = [part.decisions for part in parts]
        scores = [part.scores for part in parts]
        outputs = [part.outputs for part in parts if part.outputs is not None]
        joined = np.concatenate(outputs) if outputs else None
        return Predictions(np.concatenate(decisions), np.concatenate(scores), parts[0].output, joined)

    @property
    def probabilities(self) -> Floats:
        if self.output != "logit":
            return self.scores
        raised: Floats = np.exp(self.scores - self.scores.max(axis=1, keepdims=True))
        raised /= raised.sum(axis=1, keepdims=True)
        return raised

    def margin(self, wanted: int) -> Floats:
        """Return a class's score less the best other one. Logits stay logits, which a softmax would flatten."""
        best_other: Floats = np.delete(self.scores, wanted, axis=1).max(axis=1)
        return self.scores[:, wanted] - best_other


def as_array(raw: Any, rows: int) -> Any:
    """Return an entry for each row of the batch, in its order: shape (rows,) or (rows, columns)."""
    raw = aligned(raw, rows) if hasattr(raw, "iloc") else raw
    try:
        array = np.asarray(raw.detach().cpu() if hasattr(raw, "detach") else raw)
    except (ValueError, TypeError):
        raise ModelError(f"the model returned rows of different lengths; {_SHAPE}") from None
    if array.ndim == 0 and (rows > 1 or raw is None):
        raise ModelError(f"the model returned a single {type(raw).__name__} for {rows:,} rows; {_SHAPE}")
    array = np.atleast_1d(array)
    if array.ndim > 2 or len(array) != rows or not array.size:
        raise ModelError(f"the model returned shape {array.shape} for {rows:,} rows; {_SHAPE}")
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
    if array.dtype == object:
        import pandas as pd

        if gaps := int(pd.isna(array).reshape(rows, -1).any(axis=1).sum()):
            raise _no_answer(gaps, rows)
        try:
            array = np.array(array.tolist())
        except ValueError:
            raise ModelError(f"the model returned rows of different lengths; {_SHAPE}") from None
    if array.dtype.kind == "f" and (gaps := int((~np.isfinite(array)).reshape(rows, -1).any(axis=1).sum())):
        raise _no_answer(gaps, rows)
    if array.ndim > 2 or (array.ndim == 2 and array.dtype.kind not in "biuf"):
        raise ModelError(f"the model returned several values a row that are not numbers; {_SHAPE}")
    if array.dtype == object:
        odd = next((cell for cell in array if not isinstance(cell, str | int | float)), array[0])
        raise ModelError(f"the model returned a {type(odd).__name__} for a row; {_SHAPE}")
    return array


def aligned(raw: Any, rows: int) -> Any:
    """Return a pandas answer in the order of the batch, whose index runs from 0."""
    import pandas as pd

    if len(raw) != rows or raw.index.equals(pd.RangeIndex(rows)):
        return raw
    if not raw.index.sort_values().equals(pd.RangeIndex(rows)):
        raise ModelError("the model returned a pandas index that is not its input's; keep that, or return an array")
    return raw.sort_index()


def add_up_to_one(scores: Any) -> bool:
    """Return whether each row's scores could be the probabilities of classes that exclude each other."""
    return bool(np.allclose(scores.sum(axis=1), 1, atol=_ROUNDING))


def _no_answer(gaps: int, rows: int) -> ModelError:
    return ModelError(
        f"the model returned NaN, None or infinity for {gaps:,} of {rows:,} rows; "
        "make it answer every row, those with missing values too"
    )


def detect(array: Any, classes: Sequence[str]) -> Output:
    """Return whether outputs are labels, probabilities or logits. `classes` is empty where they are not yet known."""
    within_one = array.dtype.kind in "biuf" and array.min() >= 0 and array.max() <= 1
    if array.ndim == 2:
        return "probability" if within_one else "logit"
    if array.dtype.kind != "f":
        return "label"
    # Floats that are all 0 or 1 may be a tree's probabilities, and read the same either way.
    if within_one and len(classes) <= 2:
        return "probability"
    if (array == np.floor(array)).all() and (not classes or Target(tuple(classes)).match(np.unique(array))):
        return "label"
    inside = ((array >= 0) & (array <= 1)).mean()
    if len(classes) <= 2 and inside >= _LINEAR_SHARE and array.min() > -1 and array.max() < 2:
        raise ModelError(f"the model's scores run from {array.min():.3g} to {array.max():.3g}; {_CLIP_OR_LOGIT}")
    if len(classes) <= 2 and array.min() >= 0:
        raise ModelError(
            f"the model's scores run from {array.min():g} to {array.max():g}, so they are no probabilities; "
            "scale them to between 0 and 1, or add --model-output logit (or value, if they are amounts)"
        )
    return "logit"


def read_labels(array: Any, target: Target) -> Ints:
    if array.ndim == 2:
        if array.dtype.kind != "f" or (array == np.floor(array)).all():
            raise SeveralLabelsError(SEVERAL_OUTCOMES)
        raise ModelError(f"the model returned {array.shape[1]} scores a row, not a label; leave out --model-output")
    values, places = np.unique(array, return_inverse=True)
    matched = Target(target.own_words).match(values) if target.own_words else None
    matched = matched or target.match(values)
    if matched is None or any(key(value) is None for value in values):
        raise ModelError(
            f"the model answered {listing(target.unmatched(values) or [''], 5)}, but the classes are "
            f"{listing(target.classes, 5)}; make it return those, or scores as floats"
        )
    decisions: Ints = np.array([matched[key(value)] for value in values])[places]
    return decisions


def read_scores(array: Any, output: Output, classes: int, scored_class: int, one_label: bool = False) -> Floats:
    """Return a column for each class. `scored_class` is the class that a single score a row is about.

    With `one_label` the model is known to give each row one class, so its probabilities are made to add up to 1.
    """
    if array.dtype.kind not in "biuf":
        raise ModelError("the model returned text where scores belong; check --model-output")
    scores: Floats = array.astype(np.float64)
    if output == "probability" and not (scores.min() >= -1e-6 and scores.max() <= 1 + 1e-6):
        raise ModelError(
            f"the model returned scores from {scores.min():g} to {scores.max():g} where probabilities belong; "
            f"{_CLIP_OR_LOGIT}"
        )
    if output == "probability" and scores.ndim == 2 and not (one_label or add_up_to_one(scores)):
        raise SeveralLabelsError(
            "the model's scores lie between 0 and 1 but do not add up to 1, so it seems to predict several outcomes "
            "at once; give a function that returns the score of the one to audit, or, if each row has just one "
            "class, the scores divided by their sum"
        )
    if scores.ndim == 1 and classes == 2:
        other = 1 - scores if output == "probability" else np.zeros_like(scores)
        scores = np.column_stack([other, scores] if scored_class else [scores, other])
    if scores.ndim == 1 or scores.shape[1] != classes:
        raise ModelError(
            f"the model returned {1 if scores.ndim == 1 else scores.shape[1]} scores a row for {classes} classes; "
            "return one for each class, and name them in order with --classes"
        )
    if output == "logit":
        return scores
    totals = scores.sum(axis=1, keepdims=True)
    # Rows that already add up to 1 stay as they are, to the last digit, for the sake of thresholds.
    return np.where(np.abs(totals - 1) > 1e-6, scores / np.maximum(totals, 1e-300), scores).clip(0, 1)
