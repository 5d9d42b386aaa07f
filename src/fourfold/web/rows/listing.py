"""The audited rows as columns of numbers, to sort and filter: each one's groups, outcome, decision, error and risk."""

from functools import cached_property
from typing import Literal

import numpy as np

from fourfold.core.modality import tasks
from fourfold.record.audit import Measurements
from fourfold.record.finding import value_name
from fourfold.record.rows import Decisions
from fourfold.record.sections import DATA_SECTION
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.web.rows.stored import Risk, StoredRows

SortKey = Literal["error", "risk", "safety", "decision", "row"]
_UNKNOWN = "not known"
_PASSING_QUALITY = 0.5
PILLARS_OF_AUDITED_ROWS = ("fairness", "robustness", "explainability")
"""Privacy's examples can be rows of the training data, whose numbers mean other people."""


class Listing:
    """The rows that an audit kept the decisions of. A row's `index` is its place here, and its `number` in the data."""

    def __init__(self, record: Measurements, stored: StoredRows, decisions: Decisions) -> None:
        self._record = record
        self.outcome = record.outcome
        self.is_whole = decisions.count == record.data.rows
        self.numbers: Ints = np.cumsum(decisions.column(decisions.steps)).astype(np.int64)
        self.truth: Floats = decisions.column(decisions.truth)
        self.decided: Floats = decisions.column(decisions.decided)
        self.persons: Floats | None = decisions.column(decisions.persons) if decisions.persons else None
        self.groups: dict[str, Ints] = {
            name: decisions.column(packed).astype(np.int64) for name, packed in decisions.groups.items()
        }
        self.group_names = {
            column.name: [value_name(value) for value, _ in column.groups]
            for column in record.protected
            if column.name in self.groups
        }
        if self.outcome.kind == "quality" and not (stored.has_truth or self.outcome.label):
            # Without the truth, an answer is graded against itself.
            self.decided = np.full(len(self), np.nan)
        self.risk: Risk | None = stored.risk or _risk_from_ranks(record, decisions)
        self._scores: Floats = decisions.column(self.risk.values) if self.risk else np.full(len(self), np.nan)

    @classmethod
    def of(cls, record: Measurements, stored: StoredRows) -> "Listing | None":
        """Return the audit's rows, or None if it kept none."""
        decisions = record.decisions or stored.decisions
        return cls(record, stored, decisions) if decisions and not record.redacted else None

    def __len__(self) -> int:
        return len(self.numbers)

    def find(self, number: int) -> int | None:
        matches = np.flatnonzero(self.numbers == number)
        return int(matches[0]) if len(matches) else None

    @cached_property
    def errors(self) -> Floats:
        """How wrong each row's prediction is, from 0 up; NaN where that is not known."""
        if self.outcome.kind == "quality":
            return 1 - self.decided
        task = tasks().get(self.outcome.task)
        if not self.outcome.has_classes and not (task and task.is_inferred):
            # Another task's scores may only put rows in order, and need not be on the scale of the truth.
            return np.full(len(self), np.nan)
        misses = np.abs(self.truth - self.decided)
        return np.sign(misses) if self.outcome.has_classes else misses

    @cached_property
    def is_wrong(self) -> Mask:
        """Which rows got the wrong class, or an answer of less than half the quality. An amount is never just wrong."""
        return (self.errors > 1 - _PASSING_QUALITY) & (self.outcome.kind != "continuous")

    @cached_property
    def risk_ranks(self) -> Floats:
        """For each row, about the share of rows that have less risk; NaN where it has no score."""
        return mid_ranks(-self._scores if self.risk and self.risk.is_reversed else self._scores)

    @cached_property
    def sides(self) -> Floats:
        """A code that differs between two rows if they were decided differently; NaN where one was not decided."""
        if self.outcome.has_classes or not self.has_decisions:
            return self.decided
        cut = _PASSING_QUALITY if self.outcome.kind == "quality" else np.nanmedian(self.decided)
        return np.where(np.isnan(self.decided), np.nan, self.decided >= cut)

    @property
    def has_decisions(self) -> bool:
        return not np.isnan(self.decided).all()

    @property
    def has_truth(self) -> bool:
        return self.outcome.kind != "quality" and not np.isnan(self.truth).all()

    @property
    def has_errors(self) -> bool:
        return not np.isnan(self.errors).all()

    @property
    def decision_title(self) -> str:
        return {"classes": "Decision", "continuous": "Prediction", "quality": "Quality"}[self.outcome.kind]

    @cached_property
    def flags(self) -> dict[str, Mask]:
        """By the title of a check, the rows that it stored a counterexample of, or that it lists."""
        flags = {}
        for run in self._record.checks:
            named: list[object] = []
            if run.pillar in PILLARS_OF_AUDITED_ROWS:
                named += [example.row for example in run.counterexamples]
            for table in run.evidence if run.pillar == DATA_SECTION else ():
                if table.kind == "table" and table.exported and "row" in table.columns and "split" not in table.columns:
                    named += [cells[table.columns.index("row")] for cells in table.rows]
            if (is_named := np.isin(self.numbers, [row for row in named if isinstance(row, int)])).any():
                flags[run.title] = is_named
        return flags

    def flags_of(self, index: int) -> list[str]:
        return [title for title, is_named in self.flags.items() if is_named[index]]

    def order(self, key: SortKey) -> Ints:
        """Return the indices by the key, the greatest first but for row numbers. Unknown values come last."""
        if key == "row":
            return np.arange(len(self))
        if key == "error":
            # Of equal errors, those that the model was surest of come first.
            return np.lexsort((-self._sureness(), -self.errors))
        values = {"risk": self.risk_ranks, "safety": -self.risk_ranks, "decision": self.decided}[key]
        return np.argsort(-values, kind="stable")

    def _sureness(self) -> Floats:
        """Return how far each row lies from the cut-off, as a rank among the rows that were decided alike."""
        ranks = self.risk_ranks
        if len(self.outcome.classes) != 2 or np.isnan(ranks).all():
            return -ranks
        is_as_riskiest = self.decided == self.decided[np.nanargmax(ranks)]
        above = mid_ranks(np.where(is_as_riskiest, ranks, np.nan))
        below = mid_ranks(np.where(is_as_riskiest, np.nan, -ranks))
        return np.where(is_as_riskiest, above, below)

    @property
    def first_key(self) -> SortKey:
        """The order that puts first what a reader most needs to see."""
        return "error" if self.has_errors else "risk" if self.risk else "row"

    def group_text(self, column: str, index: int) -> str:
        return self.group_names[column][int(self.groups[column][index])]

    def truth_text(self, index: int) -> str:
        return self._outcome_text(self.truth[index])

    def decision_text(self, index: int) -> str:
        return self._outcome_text(self.decided[index])

    def error_text(self, index: int) -> str:
        if np.isnan(error := self.errors[index]):
            return _UNKNOWN
        if self.outcome.kind == "continuous":
            return f"{error:,.4g}" if error < 1000 else f"{error:,.0f}"
        return "wrong" if self.is_wrong[index] else "right"

    def risk_text(self, index: int) -> str:
        if self.risk is None or np.isnan(score := self._scores[index]):
            return _UNKNOWN
        return f"{score:.1%}" if self.risk.is_probability else f"{score:,.6g}"

    def _outcome_text(self, value: float) -> str:
        if np.isnan(value):
            return _UNKNOWN
        if self.outcome.has_classes:
            name = self.outcome.classes[int(value)]
            return self.outcome.class_names.get(name, name)
        return f"{value:.0%}" if self.outcome.kind == "quality" else f"{value:,.7g}"


def mid_ranks(values: Floats) -> Floats:
    """Return the share of the known values that lie below each, with half of its ties; NaN where it is not known."""
    known = np.sort(values[~np.isnan(values)])
    below_twice = np.searchsorted(known, values, "left") + np.searchsorted(known, values, "right")
    return np.where(np.isnan(values), np.nan, below_twice / max(2 * len(known), 1))


def _risk_from_ranks(record: Measurements, decisions: Decisions) -> Risk | None:
    """Return the coarse ranks that a record keeps of its scores, for an audit that stored nothing finer."""
    if decisions.ranks is None:
        return None
    is_reversed = record.outcome.positive in record.outcome.favorable_classes
    return Risk(title="Score, in 16 steps", values=decisions.ranks, is_probability=False, is_reversed=is_reversed)
