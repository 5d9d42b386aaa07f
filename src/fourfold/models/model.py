"""The Model: an adapter joined to the data's encoding and classes, so that it answers a matrix."""

from collections.abc import Callable, Mapping, Sequence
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
from fourfold.models.named_outputs import Fields, as_table, class_fields, regression_field, settle_score
from fourfold.models.outputs import (
    SEVERAL_OUTCOMES,
    Predictions,
    SeveralLabelsError,
    as_array,
    detect,
    read_labels,
    read_scores,
)
from fourfold.models.own_words import decision_field, own_words, spare_fields
from fourfold.models.threads import call_with_timeout
from fourfold.record.audit import Output
from fourfold.stats.arrays import Floats, Ints, Items, as_objects

_MIN_PROBABILITY = 1e-200


@dataclass(frozen=True)
class Model:
    adapter: Adapter
    codec: Codec
    target: Target
    output: Output
    scored_class: int = 1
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

    def answer(self, x: Items) -> Predictions:
        """Return the predictions for one batch. Only the query engine calls this."""
        if self.target.kind == "quality":
            outputs = as_objects(call_model(self.adapter, self.adapter.score, self.codec, x))
            return Predictions(np.zeros(len(x), np.int64), np.zeros((len(x), 1)), self.output, outputs)
        raw = call_model(self.adapter, self.adapter.score, self.codec, x)
        if self.fields is None or (table := as_table(raw, len(x))) is None:
            return self.read(as_array(raw, len(x)), x)
        array, decisions = self.fields.read(table, self.target)
        return self.read(array, x, decisions)

    def read(self, array: Any, x: Items, decisions: Ints | None = None) -> Predictions:
        """Return the predictions that raw outputs stand for. `decisions` are any that came with the scores."""
        if self.output == "value":
            if array.ndim == 2:
                raise ModelError(SEVERAL_OUTCOMES)
            if array.dtype.kind not in "biuf":
                raise ModelError("the model returned text where amounts belong; add --task classification")
            return Predictions(np.zeros(len(x), np.int64), array.astype(np.float64)[:, None], "value")
        classes = len(self.target.classes)
        if self.output == "label":
            decisions = read_labels(array, self.target)
            return Predictions(decisions, (decisions[:, None] == np.arange(classes)).astype(np.float64), "label")
        decide = self.adapter.decide
        scores = read_scores(
            array, self.output, classes, self.scored_class, decide is not None or decisions is not None
        )
        if decide and self.adapter.own_rule and self.threshold is None:
            decisions = read_labels(as_array(call_model(self.adapter, decide, self.codec, x), len(x)), self.target)
        return self.cut(Predictions(scores.argmax(axis=1) if decisions is None else decisions, scores, self.output))

    def gradient(self, x: Floats, decisions: Ints, of_logits: bool = False) -> Floats:
        """Return the gradient of each row's margin over the best other class, or of a regression's prediction.

        The margin is between the model's own scores. With `of_logits`, probabilities count by their logarithms, whose
        margin does not flatten as the model grows sure. The gradient is 0 for categories. Only the query engine calls
        this, for an adapter that has gradients.
        """
        if self.adapter.gradient is None:
            raise LookupError("this model has no gradients")
        in_log_space = of_logits and self.output == "probability"
        # The derivative of log p is 1 / p, which could overflow the model's floats. So the weights are given times
        # this factor, and the gradient is divided by it afterwards.
        factor = np.ones((len(x), 1))

        def weigh(raw: Any) -> Any:
            scores = np.asarray(raw, np.float64).reshape(len(x), -1)
            if scores.shape[1] == 1:
                if in_log_space:
                    factor[:] = np.maximum(scores * (1 - scores), _MIN_PROBABILITY)
                rises = (decisions == self.scored_class) | (self.output == "value")
                return np.where(rises, 1.0, -1.0).reshape(np.shape(raw))
            is_predicted = np.arange(scores.shape[1]) == decisions[:, None]
            best_other = np.where(is_predicted, -np.inf, scores).argmax(axis=1)
            weights = is_predicted.astype(np.float64) - (np.arange(scores.shape[1]) == best_other[:, None])
            if not in_log_space:
                return weights
            probabilities = np.maximum(scores, _MIN_PROBABILITY)
            factor[:] = np.where(weights != 0, probabilities, np.inf).min(axis=1, keepdims=True)
            return weights * factor / probabilities

        try:
            by_column = np.asarray(self.adapter.gradient(self.encoding.decode(x), weigh), np.float64)
        except Exception as error:
            raise ModelError(f"the model's gradient raised {brief(error)}") from error
        column_indices = [self.encoding.columns.index(feature.columns[0]) for feature in self.encoding.features]
        is_numeric = [feature.numeric for feature in self.encoding.features]
        return np.where(is_numeric, by_column[:, column_indices] / factor, 0.0)

    def cut(self, answers: Predictions) -> Predictions:
        """Return the same predictions, decided by the threshold if there is one."""
        if self.threshold is None:
            return answers
        positive = self.target.need_positive()
        above = answers.probabilities[:, positive] >= self.threshold
        return replace(answers, decisions=np.where(above, positive, 1 - positive))


