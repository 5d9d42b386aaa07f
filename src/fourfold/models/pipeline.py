"""Looking through a pipeline: its final estimator, and which of our features each of that one's inputs comes from.

The lineage is read from the fitted steps, never guessed from their outputs, so a step that is not known here
is refused.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fourfold.errors import brief
from fourfold.models.frames import as_numpy, as_pandas
from fourfold.models.model import Model
from fourfold.stats.arrays import Floats, Ints

CUT_OFF_WRAPPERS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")
"""The scikit-learn classes that decide by a threshold of their own."""


class UnreadableModel(Exception):
    """The inside of a model cannot be read. The message says why, as a clause that starts in lower case."""


class Monotonicity(IntEnum):
    """How a column follows its feature while that is not missing. A chain of steps has the highest of theirs."""

    AFFINE = 0
    MONOTONE = 1
    """It never falls as the feature rises."""
    OTHER = 2


class MonotoneStep(NamedTuple):
    """A step that is monotone only where it is defined. A later imputer would hide where it is not."""

    step: Any
    output: Callable[[Floats], Any]
    """Takes the encoded matrix, and returns the step's output."""
    sources: Ints
    """The feature behind each column of that output."""


@dataclass(frozen=True)
class Unpacked:
    """A pipeline, split into its final estimator and the preprocessing before it."""

    estimator: Any
    transform: Callable[[Floats], Any]
    """Turns the encoded matrix into exactly what the estimator is handed: an array, a sparse matrix or a frame."""
    sources: Ints
    """For each of the estimator's input columns, the one feature that it depends on."""
    monotonicity: Ints
    """For each of those columns, its `Monotonicity`."""
    curves: Sequence[MonotoneStep]
    cut_offs: Sequence[Any]
    """The wrappers that decide by a threshold of their own, the outermost first."""


def unpack(model: Model) -> Unpacked:
    """Return the model's steps. Raise `UnreadableModel` if it or a step is unknown, or a step mixes columns."""
    native = model.adapter.native
    encoding = model.encoding
    if native is None or model.adapter.kind == "Python function":
        raise UnreadableModel(f"the model ({model.adapter.kind}) shows only its answers")
    parts = list(_flatten(native))
    cut_offs = [part for part in parts if type(part).__name__ in CUT_OFF_WRAPPERS]
    *steps, estimator = (part for part in parts if type(part).__name__ not in CUT_OFF_WRAPPERS)
    # A raw booster states its width too, but its categories are known only by a frame's dtypes.
    takes_array = model.adapter.width is not None and (hasattr(native, "fit") or model.adapter.prepare is None)

    def inputs(x: Floats) -> Any:
        batch = encoding.decode(x)
        if model.adapter.prepare is not None:
            batch = model.adapter.prepare(as_pandas(batch))
        return as_numpy(batch) if takes_array else batch

    feature_of = {column: index for index, feature in enumerate(encoding.features) for column in feature.columns}
    lineage = np.array([[feature_of[name], Monotonicity.AFFINE] for name in encoding.columns])
    curves: list[MonotoneStep] = []
    lineage = _trace_steps(steps, lineage, inputs, curves)
    if getattr(estimator, "n_features_in_", len(lineage)) != len(lineage):
        raise UnreadableModel(f"the columns that reach the {type(estimator).__name__} could not be traced")
    return Unpacked(estimator, partial(_apply, steps, inputs), lineage[:, 0], lineage[:, 1], curves, cut_offs)


def wrapped_by_cut_off(wrapper: Any) -> Any:
    """Return the fitted classifier inside one of `CUT_OFF_WRAPPERS`, which may have been handed it fitted."""
    return getattr(wrapper, "estimator_", wrapper.estimator)


def _apply(steps: Sequence[Any], inputs: Callable[[Floats], Any], x: Floats) -> Any:
    batch = inputs(x)
    for step in steps:
        try:
            with np.errstate(all="ignore"):
                batch = step.transform(batch)
        except Exception as error:
            raise UnreadableModel(f"the pipeline's {type(step).__name__} raised {brief(error)}") from error
    return batch


def _select(columns: Sequence[int], inputs: Callable[[Floats], Any], x: Floats) -> Any:
    from sklearn.utils import _safe_indexing

    return _safe_indexing(inputs(x), columns, axis=1)


def _flatten(model: Any) -> Iterator[Any]:
    """Yield the steps inside pipelines, searches and wrappers, in the order that a row meets them."""
    if type(model).__name__ == "FrozenEstimator":
        yield from _flatten(model.estimator)
    elif type(model).__name__ in CUT_OFF_WRAPPERS:
        yield model
        yield from _flatten(wrapped_by_cut_off(model))
    elif hasattr(model, "best_estimator_"):
        yield from _flatten(model.best_estimator_)
    elif type(model).__name__ == "Pipeline":
        for _, step in model.steps:
            # imbalanced-learn's samplers act only while fitting.
            if step is not None and not isinstance(step, str) and not hasattr(step, "fit_resample"):
                yield from _flatten(step)
    else:
        yield model


