"""XGBoost: its scikit-learn wrappers, its Booster, and its JSON and UBJSON files."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from fourfold.errors import InputError, ModelError, brief, quote
from fourfold.models.adapter import Adapter
from fourfold.models.extras import need
from fourfold.models.formats.vetting import check_nodes, damaged, try_apart
from fourfold.models.frames import as_pandas, holds_numbers, is_category, numbers, with_categories
from fourfold.record.audit import Output

_CLASSIFIERS: dict[str, Output] = {
    "binary:logistic": "probability",
    "binary:logitraw": "logit",
    "binary:hinge": "label",
    "multi:softprob": "probability",
    "multi:softmax": "logit",
}
_AS_JSON = """
import numpy, xgboost
booster = xgboost.Booster(model_file=bytearray(content))
booster.predict(xgboost.DMatrix(numpy.zeros((1, booster.num_features()))), validate_features=False)
result = booster.save_raw("json")
"""


def is_xgboost_file(start: bytes) -> bool:
    return start.startswith(b"{") and b"learner" in start


def load_xgboost(path: Path) -> Any:
    """Another process reads the file and writes it out afresh, and that is checked before this one loads it."""
    xgboost = need("xgboost", path.name)
    try:
        content = try_apart(_AS_JSON, path.read_bytes())
        _check(json.loads(content)["learner"])
        return xgboost.Booster(model_file=bytearray(content))
    except (ValueError, LookupError) as error:
        raise damaged(path, "XGBoost", str(error) if type(error) is ValueError else brief(error, 80)) from error


def _check(learner: dict[str, Any]) -> None:
    sizes, model = learner["learner_model_param"], _ensemble(learner)
    width, outputs = int(sizes["num_feature"]), max(int(sizes["num_class"]), int(sizes["num_target"]), 1)
    if any(len(learner.get(part, ())) not in (0, width) for part in ("feature_names", "feature_types")):
        raise ValueError("it names another number of inputs than it takes")
    if not all(0 <= output < outputs for output in model.get("tree_info", ())):
        raise ValueError("a tree belongs to no class")
    for tree in model.get("trees", ()):
        left, right, feature = (np.array(tree[part]) for part in ("left_children", "right_children", "split_indices"))
        if int(tree["tree_param"]["size_leaf_vector"]) <= 1:
            # Prediction takes the node after the left child for the right one.
            check_nodes(left == -1, left, left + 1, feature, width)
        check_nodes(left == -1, left, right, feature, width)


def _ensemble(learner: dict[str, Any]) -> dict[str, Any]:
    booster = learner["gradient_booster"]
    model: dict[str, Any] = booster.get("gbtree", booster)["model"]
    return model


class _Inputs:
    """What a booster remembers of its columns."""

    def __init__(self, booster: Any) -> None:
        self.coded = [place for place, kind in enumerate(booster.feature_types or ()) if kind == "c"]
        self.known: dict[int, list[Any]] = {}
        self._miscut: dict[int, tuple[bytes, list[int]]] = {}
        stored = _ensemble(json.loads(booster.save_raw("json"))["learner"]) if self.coded else {}
        for place, column in enumerate(stored.get("cats", {}).get("enc", ())):
            if "offsets" not in column:
                self.known[place] = column["values"]
            elif column["offsets"]:
                letters = bytes(value % 256 for value in column["values"])
                if letters.isascii():
                    self.known[place] = [letters[start:end].decode() for start, end in pairwise(column["offsets"])]
                else:
                    self._miscut[place] = letters, column["offsets"]
        names = booster.feature_names
        self.vocabulary = {names[place]: known for place, known in self.known.items()} if names else {}

    def prepare(self, frame: Any) -> Any:
        """XGBoost 3.2 cuts the UTF-8 of categories by their lengths in characters, which garbles all but ASCII.
        The data's own values stand in where they would have been stored as the very same."""
        found = dict(self.known)
        for place, (letters, offsets) in self._miscut.items():
            names = sorted(map(str, frame.iloc[:, place].dropna().unique()))
            lengths = [[len(name) for name in names], [len(name.encode()) for name in names]]
            if np.diff(offsets).tolist() in lengths and "".join(names).encode().startswith(letters):
                found[place] = names
        return with_categories(frame, found, keep_unseen=True)

    def frame(self, batch: Any) -> Any:
        for place in self.coded:
            if place not in self.known:
                column = as_pandas(batch).iloc[:, place]
                if not (hasattr(batch, "iloc") if is_category(column) else holds_numbers(column)):
                    raise ModelError(
                        f"the XGBoost model does not hold the names of the categories of {quote(column.name)}; "
                        "give their codes, or a pandas frame with the category dtype that it was trained on"
                    )
        return with_categories(batch, self.known) if self.coded else batch


