"""Reading any model of a table as one that gives each row a score, and training a ranker's recipe again."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fourfold.data.roles import Roles
from fourfold.data.target import Target, classify
from fourfold.data.values import is_number, text
from fourfold.errors import InputError, ModelError, listing
from fourfold.models.adapter import Adapter
from fourfold.models.codec import Codec
from fourfold.models.engine import Engine
from fourfold.models.frames import as_numpy
from fourfold.models.load import adapt
from fourfold.models.model import Model, call_model
from fourfold.models.named_outputs import as_table, regression_field
from fourfold.models.outputs import Predictions, as_array
from fourfold.models.refit import recipe_of
from fourfold.stats.arrays import Floats, Items
from fourfold.stats.sampling import generator, sample_indices

_PROBE_ROWS = 64
_LONE_ROWS = 8
_JITTER = 0.05
"""In standard deviations, how far a score may move with the batch through rounding."""
_RANKERS = ("LGBMRanker", "XGBRanker")


def connect_scorer(adapter: Adapter, codec: Codec, x: Items, positive: str | None) -> Model:
    """Return the model with one number for each row.

    A classifier's is its score for the positive class, or with grades as its classes, the expected grade.
    """
    if adapter.several_labels:
        raise ModelError(adapter.several_labels)
    probe = x[:_PROBE_ROWS]
    raw = call_model(adapter, adapter.score, codec, probe)
    table = as_table(raw, len(probe))
    if table is None:
        scores = as_array(raw, len(probe))
        if scores.dtype.kind not in "biuf":
            raise ModelError(
                "the model returned text, which cannot be sorted; give one that returns a score for each row"
            )
        if scores.ndim == 2 or adapter.classes is not None:
            adapter = _as_scorer(adapter, _class_weights(adapter, scores.shape[1] if scores.ndim == 2 else 1, positive))
    fields = None if table is None else regression_field(table, None)
    return Model(replace(adapter, decide=None), codec, Target(kind="continuous"), "value", fields=fields)


def _class_weights(adapter: Adapter, outputs: int, positive: str | None) -> Floats:
    """Return what each of the model's outputs counts for in its score."""
    classes = range(max(outputs, 2)) if adapter.classes is None else adapter.classes
    names = [str(text(name)) for name in classes]
    are_grades = positive is None and len(names) > 2 and all(map(is_number, names))
    if are_grades and adapter.output in ("probability", "label"):
        return np.array(names, np.float64) if outputs > 1 else np.ones(1)
    target = classify(names, Roles(positive=None if adapter.classes is None and outputs == 2 else positive))
    if target.positive is None:
        raise InputError(f"the model scores the classes {listing(names, 5)}; name the one to rank by with --positive")
    if outputs == 1:
        return np.array([1.0 if target.positive else -1.0])
    is_positive = np.arange(outputs) == target.positive
    # Two logits have a meaning only beside each other.
    return np.where(is_positive, 1.0, 0.0 if adapter.output == "probability" or outputs > 2 else -1.0)


def _as_scorer(adapter: Adapter, weights: Floats) -> Adapter:
    score = partial(_weighted_score, adapter, weights)
    sibling = partial(_refitted_scorer, adapter.sibling or adapt)
    return replace(adapter, score=score, output="value", classes=None, gradient=None, sibling=sibling)


def _weighted_score(adapter: Adapter, weights: Floats, batch: Any) -> Floats:
    scores: Floats = as_array(adapter.score(batch), len(batch)).reshape(len(batch), -1) @ weights
    return scores


def _refitted_scorer(adapt_fitted: Any, fitted: Any) -> Adapter:
    """Return a model that was trained on relevance, whose classes are therefore its grades."""
    adapter: Adapter = adapt_fitted(fitted)
    if adapter.classes is None:
        return adapter
    grades: Sequence[Any] = adapter.classes if adapter.output == "probability" else [1]
    return _as_scorer(adapter, np.array(grades, np.float64))


def refuse_listwise(model: Model, x: Items, predictions: Predictions) -> None:
    """Raise a ModelError if a few rows steadily get other scores by themselves than they got among all the rows."""
    if model.adapter.remote or model.adapter.prompts:
        return
    rows = sample_indices(len(x), min(_LONE_ROWS, max(len(x) // 2, 1)), generator(0, "listwise"))
    first, second = (Engine(model).draws(x[rows], 1).scores for _ in range(2))
    if (
        np.array_equal(first, second)
        and np.abs(first - predictions.scores[rows]).max() > _JITTER * predictions.scores.std()
    ):
        raise ModelError(
            "the model's answer for a row depends on the rows beside it, as a place in a list does; give one that "
            "scores each row by itself, or save its answers in a column and audit that with --rank or --score"
        )


def with_ranker_recipe(adapter: Adapter, list_length: int) -> Adapter:
    """Return the model with a trainer, where it is a ranker of LightGBM's or XGBoost's and the user gave none.

    A trainer is handed rows in random order and no queries, so it deals them into lists of the usual length.
    """
    if adapter.trainer is not None or type(adapter.native).__name__ not in _RANKERS:
        return adapter

    def train(inputs: Any, relevance: Any) -> Any:
        lengths = np.bincount(np.arange(len(relevance)) // list_length)
        inputs = inputs if adapter.width is None else as_numpy(inputs)
        return recipe_of(adapter.native).fit(inputs, relevance, group=lengths)

    return replace(adapter, trainer=train)