def _trace_steps(
    steps: Sequence[Any], lineage: Ints, inputs: Callable[[Floats], Any], curves: list[MonotoneStep]
) -> Ints:
    """Return the lineage after these steps, and add their curves to `curves`.

    A lineage has a row for each column: its feature and its shape. `inputs` gives what the first step is handed.
    """
    for step in steps:
        name = type(step).__name__
        if isinstance(step, str):
            if step == "drop":
                lineage = lineage[:0]
            continue
        output = partial(_apply, [step], inputs)
        if not type(step).__module__.startswith("sklearn."):
            raise UnreadableModel(f"the pipeline's {name} is not one of scikit-learn's own steps")
        if name in ("ColumnTransformer", "FeatureUnion"):
            lineage = _trace_branches(step, lineage, inputs, curves)
        else:
            columns, shape = _trace_step(step, np.arange(len(lineage)))
            lineage = np.column_stack([lineage[columns, 0], np.maximum(lineage[columns, 1], shape)])
            if shape == Monotonicity.MONOTONE:
                curves.append(MonotoneStep(step, output, lineage[:, 0]))
        inputs = output
    return lineage


def _trace_branches(step: Any, lineage: Ints, inputs: Callable[[Floats], Any], curves: list[MonotoneStep]) -> Ints:
    """Return the lineage after a ColumnTransformer or FeatureUnion, whose branches' columns stand side by side."""
    lineages = []
    is_union = type(step).__name__ == "FeatureUnion"
    for name, branch, *_ in step.transformer_list if is_union else step.transformers_:
        columns = list(range(len(lineage))) if is_union else step._transformer_to_input_indices[name]
        if len(columns):
            branch_inputs = inputs if is_union else partial(_select, columns, inputs)
            branch_lineage = _trace_steps(list(_flatten(branch)), lineage[columns], branch_inputs, curves).copy()
            if (step.transformer_weights or {}).get(name, 1) < 0:
                branch_lineage[:, 1] = Monotonicity.OTHER
            lineages.append(branch_lineage)
    return np.concatenate(lineages)


_INCREASING = (np.log, np.log1p, np.log2, np.log10, np.sqrt, np.cbrt, np.exp, np.expm1, np.tanh, np.arcsinh)


def _is_increasing(function: Any, arguments: dict[str, Any] | None) -> bool:
    if function is np.clip:
        return set(arguments or ()) <= {"a_min", "a_max", "min", "max"}
    return not arguments and any(function is known for known in _INCREASING)


def _trace_step(step: Any, columns: Ints) -> tuple[Ints, Monotonicity]:
    """Return the input column behind each of the step's output columns, and how the outputs follow them."""
    name = type(step).__name__
    if name in ("StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler"):
        return columns, Monotonicity.MONOTONE if getattr(step, "clip", False) else Monotonicity.AFFINE
    if name in ("PowerTransformer", "QuantileTransformer", "Binarizer"):
        return columns, Monotonicity.MONOTONE
    if name == "FunctionTransformer" and (step.func is None or _is_increasing(step.func, step.kw_args)):
        return columns, Monotonicity.AFFINE if step.func is None else Monotonicity.MONOTONE
    if name == "FunctionTransformer":
        raise UnreadableModel("the pipeline's FunctionTransformer may mix columns")
    if name == "SimpleImputer":
        import pandas as pd

        kept = columns if step.keep_empty_features else columns[~pd.isna(step.statistics_)]
        flagged = step.indicator_.features_ if step.add_indicator else columns[:0]
        # Where a number such as 0 stands for missing, a moving value can land on it.
        return np.concatenate([kept, flagged]), Monotonicity.AFFINE if pd.isna(
            step.missing_values
        ) else Monotonicity.OTHER
    if name == "KBinsDiscretizer" and step.encode == "ordinal":
        return columns, Monotonicity.MONOTONE
    if name == "KBinsDiscretizer":
        return columns.repeat(step.n_bins_), Monotonicity.OTHER
    if name == "OneHotEncoder":
        return columns.repeat(step._n_features_outs), Monotonicity.OTHER
    if name in ("OrdinalEncoder", "TargetEncoder", "SplineTransformer"):
        return columns.repeat(len(step.get_feature_names_out()) // len(columns)), Monotonicity.OTHER
    if hasattr(step, "get_support"):
        return columns[step.get_support()], Monotonicity.AFFINE
    raise UnreadableModel(f"the pipeline's {name} may mix columns")
