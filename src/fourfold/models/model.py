"""The Model: an adapter joined to the data's encoding and classes, so that it answers a matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fourfold.data.encoding import Encoding
from fourfold.data.roles import Roles
from fourfold.data.target import Target, classify
from fourfold.data.values import in_order, key, text
from fourfold.errors import InputError, ModelError, brief, listing, quote
from fourfold.models.adapter import Adapter
from fourfold.models.codec import Codec
from fourfold.models.outputs import Answers, as_array, detect, read_labels, read_scores
from fourfold.record.audit import Output
from fourfold.stats.arrays import Floats, Ints, Items, as_objects


@dataclass(frozen=True)
class Model:
    adapter: Adapter
    codec: Codec
    target: Target
    output: Output
    lone: int = 1
    """The class that a single score a row is about."""
    threshold: float | None = None
    """On the positive class's probability, in place of the model's own decisions."""
    random: bool = False
    """It answers one input differently from call to call, so the engine gives its typical answers."""

    @property
    def encoding(self) -> Encoding:
        """The codec of a model of a table."""
        if not isinstance(self.codec, Encoding):
            raise LookupError("this model takes no table")
        return self.codec

    def answer(self, x: Items) -> Answers:
        """For the query engine; nothing else calls a model."""
        if self.output in ("mask", "text"):
            made = as_objects(_call(self.adapter.score, self.codec, x))
            return Answers(np.zeros(len(x), np.int64), np.zeros((len(x), 1)), self.output, made)
        return self.read(_ask(self.adapter.score, self.codec, x)[1], x)

    def read(self, array: Any, x: Items) -> Answers:
        """What the model's own answers to `x` mean."""
        if self.output == "value":
            if array.ndim == 2 or array.dtype.kind not in "biuf":
                raise ModelError("the model must return one number a row for a regression; check --task")
            return Answers(np.zeros(len(x), np.int64), array.astype(np.float64)[:, None], "value")
        classes = len(self.target.classes)
        if self.output == "label":
            decisions = read_labels(array, self.target)
            return Answers(decisions, (decisions[:, None] == np.arange(classes)).astype(np.float64), "label")
        scores = read_scores(array, self.output, classes, self.lone)
        answers = Answers(scores.argmax(axis=1), scores, self.output)
        if self.threshold is not None:
            return self.cut(answers)
        if self.adapter.decide and self.adapter.own_rule:
            return replace(answers, decisions=read_labels(_ask(self.adapter.decide, self.codec, x)[1], self.target))
        return answers

    def gradient(self, x: Floats, decisions: Ints) -> Floats:
        """For the query engine. How each feature moves the lead of a row's class over its nearest rival, or for
        amounts the prediction; 0 for categories. Only for an adapter that has gradients."""
        if self.adapter.gradient is None:
            raise LookupError("this model has no gradients")

        def weigh(raw: Any) -> Any:
            scores = np.asarray(raw, np.float64).reshape(len(x), -1)
            if scores.shape[1] == 1:
                rises = (decisions == self.lone) | (self.output == "value")
                return np.where(rises, 1.0, -1.0).reshape(np.shape(raw))
            own = np.arange(scores.shape[1]) == decisions[:, None]
            rivals = np.where(own, -np.inf, scores).argmax(axis=1)
            return own.astype(np.float64) - (np.arange(scores.shape[1]) == rivals[:, None])

        try:
            by_column = np.asarray(self.adapter.gradient(self.encoding.decode(x), weigh), np.float64)
        except Exception as error:
            raise ModelError(f"the model's gradient raised {brief(error)}") from error
        places = [self.encoding.columns.index(feature.columns[0]) for feature in self.encoding.features]
        return np.where([feature.numeric for feature in self.encoding.features], by_column[:, places], 0.0)

    def cut(self, answers: Answers) -> Answers:
        """The same answers, decided by the threshold if there is one."""
        if self.threshold is None:
            return answers
        positive = self.target.need_positive()
        above = answers.probabilities[:, positive] >= self.threshold
        return replace(answers, decisions=np.where(above, positive, 1 - positive))


def _call(method: Callable[[Any], Any], codec: Codec, x: Items) -> Any:
    batch = codec.decode(x)
    try:
        return method(batch)
    except ModelError:
        raise
    except (Exception, SystemExit) as error:
        raise ModelError(f"the model raised {brief(error)}; {codec.describe(batch)}") from error


def _ask(method: Callable[[Any], Any], codec: Codec, x: Items) -> tuple[Any, Any]:
    """The answer as it came, and as an array."""
    raw = _call(method, codec, x)
    return raw, as_array(raw, len(x))


def connect(
    adapter: Adapter,
    codec: Codec,
    probe: Items,
    labels: Sequence[str],
    roles: Roles,
    output: Output | None,
) -> Model:
    """Tries the model on a few rows, to learn what it answers with and how that maps to the `labels`."""
    raw, array = _ask(adapter.score, codec, probe)
    output = "value" if roles.task == "regression" else output or adapter.output
    if output == "value":
        return Model(adapter, codec, Target("regression"), output)
    declared = None if adapter.classes is None else [str(text(value)) for value in adapter.classes]
    named = [str(text(name)) for name in getattr(raw, "columns", ())] if array.ndim == 2 else []
    if declared is None and named and {key(label) for label in labels} <= {key(name) for name in named}:
        declared = named
    output = output or detect(array, declared or labels)
    target = classify(_name_classes(declared, labels, array, output, roles), roles)
    model = Model(adapter, codec, target, output)
    if output == "label":
        return model
    if array.ndim == 1 and len(target.classes) == 2 and declared is None:
        model = replace(model, lone=target.need_positive() if target.yes is None else target.yes)
    if adapter.decide and not adapter.own_rule:
        own = read_labels(_ask(adapter.decide, codec, probe)[1], target)
        differs = bool((own != read_scores(array, output, len(target.classes), model.lone).argmax(axis=1)).any())
        # A rule that we cannot see into may part from the scores on rows that the probe lacks.
        model = replace(model, adapter=replace(adapter, own_rule=differs or adapter.kind == "Python object"))
    return model


def _name_classes(
    declared: list[str] | None, labels: Sequence[str], array: Any, output: Output, roles: Roles
) -> list[str]:
    """The classes in the order of the model's scores, spelled as in the data."""
    if declared is not None:
        known = [_as_number(name) for name in declared]
        if strangers := [label for label in labels if _as_number(label) not in known]:
            raise InputError(
                f"label column {quote(roles.label)} holds {listing(in_order(strangers), 5)}, "
                f"but the model's classes are {listing(declared, 5)}; write the labels as the model knows them, "
                "or name them in its order with --classes"
            )
        spelled = {_as_number(label): label for label in labels}
        return [spelled.get(same, name) for same, name in zip(known, declared, strict=True)]
    if output == "label":
        answered = [name for value in np.unique(array) if (name := text(value))]
        target = Target("classification", tuple(in_order(labels or answered)))
        strangers = [] if target.match(answered) else target.strangers(answered)
        extra = strangers if len(labels) != 2 and len(strangers) < len(answered) else []
        return in_order([*target.classes, *extra])
    count = 2 if array.ndim == 1 else array.shape[1]
    numbered = [str(number) for number in range(count)]
    return numbered if len(labels) < count and set(labels) <= set(numbered) else in_order(labels)


def _as_number(name: str) -> str | None:
    """In Python True is 1, so a model fitted on one knows the other."""
    return {"true": "1", "false": "0"}.get(key(name) or "", key(name))
