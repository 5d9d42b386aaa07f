"""Rows as Python programs hold them: arrays, sparse matrices, lists, and the data sets of Hugging Face and torch."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl

from fourfold.data.files import limits
from fourfold.errors import InputError, brief, listing, quote
from fourfold.stats.arrays import Ints

TEXT = "text"
LABEL = "label"
"""The names of the columns of data that came without any."""
MAX_SPARSE_CELLS = 200_000_000
"""The limit on rows times columns, since the checks work on a dense matrix."""
Form = Literal["array", "sparse", "tensor"]


@dataclass(frozen=True)
class InMemoryTable:
    """A table in memory, with any columns that were given beside it."""

    frame: Any
    """The table itself: a pandas, Polars or Arrow frame."""
    name: str
    beside: Mapping[str, Any] = field(default_factory=dict)
    """The further columns, as pandas series row for row with the frame. A model takes only those that it names."""
    form: Form | None = None
    """What the frame was made from, if a model's function is to be handed the same."""
    sparse: Any = None
    """The sparse matrix that the frame was made from."""
    indexed: bool = False
    """Whether the frame's index is the user's own."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """The column of each role that the data's own shape shows, by the role's setting."""
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names of the classes, for the columns that number theirs from 0."""
    named: Sequence[str] = ()
    """Those of these columns that the audit reads by class name. A model is still handed their numbers."""

    @property
    def columns(self) -> list[Any]:
        in_frame = self.frame.column_names if nw.dependencies.is_pyarrow_table(self.frame) else self.frame.columns
        return [*in_frame, *self.beside]

    def column(self, label: Any) -> Any:
        """Return a column as a pandas series with no index."""
        if isinstance(self.frame, pd.DataFrame) and label not in self.beside:
            return self.frame.iloc[:, self.columns.index(label)].reset_index(drop=True)
        return self.beside[label] if label in self.beside else self.frame[label].to_pandas()

    def take(self, rows: Ints) -> "InMemoryTable":
        """Return the table of the rows at these positions."""
        return replace(
            self,
            frame=self.frame[rows] if isinstance(self.frame, pl.DataFrame) else self.frame.take(rows),
            beside={name: values.take(rows).reset_index(drop=True) for name, values in self.beside.items()},
            sparse=None if self.sparse is None else self.sparse[rows],
        )


def as_in_memory_table(data: Any, role: str, names: Sequence[str] | None = None) -> InMemoryTable | None:
    """Return the data as a table, or None if it is a path, a lazy frame or no table. `names` are an array's columns."""
    if isinstance(data, pd.DataFrame):
        return InMemoryTable(data, "a pandas frame", indexed=True)
    if isinstance(data, pl.DataFrame):
        return InMemoryTable(data, "a Polars frame")
    if nw.dependencies.is_pyarrow_table(data):
        return InMemoryTable(data, "an Arrow table")
    if _is_instance(data, "datasets", "DatasetDict") or _is_instance(data, "datasets", "IterableDatasetDict"):
        raise InputError(f'{role} holds the splits {listing(data)}; give one of them, such as data["{list(data)[-1]}"]')
    if _is_instance(data, "datasets", "Dataset") or _is_instance(data, "datasets", "IterableDataset"):
        return _from_hugging_face(data)
    if is_torch_data(data):
        return _from_items(torch_items(data), "a torch data set", role, names)
    if hasattr(data, "convert_to_dataframe"):
        return _from_aif360(data)
    if isinstance(data, Mapping):
        return _from_columns(data, role)
    if isinstance(data, list) and data and isinstance(data[0], Mapping | str):
        return _from_items(data, "a list", role, names)
    if isinstance(data, pd.Series) and data.name is not None and not _holds_texts(data):
        return InMemoryTable(data.to_frame(), "a pandas series", indexed=True)
    if isinstance(data, list | pd.Series | pl.Series | np.ndarray) or _is_sparse(data) or _is_tensor(data):
        return _from_array(data, role, names)
    return None


def is_torch_data(data: Any) -> bool:
    return _is_instance(data, "torch.utils.data", "Dataset") or _is_instance(data, "torch.utils.data", "DataLoader")


def as_numpy(values: Any) -> Any:
    """Return a tensor as an array, and anything else as it is."""
    return values.detach().cpu().numpy() if _is_tensor(values) else values


