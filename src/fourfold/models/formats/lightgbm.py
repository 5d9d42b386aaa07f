"""LightGBM: its scikit-learn wrappers, its Booster, and its text files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fourfold.errors import ModelError, brief
from fourfold.models.adapter import Adapter
from fourfold.models.extras import need
from fourfold.models.formats.vetting import check_nodes, damaged, try_apart
from fourfold.models.frames import Categories, as_pandas, holds_numbers, is_category, numbers, with_categories
from fourfold.record.audit import Output

_CLASSIFIERS = ("binary", "multiclass", "multiclassova")
_EITHER = ("cross_entropy", "custom")
"""Objectives that serve for classes and for amounts."""
_TRIAL = """
import lightgbm, numpy
booster = lightgbm.Booster(model_str=content.decode())
booster.predict(numpy.zeros((1, booster.num_feature())))
booster.model_to_string()
"""


def is_lightgbm_file(start: bytes) -> bool:
    return re.match(rb"tree\r?\nversion=", start) is not None


def load_lightgbm(path: Path) -> Any:
    lightgbm = need("lightgbm", path.name)
    try:
        # Git on Windows changes line ends, which puts out the sizes that the file gives for its trees.
        content = path.read_bytes().replace(b"\r\n", b"\n")
        _check(content.decode())
        try_apart(_TRIAL, content)
        return lightgbm.Booster(model_str=content.decode())
    except (ValueError, LookupError, OverflowError) as error:
        raise damaged(path, "LightGBM", str(error) if type(error) is ValueError else brief(error, 80)) from error


def _check(content: str) -> None:
    body, end, rest = content.partition("\nend of trees\n")
    # Cut off after its trees, it would load, and have forgotten its categories.
    if not end or not re.search(r"\nend of parameters\s*(\npandas_categorical:(null|\[.*\])\s*)?\Z", rest):
        raise ValueError("it is cut short")
    header, *trees = map(_fields, re.split(r"\nTree=\d+\n", body))
    width, outputs = int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
    said = {int(header["num_class"]), *map(int, re.findall(r"num_class:(\S*)", header.get("objective", "")))}
    if said != {outputs} or outputs < 1 or len(trees) % outputs:
        raise ValueError("its trees do not match its classes")
    if "tree_sizes" in header and len(header["tree_sizes"].split()) != len(trees):
        raise ValueError("some trees are missing")
    for tree in trees:
        _check_tree(tree, width)


def _fields(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.split("\n") if "=" in line)


def _check_tree(tree: dict[str, str], width: int) -> None:
    def read(name: str, count: int | None = None, kind: type = np.int64) -> Any:
        values: Any = np.array(tree[name].split(), kind)
        if count not in (None, len(values)):
            raise ValueError("a tree's size is wrong")
        return values

    leaves = int(tree["num_leaves"])
    read("leaf_value", leaves, np.float64)
    if tree.get("is_linear", "0") != "0" and not all(0 <= place < width for place in read("leaf_features")):
        raise ValueError("a tree points outside its inputs")
    if leaves == 1:
        return
    splits = leaves - 1
    # Leaves are numbered -1, -2 and so on. Here they follow the splits.
    sides = [read(side, splits) for side in ("left_child", "right_child")]
    if any((side >= splits).any() for side in sides):
        raise ValueError("a tree points outside itself")
    left, right = (np.where(side < 0, splits + ~side, side) for side in sides)
    check_nodes(np.arange(splits + leaves) >= splits, left, right, read("split_feature", splits), width)
    sets = read("threshold", splits, np.float64)[read("decision_type", splits) % 2 == 1]
    if len(sets):
        bounds = read("cat_boundaries", int(tree["num_cat"]) + 1)
        read("cat_threshold", bounds[-1])
        if not ((sets >= 0) & (sets < len(bounds) - 1)).all() or (np.diff(bounds, prepend=0) < 0).any():
            raise ValueError("a tree points outside its categories")


class _Inputs:
    """What a booster remembers of its columns.

    It lists the categories of each pandas category column, but not which columns those were. Most often they
    are its categorical inputs. But an ordered one counts as a number, and plain codes can be categorical too.
    """

    def __init__(self, booster: Any) -> None:
        written = booster.model_to_string(num_iteration=1)
        self.header = _fields(written.partition("\n\n")[0])
        names = booster.feature_name()
        self.names = None if names == [f"Column_{place}" for place in range(len(names))] else names
        # A column that training found no use for is "none" whatever its kind, so the parameters are read too.
        spans = self.header["feature_infos"].split()
        declared = re.search(r"\[categorical_feature: ([\d,]+)\]", written)
        coded = {place for place, span in enumerate(spans) if span != "none" and not span.startswith("[")}
        coded |= {int(place) for place in re.findall(r"\d+", declared[1] if declared else "")}
        self.coded = sorted(place for place in coded if place < len(names))
        self.lists = booster.pandas_categorical or []
        self._known = dict(zip(self.coded, self.lists, strict=True)) if len(self.coded) == len(self.lists) else {}
        self.vocabulary = {names[place]: known for place, known in self._known.items()} if self.names else {}

    def categories(self, frame: Any) -> Categories:
        if not self.lists:
            return {}
        columns = [column for _, column in frame.items()]
        typed = {place for place, column in enumerate(columns) if is_category(column) or not holds_numbers(column)}
        if self._known and typed <= self._known.keys():
            return self._known
        for places in (typed, typed | set(self.coded)):
            if len(places) == len(self.lists):
                return dict(zip(sorted(places), self.lists, strict=True))
        raise ModelError(
            f"the LightGBM model was trained on {len(self.lists)} category columns, and the data does not show "
            "which; give a pandas frame with the dtypes that it was trained on"
        )

    def prepare(self, frame: Any) -> Any:
        return with_categories(frame, self.categories(frame), keep_unseen=True)

    def frame(self, batch: Any) -> Any:
        frame = as_pandas(batch)
        return with_categories(frame, self.categories(frame))


def adapt_lightgbm(booster: Any) -> Adapter:
    inputs = _Inputs(booster)
    objective = (inputs.header.get("objective") or "custom").split()[0]
    output: Output | None = "probability" if objective in _CLASSIFIERS else None if objective in _EITHER else "value"

    def score(batch: Any) -> Any:
        frame = as_pandas(batch)
        categories = inputs.categories(frame)
        scores = booster.predict(numbers(with_categories(frame, categories), "the LightGBM model", list(categories)))
        return _as_shares(scores) if objective == "multiclassova" else scores

    return Adapter(
        name="Booster",
        kind=f"LightGBM Booster ({objective})",
        score=score,
        output=output,
        classes=list(range(max(booster.num_model_per_iteration(), 2))) if objective in _CLASSIFIERS else None,
        features=inputs.names,
        width=booster.num_feature(),
        vocabulary=inputs.vocabulary,
        coded=inputs.coded,
        prepare=inputs.prepare if inputs.lists else None,
        native=booster,
    )


def _as_shares(scores: Any) -> Any:
    """One against the rest trains a sigmoid for each class, though a row has just one."""
    return scores / scores.sum(axis=1, keepdims=True)


def refine_lightgbm(adapter: Adapter, steps: Sequence[Any]) -> Adapter:
    """Adds to a scikit-learn adapter, whose last step is LightGBM's, what only the booster knows."""
    if adapter.output == "probability" and callable(steps[-1].objective_):
        # With an objective of the user's own, predict and predict_proba both give raw scores.
        adapter = replace(adapter, output="logit", decide=None)
    elif steps[-1].objective_ in ("multiclassova", "multiclass_ova", "ova", "ovr"):
        sigmoids = adapter.score
        adapter = replace(adapter, score=lambda batch: _as_shares(sigmoids(batch)))
    if len(steps) > 1:
        return adapter
    inputs = _Inputs(steps[-1].booster_)
    adapter = replace(adapter, kind=f"LightGBM estimator ({adapter.name})", coded=inputs.coded)
    if inputs.names is None:
        return replace(adapter, features=None, width=steps[-1].n_features_in_)
    prepare = inputs.prepare if inputs.lists else None
    return replace(adapter.after(inputs.frame), vocabulary=inputs.vocabulary, prepare=prepare)
