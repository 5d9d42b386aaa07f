"""LightGBM's trees, from its text format. It compares 64-bit values and goes left on "at most"."""

from typing import Any

import numpy as np

from fourfold.models.pipeline import Opaque
from fourfold.models.trees.forms import Tree, Trees, coded, dense, for_class, frame_or_none, set_bits
from fourfold.stats.arrays import Floats

_OBJECTIVES = ("binary", "cross_entropy", "multiclass")
_ZERO = float(np.float32(1e-35))
"""LightGBM reads anything this small as zero."""
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING_MISSING, _ZERO_MISSING = 0, 1


def read_lightgbm(model: Any) -> Trees:
    booster, wrapped = getattr(model, "booster_", model), hasattr(model, "booster_")
    # Like its predictions, the text stops at the best iteration.
    header, *blocks = map(_fields, booster.model_to_string().partition("end of trees")[0].split("\nTree="))
    objective, *settings = header.get("objective", "custom").split()
    if objective not in _OBJECTIVES:
        raise Opaque(f"LightGBM's objective {objective} is not read; {', '.join(_OBJECTIVES)} are")
    if any(block.get("is_linear") == "1" for block in blocks):
        raise Opaque("LightGBM's linear trees are not constant within a leaf")
    if wrapped and model.get_params().get("pred_early_stop"):
        raise Opaque("with pred_early_stop LightGBM leaves some trees out of some predictions")
    outputs = int(header["num_tree_per_iteration"])
    trees = [_tree(block, at % outputs + (outputs == 1), max(outputs, 2)) for at, block in enumerate(blocks)]
    steepness = next((float(part.partition(":")[2]) for part in settings if part.startswith("sigmoid:")), 1)
    averaged = len(trees) // outputs if "average_output" in header else 1

    def inputs(batch: Any) -> Floats:
        if (frame := frame_or_none(batch)) is not None:
            batch = _numbered(frame, booster.pandas_categorical)
        elif wrapped and not hasattr(batch, "toarray") and batch.dtype.kind in "iu":
            batch = batch.astype(np.float32)
        values = dense(batch)
        return np.where(np.abs(values) <= _ZERO, 0, values)

    return Trees(trees, np.zeros(max(outputs, 2)), "logit", divisor=averaged / steepness, inputs=inputs)


def _numbered(frame: Any, learnt: list[list[Any]] | None) -> Any:
    places = [place for place, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]
    if learnt is not None and len(places) != len(learnt):
        raise Opaque("the categorical columns are not those that LightGBM was trained on")
    return coded(frame, dict(zip(places, learnt, strict=True)) if learnt else dict.fromkeys(places))


def _fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.splitlines())


def _tree(block: dict[str, str], place: int, classes: int) -> Tree:
    """LightGBM numbers its splits and its leaves apart; here the leaves follow the splits."""
    leaves = int(block["num_leaves"])

    def numbers(name: str, dtype: type = np.int64) -> Any:
        return np.array(block.get(name, "").split(), dtype)

    def padded(by_split: Any, filler: float = 0) -> Any:
        return np.concatenate([by_split, np.full(leaves, filler, by_split.dtype)])

    def children(name: str) -> Any:
        given = numbers(name)
        return padded(np.where(given < 0, leaves - 1 + ~given, given), -1)

    kind, threshold = numbers("decision_type"), numbers("threshold", np.float64)
    named, missing = (kind & _CATEGORICAL) > 0, kind >> 2 & 3
    # A column that had no missing values in training reads one as zero.
    missing_left = np.where(missing == _NOTHING_MISSING, threshold >= 0, (kind & _DEFAULT_LEFT) > 0) & ~named
    bounds, words = numbers("cat_boundaries"), numbers("cat_threshold")
    sets = {int(node): int(threshold[node]) for node in np.flatnonzero(named)}
    return Tree(
        children("left_child"),
        children("right_child"),
        padded(numbers("split_feature")),
        padded(threshold),
        padded(missing_left),
        for_class(np.concatenate([np.zeros(leaves - 1), numbers("leaf_value", np.float64)]), place, classes),
        {node: set_bits(words[bounds[at] : bounds[at + 1]]) for node, at in sets.items()},
        padded((missing == _ZERO_MISSING) & ~named),
    )
