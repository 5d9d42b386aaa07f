"""The group that each attacked row belongs to, binned and spelled as in the fairness checks."""

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.data.attributes import Attribute, Grouper
from fourfold.data.dataset import Dataset
from fourfold.data.source import Source
from fourfold.data.values import recode, text
from fourfold.errors import InputError
from fourfold.stats.arrays import Ints


def groups_of(data: Dataset, name: str) -> Attribute:
    """Return the groups of a column, whether it is protected or not."""
    for attribute in data.attributes:
        if attribute.name == name:
            return attribute
    grouper = Grouper(name, data.source, data.roles)
    counts = data.source.count(data.roles.columns_of(name), {"key": grouper.key}, {})
    return grouper.name_groups(counts["key"], counts["rows"], merge={})


def group_codes(data: Dataset, attribute: Attribute, source: Source, rows: Ints) -> Ints:
    """Return each row's index in `attribute.groups`, or -1 for a group that the audited data lacks.

    `source` is the audited table or another one. Raise `InputError` where it has no such column.
    """
    columns = data.roles.columns_of(attribute.name)
    source_columns = [source.find(column, "--protected") for column in columns]
    order = np.argsort(rows)
    frame = source.take(rows[order], source_columns).rename(dict(zip(source_columns, columns, strict=True)))
    is_one_hot = any(one_hot.name == attribute.name for one_hot in data.roles.sets)

    def code(value: object) -> int:
        try:
            index = attribute.code(value)
        except KeyError:
            return -1
        is_unseen_value = attribute.groups[index] is None and text(value) is not None and not is_one_hot
        return -1 if is_unseen_value else index

    try:
        keys = nw.from_native(frame).select(key=Grouper(attribute.name, data.source, data.roles).key).to_polars()
        return recode(keys["key"], code)[np.argsort(order)]
    except (TypeError, nw.exceptions.NarwhalsError, pl.exceptions.PolarsError):
        raise InputError(f"{source.reading.name} holds text where the data has numbers; write both alike") from None
