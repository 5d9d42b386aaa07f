"""Any callable, or any object with scikit-learn's method names."""

from typing import Any

from fourfold.errors import InputError
from fourfold.models.adapter import Adapter


def adapt_function(model: Any) -> Adapter:
    name = getattr(model, "__name__", type(model).__name__)
    if isinstance(model, type):
        raise InputError(f"the model is the class {name}; give a fitted instance of it")
    methods = [getattr(model, method) for method in ("predict_proba", "predict") if hasattr(model, method)]
    if not methods and not callable(model):
        raise InputError(
            f"the model is a {name}, which cannot predict; "
            "give a function of a frame, or an object with predict or predict_proba"
        )
    classes, features = (getattr(model, field, None) for field in ("classes_", "feature_names_in_"))
    return Adapter(
        name=name,
        native=model,
        kind="Python object" if methods else "Python function",
        score=methods[0] if methods else model,
        decide=methods[1] if len(methods) == 2 else None,
        output="probability" if hasattr(model, "predict_proba") else None,
        classes=None if classes is None else list(classes),
        features=None if features is None else [str(feature) for feature in features],
    )
