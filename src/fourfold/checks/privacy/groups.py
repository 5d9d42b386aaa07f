"""The group that each attacked row belongs to, cut and spelled as in the fairness checks."""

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
    """Of a protected column, or of any other."""
    if known := next((attribute for attribute in data.attributes if attribute.name == name), None):
        return known
    grouper = Grouper(name, data.source, data.roles)
    counts = data.source.count(data.roles.columns_of(name), {"key": grouper.key}, {})
    return grouper.name_groups(counts["key"], counts["rows"], merge={})


def group_codes(data: Dataset, attribute: Attribute, source: Source, rows: Ints) -> Ints:
    """For these rows of the data or of another table, places in `attribute.groups`; -1 for a group that the
    data lacks. Raises InputError where the table has no such column."""
    columns = data.roles.columns_of(attribute.name)
    found = [source.find(column, "--protected") for column in columns]
    order = np.argsort(rows)
    frame = source.take(rows[order], found).rename(dict(zip(found, columns, strict=True)))
    one_hot = any(group.name == attribute.name for group in data.roles.sets)

    def code(value: object) -> int:
        try:
            place = attribute.code(value)
        except KeyError:
            return -1
        return -1 if attribute.groups[place] is None and text(value) is not None and not one_hot else place

    try:
        keys = nw.from_native(frame).select(key=Grouper(attribute.name, data.source, data.roles).key).to_polars()
        return recode(keys["key"], code)[np.argsort(order)]
    except (TypeError, nw.exceptions.NarwhalsError, pl.exceptions.PolarsError):
        raise InputError(f"{source.reading.name} holds text where the data has numbers; write both alike") from None
