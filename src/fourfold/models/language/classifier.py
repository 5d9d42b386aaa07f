"""From what the user names as a text classifier to an adapter that takes a list of strings."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from fourfold.errors import InputError, listing, quote
from fourfold.models.adapter import Adapter
from fourfold.models.formats.endpoint import adapt_endpoint
from fourfold.models.formats.hugging_face import head_output, is_pretrained
from fourfold.models.formats.scikit import is_estimator
from fourfold.models.language.labels import are_placeholders, match_labels, match_places, match_side
from fourfold.models.language.network import TextNetwork
from fourfold.models.language.pretrained import load_pretrained
from fourfold.models.load import adapt, find_model, is_address, name_classes

_COST_A_CHARACTER = 1.5e5
"""Stands in where a model's work cannot be counted, so that default budgets still shrink as texts grow."""


@dataclass(frozen=True)
class Setting:
    """What a classifier is adapted to."""

    column: str
    sample: Sequence[str]
    """Some of the texts, which tell what an answer costs."""
    labels: Sequence[str]
    """In the data; none where the user names the classes."""
    called: Mapping[str, str]
    """Other names for the labels."""
    device: str = "auto"
    has_trainer: bool = False


def load_classifier(model: Any, setting: Setting, trust_pickle: bool = False, timeout: float | None = None) -> Adapter:
    if is_address(model):
        adapter = _with_sides(adapt_endpoint(model, timeout).after(_AsFrame(setting.column)), setting)
    elif is_pretrained(model):
        module, tokenizer, name = load_pretrained(model, "AutoModelForSequenceClassification", trust_pickle)
        adapter = replace(_adapt_network(module, TextNetwork(module, tokenizer, setting.device), setting), name=name)
    else:
        found = find_model(model, trust_pickle)
        adapter = found.stamp(_adapt(found.model, setting))
    guess = _COST_A_CHARACTER * max(fmean(map(len, setting.sample)), 1)
    return replace(adapter, cost=adapter.cost or guess, sibling=lambda other: _adapt(other, setting))


def _is(model: Any, module: str, name: str) -> bool:
    """A model can only be a library's if that has been imported, which takes seconds."""
    return isinstance(model, getattr(sys.modules.get(module), name, ()))


def _adapt(model: Any, setting: Setting) -> Adapter:
    if _is(model, "transformers.pipelines.base", "Pipeline"):
        if not _is(model, "transformers.pipelines.text_classification", "TextClassificationPipeline"):
            raise InputError(
                f"the model is a {type(model).__name__}; give a text-classification pipeline, or a function of a "
                "list of strings, or for a language model add --task qa"
            )
        network = TextNetwork(model.model, model.tokenizer, setting.device, model._preprocess_params)
        return _adapt_network(model, network, setting)
    if _is(model, "transformers.modeling_utils", "PreTrainedModel"):
        raise InputError(
            f"the {type(model).__name__} cannot read text without its tokenizer; "
            'give transformers.pipeline("text-classification", model=model, tokenizer=tokenizer)'
        )
    if _is(model, "torch.nn", "Module"):
        return _adapt_module(model)
    adapter = adapt(model)
    if adapter.width not in (None, 1):
        raise InputError(
            f"the model takes {adapter.width:,} numbers, not text; give a pipeline that begins with its vectorizer"
        )
    if adapter.features is not None or adapter.width == 1:
        adapter = _over_a_frame(adapter, setting)
    return _with_labels(adapter, setting, numbered=False)


def _adapt_module(module: Any) -> Adapter:
    """One that tokenizes by itself."""
    import torch

    from fourfold.models.formats.torch_module import borrowed

    def score(texts: list[str]) -> Any:
        with borrowed(module), torch.no_grad():
            return module(texts)

    name = type(module).__name__
    return Adapter(name, f"PyTorch module ({name})", score, native=module)


def _adapt_network(native: Any, network: TextNetwork, setting: Setting) -> Adapter:
    config, architecture = network.module.config, type(network.module).__name__
    output = head_output(native, "a text", "a list of strings")
    names = [str(config.id2label[place]) for place in range(config.num_labels)]
    adapter = Adapter(
        name=architecture,
        kind=f"Hugging Face model ({architecture})",
        score=network,
        output=output,
        classes=None if output == "value" or len(names) == 1 else names,
        native=native,
        cost=network.cost(setting.sample),
    )
    adapter = _with_labels(adapter, setting, numbered=True)
    unnamed = adapter.classes is names and are_placeholders(names)
    return replace(adapter, classes=None) if unnamed and not setting.labels else adapter


def _with_labels(adapter: Adapter, setting: Setting, numbered: bool) -> Adapter:
    own = adapter.classes
    if own is None:
        return adapter
    labels = match_labels(own, setting.labels, setting.called)
    if labels is None and numbered and (labels := match_places(own, setting.labels)):
        adapter = replace(adapter, by_place=True)
    if labels is None:
        return adapter
    if list(own) == [False, True] and labels == ["0", "1"]:
        return adapter
    note = f"Its classes {listing(own)} were taken for the labels {listing(labels)}; --classes names others."
    return replace(name_classes(adapter, labels), notes=[*adapter.notes, note])


def _with_sides(adapter: Adapter, setting: Setting) -> Adapter:
    """For a model that names no classes beforehand, and may answer POSITIVE where the data has 1."""

    def score(texts: list[str]) -> Any:
        answers = adapter.score(texts)
        if getattr(answers, "ndim", 0) == 1 and answers.dtype.kind == "U":
            return [match_side(answer, setting.labels) for answer in answers.tolist()]
        return answers

    return replace(adapter, score=score)


@dataclass(frozen=True)
class _AsFrame:
    column: str

    def __call__(self, texts: list[str]) -> Any:
        import pandas as pd

        return pd.DataFrame({self.column: texts})


def _over_a_frame(adapter: Adapter, setting: Setting) -> Adapter:
    """A model that was fitted on a frame is handed one with the text alone."""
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
