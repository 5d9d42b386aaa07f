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
from fourfold.models.named_outputs import Fields, amount_field, as_table, class_fields, settle_score
from fourfold.models.outputs import SEVERAL_OUTCOMES, Answers, as_array, detect, read_labels, read_scores
from fourfold.models.threads import call_with_timeout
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
    fields: Fields | None = None
    """Where its predictions have named fields, those that are read."""
    order_is_assumed: bool = False
    """It gives a score for each class, and nothing says which is which."""

    @property
    def encoding(self) -> Encoding:
        """The codec of a model of a table."""
        if not isinstance(self.codec, Encoding):
            raise LookupError("this model takes no table")
        return self.codec

    def answer(self, x: Items) -> Answers:
        """For the query engine; nothing else calls a model."""
        if self.output in ("mask", "text"):
            made = as_objects(_call(self.adapter, self.adapter.score, self.codec, x))
            return Answers(np.zeros(len(x), np.int64), np.zeros((len(x), 1)), self.output, made)
        raw = _call(self.adapter, self.adapter.score, self.codec, x)
        if self.fields is None or (table := as_table(raw, len(x))) is None:
            return self.read(as_array(raw, len(x)), x)
        array, decisions = self.fields.read(table, self.target)
        return self.read(array, x, decisions)

    def read(self, array: Any, x: Items, decisions: Ints | None = None) -> Answers:
        """What the model's own answers to `x` mean. `decisions` are any that came with its scores."""
        if self.output == "value":
            if array.ndim == 2:
                raise ModelError(SEVERAL_OUTCOMES)
            if array.dtype.kind not in "biuf":
                raise ModelError("the model returned text where amounts belong; add --task classification")
            return Answers(np.zeros(len(x), np.int64), array.astype(np.float64)[:, None], "value")
        classes = len(self.target.classes)
        if self.output == "label":
            decisions = read_labels(array, self.target)
            return Answers(decisions, (decisions[:, None] == np.arange(classes)).astype(np.float64), "label")
        decide = self.adapter.decide
        scores = read_scores(array, self.output, classes, self.lone, decide is not None or decisions is not None)
        if decide and self.adapter.own_rule and self.threshold is None:
            decisions = read_labels(as_array(_call(self.adapter, decide, self.codec, x), len(x)), self.target)
        return self.cut(Answers(scores.argmax(axis=1) if decisions is None else decisions, scores, self.output))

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


def _call(adapter: Adapter, method: Callable[[Any], Any], codec: Codec, x: Items) -> Any:
    batch = codec.decode(x)
    try:
        # An endpoint's client times each of its requests.
        return call_with_timeout(lambda: method(batch), None if adapter.remote else adapter.timeout)
    except ModelError:
        raise
    except (Exception, SystemExit) as error:
        raise ModelError(f"the model raised {brief(error)}; {codec.describe(batch)}") from error


def connect(
    adapter: Adapter,
    codec: Codec,
    probe: Items,
    labels: Sequence[str],
    roles: Roles,
    output: Output | None,
    larger_probe: Items | None = None,
) -> Model:
    """Tries the model on a few rows, to learn what it answers with and how that maps to the `labels`.

    The larger probe is asked only where the meaning of a score must be told from the decisions beside it.
    """
    raw = _call(adapter, adapter.score, codec, probe)
    table = as_table(raw, len(probe))
    output = "value" if roles.task == "regression" else output or adapter.output
    if output == "value":
        if adapter.decide is not None and adapter.output == "probability":
            raise InputError("the model predicts classes, not amounts; leave out --task and --model-output")
        return Model(adapter, codec, Target("regression"), output, fields=_amount(table, roles))
    declared = None if adapter.classes is None else [str(text(value)) for value in adapter.classes]
    fields = None if table is None else class_fields(table, declared, labels, roles.label)
    if fields and fields.label and output == "label":
        fields = replace(fields, scores=(), classes=None)
    if fields and fields.label and len(fields.scores) == 1:
        if larger_probe is not None and len(larger_probe) > len(probe):
            table = as_table(_call(adapter, adapter.score, codec, larger_probe), len(larger_probe))
        return _with_one_score(adapter, codec, fields, table, declared, labels, roles)
    array = as_array(raw, len(probe)) if fields is None else fields.array(table)
    named = list(fields.classes) if fields and fields.classes and array.ndim == 2 else declared
    output = output or detect(array, named or labels)
    target = classify(_name_classes(named, labels, array, output, roles), roles)
    model = Model(adapter, codec, target, output, fields=fields)
    if output == "label":
        return model
    if array.ndim == 2:
        return replace(model, order_is_assumed=named is None or adapter.by_place)
    if fields and fields.classes:
        return replace(model, lone=int(read_labels(np.array(fields.classes), target)[0]))
    if len(target.classes) == 2 and declared is None:
        return replace(model, lone=target.need_positive() if target.yes is None else target.yes)
    return model


def _amount(table: Any, roles: Roles) -> Fields | None:
    return None if table is None else amount_field(table, roles.label)


def _with_one_score(
    adapter: Adapter,
    codec: Codec,
    fields: Fields,
    table: Any,
    declared: list[str] | None,
    labels: Sequence[str],
    roles: Roles,
) -> Model:
    """Return the model whose every prediction is a label with one score."""
    target = classify(_name_classes(declared, labels, fields.labels(table), "label", roles), roles)
    fields = settle_score(fields, table, target)
    if not fields.scores:
        note = "Only its labels were audited: the score beside them was not shown to be one class's probability."
        return Model(replace(adapter, notes=[*adapter.notes, note]), codec, target, "label", fields=fields)
    lone = int(read_labels(np.array(fields.classes), target)[0]) if fields.classes else 1
    return Model(adapter, codec, target, "probability", lone, fields=fields)


def _name_classes(
    declared: list[str] | None, labels: Sequence[str], array: Any, output: Output, roles: Roles
) -> list[str]:
    """The classes in the order of the model's scores, spelled as in the data. `labels` are in the order to assume."""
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
    return numbered if len(labels) < count and set(labels) <= set(numbered) else list(labels)


def _as_number(name: str) -> str | None:
    """In Python True is 1, so a model fitted on one knows the other."""
    return {"true": "1", "false": "0"}.get(key(name) or "", key(name))
