"""CatBoost: its models, and its .cbm files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fourfold.data.values import text
from fourfold.errors import InputError, ModelError, listing
from fourfold.models.adapter import Adapter
from fourfold.models.extras import need
from fourfold.models.frames import as_pandas, is_category
from fourfold.models.outputs import SEVERAL_OUTCOMES
from fourfold.models.registry import LoadedModel, ModelFormat, ModelRequest, is_instance
from fourfold.models.vetting import damaged, run_in_subprocess

_CLASSIFICATION_LOSSES = ("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll")
_MULTI_OUTPUT_LOSSES = ("MultiLogloss", "MultiCrossEntropy", "MultiRMSE", "MultiRMSEWithMissingValues")
_TRIAL_LOAD = """
# CatBoost does not start without these.
del sys.modules["pandas"], sys.modules["pyarrow"], sys.modules["polars"]
import catboost
model = catboost.CatBoost().load_model(blob=content)
if not model.get_embedding_feature_indices():
    textual = {*model.get_cat_feature_indices(), *model.get_text_feature_indices()}
    model.predict([["a" if index in textual else 0.0 for index in range(len(model.feature_names_))]])
"""


def _load(path: Path, request: ModelRequest) -> LoadedModel:
    """Load the file once another process has, since a damaged one can abort its reader."""
    catboost = need("catboost", path.name)
    content = path.read_bytes()
    try:
        run_in_subprocess(_TRIAL_LOAD, content)
    except ValueError as error:
        raise damaged(path, "CatBoost", error) from error
    model = catboost.CatBoost().load_model(blob=content)
    # Only the classifier's own class applies a threshold that was saved with it.
    model_class = catboost.CatBoostClassifier if _is_classifier(model) else catboost.CatBoost
    return LoadedModel(model_class().load_model(blob=content))


def _loss(model: Any) -> str:
    return str(model.get_all_params().get("loss_function", "")).partition(":")[0]


def _is_classifier(model: Any) -> bool:
    return _loss(model) in _CLASSIFICATION_LOSSES or len(model.classes_) > 0


def _adapt_to_table(model: Any, request: ModelRequest) -> Adapter:
    name = type(model).__name__
    if not model.is_fitted():
        raise InputError(f"the {name} has not been fitted; call fit before auditing it")
    if _loss(model) in _MULTI_OUTPUT_LOSSES:
        raise InputError(SEVERAL_OUTCOMES)
    features = list(model.feature_names_)
    coded = model.get_cat_feature_indices()
    adapter = Adapter(
        name=name,
        kind=f"CatBoost model ({_loss(model)})",
        score=model.predict,
        output="value",
        features=None if features == list(map(str, range(len(features)))) else features,
        width=len(features),
        coded=coded,
        native=model,
    )
    if hasattr(model, "predict_proba"):
        adapter = replace(adapter, score=model.predict_proba, decide=model.predict)
    elif _is_classifier(model):
        adapter = replace(
            adapter,
            score=lambda frame: model.predict(frame, prediction_type="Probability"),
            decide=lambda frame: model.predict(frame, prediction_type="Class"),
        )
    elif _loss(model) in ("Poisson", "Tweedie") and name == "CatBoost":
        # CatBoostRegressor undoes the logarithmic link by itself.
        adapter = replace(adapter, score=lambda frame: model.predict(frame, prediction_type="Exponent"))
    if adapter.decide:
        adapter = replace(adapter, output="probability", classes=list(model.classes_) or [0, 1])
    return adapter.after(lambda batch: _with_hashable_categories(batch, coded, features))


def _with_hashable_categories(batch: Any, coded: list[int], features: list[str]) -> Any:
    """Return the batch with each category as a string or an integer, which CatBoost hashes alike.

    It takes no float and no missing value as a category.
    """
    frame = as_pandas(batch).set_axis(features, axis=1)
    if incomplete := [features[index] for index in coded if frame.iloc[:, index].isna().any()]:
        raise ModelError(
            f"CatBoost takes no missing category, and {listing(incomplete, 5)} has some; fill them as for training, "
            "or keep the word that stands for them with --missing"
        )
    for index in coded:
        column = frame.iloc[:, index]
        if (column.cat.categories if is_category(column) else column).dtype.kind == "f":
            frame.isetitem(index, column.astype(object).map(text))
    return frame


FORMAT = ModelFormat(
    name="catboost",
    title="a CatBoost model",
    accepts_file=lambda file: file.header.startswith(b"CBM1"),
    accepts_object=lambda model: is_instance(model, "catboost", "CatBoost"),
    load=_load,
    runs_code=False,
    adapters={"table": _adapt_to_table},
)