def _is_instance(data: Any, module: str, name: str) -> bool:
    """Return whether the data is of a library's class, without importing the library, which takes seconds."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _is_tensor(data: Any) -> bool:
    return hasattr(data, "detach")


def _is_sparse(data: Any) -> bool:
    return hasattr(data, "tocsr")


def _holds_texts(values: Any) -> bool:
    return pd.api.types.infer_dtype(values, skipna=True) == "string"


def _from_array(data: Any, role: str, names: Sequence[str] | None) -> InMemoryTable:
    """Return the table of an array, a tensor, a sparse matrix or a list of rows or texts."""
    if _is_sparse(data):
        return _from_sparse(data.tocsr(), role, names)
    form: Form = "tensor" if _is_tensor(data) else "array"
    try:
        array = np.asarray(as_numpy(data), object if _is_mixed(data) else None)
    except ValueError:
        raise InputError(f"the rows of {role} differ in length; give the same columns in each") from None
    if array.dtype.names:
        return InMemoryTable(pd.DataFrame(array), "an array")
    if array.ndim == 1 and len(array) and _holds_texts(array):
        indexed = isinstance(data, pd.Series)
        frame = pd.DataFrame({TEXT: array}, index=data.index if indexed else None)
        return InMemoryTable(frame, "a list of texts", indexed=indexed, roles={"text": TEXT})
    if array.ndim != 2:
        raise InputError(
            f"{role} has shape {array.shape}; give a row for each example and a column for each input, "
            "as reshape(-1, 1) does for a single input"
        )
    frame = pd.DataFrame(array, columns=_column_names(array.shape[1], role, names)).infer_objects()
    return InMemoryTable(frame, "an array", form=form)


def _is_mixed(data: Any) -> bool:
    """Return whether this is a list of rows with text among their cells, all of which NumPy would turn into text."""
    first = data[0] if isinstance(data, list) and data else None
    return isinstance(first, list | tuple) and any(isinstance(cell, str) for cell in first)


def _from_sparse(matrix: Any, role: str, names: Sequence[str] | None) -> InMemoryTable:
    rows, columns = matrix.shape
    if columns > limits.MAX_COLUMNS or rows * columns > MAX_SPARSE_CELLS:
        raise InputError(
            f"{role} is a sparse matrix of {rows:,} rows and {columns:,} columns, over the limit of "
            f"{limits.MAX_COLUMNS:,} columns or {MAX_SPARSE_CELLS:,} cells; give a sample of its rows, "
            "or the raw rows or texts with the whole pipeline as the model"
        )
    frame = pd.DataFrame(matrix.toarray(), columns=_column_names(columns, role, names))
    return InMemoryTable(frame, "a sparse matrix", form="sparse", sparse=matrix)


def _column_names(width: int, role: str, names: Sequence[str] | None) -> list[str]:
    """Return the given names, or else those that scikit-learn makes up."""
    if names is not None and len(names) != width:
        raise InputError(f"columns gives {len(names):,} names, but {role} has {width:,} columns; give one for each")
    return [f"x{index}" for index in range(width)] if names is None else list(names)


def _from_columns(columns: Mapping[Any, Any], role: str) -> InMemoryTable:
    indexes = [values.index for values in columns.values() if isinstance(values, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError(f"the series in {role} differ in their indexes; join them into one frame first")
    try:
        frame = pd.DataFrame({name: as_numpy(values) for name, values in columns.items()})
    except ValueError as error:
        raise InputError(f"{role} is no table ({brief(error)}); give each column one value for each row") from None
    return InMemoryTable(frame, "a dict of columns", indexed=bool(indexes))


def _from_hugging_face(data: Any) -> InMemoryTable:
    frame = data.to_pandas() if hasattr(data, "__len__") else pd.DataFrame(list(data.with_format(None)))
    class_names = {
        name: feature.names for name, feature in (data.features or {}).items() if hasattr(feature, "int2str")
    }
    for name in class_names:
        # A row that nobody has labelled is marked -1.
        if (frame[name] < 0).any():
            frame[name] = frame[name].astype("Int64").mask(frame[name] < 0)
    return InMemoryTable(frame, "a Hugging Face data set", class_names=class_names)


def _from_aif360(data: Any) -> InMemoryTable:
    """Return the features as the array that a model was fitted on, with the labels and any weights beside them."""
    [label] = data.label_names[:1]
    beside = {label: pd.Series(data.labels[:, 0])}
    roles = {"label": label}
    if len(np.unique(data.instance_weights)) > 1:
        beside["instance_weights"] = pd.Series(data.instance_weights)
        roles["weight"] = "instance_weights"
    for name, values in zip(data.protected_attribute_names, data.protected_attributes.T, strict=True):
        if name not in data.feature_names:
            beside[name] = pd.Series(values)
    frame = pd.DataFrame(data.features, columns=data.feature_names)
    return InMemoryTable(frame, "an AIF360 data set", beside, form="array", roles=roles)


def torch_items(data: Any) -> Iterable[Any]:
    """Return the examples of a Dataset, or those that a DataLoader draws from, in an order that repeats."""
    from torch.utils.data import DataLoader, IterableDataset, RandomSampler, WeightedRandomSampler

    dataset = data.dataset if isinstance(data, DataLoader) else data
    if isinstance(dataset, IterableDataset):
        return (example for example in dataset)
    indices: Iterable[Any] = range(len(dataset))
    if isinstance(data, DataLoader):
        sampler = getattr(data.batch_sampler, "sampler", data.batch_sampler or data.sampler)
        if hasattr(sampler, "indices"):
            indices = sampler.indices
        elif not isinstance(sampler, RandomSampler | WeightedRandomSampler):
            indices = sorted({int(index) for drawn in sampler for index in np.ravel(drawn)})
    return (dataset[int(index)] for index in indices)


def _from_items(items: Iterable[Any], name: str, role: str, names: Sequence[str] | None) -> InMemoryTable:
    """Return the table of examples that are each an input, a tuple of an input and its label, or a dict."""
    examples = list(items)
    if not examples:
        raise InputError(f"{name} ({role}) has no rows; give at least one")
    if isinstance(examples[0], Mapping):
        return _from_dicts(examples, name, role, names)
    if isinstance(examples[0], tuple | list):
        return _from_tuples(examples, name, role, names)
    return _with_inputs([_cell(example) for example in examples], _is_tensor(examples[0]), {}, name, role, names)


def _from_dicts(examples: list[Any], name: str, role: str, names: Sequence[str] | None) -> InMemoryTable:
    """Return a column for each key. If there are no texts and one key holds vectors, those are the model's inputs."""
    keys = dict.fromkeys(key for example in examples for key in example)
    fields = {key: [_cell(example.get(key)) for example in examples] for key in keys}
    vectors = [key for key, cells in fields.items() if np.ndim(cells[0]) > 0]
    has_texts = any(isinstance(cells[0], str) and " " in cells[0] for cells in fields.values())
    if "input_ids" in fields and not has_texts:
        raise _tokenized_error(name, role)
    if len(vectors) != 1 or has_texts:
        return InMemoryTable(pd.DataFrame(fields), name)
    inputs = fields.pop(vectors[0])
    return _with_inputs(inputs, _is_tensor(examples[0][vectors[0]]), fields, name, role, names)


