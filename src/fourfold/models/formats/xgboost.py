"""XGBoost: its scikit-learn wrappers, its Booster, and its JSON and UBJSON files."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from fourfold.errors import InputError, ModelError, brief, quote
from fourfold.models.adapter import Adapter
from fourfold.models.event_times import EventTimes
from fourfold.models.extras import need
from fourfold.models.frames import as_matrix, as_pandas, holds_numbers, is_category, with_categories
from fourfold.models.outputs import SEVERAL_OUTCOMES
from fourfold.models.registry import LoadedModel, ModelFormat, ModelRequest, is_instance, library_of
from fourfold.models.trees.forms import Trees
from fourfold.models.trees.xgboost import read_xgboost
from fourfold.models.vetting import check_nodes, damaged, run_in_subprocess
from fourfold.record.audit import Output
from fourfold.stats.arrays import Floats

_CLASSIFICATION_OBJECTIVES: dict[str, Output] = {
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


def _load(path: Path, request: ModelRequest) -> LoadedModel:
    """Have another process read the file and write it out as JSON, then check that and load it."""
    xgboost = need("xgboost", path.name)
    try:
        content = run_in_subprocess(_AS_JSON, path.read_bytes())
        _check_model(json.loads(content)["learner"])
        return LoadedModel(xgboost.Booster(model_file=bytearray(content)))
    except (ValueError, LookupError) as error:
        raise damaged(path, "XGBoost", str(error) if type(error) is ValueError else brief(error, 80)) from error


def _check_model(learner: dict[str, Any]) -> None:
    """Raise `ValueError` if an index in the model points outside its trees, inputs or classes."""
    sizes = learner["learner_model_param"]
    model = _ensemble(learner)
    width = int(sizes["num_feature"])
    outputs = max(int(sizes["num_class"]), int(sizes["num_target"]), 1)
    if any(len(learner.get(field, ())) not in (0, width) for field in ("feature_names", "feature_types")):
        raise ValueError("it names another number of inputs than it takes")
    if not all(0 <= output < outputs for output in model.get("tree_info", ())):
        raise ValueError("a tree belongs to no class")
    for tree in model.get("trees", ()):
        left, right, feature = (np.array(tree[field]) for field in ("left_children", "right_children", "split_indices"))
        if int(tree["tree_param"]["size_leaf_vector"]) <= 1:
            # Prediction takes the node after the left child for the right one.
            check_nodes(left == -1, left, left + 1, feature, width)
        check_nodes(left == -1, left, right, feature, width)


def _ensemble(learner: dict[str, Any]) -> dict[str, Any]:
    booster = learner["gradient_booster"]
    model: dict[str, Any] = booster.get("gbtree", booster)["model"]
    return model


class _XGBoostColumns:
    """What a booster remembers of its columns."""

    def __init__(self, booster: Any) -> None:
        self.coded = [index for index, kind in enumerate(booster.feature_types or ()) if kind == "c"]
        self.categories: dict[int, list[Any]] = {}
        self._garbled: dict[int, tuple[bytes, list[int]]] = {}
        stored = _ensemble(json.loads(booster.save_raw("json"))["learner"]) if self.coded else {}
        for index, column in enumerate(stored.get("cats", {}).get("enc", ())):
            if "offsets" not in column:
                self.categories[index] = column["values"]
            elif column["offsets"]:
                utf8 = bytes(value % 256 for value in column["values"])
                if utf8.isascii():
                    self.categories[index] = [utf8[start:end].decode() for start, end in pairwise(column["offsets"])]
                else:
                    self._garbled[index] = utf8, column["offsets"]
        names = booster.feature_names
        self.vocabulary = {names[index]: known for index, known in self.categories.items()} if names else {}

    def prepare(self, frame: Any) -> Any:
        """Return the frame with the booster's categories.

        XGBoost 3.2 cuts the UTF-8 of categories by their lengths in characters, which garbles all but ASCII. The
        data's own values stand in where they would have been stored as the very same bytes.
        """
        categories = dict(self.categories)
        for index, (utf8, offsets) in self._garbled.items():
            names = sorted(map(str, frame.iloc[:, index].dropna().unique()))
            lengths = [[len(name) for name in names], [len(name.encode()) for name in names]]
            if np.diff(offsets).tolist() in lengths and "".join(names).encode().startswith(utf8):
                categories[index] = names
        return with_categories(frame, categories, keep_unseen=True)

    def frame(self, batch: Any) -> Any:
        """Return the batch with the booster's categories. Raise `ModelError` where it has no names to match them by."""
        for index in self.coded:
            if index not in self.categories:
                column = as_pandas(batch).iloc[:, index]
                if not (hasattr(batch, "iloc") if is_category(column) else holds_numbers(column)):
                    raise ModelError(
                        f"the XGBoost model does not hold the names of the categories of {quote(column.name)}; "
                        "give their codes, or a pandas frame with the category dtype that it was trained on"
                    )
        return with_categories(batch, self.categories) if self.coded else batch


