"""Handing a model arrays, sparse matrices or tensors, where the data came as such."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fourfold.models.adapter import Adapter
from fourfold.models.formats.scikit import is_estimator
from fourfold.models.load import adapt
from fourfold.stats.arrays import Ints

if TYPE_CHECKING:
    from fourfold.data.in_memory import Form, InMemoryTable

_COMPARED_ROWS = 1000


def taking_arrays(adapter: Adapter, form: "Form") -> Adapter:
    """Return the adapter with the user's own code handed the data's form. A library's model has its own adapter."""
    is_own_code = adapter.kind in ("Python function", "Python object") and not adapter.features
    return adapter.after(partial(_in_form, form)) if is_own_code else adapter


def training_on_arrays(
    adapter: Adapter, trainer: Callable[..., Any], form: "Form"
) -> tuple[Adapter, Callable[..., Any]]:
    """Return the adapter and the trainer, such that the trainer and the models that it makes get the data's form."""

    def train(frame: Any, labels: Any) -> Any:
        return trainer(_in_form(form, frame), labels)

    return replace(adapter, sibling=lambda fitted: taking_arrays(adapt(fitted), form)), train


def with_absent_cells(frame: Any, held: "InMemoryTable", rows: Ints, adapter: Adapter) -> Any:
    """Return rows of a sparse matrix as the model reads them. To XGBoost a cell that is not stored is missing."""
    if not _reads_absent_as_missing(adapter, held.sparse[:_COMPARED_ROWS]):
        return frame
    stored = held.sparse[rows].astype(bool)
    stored.data[:] = True
    return frame.where(stored.toarray()[:, held.frame.columns.get_indexer(frame.columns)])


def _reads_absent_as_missing(adapter: Adapter, matrix: Any) -> bool:
    model = adapter.native
    final = model.steps[-1][1] if hasattr(model, "steps") else getattr(model, "best_estimator_", model)
    if not type(final).__module__.startswith("xgboost"):
        return False
    if not is_estimator(model) or final is model or adapter.width != matrix.shape[1]:
        return True
    # Whether a pipeline's steps keep the matrix sparse shows in its predictions.
    predict = getattr(model, "predict_proba", model.predict)
    return not np.allclose(predict(matrix), predict(matrix.toarray()))


def _in_form(form: "Form", frame: Any) -> Any:
    array = frame.to_numpy(copy=True)
    if form == "sparse":
        from scipy.sparse import csr_matrix

        return csr_matrix(array)
    if form == "tensor":
        import torch

        return torch.as_tensor(array)
    return array
