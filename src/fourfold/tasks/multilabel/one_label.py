"""One label of a multi-label model as a classifier of two classes, on which the shared checks run unchanged."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import logit

from fourfold.core.job import Result
from fourfold.core.subject import Bench, Examples, Subject
from fourfold.data.dataset import Dataset, ModelColumns
from fourfold.data.source import PolarsSource
from fourfold.data.tally import UNKNOWN
from fourfold.data.target import Target
from fourfold.models.language.network import network_of
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.record.base import Scalar
from fourfold.record.evidence import Evidence, View
from fourfold.stats.arrays import Ints
from fourfold.tasks.multilabel.model import MultiLabelModel, given_labels, multi_label

ABSENT = "0"
PRESENT = "1"
TRUTH_PARAM = "truth"
"""A shared check's `params.class`, which here tells the examples that have the label from those that do not."""
TRUTH_TERMS = {"present": "examples that have it", "absent": "examples that lack it"}
_TRUTH_VALUES: dict[Scalar, str] = {ABSENT: "absent", PRESENT: "present"}
_DECISION_COLUMN = "the model's decision"
_EPSILON = 1e-16


def decision_name(label: str, is_given: bool) -> str:
    return label if is_given else f"not {label}"


def _target(label: str) -> Target:
    """Return the two classes. Nothing says that a tag is good, but selection rates count the favored class."""
    names = {ABSENT: decision_name(label, False), PRESENT: decision_name(label, True)}
    return Target((ABSENT, PRESENT), positive=1, favored=(1,), names=names, favored_by="user")


def label_decisions(subject: Subject, bench: Bench, index: int) -> Subject:
    """Return one label's decisions and truth as a subject with no model, for a check that only counts."""
    return Subject(_dataset(subject.data, bench, index, _examples(bench, index), with_scores=False))


def label_subject(subject: Subject, bench: Bench, index: int, rows: Ints, labels_tried: int) -> Subject:
    """Return one label's classifier on these examples. Its cost is that of all the labels that share the budget."""
    examples = _examples(bench, index)
    data = _dataset(subject.data, bench, index, examples, with_scores=examples.answers.output != "label")
    model = _model(multi_label(bench.model), index, labels_tried)
    return Subject(data.subset(rows), Bench(model, bench.input_space, examples[rows], None), subject.train)


def _examples(bench: Bench, index: int) -> Examples:
    examples = bench.examples
    kind = multi_label(bench.model).format.kind
    probabilities = examples.answers.scores[:, index]
    if kind == "logit":
        scores = np.column_stack([np.zeros(len(examples)), logit(probabilities.clip(_EPSILON, 1 - _EPSILON))])
    else:
        scores = np.column_stack([1 - probabilities, probabilities])
    predictions = Predictions(given_labels(examples.answers)[:, index].astype(np.int64), scores, kind)
    truth = np.nan_to_num(examples.targets[:, index], nan=UNKNOWN).astype(np.int64)
    return Examples(examples.x, truth, np.full(len(examples), np.nan), examples.numbers, predictions)


def _dataset(data: Dataset, bench: Bench, index: int, examples: Examples, with_scores: bool) -> Dataset:
    label = multi_label(bench.model).labels[index]
    truth_column = f"has the label {label}"
    frame = data.source.take(np.arange(data.source.height), data.columns).with_columns(
        pl.Series(truth_column, examples.truth).replace(UNKNOWN, None),
        pl.Series(_DECISION_COLUMN, examples.answers.decisions),
    )
    roles = replace(data.roles, label=truth_column, decision=_DECISION_COLUMN, kind="classes", class_names={})
    probabilities = examples.answers.probabilities if with_scores else None
    answered = ModelColumns(_target(label), examples.numbers, probabilities, [*data.columns, truth_column])
    return Dataset(PolarsSource(frame, data.source.reading, data.source.kind), roles, answered)


def _model(model: MultiLabelModel, index: int, labels_tried: int) -> Model:
    """Return a model that gives one score, or one decision, for each example."""
    adapter = model.adapter
    decide = adapter.decide
    gradient = adapter.gradient
    network = network_of(adapter)
    column = model.format.columns[index]

    def score(batch: Any) -> Any:
        return model.scores_in(adapter.score(batch), len(batch))[:, index]

    def decide_label(batch: Any) -> Any:
        return model.decisions_in((decide or adapter.score)(batch), len(batch))[:, index].astype(np.int64)

    def label_gradient(batch: Any, weigh: Callable[[Any], Any], **options: Any) -> Any:
        def weigh_all(scores: Any) -> Any:
            weights = np.zeros(np.shape(scores))
            weights[:, column] = weigh(scores[:, column])
            return weights

        return gradient and gradient(batch, weigh_all, **options)

    one_output = replace(
        adapter,
        score=network.only(column) if network and model.format.kind == "logit" else score,
        decide=decide and decide_label,
        own_rule=True,
        gradient=gradient and label_gradient,
        output=model.format.kind,
        classes=None,
        native=None,
        trainer=None,
        cost=adapter.cost and adapter.cost * labels_tried,
    )
    target = _target(model.labels[index])
    return Model(one_output, model.codec, target, model.format.kind, threshold=model.threshold_of(index))


def tag(result: Result, label: str, fold: str | None) -> Result:
    """Return a shared check's result on one label with all that it holds marked as that label's.

    With a `fold`, all its evidence is folded away under that heading.
    """

    def tagged(params: dict[str, Scalar]) -> dict[str, Scalar]:
        others = {name: value for name, value in params.items() if name != "class"}
        if "class" in params:
            others[TRUTH_PARAM] = _TRUTH_VALUES.get(params["class"], params["class"])
        return {"class": label, **others}

    def shown(evidence: Evidence) -> Evidence:
        own_fold = evidence.fold and f"“{label}”: {evidence.fold}"
        update: dict[str, Any] = {"title": f"“{label}”: {evidence.title}", "fold": fold or own_fold}
        if isinstance(evidence, View):
            update["params"] = tagged(evidence.params)
        return evidence.model_copy(update=update)

    counterexamples = [
        example.model_copy(
            update={
                "params": tagged(example.params),
                "decision_before": decision_name(label, example.decision_before == PRESENT),
                "decision_after": decision_name(label, example.decision_after == PRESENT),
            }
        )
        for example in result.counterexamples
    ]
    return replace(
        result,
        findings=[finding.model_copy(update={"params": tagged(finding.params)}) for finding in result.findings],
        evidence=[shown(evidence) for evidence in result.evidence],
        counterexamples=counterexamples,
        outcomes=[outcomes.model_copy(update={"params": tagged(outcomes.params)}) for outcomes in result.outcomes],
    )
