"""The library's arguments as the users of scikit-learn, fairlearn, AIF360, Hugging Face and torch pass them.

Whatever is given as values becomes a column beside the data, so that the settings only ever name columns.
"""

from collections.abc import Mapping
from typing import Any

from fourfold.core.modality import tasks
from fourfold.data.images.datasets import is_image_dataset
from fourfold.data.in_memory import as_in_memory_table
from fourfold.runner.arguments.images import is_of_images, with_image_datasets, with_images
from fourfold.runner.arguments.tables import GivenTable, training_table
from fourfold.runner.arguments.values import as_list, unpacked


def name_columns(data: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings, with `data` and `train` among them, in which every role names a column."""
    options = dict(options)
    if any(task.is_own_data(data) for task in tasks().values()):
        return options | {"data": data}
    data, parts = unpacked(data, "data")
    options |= {name: values for name, values in parts.items() if options.get(name) is None}
    if is_image_dataset(data) or is_image_dataset(options.get("train")):
        return with_image_datasets(data, options)
    if is_of_images(data, options):
        return with_images(data, options)
    names = None if options.get("columns") is None else as_list(options["columns"])
    table = GivenTable(as_in_memory_table(data, "the data", names), data, "the data")
    settings = table.take_roles(options)
    if options.get("train") is not None:
        settings["train"] = training_table(options["train"], table, settings, names)
    return settings | {"data": table.finished(data)}
