"""Loading a .skops file without trusting it.

skops refuses every type that it has not vetted, scikit-learn's trees among them: prediction follows a tree's
indices without checking them, so a damaged file could read any memory. We allow a short list of further
types, and check those indices ourselves.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fourfold.errors import InputError, brief, listing
from fourfold.models.registry import LoadedModel, ModelFormat, ModelRequest
from fourfold.models.vetting import check_nodes, damaged

ALLOWED = frozenset(
    {
        "builtins.object",
        "fourfold.mitigated.GroupThresholds",
        "fourfold.mitigated.Repaired",
        "functools.partial",
        "numpy.dtype",
        "numpy.number",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.compose._column_transformer._RemainderColsList",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.metrics._dist_metrics.EuclideanDistance64",
        "sklearn.metrics._scorer._PassthroughScorer",
        "sklearn.model_selection._split.KFold",
        "sklearn.model_selection._split.StratifiedKFold",
        "sklearn.neighbors._kd_tree.KDTree",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.tree._tree.Tree",
        "sklearn.utils._bunch.Bunch",
        "sklearn.utils.validation.check_array",
    }
)
_BRIDGES = [f"sklearn.externals.array_api_compat.{library}" for library in ("torch", "dask")]


def _load(path: Path, request: ModelRequest) -> LoadedModel:
    trusted = request.trust_pickle
    with _without_bridges():
        import skops.io

    try:
        unvetted = skops.io.get_untrusted_types(file=path)
        if not trusted and (refused := sorted(set(unvetted) - ALLOWED)):
            raise InputError(
                f"{path.name} holds {listing(refused, 3)}, which could run code; "
                "if you trust whoever made it, add --trust-pickle"
            )
        model = skops.io.load(path, trusted=unvetted)
        if not trusted:
            _make_safe(model, None, set())
    except InputError:
        raise
    except Exception as error:
        raise damaged(path, "skops", brief(error)) from error
    return LoadedModel(model)


@contextmanager
def _without_bridges() -> Iterator[None]:
    """Hide scikit-learn's bridges to torch and Dask. skops's import walks them, and they take seconds to import."""
    hidden = [] if "skops.io" in sys.modules else [name for name in _BRIDGES if name not in sys.modules]
    # The walk passes over a package that cannot be imported.
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            sys.modules.pop(name, None)


def _make_safe(item: Any, width: int | None, seen: set[tuple[int, int | None]]) -> None:
    """Check the item and all that it holds, and raise `ValueError` if a prediction could leave its arrays.

    `width` is the number of inputs that the estimators around the item will accept.
    """
    if (id(item), width) in seen:
        return
    seen.add((id(item), width))
    type_name = type(item).__name__
    if type_name == "Tree":
        left, right = item.children_left, item.children_right
        if item.node_count != item.capacity or item.n_outputs != 1 or item.value.shape[2] < 1:
            raise ValueError("a tree's size is wrong")
        check_nodes(left == -1, left, right, item.feature, width)
    elif type_name == "TreePredictor":
        raise ValueError("a boosted tree stands outside its model")
    elif type_name == "partial":
        if getattr(item.func, "__name__", None) != "check_array" or item.args or vars(item):
            raise ValueError("it holds a partial function; if you trust whoever made it, add --trust-pickle")
        _make_safe(item.keywords, None, seen)
    elif type_name == "KDTree":
        raise ValueError("a search tree stands outside a nearest-neighbour model")
    elif type(getattr(item, "_tree", None)).__name__ == "KDTree":
        # Building it again from the stored rows is simpler than checking it.
        item._tree = type(item._tree)(item._fit_X, item.leaf_size)
    if hasattr(item, "get_params"):
        _keep_off_the_disk(item)
        own_width = vars(item).get("n_features_in_")
        # A forest hands rows to its trees unchecked, so its own width binds them too.
        width = min(filter(None, (own_width, width)), default=None)
        if type_name.startswith("HistGradient") and "_predictors" in vars(item):
            _check_histogram_boosting(item, width)
            for name in vars(item).keys() - {"_predictors"}:
                _make_safe(vars(item)[name], None, seen)
            return
        if not any(family in type_name for family in ("Forest", "Tree", "GradientBoosting")):
            width = None
    for child in _children(item):
        _make_safe(child, width, seen)


def _keep_off_the_disk(estimator: Any) -> None:
    """Refuse an estimator that would read files, and turn its cache off.

    A vectorizer can take each text for the name of a file to read, and a pipeline's cache is a folder of pickles.
    """
    attributes = vars(estimator)
    grids = attributes.get("param_grid") or attributes.get("param_distributions") or []
    if isinstance(grids, dict):
        grids = [grids]
    searched = {name.split("__")[-1] for grid in grids for name in grid}
    if attributes.get("input", "content") != "content" or searched & {"input", "memory"}:
        raise InputError("the model would read files that it names; if you trust whoever made it, add --trust-pickle")
    if attributes.get("memory"):
        attributes["memory"] = None


def _check_histogram_boosting(model: Any, width: int | None) -> None:
    """Check the trees, and that each categorical split finds its tree's bitset and its feature's categories."""
    mapper = model._bin_mapper
    trees = [tree for iteration in model._predictors for tree in iteration]
    has_replaced_method = any(
        callable(getattr(type(part), name, None)) for part in (model, mapper, *trees) for name in vars(part)
    )
    has_usual_types = type(mapper).__name__ == "_BinMapper" and all(
        type(tree).__name__ == "TreePredictor" for tree in trees
    )
    if has_replaced_method or not has_usual_types or getattr(model, "_in_fit", False):
        raise ValueError("it is not histogram boosting as scikit-learn leaves it")
    categorical = np.asarray(mapper.is_categorical_)
    for tree in trees:
        nodes = tree.nodes
        check_nodes(nodes["is_leaf"] != 0, nodes["left"], nodes["right"], nodes["feature_idx"], width)
        splits = nodes[(nodes["is_categorical"] != 0) & (nodes["is_leaf"] == 0)]
        bitsets = tree.raw_left_cat_bitsets
        if len(splits) and not (
            categorical.shape == (width,)
            and categorical[splits["feature_idx"]].all()
            and bitsets.shape[1:] == (8,)
            and (splits["bitset_idx"] < len(bitsets)).all()
        ):
            raise ValueError("a tree points outside its categories")
    if (encoder := model._preprocessor) is not None:
        transform = encoder.transform

        def checked(frame: Any) -> Any:
            """Check the number of columns, which with an encoder nothing else compares with what the trees read."""
            if (matrix := transform(frame)).shape[1] != width:
                raise ValueError("its encoder gives the wrong number of columns")
            return matrix

        encoder.transform = checked


def _children(item: Any) -> Iterator[Any]:
    if isinstance(item, dict):
        yield from item.values()
    elif isinstance(item, list | tuple | set):
        yield from item
    elif isinstance(item, np.ndarray):
        yield from item.flat if item.dtype == object else ()
    elif hasattr(item, "__self__"):
        yield item.__self__
    elif hasattr(item, "__dict__") and not isinstance(item, type):
        rebuilt = type(getattr(item, "_tree", None)).__name__ == "KDTree"
        yield from (child for name, child in vars(item).items() if not (rebuilt and name == "_tree"))


FORMAT = ModelFormat(
    name="skops",
    title="a skops file",
    accepts_file=lambda file: "schema.json" in file.members,
    suffixes=(".skops",),
    load=_load,
    runs_code=False,
)