def _adapt_to_table(booster: Any, request: ModelRequest) -> Adapter:
    import xgboost

    try:
        learner = json.loads(booster.save_config())["learner"]
    except xgboost.core.XGBoostError:
        raise InputError("the XGBoost Booster has not been trained; train or load it before auditing it") from None
    _need_one_outcome(learner)
    objective = learner["objective"]["name"]
    best_rounds = int(booster.attr("best_iteration") or -1) + 1
    notes = []
    if learner["gradient_booster"]["name"] != "gblinear" and 0 < best_rounds < booster.num_boosted_rounds():
        notes.append(f"Training stopped early, so its best {best_rounds} rounds were audited, and no later ones.")
        booster = booster[:best_rounds]
    # reg:logistic serves for probabilities and for regression targets between 0 and 1 alike.
    output = None if objective == "reg:logistic" else _CLASSIFICATION_OBJECTIVES.get(objective, "value")
    class_count = max(int(learner["learner_model_param"]["num_class"]), 2)
    columns = _XGBoostColumns(booster)

    def score(batch: Any) -> Any:
        matrix = xgboost.DMatrix(as_matrix(columns.frame(batch), "the XGBoost model", columns.coded))
        return booster.predict(matrix, output_margin=output == "logit", validate_features=False)

    return Adapter(
        name="Booster",
        kind=f"XGBoost Booster ({objective})",
        score=score,
        output=output,
        classes=list(range(class_count)) if objective in _CLASSIFICATION_OBJECTIVES else None,
        features=booster.feature_names,
        width=booster.num_features(),
        vocabulary=columns.vocabulary,
        coded=columns.coded,
        prepare=columns.prepare if columns.coded else None,
        native=booster,
        event_times=_event_times(learner["objective"], score),
        notes=notes,
    )


def refine_xgboost(adapter: Adapter, steps: Sequence[Any]) -> Adapter:
    """Return a scikit-learn adapter, whose last step is XGBoost's, with what only the booster knows."""
    booster = steps[-1].get_booster()
    learner = json.loads(booster.save_config())["learner"]
    if adapter.output != "probability":
        _need_one_outcome(learner)
    elif _has_several_outcomes(learner):
        adapter = replace(adapter, several_labels=SEVERAL_OUTCOMES, classes=None)
    objective = learner["objective"]["name"] if adapter.output == "probability" else None
    # For these two, predict_proba gives no probabilities.
    if objective == "binary:hinge" and adapter.decide:
        adapter = replace(adapter, score=adapter.decide, decide=None, output="label")
    elif objective == "binary:logitraw":
        predict_proba = adapter.score
        adapter = replace(adapter, score=lambda batch: predict_proba(batch)[:, 1], output="logit", own_rule=True)
    adapter = replace(adapter, event_times=_event_times(learner["objective"], adapter.score))
    if len(steps) > 1:
        return adapter
    columns = _XGBoostColumns(booster)
    adapter = replace(adapter, kind=f"XGBoost estimator ({adapter.name})", coded=columns.coded)
    if not columns.coded or not adapter.features:
        return adapter
    return replace(adapter.after(columns.frame), vocabulary=columns.vocabulary, prepare=columns.prepare)


def _event_times(objective: dict[str, Any], predict: Callable[[Any], Any]) -> EventTimes | None:
    """Return what a model of censored times can do. Cox's keeps no baseline hazard, so it only ranks."""
    from scipy.special import expit, ndtr

    if objective["name"] == "survival:cox":
        return EventTimes(as_labels=lambda follow_up: np.where(follow_up[:, 1] == 1, 1, -1) * follow_up[:, 0])
    if objective["name"] != "survival:aft":
        return None
    loss = objective["aft_loss_param"]
    scale = float(loss["aft_loss_distribution_scale"])
    distributions = {"normal": ndtr, "logistic": expit, "extreme": lambda z: -np.expm1(-np.exp(np.minimum(z, 700)))}
    distribution = distributions[loss["aft_loss_distribution"]]

    def risk_by(batch: Any, time: float) -> Floats:
        # The logarithm of the time is that of the prediction, plus noise of this distribution and scale.
        return np.asarray(distribution((np.log(time) - np.log(np.asarray(predict(batch), np.float64))) / scale))

    return EventTimes(risk_by, predicts_time=True)


def _has_several_outcomes(learner: dict[str, Any]) -> bool:
    return int(learner["learner_model_param"]["num_target"]) > 1


def _need_one_outcome(learner: dict[str, Any]) -> None:
    if _has_several_outcomes(learner):
        raise InputError("the XGBoost model predicts several outcomes at once; give a function that returns one")


def _read_structure(estimator: Any, sample: Any) -> Trees | None:
    return read_xgboost(estimator, sample) if library_of(estimator) == "xgboost" else None


FORMAT = ModelFormat(
    name="xgboost",
    title="an XGBoost model",
    accepts_file=lambda file: file.header.startswith(b"{") and b"learner" in file.header,
    accepts_object=lambda model: is_instance(model, "xgboost", "Booster"),
    load=_load,
    runs_code=False,
    adapters={"table": _adapt_to_table},
    read_structure=_read_structure,
)
