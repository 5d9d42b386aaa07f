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
from fourfold.models.frames import Categories, as_matrix, as_pandas, holds_numbers, is_category, with_categories
from fourfold.models.registry import LoadedModel, ModelFormat, ModelRequest, is_instance, library_of
from fourfold.models.trees.forms import Trees
from fourfold.models.trees.lightgbm import read_lightgbm
from fourfold.models.vetting import check_nodes, damaged, run_in_subprocess
from fourfold.record.audit import Output

_CLASSIFICATION_OBJECTIVES = ("binary", "multiclass", "multiclassova")
_AMBIGUOUS_OBJECTIVES = ("cross_entropy", "custom")
"""Objectives that serve for classification and for regression."""
_TRIAL_LOAD = """
import lightgbm, numpy
booster = lightgbm.Booster(model_str=content.decode())
booster.predict(numpy.zeros((1, booster.num_feature())))
booster.model_to_string()
"""


def _load(path: Path, request: ModelRequest) -> LoadedModel:
    """Load the file once its indices are checked and another process has loaded it."""
    lightgbm = need("lightgbm", path.name)
    try:
        # Git on Windows changes line ends, which puts out the sizes that the file gives for its trees.
        content = path.read_bytes().replace(b"\r\n", b"\n")
        _check_model(content.decode())
        run_in_subprocess(_TRIAL_LOAD, content)
        return LoadedModel(lightgbm.Booster(model_str=content.decode()))
    except (ValueError, LookupError, OverflowError) as error:
        raise damaged(path, "LightGBM", str(error) if type(error) is ValueError else brief(error, 80)) from error


def _check_model(content: str) -> None:
    """Raise `ValueError` if the text is cut short, or its trees do not fit its header."""
    body, end, rest = content.partition("\nend of trees\n")
    # Cut off after its trees, it would load, and have forgotten its categories.
    if not end or not re.search(r"\nend of parameters\s*(\npandas_categorical:(null|\[.*\])\s*)?\Z", rest):
        raise ValueError("it is cut short")
    header, *trees = map(_parse_block, re.split(r"\nTree=\d+\n", body))
    width = int(header["max_feature_idx"]) + 1
    outputs = int(header["num_tree_per_iteration"])
    class_counts = {int(header["num_class"]), *map(int, re.findall(r"num_class:(\S*)", header.get("objective", "")))}
    if class_counts != {outputs} or outputs < 1 or len(trees) % outputs:
        raise ValueError("its trees do not match its classes")
    if "tree_sizes" in header and len(header["tree_sizes"].split()) != len(trees):
        raise ValueError("some trees are missing")
    for tree in trees:
        _check_tree(tree, width)


def _parse_block(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.split("\n") if "=" in line)


def _check_tree(tree: dict[str, str], width: int) -> None:
    def read(name: str, count: int | None = None, dtype: type = np.int64) -> Any:
        values: Any = np.array(tree[name].split(), dtype)
        if count not in (None, len(values)):
            raise ValueError("a tree's size is wrong")
        return values

    leaves = int(tree["num_leaves"])
    read("leaf_value", leaves, np.float64)
    if tree.get("is_linear", "0") != "0" and not all(0 <= index < width for index in read("leaf_features")):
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
    thresholds = read("threshold", splits, np.float64)
    # The threshold of a categorical split is the index of its set of categories.
    set_indices = thresholds[read("decision_type", splits) % 2 == 1]
    if len(set_indices):
        bounds = read("cat_boundaries", int(tree["num_cat"]) + 1)
        read("cat_threshold", bounds[-1])
        if not ((set_indices >= 0) & (set_indices < len(bounds) - 1)).all() or (np.diff(bounds, prepend=0) < 0).any():
            raise ValueError("a tree points outside its categories")


