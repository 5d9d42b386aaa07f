"""Which models may be asked from several threads at once. Nothing is assumed of any code of the user's."""

from typing import Any

from fourfold.models.adapter import Adapter
from fourfold.models.registry import is_instance, library_of

_OWN_THREADS = ("HistGradientBoosting", "KNeighbors", "RadiusNeighbors", "KMeans", "SVC", "SVR", "NuSV", "LinearSV")
"""How the names of the estimators begin that use every core as it is, or whose fitting seeds a global generator."""
_METHODS = ("predict", "predict_proba", "decision_function", "transform", "fit")
_MAX_DEPTH = 20


def is_thread_safe(adapter: Adapter) -> bool:
    """Return whether the model, and the training of its copies, run nothing but scikit-learn's own reentrant code."""
    return adapter.kind.startswith("scikit-learn") and adapter.trainer is None and is_reentrant(adapter.native)


def is_reentrant(part: Any, depth: int = 0) -> bool:
    """Return whether an estimator, with all that its parameters hold, is scikit-learn's and starts no threads."""
    if depth > _MAX_DEPTH:
        return False
    if isinstance(part, dict | list | tuple):
        return all(is_reentrant(item, depth + 1) for item in (part.values() if isinstance(part, dict) else part))
    if not is_instance(part, "sklearn.base", "BaseEstimator"):
        is_code = callable(part) or any(hasattr(part, method) for method in _METHODS)
        # A dtype is given as a class, and a selector of columns or a score as a callable of scikit-learn's.
        return not is_code or str(getattr(part, "__module__", "")).startswith(("sklearn.", "numpy", "builtins"))
    attributes = vars(part)
    return (
        library_of(part) == "sklearn"
        and not type(part).__name__.startswith(_OWN_THREADS)
        and attributes.keys().isdisjoint(_METHODS)
        and attributes.get("n_jobs") in (None, 1)
        and attributes.get("solver") != "liblinear"
        and is_reentrant({name: value for name, value in attributes.items() if not name.endswith("_")}, depth + 1)
    )
