"""LightGBM's trees, from its text format. It compares 64-bit values and goes left on "at most"."""

from typing import Any

import numpy as np

from fourfold.models.pipeline import UnreadableModel
from fourfold.models.trees.forms import Tree, Trees, class_of_output, coded, dense, for_class, frame_or_none, set_bits
from fourfold.stats.arrays import Floats

_OBJECTIVES = ("binary", "cross_entropy", "multiclass")
_ZERO = float(np.float32(1e-35))
"""LightGBM reads anything this small as zero."""
# The two lowest bits of a split's decision_type.
_CATEGORICAL = 1
_DEFAULT_LEFT = 2
# The values of its next two bits.
_NOTHING_MISSING = 0
_ZERO_MISSING = 1


def read_lightgbm(model: Any) -> Trees:
    is_wrapped = hasattr(model, "booster_")
    booster = model.booster_ if is_wrapped else model
    # Like its predictions, the text stops at the best iteration.
    header, *blocks = map(_parse_block, booster.model_to_string().partition("end of trees")[0].split("\nTree="))
    objective, *settings = header.get("objective", "custom").split()
    if objective not in _OBJECTIVES:
        raise UnreadableModel(f"LightGBM's objective {objective} is not read; {', '.join(_OBJECTIVES)} are")
    if any(block.get("is_linear") == "1" for block in blocks):
        raise UnreadableModel("LightGBM's linear trees are not constant within a leaf")
    if is_wrapped and model.get_params().get("pred_early_stop"):
        raise UnreadableModel("with pred_early_stop LightGBM leaves some trees out of some predictions")
    outputs = int(header["num_tree_per_iteration"])
    classes = max(outputs, 2)
    trees = [_tree(block, class_of_output(index % outputs, outputs), classes) for index, block in enumerate(blocks)]
    sigmoid_scale = next(
        (float(setting.partition(":")[2]) for setting in settings if setting.startswith("sigmoid:")), 1
    )
    averaged_trees = len(trees) // outputs if "average_output" in header else 1

    def inputs(batch: Any) -> Floats:
        if (frame := frame_or_none(batch)) is not None:
            batch = _with_category_codes(frame, booster.pandas_categorical)
        elif is_wrapped and not hasattr(batch, "toarray") and batch.dtype.kind in "iu":
            batch = batch.astype(np.float32)
        values = dense(batch)
        return np.where(np.abs(values) <= _ZERO, 0, values)

    return Trees(trees, np.zeros(classes), "logit", divisor=averaged_trees / sigmoid_scale, inputs=inputs)


def _with_category_codes(frame: Any, learnt: list[list[Any]] | None) -> Any:
    indices = [index for index, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]
    if learnt is not None and len(indices) != len(learnt):
        raise UnreadableModel("the categorical columns are not those that LightGBM was trained on")
    return coded(frame, dict(zip(indices, learnt, strict=True)) if learnt else dict.fromkeys(indices))


def _parse_block(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.splitlines())


def _tree(block: dict[str, str], class_index: int, classes: int) -> Tree:
    """Return one tree. LightGBM numbers its splits and its leaves apart, and here the leaves follow the splits."""
    leaves = int(block["num_leaves"])

    def read(name: str, dtype: type = np.int64) -> Any:
        return np.array(block.get(name, "").split(), dtype)

    def padded(by_split: Any, filler: float = 0) -> Any:
        return np.concatenate([by_split, np.full(leaves, filler, by_split.dtype)])

    def children(name: str) -> Any:
        child = read(name)
        return padded(np.where(child < 0, leaves - 1 + ~child, child), -1)

    decision_type = read("decision_type")
    threshold = read("threshold", np.float64)
    is_categorical = (decision_type & _CATEGORICAL) > 0
    missing_type = decision_type >> 2 & 3
    # A column that had no missing values in training reads one as zero.
    missing_left = (
        np.where(missing_type == _NOTHING_MISSING, threshold >= 0, (decision_type & _DEFAULT_LEFT) > 0)
        & ~is_categorical
    )
    bounds = read("cat_boundaries")
    words = read("cat_threshold")
    set_of_node = {int(node): int(threshold[node]) for node in np.flatnonzero(is_categorical)}
    return Tree(
        children("left_child"),
        children("right_child"),
        padded(read("split_feature")),
        padded(threshold),
        padded(missing_left),
        for_class(np.concatenate([np.zeros(leaves - 1), read("leaf_value", np.float64)]), class_index, classes),
        {node: set_bits(words[bounds[index] : bounds[index + 1]]) for node, index in set_of_node.items()},
        padded((missing_type == _ZERO_MISSING) & ~is_categorical),
    )