class _LightGBMColumns:
    """What a booster remembers of its columns.

    It lists the categories of each pandas category column, but not which columns those were. Most often they
    are its categorical inputs. But an ordered one counts as a number, and plain codes can be categorical too.
    """

    def __init__(self, booster: Any) -> None:
        model_text = booster.model_to_string(num_iteration=1)
        self.header = _parse_block(model_text.partition("\n\n")[0])
        names = booster.feature_name()
        self.names = None if names == [f"Column_{index}" for index in range(len(names))] else names
        # A column that training found no use for is "none" whatever its kind, so the parameters are read too.
        ranges = self.header["feature_infos"].split()
        declared = re.search(r"\[categorical_feature: ([\d,]+)\]", model_text)
        coded = {
            index
            for index, value_range in enumerate(ranges)
            if value_range != "none" and not value_range.startswith("[")
        }
        coded |= {int(index) for index in re.findall(r"\d+", declared[1] if declared else "")}
        self.coded = sorted(index for index in coded if index < len(names))
        self.category_lists = booster.pandas_categorical or []
        self._known = (
            dict(zip(self.coded, self.category_lists, strict=True))
            if len(self.coded) == len(self.category_lists)
            else {}
        )
        self.vocabulary = {names[index]: known for index, known in self._known.items()} if self.names else {}

    def categories(self, frame: Any) -> Categories:
        """Return the categories that the booster learnt, by the index of their column in this frame."""
        if not self.category_lists:
            return {}
        columns = [column for _, column in frame.items()]
        categorical = {
            index for index, column in enumerate(columns) if is_category(column) or not holds_numbers(column)
        }
        if self._known and categorical <= self._known.keys():
            return self._known
        for indices in (categorical, categorical | set(self.coded)):
            if len(indices) == len(self.category_lists):
                return dict(zip(sorted(indices), self.category_lists, strict=True))
        raise ModelError(
            f"the LightGBM model was trained on {len(self.category_lists)} category columns, and the data does not "
            "show which; give a pandas frame with the dtypes that it was trained on"
        )

    def prepare(self, frame: Any) -> Any:
        return with_categories(frame, self.categories(frame), keep_unseen=True)

    def frame(self, batch: Any) -> Any:
        frame = as_pandas(batch)
        return with_categories(frame, self.categories(frame))


def _adapt_to_table(booster: Any, request: ModelRequest) -> Adapter:
    columns = _LightGBMColumns(booster)
    objective = (columns.header.get("objective") or "custom").split()[0]
    output: Output | None = "value"
    if objective in _CLASSIFICATION_OBJECTIVES:
        output = "probability"
    elif objective in _AMBIGUOUS_OBJECTIVES:
        output = None

    def score(batch: Any) -> Any:
        frame = as_pandas(batch)
        categories = columns.categories(frame)
        scores = booster.predict(as_matrix(with_categories(frame, categories), "the LightGBM model", list(categories)))
        return _normalized(scores) if objective == "multiclassova" else scores

    return Adapter(
        name="Booster",
        kind=f"LightGBM Booster ({objective})",
        score=score,
        output=output,
        classes=list(range(max(booster.num_model_per_iteration(), 2)))
        if objective in _CLASSIFICATION_OBJECTIVES
        else None,
        features=columns.names,
        width=booster.num_feature(),
        vocabulary=columns.vocabulary,
        coded=columns.coded,
        prepare=columns.prepare if columns.category_lists else None,
        native=booster,
    )


def _normalized(scores: Any) -> Any:
    """Return scores that add up to 1. One-versus-rest trains a sigmoid for each class, though a row has just one."""
    return scores / scores.sum(axis=1, keepdims=True)


def refine_lightgbm(adapter: Adapter, steps: Sequence[Any]) -> Adapter:
    """Return a scikit-learn adapter, whose last step is LightGBM's, with what only the booster knows."""
    if adapter.output == "probability" and callable(steps[-1].objective_):
        # With an objective of the user's own, predict and predict_proba both give raw scores.
        adapter = replace(adapter, output="logit", decide=None)
    elif steps[-1].objective_ in ("multiclassova", "multiclass_ova", "ova", "ovr"):
        sigmoids = adapter.score
        adapter = replace(adapter, score=lambda batch: _normalized(sigmoids(batch)))
    if len(steps) > 1:
        return adapter
    columns = _LightGBMColumns(steps[-1].booster_)
    adapter = replace(adapter, kind=f"LightGBM estimator ({adapter.name})", coded=columns.coded)
    if columns.names is None:
        return replace(adapter, features=None, width=steps[-1].n_features_in_)
    prepare = columns.prepare if columns.category_lists else None
    return replace(adapter.after(columns.frame), vocabulary=columns.vocabulary, prepare=prepare)


def _read_structure(estimator: Any, sample: Any) -> Trees | None:
    return read_lightgbm(estimator) if library_of(estimator) == "lightgbm" else None


FORMAT = ModelFormat(
    name="lightgbm",
    title="a LightGBM model",
    accepts_file=lambda file: re.match(rb"tree\r?\nversion=", file.header) is not None,
    accepts_object=lambda model: is_instance(model, "lightgbm", "Booster"),
    load=_load,
    runs_code=False,
    adapters={"table": _adapt_to_table},
    read_structure=_read_structure,
)
