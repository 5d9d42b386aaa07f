"""Setting risks, from a column or from a model, against the times to an event."""

from dataclasses import replace

import numpy as np
import polars as pl

from fourfold.core.reader import Encoded, InputReader, Remarks, ReplayedPair, Restored, Tables, TaskReader
from fourfold.core.subject import Bench, Examples, Subject
from fourfold.core.task import InputKind
from fourfold.data.cuts import numeric_range
from fourfold.data.placeholders import as_missing, declared_real, find_placeholders, placeholder_premise
from fourfold.data.source import PolarsSource, Source
from fourfold.data.sources.derived import DerivedSource
from fourfold.data.tally import UNKNOWN
from fourfold.errors import InputError, quote
from fourfold.inputs.table.reader import TableReader
from fourfold.models.adapter import Adapter
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.record.audit import Counterexample, ModelRecord, Record
from fourfold.stats.arrays import Ints, Items
from fourfold.tasks.supervised import SupervisedReader, with_trainer
from fourfold.tasks.survival.censoring import EVENT, FollowUp
from fourfold.tasks.survival.durations import check_durations
from fourfold.tasks.survival.events import EventCoding, read_events
from fourfold.tasks.survival.model import RISK_NOTE, connect, known_scale
from fourfold.tasks.survival.table import Scores, TableOfRisks
from fourfold.tasks.survival.task import NAME, SurvivalOptions

_MODEL_COLUMN = "the model's score"
_INAPPLICABLE = {
    "decision": "give the risks with --score, and the cut-off with --threshold",
    "classes": "name the event with --positive",
    "class_names": "leave it out",
    "model_output": "say what the model gives with --score-scale",
    "group_probabilities": "censoring is estimated within known groups, so name those with --protected",
    "surname": "censoring is estimated within known groups, so name those with --protected",
    "template": "give a function that returns each row's risk",
}


class FollowUpReader(TableReader):
    """A reader of a table with a column of durations and one of events, neither of which is an input."""

    duration: str
    coding: EventCoding

    def open_tables(self) -> Tables:
        options = self.settings.of(SurvivalOptions)
        source, roles, train = super().open_tables()
        self.duration = source.find(str(options.duration), "--duration")
        if self.duration in (*roles.outcome_columns, *roles.protected, *roles.controls, roles.by):
            raise InputError(f"column {quote(self.duration)} (--duration) has another role too; give it one of them")
        self.coding = read_events(source, str(roles.label), roles.positive, options.censored, options.competing)
        check_durations(source, self.duration, self.coding, options.horizon or 0)
        return Tables(source, replace(roles, task_columns=[self.duration, self.coding.column]), train)


