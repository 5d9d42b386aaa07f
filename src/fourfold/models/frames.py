"""A batch in the forms that libraries take: a pandas frame with the model's categories, or a matrix of numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fourfold.data.values import text
from fourfold.errors import ModelError, listing
from fourfold.stats.arrays import Floats

Categories = Mapping[int, Sequence[Any]]
"""For the index of an input, its categories in the order of the model's codes."""


def as_pandas(frame: Any) -> Any:
    return frame if hasattr(frame, "iloc") else frame.to_pandas()


def as_numpy(frame: Any) -> Any:
    """Return the values of a pandas, Polars or Arrow frame as an array."""
    return (frame if hasattr(frame, "to_numpy") else frame.to_pandas()).to_numpy()


def is_category(column: Any) -> bool:
    return bool(column.dtype.name == "category")


def holds_numbers(column: Any) -> bool:
    from pandas.api.types import infer_dtype

    numeric = ("boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty")
    return infer_dtype(column.cat.categories if is_category(column) else column) in numeric or not column.count()


def with_categories(frame: Any, categories: Categories, keep_unseen: bool = False) -> Any:
    """Return the frame with those columns in pandas' category dtype.

    A value that the model never saw becomes missing, or with `keep_unseen` a further category.
    """
    import pandas as pd

    frame = as_pandas(frame).copy(deep=False)
    for index, known in categories.items():
        codes, values = pd.factorize(frame.iloc[:, index])
        # A file's reader strips padding, and may take for numbers what the model knows as text.
        code_of: dict[Any, int] = {text(value): code for code, value in enumerate(known)}
        code_of |= {value: code for code, value in enumerate(known)}
        recoded = []
        levels = list(known)
        for value in values:
            code = code_of.get(value, code_of.get(text(value), -1))
            if code < 0 and keep_unseen:
                code = len(levels)
                levels.append(str(text(value)) if levels and isinstance(levels[0], str) else value)
            recoded.append(code)
        # A missing value has the code -1, which picks the -1 at the end.
        model_codes = np.array([*recoded, -1])[codes]
        frame.isetitem(index, pd.Categorical.from_codes(model_codes, pd.Index(levels)))
    return frame


def as_matrix(frame: Any, model_title: str, coded: Sequence[int] = ()) -> Floats:
    """Return the frame as floats, with NaN where missing. A category column at a `coded` index gives its codes."""
    columns = [column for _, column in as_pandas(frame).items()]
    for index in coded:
        if is_category(columns[index]):
            columns[index] = columns[index].cat.codes.where(columns[index].notna()).rename(columns[index].name)
    if textual := [column.name for column in columns if not holds_numbers(column)]:
        raise ModelError(
            f"{model_title} takes only numbers, but was to get text in {listing(textual, 5)}; encode the data as for "
            "training, choose the inputs with --features, or give a function of a frame that encodes it"
        )
    return np.column_stack([column.astype("float64").to_numpy() for column in columns])
