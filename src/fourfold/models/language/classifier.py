"""Loading a classifier of texts, as an adapter that takes a list of strings and knows the data's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from fourfold.errors import InputError, listing, quote
from fourfold.models.adapter import Adapter
from fourfold.models.formats.scikit import is_estimator
from fourfold.models.language.labels import are_placeholders, match_by_position, match_labels, match_side
from fourfold.models.language.network import network_of
from fourfold.models.load import adapt, adapt_to, format_for, load, name_classes
from fourfold.models.registry import ModelRequest

_COST_PER_CHARACTER = 1.5e5
"""Stands in where a model's work cannot be counted, so that default budgets still shrink as texts grow."""


@dataclass(frozen=True)
class TextData:
    """The data that a text classifier is adapted to."""

    column: str
    sample: Sequence[str]
    """Some of the texts, which tell what a prediction costs."""
    labels: Sequence[str]
    """The labels in the data, or none where the user names the classes."""
    class_names: Mapping[str, str]
    """Other names for the labels."""
    device: str = "auto"
    has_trainer: bool = False


def load_text_classifier(
    model: Any, setting: TextData, trust_pickle: bool = False, timeout: float | None = None
) -> Adapter:
    request = ModelRequest("text", trust_pickle, setting.device, timeout)
    loaded = load(model, request)
    adapter = loaded.stamp(_adapt(loaded.model, replace(request, preprocessor=loaded.preprocessor), setting))
    guessed_cost = _COST_PER_CHARACTER * max(fmean(map(len, setting.sample)), 1)
    return replace(adapter, cost=adapter.cost or guessed_cost, sibling=lambda other: _adapt(other, request, setting))


def _adapt(model: Any, request: ModelRequest, setting: TextData) -> Adapter:
    """Return the format's adapter for text, or else its adapter for tables, which is then handed the texts."""
    takes_text = "text" in format_for(model, "text", "table").adapters
    adapter: Adapter = adapt_to(model, request) if takes_text else _over_texts(adapt(model), setting)
    if (network := network_of(adapter)) is None:
        return _with_labels(adapter, setting, may_match_by_position=False)
    adapter = replace(adapter, cost=network.cost(setting.sample))
    if not setting.labels and adapter.classes is not None and are_placeholders(adapter.classes):
        return replace(adapter, classes=None)
    return _with_labels(adapter, setting, may_match_by_position=True)


def _over_texts(adapter: Adapter, setting: TextData) -> Adapter:
    """Return a table's adapter as one that takes a list of strings."""
    if adapter.remote:
        return _with_sides(adapter.after(_AsFrame(setting.column)), setting)
    if adapter.width not in (None, 1):
        raise InputError(
            f"the model takes {adapter.width:,} numbers, not text; give a pipeline that begins with its vectorizer"
        )
    if adapter.features is not None or adapter.width == 1:
        return _over_a_frame(adapter, setting)
    return adapter


def _with_labels(adapter: Adapter, setting: TextData, may_match_by_position: bool) -> Adapter:
    """Return the adapter with its classes renamed to the data's labels, where they differ and can be matched."""
    classes = adapter.classes
    if classes is None:
        return adapter
    labels = match_labels(classes, setting.labels, setting.class_names)
    if labels is None and may_match_by_position and (labels := match_by_position(classes, setting.labels)):
        adapter = replace(adapter, by_position=True)
    if labels is None or (list(classes) == [False, True] and labels == ["0", "1"]):
        return adapter
    note = f"Its classes {listing(classes)} were taken for the labels {listing(labels)}; --classes names others."
    return replace(name_classes(adapter, labels), notes=[*adapter.notes, note])


def _with_sides(adapter: Adapter, setting: TextData) -> Adapter:
    """Return a model that names no classes beforehand, with a label such as POSITIVE read as the data's 1."""

    def score(texts: list[str]) -> Any:
        predictions = adapter.score(texts)
        if getattr(predictions, "ndim", 0) == 1 and predictions.dtype.kind == "U":
            return [match_side(label, setting.labels) for label in predictions.tolist()]
        return predictions

    return replace(adapter, score=score)


@dataclass(frozen=True)
class _AsFrame:
    column: str

    def __call__(self, texts: list[str]) -> Any:
        import pandas as pd

        return pd.DataFrame({self.column: texts})


def _over_a_frame(adapter: Adapter, setting: TextData) -> Adapter:
    """Return a model that was fitted on a frame as one that is handed a frame of the text alone."""
    features = adapter.features or [setting.column]
    as_frame = _AsFrame(features[0] if len(features) == 1 else setting.column)
    framed = replace(adapter.after(as_frame), features=None, width=None)
    if len(features) > 1:
        try:
            framed.score(list(setting.sample[:2]))
        except Exception as error:
            raise InputError(
                f"the model takes the columns {listing(features, 5)}, and cannot answer from {quote(setting.column)} "
                "alone; give a function of a list of strings, or leave out --text to audit it as a table's model"
            ) from error
    if setting.has_trainer or not is_estimator(adapter.native):
        return framed
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import FunctionTransformer

    # A copy of this can be fitted to a list of strings.
    return replace(framed, native=Pipeline([("frame", FunctionTransformer(as_frame)), ("model", adapter.native)]))