class SurvivalReader(TaskReader[FollowUpReader]):
    reads_training_rows = True
    inapplicable = tuple(_INAPPLICABLE)

    @classmethod
    def input_reader(cls, kind: InputKind) -> type[InputReader]:
        return FollowUpReader

    @property
    def _horizon(self) -> float:
        return self.settings.of(SurvivalOptions).horizon or 0

    def check_settings(self) -> None:
        settings = self.settings
        for name, fix in _INAPPLICABLE.items():
            if getattr(settings, name):
                raise InputError(f"--{name.replace('_', '-')} does not apply to --task {NAME}; {fix}")
        needed = {
            "the column that says whether the event was seen (--label)": settings.label,
            "the time that each person was followed (--duration)": settings.of(SurvivalOptions).duration,
            "the time by which the risk is stated (--horizon)": self._horizon,
            "the risks (--score) or the model (--model)": settings.score or settings.model is not None,
        }
        if lacking := [words for words, is_given in needed.items() if not is_given]:
            raise InputError(f"--task {NAME} needs {', and '.join(lacking)}")
        if settings.controls and not (settings.threshold or settings.top):
            raise InputError(
                "--controls adjusts the gaps in decisions, and neither concordance nor calibration; "
                "give the cut-off with --threshold or --top, or judge each value of a column by itself with --by"
            )
        if settings.blank_decision not in (None, "skip"):
            raise InputError("a missing risk can stand for no decision; write --blank-decision skip, or fill it in")
        SupervisedReader(self.inputs).check_settings()

    def without_model(self, tables: Tables, cut_at_median: bool) -> Subject:
        source, roles, train = tables
        column = str(roles.score)
        span = numeric_range(source, column, "--score")
        if placeholders := find_placeholders(source, column, span, declared_real(roles.merge)):
            source = DerivedSource(source, column, as_missing(column, placeholders))
        data = self._table(source, tables, Scores(column, quote(column), column)).dataset()
        data.premises += placeholder_premise(column, placeholders)
        return Subject(data, train=train)

    def connect(self, adapter: Adapter, encoded: Encoded, tables: Tables) -> Model:
        if self.inputs.duration in encoded.codec.columns:
            raise InputError(
                f"the model would take {quote(self.inputs.duration)} as an input, which nobody knows beforehand; "
                "leave it out of --features, or train the model without it"
            )
        adapter = with_trainer(adapter, self.settings, tables.source)
        return connect(adapter, encoded.codec, encoded.inputs[0], self._horizon)

    def build_subject(
        self, model: Model, predictions: Predictions, encoded: Encoded, tables: Tables, remarks: Remarks
    ) -> Subject:
        source, roles, train = tables
        if roles.score:
            remarks.warnings.append(
                f"The model's own risks were audited, not column {quote(roles.score)}; leave out --model to audit that."
            )
        rows = encoded.rows[0]
        frame = source.take(rows, [name for name in source.columns if name != roles.score])
        frame = frame.with_columns(pl.Series(_MODEL_COLUMN, predictions.scores[:, 0]))
        scores = Scores(_MODEL_COLUMN, "the model's output", model.adapter.name, known_scale(model.adapter))
        data = self._table(PolarsSource(frame, source.reading, source.kind), tables, scores).dataset(rows + 1)
        examples = self._examples(source, rows, encoded.inputs[0], predictions)
        return Subject(data, Bench(model, encoded.input_space, examples, None), train)

    def training_examples(self, model: Model, predictions: Predictions, encoded: Encoded, tables: Tables) -> Examples:
        if tables.train is None:
            raise LookupError("there are no training rows")
        return self._examples(tables.train, encoded.rows[1], encoded.inputs[1], predictions)

    def reconnect(self, record: Record, audited: ModelRecord, restored: Restored) -> Model:
        if not self._horizon:
            raise InputError("the record is damaged at its horizon; run the audit again")
        model = connect(restored.adapter, restored.codec, restored.x, self._horizon)
        scale = known_scale(model.adapter)
        if RISK_NOTE in audited.notes and scale and not scale.is_risk:
            raise InputError("the audited model gave risks, and this one only ranks people; audit it afresh")
        return model

    def compare(self, example: Counterexample, model: Model, both: Predictions) -> ReplayedPair:
        return SupervisedReader(self.inputs).compare(example, model, both)

    def _table(self, source: Source, tables: Tables, scores: Scores) -> TableOfRisks:
        return TableOfRisks(source, tables.roles, self.settings, self.inputs.coding, self.inputs.duration, scores)

    def _examples(self, source: Source, rows: Ints, x: Items, predictions: Predictions) -> Examples:
        """Return these rows with their status at the horizon as `truth`, and their duration and event as `targets`."""
        duration = source.find(self.inputs.duration, "--duration")
        label = source.find(self.inputs.coding.column, "--label")
        if numeric_range(source, duration, "--duration")[0] < 0:
            raise InputError(f"column {quote(duration)} in {source.reading.name} holds a negative time; correct it")
        frame = source.take(rows, [duration, label])
        durations = frame[duration].cast(pl.Float64).to_numpy()
        statuses = self.inputs.coding.statuses_in(frame[label], source.reading.name)
        at_horizon = FollowUp.until(self._horizon, durations, statuses, np.ones(len(rows))).status
        truth = np.where(np.isnan(durations) | (statuses == UNKNOWN), UNKNOWN, at_horizon)
        return Examples(x, truth, np.column_stack([durations, statuses == EVENT]), rows + 1, predictions)
