"""The models that `fourfold mitigate` saves. Saved files name these classes, so they never move or change names.

Each takes the raw frame, with the same columns as the model inside it and any protected column that it needs.
Neither draws a random number: a row gets the same answer every time, in any batch.
"""

from functools import lru_cache
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if

from fourfold.data.target import Target
from fourfold.data.values import key, text
from fourfold.errors import InputError, listing
from fourfold.models.adapter import Adapter
from fourfold.models.files import load_file
from fourfold.models.frames import as_pandas
from fourfold.models.load import adapt, find_model
from fourfold.models.named_outputs import Fields, as_table
from fourfold.models.outputs import Predictions, as_array, read_labels, read_scores
from fourfold.models.spelling import respell
from fourfold.stats.arrays import Floats, Ints

__all__ = ["GroupThresholds", "Repaired", "load"]


def load(path: str | PathLike[str], *, trust_pickle: bool = False) -> Any:
    """Load a saved model as `fourfold audit` does: no code in the file is run unless it is trusted."""
    return find_model(Path(path), trust_pickle).model


@lru_cache(maxsize=2)
def _load_embedded(content: bytes) -> Any:
    """Load a model's own file, which is embedded whole because skops cannot hold that model. It is never trusted."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model")
        path.write_bytes(content)
        return load_file(path, trusted=False)


def _group_indices(frame: pd.DataFrame, groups: dict[str, Any]) -> Ints:
    """Return each row's group, or -1 for one that is not known. Numbers go by `edges`, and all else by `values`."""
    protected = frame[groups["columns"]]
    if "edges" in groups:
        values = protected.iloc[:, 0].astype("float64").to_numpy()
        return np.where(np.isnan(values), -1, np.asarray(groups["codes"])[np.searchsorted(groups["edges"], values)])
    code_of = dict(zip(map(tuple, groups["values"]), groups["codes"], strict=True))
    cells = np.column_stack([pd.factorize(column)[0] for _, column in protected.items()])
    _, first_rows, inverse = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    distinct = protected.iloc[first_rows]
    rows = distinct.astype(object).where(distinct.notna(), None).to_numpy()
    return np.array([code_of.get(tuple(map(key, row)), -1) for row in rows], np.int64)[inverse.ravel()]