def call_model(adapter: Adapter, method: Callable[[Any], Any], codec: Codec, x: Items) -> Any:
    """Return what one of the adapter's methods gives for `x`. Raise `ModelError` if it fails or times out."""
    batch = codec.decode(x)
    try:
        # An endpoint's client times each of its requests.
        return call_with_timeout(lambda: method(batch), None if adapter.remote else adapter.timeout)
    except ModelError:
        raise
    except (Exception, SystemExit) as error:
        raise ModelError(f"the model raised {brief(error)}; {codec.describe(batch)}") from error


def infer_outputs(
    adapter: Adapter,
    codec: Codec,
    probe: Items,
    labels: Sequence[str],
    roles: Roles,
    output: Output | None,
    larger_probe: Items | None = None,
) -> Model:
    """Return the model, after trying it on a few rows to learn how its outputs map to the `labels`.

    The larger probe is asked only where the meaning of a score must be told from the decisions beside it.
    """
    if adapter.several_labels:
        raise SeveralLabelsError(adapter.several_labels)
    raw = call_model(adapter, adapter.score, codec, probe)
    table = as_table(raw, len(probe))
    output = "value" if roles.kind == "continuous" else output or adapter.output
    if output == "value":
        if adapter.decide is not None and adapter.output == "probability":
            raise InputError("the model predicts classes, not amounts; leave out --task and --model-output")
        return Model(adapter, codec, Target(kind="continuous"), output, fields=_amount(table, roles))
    declared = None if adapter.classes is None else [str(text(value)) for value in adapter.classes]
    fields = None if table is None else class_fields(table, declared, labels, roles.label)
    if fields and (spare_fields(table, fields) or (fields.label and len(fields.scores) == 1)):
        if larger_probe is not None and len(larger_probe) > len(probe):
            table = as_table(call_model(adapter, adapter.score, codec, larger_probe), len(larger_probe))
        fields = _with_decision_field(table, fields, labels, roles)
    if fields and fields.label and output == "label":
        fields = replace(fields, scores=(), classes=None)
    array = as_array(raw, len(probe)) if fields is None else fields.array(table)
    words = _own_words(array, table, fields, declared, labels, roles)
    if words:
        adapter = replace(adapter, notes=[*adapter.notes, _pairing_note(words, fields, roles)])
        by_word = {key(word): label for label, word in words.items()}
        declared = declared and [by_word.get(key(name), name) for name in declared]
    if fields and fields.label and len(fields.scores) == 1:
        target = _target(declared, labels, fields.labels(table), "label", roles, words)
        return _with_one_score(adapter, codec, fields, table, target)
    named = list(fields.classes) if fields and fields.classes and array.ndim == 2 else declared
    output = output or detect(array, named or labels)
    target = _target(named, labels, array, output, roles, words)
    model = Model(adapter, codec, target, output, fields=fields)
    if output == "label":
        return model
    if array.ndim == 2:
        return replace(model, order_is_assumed=named is None or adapter.by_position)
    if fields and fields.classes:
        return replace(model, scored_class=_class_of_score(fields, target))
    if len(target.classes) == 2 and declared is None:
        return replace(model, scored_class=target.need_positive() if target.yes is None else target.yes)
    return model


