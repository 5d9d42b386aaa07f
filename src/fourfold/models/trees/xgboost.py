"""XGBoost's trees, from its JSON format. It casts values to 32 bits and goes left on a strict "less than"."""

import json
from itertools import pairwise
from typing import Any

import numpy as np

from fourfold.models.pipeline import Opaque
from fourfold.models.trees.forms import (
    SINGLE,
    Tree,
    Trees,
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
    settings, boosted = learner["learner_model_param"], learner["gradient_booster"]
    if (objective := learner["objective"]["name"]) not in _OBJECTIVES:
        raise Opaque(f"XGBoost's objective {objective} gives no probabilities of classes")
    if boosted["name"] == "gblinear":
        raise Opaque("XGBoost's gblinear booster is not read")
    forest, outputs = boosted.get("gbtree", boosted)["model"], max(int(settings["num_class"]), 1)
    rounds = learner["attributes"].get("best_iteration")
    used = forest["trees"][: None if rounds is None else forest["iteration_indptr"][int(rounds) + 1]]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in used):
        raise Opaque("XGBoost's trees with several outputs a leaf (multi_output_tree) are not read")

    gap = _gap(model, sample)
    # Newer versions keep dart's weights with the trees, and call every booster gbtree.
    weights = boosted.get("weight_drop") or forest.get("weight_drop") or [1] * len(used)
    trees = [
        _tree(tree, weight, group + (outputs == 1), max(outputs, 2), gap is not None)
        for tree, weight, group in zip(used, weights, forest["tree_info"], strict=False)
    ]
    base = np.broadcast_to(np.float32(json.loads(settings["base_score"])), outputs).astype(np.float64)
    offset = base if outputs > 1 else np.array([0, np.log(base[0] / (1 - base[0]))])
    learnt = _categories(forest)

    def inputs(batch: Any) -> Floats:
        if (frame := frame_or_none(batch)) is None:
            return dense(batch)
        own = {place: None for place, dtype in enumerate(frame.dtypes) if dtype == "category"}
        return dense(coded(frame, own | learnt))

    return Trees(trees, offset, "logit", inputs=inputs, precision=SINGLE, gap=gap or (0, 0))


def _gap(model: Any, sample: Any) -> tuple[float, float] | None:
    """The numbers that it reads as missing: the user's own marker, or the zeros that a sparse matrix leaves out."""
    marker = getattr(model, "missing", None)
    marked = marker is not None and not np.isnan(marker)
    if hasattr(sample, "toarray"):
        if (marker != 0) if marked else (sample.data == 0).any():
            raise Opaque("XGBoost is given a sparse matrix in which missing values are marked in two ways")
        return 0, 0
    if not marked:
        return None
    return float(np.nextafter(single_below(marker), np.inf)), float(single_at_most(np.float32(marker)))


def _categories(forest: dict[str, Any]) -> dict[int, list[Any]]:
    """From version 3.1 it remembers a frame's categories. It garbles all but ASCII, so the frame's own serve there."""
    known = {}
    for place, column in enumerate(forest.get("cats", {}).get("enc", ())):
        if "offsets" not in column:
            known[place] = column["values"]
        elif column["offsets"] and (letters := bytes(value % 256 for value in column["values"])).isascii():
            known[place] = [letters[start:end].decode() for start, end in pairwise(column["offsets"])]
    return known


def _tree(tree: dict[str, Any], weight: float, place: int, classes: int, gapped: bool) -> Tree:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    # A leaf keeps its value where a split keeps its threshold.
    conditions, named = np.array(tree["split_conditions"], np.float32), np.array(tree["split_type"], bool)
    sets = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    # The listed categories go right, so those nodes are mirrored.
    return Tree(
        np.where(named, right, left),
        np.where(named, left, right),
        np.array(tree["split_indices"]).clip(0, int(tree["tree_param"]["num_feature"]) - 1),
        single_below(conditions),
        np.array(tree["default_left"], bool) ^ named,
        for_class(weight * conditions.astype(np.float64), place, classes),
        {node: tree["categories"][start : start + size] for node, start, size in sets},
        np.full(len(left), gapped),
    )