def adapt_xgboost(booster: Any) -> Adapter:
    import xgboost

    try:
        learner = json.loads(booster.save_config())["learner"]
    except xgboost.core.XGBoostError:
        raise InputError("the XGBoost Booster has not been trained; train or load it before auditing it") from None
    _need_one_outcome(learner)
    objective, best, notes = learner["objective"]["name"], booster.attr("best_iteration"), []
    if best and learner["gradient_booster"]["name"] != "gblinear" and 0 < int(best) + 1 < booster.num_boosted_rounds():
        notes.append(f"Training stopped early, so its best {int(best) + 1} rounds were audited, and no later ones.")
        booster = booster[: int(best) + 1]
    # reg:logistic serves for chances and for amounts between 0 and 1 alike.
    output = None if objective == "reg:logistic" else _CLASSIFIERS.get(objective, "value")
    count = max(int(learner["learner_model_param"]["num_class"]), 2)
    inputs = _Inputs(booster)

    def score(batch: Any) -> Any:
        matrix = xgboost.DMatrix(numbers(inputs.frame(batch), "the XGBoost model", inputs.coded))
        return booster.predict(matrix, output_margin=output == "logit", validate_features=False)

    return Adapter(
        name="Booster",
        kind=f"XGBoost Booster ({objective})",
        score=score,
        output=output,
        classes=list(range(count)) if objective in _CLASSIFIERS else None,
        features=booster.feature_names,
        width=booster.num_features(),
        vocabulary=inputs.vocabulary,
        coded=inputs.coded,
        prepare=inputs.prepare if inputs.coded else None,
        native=booster,
        notes=notes,
    )


def refine_xgboost(adapter: Adapter, steps: Sequence[Any]) -> Adapter:
    """Adds to a scikit-learn adapter, whose last step is XGBoost's, what only the booster knows."""
    booster = steps[-1].get_booster()
    learner = json.loads(booster.save_config())["learner"]
    _need_one_outcome(learner)
    objective = learner["objective"]["name"] if adapter.output == "probability" else None
    # For these two, predict_proba gives no probabilities.
    if objective == "binary:hinge" and adapter.decide:
        adapter = replace(adapter, score=adapter.decide, decide=None, output="label")
    elif objective == "binary:logitraw":
        chances = adapter.score
        adapter = replace(adapter, score=lambda batch: chances(batch)[:, 1], output="logit", own_rule=True)
    if len(steps) > 1:
        return adapter
    inputs = _Inputs(booster)
    adapter = replace(adapter, kind=f"XGBoost estimator ({adapter.name})", coded=inputs.coded)
    if not inputs.coded or not adapter.features:
        return adapter
    return replace(adapter.after(inputs.frame), vocabulary=inputs.vocabulary, prepare=inputs.prepare)


def _need_one_outcome(learner: dict[str, Any]) -> None:
    if int(learner["learner_model_param"]["num_target"]) > 1:
        raise InputError("the XGBoost model predicts several outcomes at once; give a function that returns one")
