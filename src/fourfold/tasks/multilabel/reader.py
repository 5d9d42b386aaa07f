"""Setting a multi-label model's predictions against the true labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fourfold.core.reader import Encoded, InputReader, Prepared, Remarks, ReplayedPair, Restored, Tables, Yardstick
from fourfold.core.subject import Bench, Examples, Grader, Subject
from fourfold.data.source import Source
from fourfold.data.tally import UNKNOWN
from fourfold.data.values import key
from fourfold.errors import InputError, quote, suggest
from fourfold.models.adapter import Adapter
from fourfold.models.engine import MAX_CELLS
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.record.audit import Counterexample, ModelRecord, Record
from fourfold.record.reading import LeftOut
from fourfold.stats.arrays import Floats, Ints, Items
from fourfold.stats.sampling import generator, sample_indices
from fourfold.tasks.graded import OpaqueReader, quality_dataset
from fourfold.tasks.multilabel.labels import TrueLabels, find_labels
from fourfold.tasks.multilabel.model import Connection, connect, given_labels, multi_label, with_thresholds
from fourfold.tasks.multilabel.one_label import decision_name
from fourfold.tasks.multilabel.premises import output_premises
from fourfold.tasks.multilabel.task import NAME, MultiLabelOptions
from fourfold.tasks.supervised import with_trainer

_PROBE_ROWS = 5000
_REMOTE_PROBE_ROWS = 256
_PROBE_COST = 2e11
"""The multiply-adds that the probe of a network may take."""
_MAX_STRATUM = 4
"""Examples with this many labels or more are matched with each other in membership inference."""
_DAMAGED = "the record is damaged at its counterexamples; run the audit again"


class MultiLabelReader(OpaqueReader[InputReader]):
    reads_training_rows = True
    inapplicable = ("decision", "score", "top", "positive", "favorable", "class_names")
    describe_quality = "a mean F1 of {:.0%}"
    _labels: TrueLabels
    _connection: Connection

    def check_settings(self) -> None:
        super().check_settings()
        if self.settings.label is None:
            raise InputError(f"--task {NAME} needs the true labels; give --label a column of lists, or several columns")

    def connect(self, adapter: Adapter, encoded: Encoded, tables: Tables) -> Model:
        source, roles, train = tables
        label = str(roles.label)
        if label in encoded.codec.columns:
            raise InputError(f"the model would take the true labels, {quote(label)}, as an input; leave them out")
        self._labels = find_labels(label, [source, *filter(None, [train])], encoded.rows)
        adapter = with_trainer(adapter, self.settings, source)
        probe = _probe(adapter, encoded.codec.width, encoded.inputs[0])
        labels = self._labels
        connection = connect(adapter, encoded.codec, probe, labels.names, labels.are_lists, self.settings)
        model = with_thresholds(connection.model, self.settings.threshold)
        model = replace(model, focus=_find(self.settings.of(MultiLabelOptions).focus_labels, model.labels))
        self._connection = connection._replace(model=model)
        return model

    def build_subject(
        self, model: Model, predictions: Predictions, encoded: Encoded, tables: Tables, remarks: Remarks
    ) -> Subject:
        examples = self._examples(tables.source, encoded.rows[0], encoded.inputs[0], predictions)
        is_unlabelled = np.isnan(examples.targets).all(axis=1)
        if is_unlabelled.all():
            raise InputError("every column that --label names is empty; name the columns of the true labels")
        if is_unlabelled.any():
            remarks.left_out.append(LeftOut(reason="every label is blank", count=int(is_unlabelled.sum())))
            examples = examples[~is_unlabelled]
        if blanks := int(np.isnan(examples.targets).sum()):
            remarks.data_notes.append(f"{blanks:,} blank labels are unknown, and count in no error rate.")
        remarks.premises += output_premises(self._connection, examples, self.settings)

        quality = example_f1(examples, examples.answers)
        data = quality_dataset(tables, examples.numbers - 1, quality, model.target.classes)
        note = "An example counts as right if the F1 of its labels is at least a half, or it has none and gets none."
        grader = Grader(example_f1, "F1 of an example's labels", [note])
        bench = Bench(model, encoded.input_space, examples, None, grader, loss=summed_cross_entropy)
        return Subject(data, bench, tables.train, has_truth=True)

    def training_examples(self, model: Model, predictions: Predictions, encoded: Encoded, tables: Tables) -> Examples:
        if tables.train is None:
            raise LookupError("there are no training rows")
        return self._examples(tables.train, encoded.rows[1], encoded.inputs[1], predictions)

    def yardstick(self, prepared: Prepared) -> Yardstick | None:
        yardstick = super().yardstick(prepared)
        if yardstick is None:
            return None
        examples = yardstick.examples
        constants = (np.full(examples.targets.shape, is_given) for is_given in (False, True))
        chance = max(example_f1(examples, replace(examples.answers, outputs=given)).mean() for given in constants)
        if chance == 1:
            return None
        decides_nothing = any(premise.id == "decides" for premise in prepared.premises)
        return replace(yardstick, chance=float(chance), decides_nothing=decides_nothing)

    def reconnect(self, record: Record, audited: ModelRecord, restored: Restored) -> Model:
        adapter, codec, x = restored
        thresholds = record.settings.get("threshold") or []
        if not isinstance(thresholds, list) or not record.outcome.classes:
            raise InputError(_DAMAGED)
        probe = _probe(adapter, codec.width, x)
        model = connect(adapter, codec, probe, record.outcome.classes, False, self.settings).model
        model = replace(model, target=replace(model.target, classes=tuple(record.outcome.classes)))
        if model.format.kind == "label":
            return model
        return with_thresholds(model, [value for value in thresholds if isinstance(value, int | float)])

    def compare(self, example: Counterexample, model: Model, both: Predictions) -> ReplayedPair:
        labels = multi_label(model).labels
        if (label := str(example.params.get("class"))) not in labels:
            raise InputError(_DAMAGED)
        before, after = (decision_name(label, is_given) for is_given in given_labels(both)[:, labels.index(label)])
        return ReplayedPair((before, after), before != after, before == example.decision_before)

    def _examples(self, source: Source, rows: Ints, x: Items, predictions: Predictions) -> Examples:
        """Return these rows with their labels as `targets`, and as `truth` how many each has if all are known."""
        targets = np.zeros(predictions.scores.shape)
        targets[:, self._connection.data_columns] = self._labels.read(source, rows)
        counts = np.nan_to_num(targets.sum(axis=1), nan=UNKNOWN).astype(np.int64)
        return Examples(x, np.minimum(counts, _MAX_STRATUM), targets, rows + 1, predictions)


def example_f1(examples: Examples, predictions: Predictions) -> Floats:
    """Return the F1 of each example's known labels. It is 1 for an example that has none and is given none."""
    present = examples.targets == 1
    given = given_labels(predictions) & ~np.isnan(examples.targets)
    total = present.sum(axis=1) + given.sum(axis=1)
    return np.where(total > 0, 2 * (present & given).sum(axis=1) / np.maximum(total, 1), 1.0)


