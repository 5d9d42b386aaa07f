"""XGBoost's trees, from its JSON format. It casts values to 32 bits and goes left on a strict "less than"."""

import json
from itertools import pairwise
from typing import Any

import numpy as np

from fourfold.models.pipeline import UnreadableModel
from fourfold.models.trees.forms import (
    SINGLE,
    Tree,
    Trees,
    class_of_output,
    coded,
    dense,
    for_class,
    frame_or_none,
    single_at_most,
    single_below,
)
from fourfold.stats.arrays import Floats

_OBJECTIVES = ("binary:logistic", "reg:logistic", "multi:softprob", "multi:softmax")


def read_xgboost(model: Any, sample: Any) -> Trees:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    learner = json.loads(booster.save_raw("json"))["learner"]
    settings = learner["learner_model_param"]
    boosted = learner["gradient_booster"]
    if (objective := learner["objective"]["name"]) not in _OBJECTIVES:
        raise UnreadableModel(f"XGBoost's objective {objective} gives no probabilities of classes")
    if boosted["name"] == "gblinear":
        raise UnreadableModel("XGBoost's gblinear booster is not read")
    forest = boosted.get("gbtree", boosted)["model"]
    outputs = max(int(settings["num_class"]), 1)
    used = forest["trees"]
    if (best_iteration := learner["attributes"].get("best_iteration")) is not None:
        used = used[: forest["iteration_indptr"][int(best_iteration) + 1]]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in used):
        raise UnreadableModel("XGBoost's trees with several outputs a leaf (multi_output_tree) are not read")

    gap = _missing_range(model, sample)
    # Newer versions keep dart's weights with the trees, and call every booster gbtree.
    weights = boosted.get("weight_drop") or forest.get("weight_drop") or [1] * len(used)
    trees = [
        _tree(tree, weight, class_of_output(group, outputs), max(outputs, 2), gap is not None)
        for tree, weight, group in zip(used, weights, forest["tree_info"], strict=False)
    ]
    base = np.broadcast_to(np.float32(json.loads(settings["base_score"])), outputs).astype(np.float64)
    offset = base if outputs > 1 else np.array([0, np.log(base[0] / (1 - base[0]))])
    learnt = _categories(forest)

    def inputs(batch: Any) -> Floats:
        if (frame := frame_or_none(batch)) is None:
            return dense(batch)
        frame_categories = {index: None for index, dtype in enumerate(frame.dtypes) if dtype == "category"}
        return dense(coded(frame, frame_categories | learnt))

    return Trees(trees, offset, "logit", inputs=inputs, precision=SINGLE, gap=gap or (0, 0))


def _missing_range(model: Any, sample: Any) -> tuple[float, float] | None:
    """Return the range of numbers read as missing: the user's marker, or the zeros that a sparse matrix omits."""
    marker = getattr(model, "missing", None)
    has_marker = marker is not None and not np.isnan(marker)
    if hasattr(sample, "toarray"):
        is_ambiguous = marker != 0 if has_marker else (sample.data == 0).any()
        if is_ambiguous:
            raise UnreadableModel("XGBoost is given a sparse matrix in which missing values are marked in two ways")
        return 0, 0
    if not has_marker:
        return None
    return float(np.nextafter(single_below(marker), np.inf)), float(single_at_most(np.float32(marker)))


def _categories(forest: dict[str, Any]) -> dict[int, list[Any]]:
    """Return the categories that XGBoost remembers from version 3.1, but for those not in ASCII, which it garbles."""
    categories = {}
    for index, column in enumerate(forest.get("cats", {}).get("enc", ())):
        if "offsets" not in column:
            categories[index] = column["values"]
        elif column["offsets"] and (utf8 := bytes(value % 256 for value in column["values"])).isascii():
            categories[index] = [utf8[start:end].decode() for start, end in pairwise(column["offsets"])]
    return categories


def _tree(tree: dict[str, Any], weight: float, class_index: int, classes: int, gapped: bool) -> Tree:
    left = np.array(tree["left_children"])
    right = np.array(tree["right_children"])
    is_categorical = np.array(tree["split_type"], bool)
    # A leaf keeps its value where a split keeps its threshold.
    conditions = np.array(tree["split_conditions"], np.float32)
    category_sets = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    # The listed categories go right, so those nodes are mirrored.
    return Tree(
        np.where(is_categorical, right, left),
        np.where(is_categorical, left, right),
        np.array(tree["split_indices"]).clip(0, int(tree["tree_param"]["num_feature"]) - 1),
        single_below(conditions),
        np.array(tree["default_left"], bool) ^ is_categorical,
        for_class(weight * conditions.astype(np.float64), class_index, classes),
        {node: tree["categories"][start : start + size] for node, start, size in category_sets},
        np.full(len(left), gapped),
    )
