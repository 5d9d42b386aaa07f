"""The base of tasks whose predictions are not simply right or wrong, but get a quality from 0 to 1.

That quality alone gives a task its performance, group fairness, corruptions and comparison.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import polars as pl

from fourfold.checks.performance.decides import decides_premise
from fourfold.core.modality import tasks
from fourfold.core.reader import (
    Encoded,
    InputReader,
    Inputs,
    Prepared,
    Remarks,
    ReplayedPair,
    Restored,
    Tables,
    TaskReader,
    Yardstick,
)
from fourfold.core.subject import Bench, Examples, Grader, Subject
from fourfold.data.dataset import Dataset, ModelColumns
from fourfold.data.source import PolarsSource
from fourfold.data.tally import UNKNOWN
from fourfold.data.target import Target
from fourfold.errors import InputError, ModelError
from fourfold.models.adapter import Adapter
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.record.audit import Counterexample, ModelRecord, Output, Record
from fourfold.stats.arrays import Floats, Ints, Items

ABOUT_CLASSES = ("decision", "score", "threshold", "top", "positive", "favorable", "trainer")
"""The settings that have a meaning only for classifiers and regressors."""


class OpaqueReader(TaskReader[Inputs]):
    """A reader of predictions that only the task understands, such as masks and replies."""

    output: ClassVar[Output] = "object"
    inapplicable: ClassVar[Sequence[str]] = ABOUT_CLASSES
    """The settings that the task refuses."""
    describe_quality: ClassVar[str] = "a mean quality of {:.0%}"

    def check_settings(self) -> None:
        task = tasks()[str(self.settings.task)]
        if self.settings.model is None:
            raise InputError(f"an audit of {task.title} needs the model; add --model")
        if stray := next((name for name in self.inapplicable if getattr(self.settings, name)), None):
            raise InputError(f"--{stray.replace('_', '-')} does not apply to {task.title}; leave it out")

    def connect(self, adapter: Adapter, encoded: Encoded, tables: Tables) -> Model:
        return Model(adapter, encoded.codec, Target(kind="quality"), self.output)

    def yardstick(self, prepared: Prepared) -> Yardstick | None:
        bench = prepared.subject.bench
        if bench is None or bench.grader is None or not prepared.subject.has_truth:
            return None
        strata = np.zeros(len(bench.examples), np.int64)
        decides_nothing = any(premise.status == "open" for premise in decides_premise(prepared.subject))
        return Yardstick(bench.examples, bench.grader.grade, strata, self.describe_quality.format, decides_nothing)

    def reconnect(self, record: Record, audited: ModelRecord, restored: Restored) -> Model:
        return Model(restored.adapter, restored.codec, Target(kind="quality"), self.output)

    def compare(self, example: Counterexample, model: Model, both: Predictions) -> ReplayedPair:
        before, after = map(str, outputs_of(both))
        return ReplayedPair((before, after), before != after, before == example.decision_before)


class GradedReader(OpaqueReader[InputReader]):
    """The reader of a task that needs only to grade a prediction against the cell that --label names."""

    quality_title: ClassVar[str] = "Quality"
    """What the report calls the grade."""

    @abstractmethod
    def quality(self, prediction: Any, truth: Any) -> float:
        """Return how good a prediction is, from 0 to 1."""

    def check_settings(self) -> None:
        super().check_settings()
        if self.settings.label is None:
            raise InputError(f"--task {self.settings.task} needs the truth; name its column with --label")

    def build_subject(
        self, model: Model, predictions: Predictions, encoded: Encoded, tables: Tables, remarks: Remarks
    ) -> Subject:
        rows = encoded.rows[0]
        label = str(tables.roles.label)
        cells = tables.source.take(rows, [label])[label]
        if cells.null_count() == len(cells):
            raise InputError("the column that --label names is empty; name the column of the truth")
        truth_by_row = dict(zip((rows + 1).tolist(), cells.to_list(), strict=True))

        def grade(examples: Examples, predicted: Predictions) -> Floats:
            truths = [truth_by_row[row] for row in examples.numbers.tolist()]
            pairs = zip(outputs_of(predicted), truths, strict=True)
            quality = np.array([self._grade(output, truth) for output, truth in pairs])
            if ((quality < 0) | (quality > 1)).any():
                raise ValueError("a task's quality must be from 0 to 1")
            return quality

        examples = opaque_examples(encoded.inputs[0], rows, predictions)
        data = quality_dataset(tables, rows, grade(examples, predictions))
        graded = examples[cells.is_not_null().to_numpy()]
        bench = Bench(model, encoded.input_space, graded, None, Grader(grade, self.quality_title, []))
        return Subject(data, bench, tables.train, has_truth=True)

    def _grade(self, prediction: Any, truth: Any) -> float:
        """Return the quality, which is unknown without the truth, and 0 where the model gave no prediction."""
        if truth is None:
            return math.nan
        if prediction is None or (isinstance(prediction, float | np.floating) and math.isnan(prediction)):
            return 0.0
        return self.quality(prediction, truth)


def outputs_of(predictions: Predictions) -> Items:
    """Return what the model gave for each example."""
    if predictions.outputs is None:
        raise ModelError("the model returned nothing that can be graded")
    return predictions.outputs


def opaque_examples(x: Items, rows: Ints, predictions: Predictions) -> Examples:
    """Return examples that have neither a class nor a regression target."""
    return Examples(x, np.full(len(x), UNKNOWN), np.full(len(x), np.nan), rows + 1, predictions)


def quality_dataset(tables: Tables, rows: Ints, quality: Floats | None, classes: Sequence[str] = ()) -> Dataset:
    """Return these rows with the quality of each prediction, which is NaN where unknown, and None without truth.

    `classes` are what the task's findings may name in `params.class`. The record keeps them, for a replay.
    """
    source, roles, _ = tables
    frame = source.take(rows, source.columns)
    column = None
    if quality is not None:
        column = "the quality of the model's answer"
        frame = frame.with_columns(pl.Series(column, quality, pl.Float64, nan_to_null=True))
    user_columns = [name for name in source.columns if name != roles.label]
    roles = replace(roles, label=None, decision=column, score=None, kind="quality")
    roles = replace(roles, positive=None, favorable=(), threshold=())
    answered = ModelColumns(Target(tuple(classes), kind="quality"), rows + 1, None, user_columns)
    return Dataset(PolarsSource(frame, source.reading, source.kind), roles, answered)