def summed_cross_entropy(examples: Examples, predictions: Predictions) -> Floats:
    """Return each example's binary cross-entropy, summed over its known labels.

    A probability of 0 stands for half the least that the audited model gives, since a forest's is one vote short of it.
    """
    audited = np.minimum(examples.answers.scores, 1 - examples.answers.scores)
    floor = np.clip(audited[audited > 0].min(initial=1) / 2, 1e-16, 0.005)
    likelihoods = np.where(examples.targets == 1, predictions.scores, 1 - predictions.scores)
    losses: Floats = -(np.log(likelihoods.clip(floor, 1 - floor)) * ~np.isnan(examples.targets)).sum(axis=1)
    return losses


def _probe(adapter: Adapter, width: int, x: Items) -> Items:
    """Return the examples on which the model is first tried. A rare label in its lists must not be missed."""
    rows = _REMOTE_PROBE_ROWS if adapter.remote else _PROBE_ROWS
    affordable = min(MAX_CELLS // width, int(_PROBE_COST / (adapter.cost or 1)))
    return x[sample_indices(len(x), max(min(rows, affordable), 2), generator(0, "probe"))]


def _find(wanted: Sequence[str], labels: Sequence[str]) -> list[int]:
    index_of = {key(label): index for index, label in enumerate(labels)}
    if unknown := next((name for name in wanted if key(name) not in index_of), None):
        raise InputError(f"there is no label {quote(unknown)} (--focus-labels); {suggest(unknown, labels)}")
    return list(dict.fromkeys(index_of[key(name)] for name in wanted))