class _Around(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that wraps a fitted model.

    `form` says how to call that model: its `columns`, `frames`, `classes`, `output` and `lone` class. Where its
    predictions have named fields, `fields` says which are read. Where it words its decisions otherwise than the label
    does, `own_words` has its word for each class.
    """

    estimator: Any
    form: dict[str, Any]
    groups: dict[str, Any] | None

    @property
    def classes_(self) -> Any:
        return np.array(self.form["classes"])

    @property
    def feature_names_in_(self) -> Any:
        group_columns = (self.groups or {}).get("columns", [])
        return np.array(list(dict.fromkeys([*self.form["columns"], *group_columns])), object)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any) -> Self:
        """Train a copy of the model inside, and keep the thresholds or repairs as they are."""
        unfitted = clone(self._inner())
        inputs = self._inputs(X)
        if (inner_classes := getattr(self._inner(), "classes_", None)) is not None:
            y = inner_classes[read_labels(np.asarray(y), self._target(self.form["classes"]))]
        self.estimator = unfitted.fit(inputs, y)
        return self

    @available_if(lambda self: self.form["output"] != "label")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        return self._predictions(*self._adapter_and_inputs(X)).probabilities

    def predict(self, X: Any) -> Any:
        adapter, inputs = self._adapter_and_inputs(X)
        if adapter.decide is None:
            return self.classes_[self._predictions(adapter, inputs).decisions]
        labels = as_array(adapter.decide(inputs), len(X))
        return self.classes_[read_labels(labels, self._target(adapter.classes or self.form["classes"]))]

    def _predictions(self, adapter: Adapter, inputs: Any) -> Predictions:
        raw = adapter.score(inputs)
        output = self.form["output"]
        target = self._target(adapter.classes or self.form.get("own_words") or self.form["classes"])
        table = as_table(raw, len(inputs)) if self.form.get("fields") else None
        if table is None:
            array = as_array(raw, len(inputs))
            decisions = None
        else:
            array, decisions = Fields(**self.form["fields"]).read(table, target)
        if output == "label":
            decisions = read_labels(array, target)
            return Predictions(decisions, np.eye(len(self.classes_))[decisions], output)
        one_label = adapter.decide is not None or decisions is not None
        scores = read_scores(array, output, len(self.classes_), self.form["lone"], one_label)
        return Predictions(scores.argmax(axis=1) if decisions is None else decisions, scores, output)

    @staticmethod
    def _target(classes: Any) -> Target:
        return Target(tuple(str(text(name)) for name in classes))

    def _inner(self) -> Any:
        return _load_embedded(self.estimator) if isinstance(self.estimator, bytes) else self.estimator

    def _frame(self, rows: Any) -> pd.DataFrame:
        if not hasattr(rows, "iloc") and not hasattr(rows, "to_pandas"):
            raise InputError(f"the model was given a {type(rows).__name__}; give it a frame with named columns")
        frame: pd.DataFrame = as_pandas(rows).rename(columns=str)
        if absent := [name for name in self.feature_names_in_ if name not in frame.columns]:
            raise InputError(f"the model needs {listing(absent)}, which the frame lacks; add them")
        return frame

    def _transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame

    def _inputs(self, rows: Any, adapter: Adapter | None = None) -> Any:
        """Return the rows as the model inside takes them."""
        frame = self._transform(self._frame(rows))[self.form["columns"]]
        if adapter is not None:
            frame = respell(frame, adapter.vocabulary)[0]
            frame = adapter.prepare(frame) if adapter.prepare else frame
        if self.form["frames"] == "pandas":
            return frame
        return pl.from_pandas(frame).to_arrow() if self.form["frames"] == "arrow" else pl.from_pandas(frame)

    def _adapter_and_inputs(self, rows: Any) -> tuple[Adapter, Any]:
        adapter = adapt(self._inner())
        return adapter, self._inputs(rows, adapter)


class Repaired(_Around):
    """A model that sees the columns in `held` as constants, and those in `maps` as they were repaired for training.

    A map has, for each group, the values before and after; those in between are interpolated.
    """

    def __init__(
        self,
        estimator: Any,
        form: dict[str, Any],
        held: dict[str, Any],
        maps: dict[str, Any],
        groups: dict[str, Any] | None,
    ) -> None:
        self.estimator = estimator
        self.form = form
        self.held = held
        self.maps = maps
        self.groups = groups

    def _transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        transformed = frame.copy(deep=False)
        groups = _group_indices(frame, self.groups) if self.groups else None
        for name, repair in self.maps.items():
            values = frame[name].astype("float64").to_numpy(copy=True)
            for code, before, after in repair["by_group"]:
                members = (groups == code) & np.isfinite(values)
                values[members] = np.interp(values[members], before, after)
            repaired = pd.Series(values.round() if repair["whole"] else values, frame.index)
            transformed[name] = repaired.astype(frame[name].dtype) if repair["whole"] else repaired
        for name, value in self.held.items():
            constant = pd.Series(np.nan if value is None else value, frame.index)
            dtype = frame[name].dtype
            is_category = isinstance(dtype, pd.CategoricalDtype) and value in dtype.categories
            is_float = value is not None and dtype.kind == "f"
            transformed[name] = constant.astype(dtype) if is_category or is_float else constant
        return transformed


class GroupThresholds(_Around):
    """A model that decides for class number `positive` where its probability reaches the group's threshold.

    The last of the `thresholds` is for groups that it does not know. The probabilities are the model's own.
    """

    def __init__(
        self,
        estimator: Any,
        form: dict[str, Any],
        positive: int,
        thresholds: list[float],
        groups: dict[str, Any] | None,
    ) -> None:
        self.estimator = estimator
        self.form = form
        self.groups = groups
        self.positive = positive
        self.thresholds = thresholds

    def predict(self, X: Any) -> Any:
        groups = _group_indices(self._frame(X), self.groups) if self.groups else -1
        is_positive = self.predict_proba(X)[:, self.positive] >= np.asarray(self.thresholds)[groups]
        return self.classes_[np.where(is_positive, self.positive, 1 - self.positive)]
