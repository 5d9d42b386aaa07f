"""statsmodels' fitted results, from arrays, frames or formulas."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fourfold.errors import InputError
from fourfold.models.adapter import Adapter
from fourfold.models.frames import as_matrix, as_pandas
from fourfold.models.registry import ModelFormat, ModelRequest, is_instance

_CONSTANTS = ("const", "constant", "intercept")
_QUOTED = re.compile(r"""Q\(\s*(["'])(?P<quoted>.*?)\1\s*\)|`(?P<ticked>[^`]*)`""")
_STRING = re.compile(r"""(["']).*?\1""")
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?![\w]|\s*(?:\(|=(?!=)))")
_CODED = re.compile(r"\bC\(\s*(\w+)")
_WRAP = "give a function of a frame that calls its predict"


def _is_results(model: Any) -> bool:
    is_wrapped = is_instance(model, "statsmodels.base.wrapper", "ResultsWrapper")
    return is_wrapped or is_instance(model, "statsmodels.base.model", "Results")


def _adapt_to_table(results: Any, request: ModelRequest) -> Adapter:
    if not _is_results(results):
        raise InputError(
            f"the model is statsmodels' {type(results).__name__} itself; give the results that its fit returns"
        )
    model = results.model
    name = type(model).__name__
    if name == "PHReg" or type(model).__module__.startswith("statsmodels.tsa"):
        raise InputError(f"statsmodels' {name} predicts no class or amount for each row; {_WRAP} and returns one")
    if any(np.any(getattr(model, term, None)) for term in ("offset", "exposure")):
        raise InputError(f"the {name} was fitted with an offset or exposure that it does not name; {_WRAP} with it")
    adapter = Adapter(name=name, kind=f"statsmodels results ({name})", score=results.predict, native=results)
    adapter = _from_formula(adapter, model) if getattr(model, "formula", None) else _from_matrix(adapter, model)
    return _with_output(adapter, model)


def _from_formula(adapter: Adapter, model: Any) -> Adapter:
    """Return the adapter with the columns that the formula names. It builds its own terms from them."""
    terms = str(model.formula).partition("~")[2]
    quoted = [match["quoted"] or match["ticked"] for match in _QUOTED.finditer(terms)]
    names = [*quoted, *_NAME.findall(_STRING.sub("", _QUOTED.sub("", terms)))]
    # Other names, such as np, are the Python objects that the formula uses.
    columns = getattr(model.data, "frame", None)
    features = list(dict.fromkeys(name for name in names if columns is not None and name in columns))
    coded = [features.index(name) for name in dict.fromkeys(_CODED.findall(terms)) if name in features]
    return replace(adapter.after(as_pandas), features=features or None, coded=coded)


def _from_matrix(adapter: Adapter, model: Any) -> Adapter:
    """Return the adapter with the column of add_constant, which the data lacks, put back in its place."""
    constant = model.data.const_idx
    # remove_data can take the names with it.
    names = list(model.exog_names or _default_names(len(adapter.native.params), constant))
    # Some models list their further parameters, such as the thresholds of ordered classes, after their inputs.
    width = len(names) - getattr(model, "k_extra", 0) if model.exog is None else model.exog.shape[1]
    names = names[:width]
    added_constants = [int(constant)] if constant is not None and str(names[constant]).casefold() in _CONSTANTS else []
    inputs = [str(name) for index, name in enumerate(names) if index not in added_constants]
    is_named = type(model.data).__name__ == "PandasData" and inputs != list(map(str, range(len(inputs))))
    if inputs == [f"x{number}" for number in range(1, len(inputs) + 1)]:
        is_named = hasattr(model.data.orig_exog, "iloc")

    def design(batch: Any) -> Any:
        return np.insert(as_matrix(batch, "the statsmodels model"), added_constants, 1.0, axis=1)

    return replace(adapter.after(design), features=inputs if is_named else None, width=len(inputs))


def _default_names(count: int, constant: int | None) -> list[str]:
    names = [f"x{number + 1}" for number in range(count - (constant is not None))]
    return names if constant is None else [*names[:constant], "const", *names[constant:]]


def _with_output(adapter: Adapter, model: Any) -> Adapter:
    """Return the adapter with what the model's family predicts, and its classes where it names them."""
    ancestors = {ancestor.__name__ for ancestor in type(model).__mro__}
    predict = adapter.score

    def with_classes(classes: Sequence[Any]) -> Adapter:
        return replace(adapter, score=lambda batch: np.asarray(predict(batch)), output="probability", classes=classes)

    if "OrderedModel" in ancestors:
        return with_classes(list(model.labels))
    if "MultinomialModel" in ancestors:
        return with_classes([_level(name) for _, name in sorted(model._ynames_map.items())])
    if "BinaryModel" in ancestors:
        return replace(adapter, output="probability")
    if type(getattr(model, "family", None)).__name__ != "Binomial":
        return replace(adapter, output="value")
    levels = model.endog_names
    if isinstance(levels, list) and all(level.endswith("]") for level in levels):
        # A formula turns an outcome of words or booleans into two columns, and the first counts as the success.
        return with_classes([_level(level) for level in reversed(levels)])
    # A binomial GLM serves for the probability of a class and for proportions alike.
    return adapter


def _level(name: Any) -> str:
    """Return the class that a formula's column such as y[high] stands for."""
    level = re.fullmatch(r".*?\[(.*)\]", str(name))
    return level[1] if level else str(name)


FORMAT = ModelFormat(
    name="statsmodels",
    title="a statsmodels model",
    accepts_object=lambda model: _is_results(model) or is_instance(model, "statsmodels.base.model", "Model"),
    adapters={"table": _adapt_to_table},
)