def _from_tuples(examples: list[Any], name: str, role: str, names: Sequence[str] | None) -> InMemoryTable:
    first = examples[0]
    fields = [[_cell(cell) for cell in cells] for cells in zip(*examples, strict=True)]
    if isinstance(first[0], Mapping):
        if "input_ids" in first[0]:
            raise _tokenized_error(name, role)
        raise InputError(f"each example of {name} ({role}) starts with a dict; give the rows as a pandas frame")
    # Data sets of texts often give the label first.
    if len(first) == 2 and isinstance(first[1], str) and np.ndim(first[0]) == 0 and not isinstance(first[0], str):
        fields.reverse()
    others = {LABEL if position == 1 else f"item_{position}": cells for position, cells in enumerate(fields[1:], 1)}
    table = _with_inputs(fields[0], _is_tensor(first[0]), others, name, role, names)
    return replace(table, roles={**table.roles, "label": LABEL}) if others else table


def _with_inputs(
    inputs: list[Any],
    is_tensor: bool,
    others: Mapping[str, list[Any]],
    name: str,
    role: str,
    names: Sequence[str] | None,
) -> InMemoryTable:
    """Return the table of these inputs, with the examples' other fields as columns beside it."""
    table = _from_array(inputs, role, names)
    for key, cells in others.items():
        if np.ndim(cells[0]) > 0:
            raise InputError(
                f"{quote(key)} in {name} ({role}) has shape {np.shape(cells[0])} for each example; "
                "give one vector of inputs, and single values beside it (for one-hot labels, argmax)"
            )
    beside = {str(key): pd.Series(cells) for key, cells in others.items()}
    return replace(table, name=name, beside=beside, form="tensor" if is_tensor and table.form else table.form)


def _cell(value: Any) -> Any:
    """Return an array of one element as that element."""
    value = as_numpy(value)
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def _tokenized_error(name: str, role: str) -> InputError:
    return InputError(f"{name} ({role}) holds tokens, and the checks change words; give the texts themselves")