def _amount(table: Any, roles: Roles) -> Fields | None:
    return None if table is None else regression_field(table, roles.label)


def _with_decision_field(table: Any, fields: Fields, labels: Sequence[str], roles: Roles) -> Fields:
    """Return the fields with one such as `status` or `action` as the decision, unless a cut-off takes its place."""
    name = decision_field(table, fields)
    if name is None or roles.threshold or roles.top:
        return fields
    answers = table[name].dropna().unique()
    classes = tuple(labels or fields.classes or ())
    if classes and not (own_words(answers, name, classes, roles) or Target(classes).match(answers)):
        raise ModelError(
            f"the model's field {quote(name)} holds {listing(in_order(map(str, answers)), 5)}, which look like its "
            f"decisions, but the classes are {listing(classes, 5)}; give a function that returns the class for each, "
            "or the --threshold at which its score is acted on"
        )
    return replace(fields, label=name)


def _own_words(
    array: Any, table: Any, fields: Fields | None, declared: list[str] | None, labels: Sequence[str], roles: Roles
) -> dict[str, str]:
    """Return the model's word for each label, going by its field of decisions, its classes or its plain answers."""
    if fields and fields.label:
        return own_words(np.unique(fields.labels(table)), fields.label, labels or fields.classes or (), roles)
    if declared is not None:
        return own_words(declared, None, labels, roles)
    return own_words(np.unique(array), None, labels, roles) if array.dtype.kind == "U" else {}


def _pairing_note(words: Mapping[str, str], fields: Fields | None, roles: Roles) -> str:
    label, word = next(iter(words.items()))
    where = f" in {quote(fields.label)}" if fields and fields.label else ""
    return f"Its answer {quote(word)}{where} stands for {quote(label)} in {quote(roles.label or 'its scores')}."


def _target(
    declared: list[str] | None,
    labels: Sequence[str],
    array: Any,
    output: Output,
    roles: Roles,
    words: Mapping[str, str],
) -> Target:
    if words and declared is None:
        declared = list(labels)
    target = classify(_name_classes(declared, labels, array, output, roles), roles)
    return replace(target, own_words=tuple(words.get(name, name) for name in target.classes)) if words else target


def _with_one_score(adapter: Adapter, codec: Codec, fields: Fields, table: Any, target: Target) -> Model:
    """Return the model whose every prediction is a label with one score."""
    fields = settle_score(fields, table, target)
    if not fields.scores:
        note = "Only its labels were audited: the score beside them was not shown to be one class's probability."
        return Model(replace(adapter, notes=[*adapter.notes, note]), codec, target, "label", fields=fields)
    scored_class = _class_of_score(fields, target) if fields.classes else 1
    return Model(adapter, codec, target, "probability", scored_class, fields=fields)


def _class_of_score(fields: Fields, target: Target) -> int:
    return int(read_labels(np.array(fields.classes), replace(target, own_words=()))[0])


def _name_classes(
    declared: list[str] | None, labels: Sequence[str], array: Any, output: Output, roles: Roles
) -> list[str]:
    """Return the classes in the order of the scores, spelled as in the data. `labels` are in the order to assume."""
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
        target = Target(tuple(in_order(labels or answered)))
        strangers = [] if target.match(answered) else target.unmatched(answered)
        extra = strangers if len(labels) != 2 and len(strangers) < len(answered) else []
        return in_order([*target.classes, *extra])
    count = 2 if array.ndim == 1 else array.shape[1]
    numbered = [str(number) for number in range(count)]
    return numbered if len(labels) < count and set(labels) <= set(numbered) else list(labels)


def _as_number(name: str) -> str | None:
    """Return a class's key. In Python True is 1, so a model fitted on one knows the other."""
    return {"true": "1", "false": "0"}.get(key(name) or "", key(name))
