"""Reading a model's structure, and making sure that it predicts as the model does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fourfold.errors import brief
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.models.pipeline import Unpacked, UnreadableModel, unpack
from fourfold.models.registry import formats
from fourfold.models.trees.forms import Linear, Trees
from fourfold.stats.arrays import Floats, Ints

_MAX_CELLS = 4_000_000
_TOLERANCE = 1e-6
"""Probabilities may differ by this, or by what the library's own rounding explains."""


@dataclass(frozen=True)
class Structure:
    """A model's trees or weights, with the preprocessing that leads to them."""

    model: Model
    """The model, with a wrapper's own cut-off as its threshold."""
    unpacked: Unpacked
    form: Trees | Linear
    sources: Ints
    """For each column that the form reads, its feature."""
    monotonicity: Ints
    """For each column that the form reads, its `Monotonicity` in its feature."""
    classes: Ints
    """For each of the model's classes, its index among the form's scores."""

    def inputs(self, x: Floats, columns: Ints | slice = slice(None)) -> Floats:
        """Return the numbers that the form reads, from the encoded matrix."""
        chunks = np.array_split(x, math.ceil(len(x) * len(self.sources) / _MAX_CELLS))
        return np.concatenate([self.form.inputs(self.unpacked.transform(chunk))[:, columns] for chunk in chunks])

    def check_reproduces(self, x: Floats, answers: Predictions) -> None:
        """Raise `UnreadableModel` unless the structure reproduces these predictions of the model's, up to rounding."""
        form = self.form
        inputs = self.inputs(x)
        scores = form.scores(inputs)[:, self.classes]
        slack = np.full(len(x), form.slack / form.divisor) if isinstance(form, Trees) else form.slack(inputs)
        from_structure = Predictions(scores.argmax(axis=1), scores, form.link)
        differs = np.zeros(len(x), bool)
        if answers.output != "label":
            differs |= np.abs(from_structure.probabilities - answers.probabilities).max(axis=1) > np.maximum(
                slack, _TOLERANCE
            )
        if self.model.threshold is None:
            differs |= scores.max(axis=1) - scores[np.arange(len(x)), answers.decisions] > slack
        else:
            positive = answers.probabilities[:, self.model.target.need_positive()]
            is_clear = np.abs(positive - self.model.threshold) > slack
            differs |= is_clear & (self.model.cut(answers).decisions != answers.decisions)
        if differs.any():
            raise UnreadableModel(
                f"what was read from the {type(self.unpacked.estimator).__name__} answers {differs.sum():,} of "
                f"{len(x):,} rows differently from the model itself"
            )


def read_structure(model: Model, sample: Floats) -> Structure:
    """Return the model's structure, or raise `UnreadableModel`. `sample` is some rows of the encoded matrix."""
    unpacked = unpack(model)
    try:
        model = _with_own_cut_off(model, unpacked.cut_offs)
        form = _form(unpacked.estimator, unpacked.transform(sample))
        form.inputs(unpacked.transform(sample))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        # The readers lean on the libraries' internals, which a new version may rearrange.
        raise UnreadableModel(f"the {type(unpacked.estimator).__name__} could not be read ({brief(error)})") from error
    if len(form.offset) != len(model.target.classes):
        raise UnreadableModel(
            f"the model scores {len(form.offset)} classes, and the data has {len(model.target.classes)}"
        )
    order = form.order if isinstance(form, Trees) and form.order is not None else slice(None)
    classes = np.arange(len(form.offset))
    if model.scored_class == 0:
        classes = classes[::-1]
    return Structure(model, unpacked, form, unpacked.sources[order], unpacked.monotonicity[order], classes)


def _with_own_cut_off(model: Model, cut_offs: Sequence[Any]) -> Model:
    if not cut_offs or model.threshold is not None:
        return model
    wrapper = cut_offs[0]
    if model.output != "probability" or wrapper.response_method not in ("auto", "predict_proba"):
        raise UnreadableModel(f"the {type(wrapper).__name__} cuts a score that is not a probability")
    if hasattr(wrapper, "best_threshold_"):
        threshold = wrapper.best_threshold_
        label = wrapper._curve_scorer._get_pos_label()
    else:
        threshold = 0.5 if wrapper.threshold == "auto" else wrapper.threshold
        label = wrapper.pos_label
    positive = 1 if label is None else list(wrapper.classes_).index(label)
    return replace(model, threshold=float(threshold), target=replace(model.target, positive=positive))


def _form(estimator: Any, sample: Any) -> Trees | Linear:
    """Return the estimator's trees or weights, from the format that can read them."""
    for model_format in formats():
        if model_format.read_structure and (form := model_format.read_structure(estimator, sample)) is not None:
            return form
    raise UnreadableModel(
        f"the model's {type(estimator).__name__} is not a kind of tree ensemble or linear model that can be read"
    )
