"""CatBoost: its models, and its .cbm files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fourfold.data.values import text
from fourfold.errors import InputError, ModelError, listing
from fourfold.models.adapter import Adapter
from fourfold.models.extras import need
from fourfold.models.formats.vetting import damaged, try_apart
from fourfold.models.frames import as_pandas, is_category
from fourfold.models.outputs import SEVERAL_OUTCOMES

_CLASSIFIERS = ("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll")
_SEVERAL_OUTCOMES = ("MultiLogloss", "MultiCrossEntropy", "MultiRMSE", "MultiRMSEWithMissingValues")
_TRIAL = """
# CatBoost does not start without these.
del sys.modules["pandas"], sys.modules["pyarrow"], sys.modules["polars"]
import catboost
model = catboost.CatBoost().load_model(blob=content)
if not model.get_embedding_feature_indices():
    words = {*model.get_cat_feature_indices(), *model.get_text_feature_indices()}
    model.predict([["a" if place in words else 0.0 for place in range(len(model.feature_names_))]])
"""


def is_catboost_file(start: bytes) -> bool:
    return start.startswith(b"CBM1")


def load_catboost(path: Path) -> Any:
    """Another process reads the file first, since a damaged one can abort its reader."""
    catboost = need("catboost", path.name)
    content = path.read_bytes()
    try:
        try_apart(_TRIAL, content)
    except ValueError as error:
        raise damaged(path, "CatBoost", error) from error
    model = catboost.CatBoost().load_model(blob=content)
    # Only the classifier's own class applies a threshold that was saved with it.
    kind = catboost.CatBoostClassifier if _is_classifier(model) else catboost.CatBoost
    return kind().load_model(blob=content)


def _loss(model: Any) -> str:
    return str(model.get_all_params().get("loss_function", "")).partition(":")[0]


def _is_classifier(model: Any) -> bool:
    return _loss(model) in _CLASSIFIERS or len(model.classes_) > 0


def adapt_catboost(model: Any) -> Adapter:
    name = type(model).__name__
    if not model.is_fitted():
        raise InputError(f"the {name} has not been fitted; call fit before auditing it")
    if _loss(model) in _SEVERAL_OUTCOMES:
        raise InputError(SEVERAL_OUTCOMES)
    names = list(model.feature_names_)
    coded = model.get_cat_feature_indices()
    adapter = Adapter(
        name=name,
        kind=f"CatBoost model ({_loss(model)})",
        score=model.predict,
        output="value",
        features=None if names == list(map(str, range(len(names)))) else names,
        width=len(names),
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
    return adapter.after(lambda batch: _with_codes(batch, coded, names))


def _with_codes(batch: Any, coded: list[int], names: list[str]) -> Any:
    """CatBoost takes a category as a string or an integer, which it hashes alike, and never as a float or a gap."""
    frame = as_pandas(batch).set_axis(names, axis=1)
    if gaps := [names[place] for place in coded if frame.iloc[:, place].isna().any()]:
        raise ModelError(
            f"CatBoost takes no missing category, and {listing(gaps, 5)} has some; fill them as for training, "
            "or keep the word that stands for them with --missing"
        )
    for place in coded:
        column = frame.iloc[:, place]
        if (column.cat.categories if is_category(column) else column).dtype.kind == "f":
            frame.isetitem(place, column.astype(object).map(text))
    return frame
